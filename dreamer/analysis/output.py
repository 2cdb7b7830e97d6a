"""Writing a report's files into a folder that may hold the user's files too.

A record in the folder has the hash of each file that a report wrote. Only those are replaced or deleted.
"""

import base64
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from dreamer.common.errors import UserError
from dreamer.common.files import atomic_write

RECORD = ".dreamer-report.json"

# The first release kept no record, so its files are known by their names and by a mark in each.
FIRST_RELEASE = {
    "index.html": b"<title>Report on ",
    "scores.csv": b"task,label,window,runs,value,low,high",
    "aggregates.csv": b"scale,label,statistic,value,low,high",
    "curves.csv": b"task,label,frames,runs,value,low,high",
    "scores.md": b" by task, with 95% intervals\n",
    "scores.tex": b"\\providecommand{\\resizebox}[3]{#3}",
} | {
    f"{figure}.{format_}": b"Matplotlib"
    for scale in ("gamer", "record", "clipped-record", "range")
    for figure in ("curves", f"aggregates-{scale}-normalised", f"profiles-{scale}-normalised")
    for format_ in ("png", "pdf")
}


def check_writable(folder: Path) -> None:
    """Refuse an --out that cannot become a folder, before any work is done."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists() or path.is_symlink())
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
    if not nearest.is_dir():
        raise UserError(f"{nearest} is not a folder. Choose another --out.")
    if not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot write to {nearest}. Choose another --out.")


def write_report(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        ours = _written_before(folder, files)
        if taken := [name for name in files if name not in ours and os.path.lexists(folder / name)]:
            raise UserError(
                f"{folder} holds {', '.join(taken)}, which no report wrote, or which changed since. "
                "Move that away, or choose another --out."
            )
        new = [(name, _hash(content)) for name, content in files.items()]
        folder.mkdir(parents=True, exist_ok=True)
        _record(folder, [*ours.items(), *new])  # Old and new files are both ours, wherever writing stops.
        for name in ours.keys() - files.keys():
            (folder / name).unlink()
        for name, content in files.items():
            with atomic_write(folder / name) as file:
                file.write(content)
        _record(folder, new)
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Mend that, or choose another --out.") from None


def _written_before(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """The hash of each file that a report wrote and that has not changed since."""
    present = {path.name for path in folder.glob("*") if path.is_file() and not path.is_symlink()}
    if RECORD not in present:
        return dict(_first_release_files(folder, present, names))
    try:
        recorded = {(name, digest) for name, digest in json.loads((folder / RECORD).read_bytes())}
    except (ValueError, TypeError):
        raise UserError(f"{folder / RECORD} is damaged. Delete it and the report, or choose another --out.") from None
    hashes = {name: _hash((folder / name).read_bytes()) for name in present & {name for name, _ in recorded}}
    return dict(hashes.items() & recorded)


def _first_release_files(folder: Path, present: set[str], names: Iterable[str]) -> Iterator[tuple[str, str]]:
    page = (folder / "index.html").read_bytes() if "index.html" in present else b""
    if FIRST_RELEASE["index.html"] not in page[:500]:
        return
    for name in present & {*FIRST_RELEASE, *names}:
        content = (folder / name).read_bytes()
        if name.endswith((".gif", "-normalised.png")):  # The page holds a copy of these.
            written = bool(content) and b"," + base64.b64encode(content) + b'"' in page
        else:
            written = name in FIRST_RELEASE and FIRST_RELEASE[name] in content
        if written:
            yield name, _hash(content)


def _record(folder: Path, hashes: list[tuple[str, str]]) -> None:
    with atomic_write(folder / RECORD) as file:
        file.write(json.dumps(hashes).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
