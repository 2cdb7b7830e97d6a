"""The run folder: its name, its lock, and whether a run may start or resume in it. See docs/runs.md."""

import contextlib
import errno
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock

from dreamer.common.errors import UserError
from dreamer.common.files import PARTIAL, remove_partials
from dreamer.config import Config
from dreamer.config.arguments import is_argument
from dreamer.config.groups import affects_learning
from dreamer.config.sharing import shown
from dreamer.storage.launches import record_launch
from dreamer.storage.stored_config import read_config, write_config

LOCK, SOFT_LOCK = ".lock", ".lock.soft"
HELD_OUT = "held_out"  # The folder of the episodes that a run on data does not train on.
MAX_NAME_BYTES = 255  # What common file systems allow for one folder's name.


def differences(old: Config, new: Config) -> list[str]:
    """The settings that affect learning and differ."""
    return sorted(key for key in {*old, *new} if affects_learning(key) and old.get(key) != new.get(key))


def task_differences(old: Config, new: Config) -> list[str]:
    """Those of them that may give the task other rewards."""
    return [key for key in differences(old, new) if key in ("task", "action_repeat") or is_argument(key)]


def default_label(config: Config, presets: Sequence[str], flags: Sequence[str]) -> str:
    """PRESETS-FLAGS, where `flags` are the keys by which `config` differs from the presets alone."""
    return "-".join([*presets, *(f"{key}={shown(key, config.get(key))}" for key in flags)]) or "defaults"


def default_logdir(config: Config, label: str) -> Path:
    return Path("logdir", folder_name(config.task), folder_name(label), f"seed{config.seed}")


def folder_name(text: str) -> str:
    """A name that is safe in a path. If characters had to go, a hash of the text keeps it unique."""
    name = re.sub(r"[^\w.=-]+", "_", text, flags=re.ASCII).strip("._=-")[:100]
    return name if name == text else f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:6]}".lstrip("-")


def check_resumable(folder: Path, config: Config) -> None:
    """Refuse a folder that holds something else, or the same run under other settings."""
    if folder.is_file():
        raise UserError(f"logdir {folder} is a file. Choose a folder.")
    if (folder / "config.yaml").exists():
        stored = read_config(folder)
        changed = differences(stored, config)
        if config.replay.pick == stored.replay.pick == "queue":  # Its batch has one window for each environment.
            changed = ["envs" if key == "dataset.batch" else key for key in changed]
        if changed and not config.allow_changes:
            listed = ", ".join(
                f"{key} ({shown(key, stored.get(key))} -> {shown(key, config.get(key))})" for key in changed[:8]
            )
            more = f" and {len(changed) - 8} more" if len(changed) > 8 else ""
            raise UserError(
                f"{folder} holds a run with other settings: {listed}{more}.\n"
                "Use a new --logdir, or --allow_changes. With --logdir alone, the run goes on as it was."
            )
    elif folder.exists() and not all(
        path.name in (LOCK, SOFT_LOCK) or path.match(PARTIAL) for path in folder.iterdir()
    ):
        raise UserError(f"{folder} holds files and is not a run folder. Choose another --logdir.")


def check_name(folder: Path) -> None:
    if any(len(part.encode(errors="replace")) > MAX_NAME_BYTES for part in folder.parts):
        raise UserError(f"logdir has a name of more than {MAX_NAME_BYTES} bytes in it. Choose a shorter one.")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from training in `folder`. If it has to be made and then stays empty, it is removed."""
    made = [place for place in (folder, *folder.parents) if not place.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = _acquire(folder)
    except filelock.Timeout as taken:
        raise UserError(
            f"Another process is training in {folder}. Stop it, or choose another --logdir. "
            f"If there is none, this file system has kept a dead run's lock: delete {taken.lock_file}."
        ) from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another --logdir.") from None
    try:
        yield
    finally:
        unused = folder in made and [path.name for path in folder.glob("*")] == [LOCK]
        if unused:
            (folder / LOCK).unlink()
        lock.release()
        with contextlib.suppress(OSError):  # A parent that another run has begun to use stays.
            for place in made if unused else ():
                place.rmdir()


def begin_launch(folder: Path, config: Config, number: int, factory: Callable | None) -> None:
    """Write the config, record the launch, and remove the files that a crash left half written."""
    previous = read_config(folder) if (folder / "config.yaml").exists() else config
    changes = {key: [previous.get(key), config.get(key)] for key in differences(previous, config)}
    write_config(folder, config)
    record_launch(folder, config, number, changes, factory)
    for place in (folder, folder / "episodes", folder / "checkpoints"):
        place.mkdir(exist_ok=True)
        remove_partials(place)


def undo_first_launch(folder: Path) -> None:
    """Remove what a run wrote before its first step."""
    for pattern in ("events.out.tfevents.*.launch0000", "metrics.jsonl", "launches.json", "config.yaml"):
        for path in folder.glob(pattern):
            path.unlink()
    for name in ("episodes", "checkpoints", HELD_OUT):
        with contextlib.suppress(OSError):
            (folder / name).rmdir()


def _acquire(folder: Path) -> filelock.BaseFileLock:
    """The operating system drops a `flock` with its process. Without `flock`, a file's existence is the lock."""
    lock: filelock.BaseFileLock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        lock = filelock.SoftFileLock(folder / SOFT_LOCK, blocking=False)
        lock.acquire()
    return lock
