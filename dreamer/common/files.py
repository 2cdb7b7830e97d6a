"""Writing files and folders so that a crash leaves the old state or the new one, and reading arrays without pickle."""

import contextlib
import functools
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dreamer.common.errors import UserError, before_fatal_signals

PARTIAL = ".dreamer-*.partial"  # The name of a file or folder while it is being written.
DAMAGED = (OSError, ValueError, KeyError)  # What reading a damaged file raises.


class TooLargeError(ValueError):
    """A file would unpack to more bytes than its reader allows."""


@contextlib.contextmanager
def atomic_write(path: Path, private: bool = False) -> Iterator[BinaryIO]:
    """A file that is replaced keeps its mode and group. A `private` one is for its owner alone."""
    opener = functools.partial(os.open, mode=0o600 if private or path.exists() else 0o666)
    with partial_path(path) as partial:
        with open(partial, "xb", opener=opener) as file:
            _inherit_access(path, partial, 0o700 if private else 0o7777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Gives a hidden folder to fill, which then takes the place of `folder`. That must be missing or empty."""
    try:
        place = folder.expanduser().resolve()
        if place.exists() and (not place.is_dir() or not all(path.match(PARTIAL) for path in place.iterdir())):
            raise UserError(f"{folder} exists, and is not an empty folder. Remove it, or choose another name.")
        parent = next(parent for parent in place.parents if parent.exists())  # Missing ones are made at the end.
        remove_partials(parent, place.name)
        with partial_path(parent / place.name) as partial:
            partial.mkdir()
            _inherit_access(place, partial)
            yield partial
            place.parent.mkdir(parents=True, exist_ok=True)
            remove_partials(place)
            partial.replace(place)
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror or error}.") from None


@contextlib.contextmanager
def partial_path(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`. What lies there is removed at the end, also if a signal ends the process."""
    partial = path.with_name(_partials_of(path.name).replace("*", secrets.token_hex(8)))
    try:
        with before_fatal_signals(lambda: _remove(partial)):
            yield partial
    finally:
        _remove(partial)


def remove_partials(folder: Path, name: str | None = None) -> None:
    """Remove the files and folders that a hard kill left half written: all, or those that were to become `name`."""
    for leftover in folder.glob(PARTIAL if name is None else _partials_of(name)):
        _remove(leftover)


def _partials_of(name: str) -> str:
    return PARTIAL.replace("*", f"{zlib.crc32(os.fsencode(name)):08x}*")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _inherit_access(old: Path, new: Path, allowed: int = 0o7777) -> None:
    """There may be nothing to inherit from, and some file systems have no modes."""
    with contextlib.suppress(OSError):
        status = old.stat()
        new.chmod(status.st_mode & allowed)
        os.chown(new, -1, status.st_gid)


def read_arrays(path: Path, keys: Container[str] | None = None, max_bytes: float = 2e9) -> dict[str, np.ndarray]:
    """All arrays of an .npz file, or those among `keys`. Their size is checked before any is unpacked."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            members = {key: member for key, member in members.items() if keys is None or key in keys}
            if (size := sum(member.file_size for member in members.values())) > max_bytes:
                raise TooLargeError(f"it unpacks to {size:,} bytes, and the limit is {max_bytes:,.0f}")
            return {key: _read_member(archive, member) for key, member in members.items()}
    except DAMAGED:
        raise
    except Exception as error:  # One flipped bit can make zipfile or numpy raise almost anything.
        raise ValueError(f"{type(error).__name__}: {error}") from error


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as file:
        array = np.lib.format.read_array(file, allow_pickle=False)
        if file.read(1):  # The checksum is only compared at the end of a member.
            raise ValueError(f"{member.filename} is longer than its header says")
    return array
