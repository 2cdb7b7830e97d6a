"""A run's config.yaml. Reading it imports nothing, and refuses a file that has lost settings."""

import contextlib
import functools
import importlib.metadata
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dreamer.common.errors import UserError
from dreamer.common.files import atomic_write
from dreamer.config import Config
from dreamer.config.groups import BUILT_IN
from dreamer.config.loading import PACKAGE, restore_config
from dreamer.config.yaml_files import read_entries, read_stored, read_yaml, to_yaml

FORMAT = 2
PACKAGES = ("dreamer-tf", "tensorflow", "tensorflow-probability", "numpy", "gymnasium", "ale-py", "dm-control")


def write_config(folder: Path, config: Config) -> None:
    """The last line is a checksum of the settings' names, which shows if the file is cut or a name is mistyped."""
    text = to_yaml({"format": FORMAT, "versions": _versions(), **config.nested()})
    with atomic_write(folder / "config.yaml") as file:
        file.write(f"{text}key_checksum: '{_checksum(config)}'\n".encode())


def read_config(folder: Path) -> Config:
    path = folder / "config.yaml"
    if not path.is_file():
        raise UserError(f"{folder} is not a run folder: it has no config.yaml.")
    stored = {key: value for key, value in read_stored(path).items() if not key.startswith("versions.")}
    version, checksum = stored.pop("format", None), stored.pop("key_checksum", None)
    if not isinstance(version, int):
        raise UserError(f"{path} is cut short, or was written by another program. Restore it, or use another folder.")
    if version > FORMAT:
        raise UserError(f"{folder} has format {version}, and this release reads up to {FORMAT}. Upgrade dreamer-tf.")
    whole = _keys_of_format_1(stored) <= stored.keys() if version == 1 else checksum == _checksum(stored)
    # A file that a script has written as JSON shows by its closing brace that it is whole.
    if not whole and not path.read_bytes().startswith(b"{"):
        expected = _keys_of_format_1(stored) if version == 1 else {k for k, v in BUILT_IN.items() if v.entries is None}
        missing = sorted(expected - stored.keys())
        lacks = f" It lacks {', '.join(missing[:5])}{' and more' if len(missing) > 5 else ''}." if missing else ""
        raise UserError(f"{path} is cut short, or the names of its settings were edited.{lacks} Restore the file.")
    try:
        return restore_config(stored)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _checksum(keys: Iterable[str]) -> str:
    """The environment's arguments are left out, since they are the user's to name."""
    names = sorted(key for key in keys if key.partition(".")[0] != "env_kwargs")
    return f"{zlib.crc32(' '.join(names).encode()):08x}"


def _keys_of_format_1(stored: Mapping[str, Any]) -> set[str]:
    """Files from before the first release have fewer keys, and no `agent`. They too are sorted, and end in `xla`."""
    return _released_keys() if "agent" in stored else {"xla"}


@functools.cache
def _released_keys() -> set[str]:
    path = PACKAGE / "config" / "presets_1.yaml"
    return {entry.key for entry in read_entries(read_yaml(path)["defaults"], path)} - {"env_kwargs"}


def _versions() -> dict[str, str]:
    versions = {}
    for name in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
