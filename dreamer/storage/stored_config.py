"""A run's config.yaml. Reading it imports nothing, and refuses a file that has lost settings."""

import contextlib
import importlib.metadata
import zlib
from collections.abc import Iterable
from pathlib import Path

from dreamer.common.errors import UserError
from dreamer.common.files import atomic_write
from dreamer.config import Config
from dreamer.config.entries import parse
from dreamer.config.groups import BUILT_IN
from dreamer.config.schema import defaults_of, find_setting
from dreamer.config.sharing import is_private
from dreamer.config.yaml_files import Entry, read_stored, to_yaml
from dreamer.storage import migrate

FORMAT = 3
CONFIG = "config.yaml"
PACKAGES = ("dreamer-tf", "tensorflow", "tensorflow-probability", "numpy", "gymnasium", "ale-py", "dm-control")


def write_config(folder: Path, config: Config) -> None:
    """The last line is a checksum of the settings' names, which shows if the file is cut or a name is mistyped."""
    text = to_yaml({"format": FORMAT, "versions": _versions(), **config.nested()})
    with atomic_write(folder / CONFIG, private=is_private(config)) as file:
        file.write(f"{text}key_checksum: '{_checksum(config)}'\n".encode())


def has_config(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        return (folder / CONFIG).is_file()
    return False


def read_config(folder: Path, name: str = CONFIG) -> Config:
    path = folder / name
    if not path.is_file():
        raise UserError(f"{folder} is not a run folder: it has no {CONFIG}.")
    stored = {key: value for key, value in read_stored(path).items() if not key.startswith("versions.")}
    version, checksum = stored.pop("format", None), stored.pop("key_checksum", None)
    if not isinstance(version, int):
        raise UserError(f"{path} is cut short, or was written by another program. Restore it, or use another folder.")
    if version > FORMAT:
        raise UserError(f"{folder} has format {version}, and this release reads up to {FORMAT}. Upgrade dreamer-tf.")
    whole = checksum == _checksum(stored) or migrate.is_whole_without_checksum(stored, version)
    values = migrate.config(stored, version)
    # A file that a script has written as JSON shows by its closing brace that it is whole.
    if not whole and not path.read_bytes().startswith(b"{"):
        missing = sorted(defaults_of(BUILT_IN).keys() - values.keys()) if version == FORMAT else []
        lacks = f" It lacks {', '.join(missing[:5])}{' and more' if len(missing) > 5 else ''}." if missing else ""
        raise UserError(f"{path} is cut short, or the names of its settings were edited.{lacks} Restore the file.")
    known = {key: parse(Entry(key, value, f"{path}: ")) for key, value in values.items() if find_setting(key, BUILT_IN)}
    return Config(defaults_of(BUILT_IN) | values | known)


def _checksum(keys: Iterable[str]) -> str:
    """The environment's arguments are left out, since they are the user's to name."""
    names = sorted(key for key in keys if key.partition(".")[0] != "env_kwargs")
    return f"{zlib.crc32(' '.join(names).encode()):08x}"


def _versions() -> dict[str, str]:
    versions = {}
    for name in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
