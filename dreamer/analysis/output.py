"""Writing a report's files into a folder that may hold the user's files too.

A record in the folder has the hash of each file that a report wrote. Only those are replaced or deleted.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from dreamer.common.errors import UserError
from dreamer.common.files import atomic_write, remove_partials

RECORD = ".dreamer-report.json"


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
        ours = _written_before(folder)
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
            _write(folder / name, content)
        _record(folder, new)
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Mend that, or choose another --out.") from None


def _written_before(folder: Path) -> dict[str, str]:
    """The hash of each file that a report wrote and that has not changed since."""
    present = {path.name for path in folder.glob("*") if path.is_file() and not path.is_symlink()}
    if RECORD not in present:
        return {}
    try:
        recorded = {(name, digest) for name, digest in json.loads((folder / RECORD).read_bytes())}
    except (ValueError, TypeError):
        raise UserError(f"{folder / RECORD} is damaged. Delete it and the report, or choose another --out.") from None
    hashes = {name: _hash((folder / name).read_bytes()) for name in present & {name for name, _ in recorded}}
    return dict(hashes.items() & recorded)


def _record(folder: Path, hashes: list[tuple[str, str]]) -> None:
    _write(folder / RECORD, json.dumps(hashes).encode())


def _write(path: Path, content: bytes) -> None:
    remove_partials(path.parent, path.name)
    with atomic_write(path) as file:
        file.write(content)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
