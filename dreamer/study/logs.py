"""What each run of a study prints goes into a log beside its folder."""

import io
import itertools
import os
import re
from pathlib import Path

HEADER = b"# dreamer-ablate starts this run.\n"


def log_of(folder: Path) -> Path:
    """FOLDER.log, or the next free name if that holds a file which no study wrote."""
    suffixes = itertools.chain([".log"], (f".{number}.log" for number in itertools.count(1)))
    return next(filter(_is_ours, (folder.with_name(folder.name + suffix) for suffix in suffixes)))


def _is_ours(path: Path) -> bool:
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(len(HEADER)) == HEADER


def last_words(folder: Path) -> str:
    """The last line that the run's latest launch has printed: its progress, or its error."""
    if not os.path.exists(path := log_of(folder)):
        return ""
    with path.open("rb") as log:
        log.seek(max(0, log.seek(0, io.SEEK_END) - 2000))
        return re.split(r"[\r\n]", log.read().rpartition(HEADER)[2].decode(errors="replace").strip())[-1]
