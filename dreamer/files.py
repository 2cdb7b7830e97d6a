"""Writing files so that a crash leaves the old state or the new one, and reading arrays without pickle."""

import contextlib
import os
import zipfile
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

PARTIAL = ".partial"
DAMAGED = (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error)  # What a cut file raises.


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_arrays(path: Path, keys: Container[str] | None = None) -> dict[str, np.ndarray]:
    """All arrays of an .npz file, or those among `keys`."""
    with path.open("rb") as file:
        arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
        return {key: arrays[key] for key in arrays if keys is None or key in keys}
