"""What of a config may leave its run's folder. Names, trackers, reports, packed agents and the page all ask here.

Any text in `env_kwargs` may be a key or a password, so all but packed agents show a fingerprint in its place. A packed
agent has to make its task, so it keeps plain words such as `8x8`, and withholds the rest. Of a path, only the last
name is shared.
"""

import hashlib
import re
from pathlib import PurePath
from typing import Any

from dreamer.config.arguments import ARGUMENTS, WITHHELD, TaggedText, is_argument, tagged
from dreamer.config.groups import BUILT_IN
from dreamer.config.schema import find_setting
from dreamer.config.values import Config

PATHS = ("logdir", "init_from", "episodes_from", "demos")
SECRET_NAME = re.compile(
    r"secret|token(?!s)|passw|passphrase|credential|auth|licen[cs]e|cookie|session|login|account|signature|api.?key"
    r"|header|(^|[^a-z])(key|pass|pwd?|pin|dsn|cert|user|username|host|hostname)($|[^a-z])",
    re.IGNORECASE,
)
PLAIN_WORD = re.compile(r"([A-Z]?[a-z_]{1,15}){0,3}([-_]v?\d{1,2})?|[A-Z]{1,16}|v?\d{1,3}(x\d{1,3})?")
HIDDEN = "#hidden"


def shown(key: str, value: Any) -> Any:
    """One setting's value as others may see it. Values that differ still look different, unless they are secrets."""
    if _is_secret(key, value):  # A short password could be found again from its fingerprint.
        return HIDDEN if value else value
    own_text = isinstance(value, str) and not find_setting(key, BUILT_IN)
    if key in PATHS or (own_text and value.startswith(("/", "~"))):
        name = PurePath(value).name
        return value if name == value and "=" not in name else name.partition("=")[0] + _fingerprint(value)
    private = key == "ray.address" or (is_argument(key) and _texts(value)) or (own_text and "://" in value)
    return _fingerprint(value) if private and value else value


def shareable(config: Config) -> Config:
    """The whole config as others may see it. Its label is cut short where it would spell out a hidden value."""
    values, label = {key: shown(key, value) for key, value in config.items()}, config.label
    for flag in re.finditer(r"([\w.]+)=", label):
        key, rest = flag[1], label[flag.end() :]
        may_hide = key in PATHS or key.startswith(ARGUMENTS) or values.get(key) != config.get(key)
        if may_hide and not re.match(rf"#[0-9a-f]{{6}}\b|{HIDDEN}|{_spelled(values.get(key))}", rest, re.IGNORECASE):
            label = label[: flag.end()] + _fingerprint(rest)
            break
    return Config(values | {"label": label})


def packable(config: Config) -> Config:
    """The config of a packed agent. Whoever makes its environment is asked for each argument that is withheld."""
    arguments = {key: value for key, value in config.items() if is_argument(key)}
    kept = {key: value if _is_plain(key, value) else tagged(WITHHELD, key) for key, value in arguments.items()}
    return shareable(config).replace(kept)


def is_private(config: Config) -> bool:
    """Whether only its owner may read the file that holds this config."""
    return any(shown(key, value) != value for key, value in config.items() if key not in PATHS)


def _fingerprint(value: Any) -> str:
    return f"#{hashlib.sha256(repr(value).encode()).hexdigest()[:6]}"


def _spelled(value: Any) -> str:
    """A pattern for the ways in which a label writes a value, with or without spaces and brackets."""
    return r"\W*" + r"\W+".join(map(re.escape, re.findall(r"\w+", str(value)))) + r"\b"


def _is_secret(key: str, value: Any) -> bool:
    """Whether a name that the user has chosen says so. A boolean or a number below 1,000 hides nothing."""
    if not is_argument(key) and find_setting(key, BUILT_IN):
        return False
    if isinstance(value, dict):
        return any(_is_secret(f"{key}.{name}", item) for name, item in value.items())
    if isinstance(value, tuple):
        return any(_is_secret(key, item) for item in value)
    hides = isinstance(value, str) or (isinstance(value, int) and abs(value) >= 1000)
    return hides and bool(SECRET_NAME.search(key))


def _is_plain(key: str, value: Any) -> bool:
    def plain(text: str) -> bool:
        return (
            text.tag != "path" if isinstance(text, TaggedText) else len(text) <= 24 and bool(PLAIN_WORD.fullmatch(text))
        )

    return not _is_secret(key, value) and all(map(plain, _texts(value)))


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | tuple):
        return [text for item in (value.items() if isinstance(value, dict) else value) for text in _texts(item)]
    return [value] if isinstance(value, str) else []
