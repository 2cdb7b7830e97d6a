"""Writing files and folders so that a crash leaves the old state or the new one, and reading arrays without pickle."""

import contextlib
import os
import secrets
import shutil
import zipfile
from collections.abc import Container, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dreamer.common.errors import UserError

PARTIAL = ".dreamer-*.partial"  # The name of a file while it is being written.
DAMAGED = (OSError, ValueError, KeyError)  # What reading a damaged file raises.


class TooLargeError(ValueError):
    """A file would unpack to more bytes than its reader allows."""


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(PARTIAL.replace("*", secrets.token_hex(8)))
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Gives a hidden folder to fill, which then takes the place of `folder`. That must be missing or empty."""
    try:
        place = folder.resolve()
        if place.exists() and (not place.is_dir() or any(place.iterdir())):
            raise UserError(f"{folder} exists, and is not an empty folder. Remove it, or choose another name.")
        partial = place.with_name(PARTIAL.replace("*", secrets.token_hex(8)))
        partial.mkdir(parents=True)
        try:
            yield partial
            partial.replace(place)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror or error}.") from None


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
