"""The run folder: its name, its config, its lock and its record of launches. See docs/runs.md."""

import contextlib
import datetime
import hashlib
import importlib.metadata
import json
import re
import subprocess
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from dreamer.config import Config
from dreamer.config.yaml_files import read_entries, read_yaml, to_yaml
from dreamer.errors import UserError
from dreamer.files import PARTIAL, atomic_write
from dreamer.settings import affects_learning
from dreamer.settings.loading import PACKAGE, restore_config

FORMAT = 2
PACKAGES = ("dreamer-tf", "tensorflow", "tensorflow-probability", "numpy", "gymnasium", "ale-py", "dm-control")
LOCK = ".lock"


def differences(old: Config, new: Config) -> list[str]:
    """The settings that affect learning and differ."""
    return sorted(key for key in {*old, *new} if affects_learning(key) and old.get(key) != new.get(key))


def default_label(config: Config, presets: Sequence[str], unchanged: Config) -> str:
    """PRESETS-FLAGS, naming the flags by which `config` differs from the presets alone."""
    flags = [f"{key}={config.get(key)}" for key in differences(unchanged, config) if key not in ("task", "seed")]
    return "-".join([name for name in presets if name != "defaults"] + flags) or "defaults"


def default_logdir(config: Config, presets: Sequence[str], unchanged: Config) -> Path:
    variant = default_label(config, presets, unchanged)
    return Path("logdir", folder_name(config.task), folder_name(variant), f"seed{config.seed}")


def folder_name(text: str) -> str:
    """Harmless characters only. A hash keeps different texts apart when some were dropped."""
    name = re.sub(r"[^\w.=-]+", "_", text, flags=re.ASCII).strip("._=-")[:100]
    return name if name == text else f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:6]}".lstrip("-")


def read_config(folder: Path) -> Config:
    path = folder / "config.yaml"
    if not path.is_file():
        raise UserError(f"{folder} is not a run folder: it has no config.yaml.")
    stored = {entry.key: entry.value for entry in read_entries(read_yaml(path), path)}
    version = stored.pop("format", None)
    if not isinstance(version, int):
        raise UserError(f"{folder} was written by another program. Choose another folder.")
    if version > FORMAT:
        raise UserError(f"{folder} has format {version}, and this release reads up to {FORMAT}. Upgrade dreamer-tf.")
    return restore_config({key: value for key, value in stored.items() if not key.startswith("versions.")})


def check_resumable(folder: Path, config: Config) -> None:
    """Refuse a folder that holds something else, or the same run under other settings."""
    if folder.is_file():
        raise UserError(f"logdir {folder} is a file. Choose a folder.")
    if (folder / "config.yaml").exists():
        stored = read_config(folder)
        changed = differences(stored, config)
        listed = ", ".join(f"{key} ({stored.get(key)} -> {config.get(key)})" for key in changed[:8])
        listed += f" and {len(changed) - 8} more" * (len(changed) > 8)
        if changed and not config.allow_changes:
            raise UserError(
                f"{folder} holds a run with other settings: {listed}.\nUse a new --logdir, or --allow_changes."
            )
    elif folder.exists() and any(path.name != LOCK and path.suffix != PARTIAL for path in folder.iterdir()):
        raise UserError(f"{folder} holds files and is not a run folder. Choose another --logdir.")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system drops this lock with its process, so it is never stale."""
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"Another process is training in {folder}. Stop it, or choose another --logdir.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}. Choose another --logdir.") from None
    try:
        yield
    finally:
        lock.release()


def read_launches(folder: Path) -> list[dict[str, Any]]:
    path = folder / "launches.json"
    return json.loads(path.read_bytes()) if path.exists() else []


def begin_launch(folder: Path, config: Config, launch: int) -> None:
    """Write the config, and record what code this launch runs."""
    launches, source = read_launches(folder), _source_hash()
    if launches and launches[-1]["source"] != source:
        warnings.warn(
            f"The source code has changed since this run was last launched, {launches[-1]['time']}.", stacklevel=2
        )
    previous = read_config(folder) if (folder / "config.yaml").exists() else config
    changes = {key: [previous.get(key), config.get(key)] for key in differences(previous, config)}
    now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    launches.append({"launch": launch, "time": now, "commit": _commit(), "source": source, "changes": changes})

    with atomic_write(folder / "config.yaml") as file:
        file.write(to_yaml({"format": FORMAT, "versions": _versions(), **config.nested()}).encode())
    with atomic_write(folder / "launches.json") as file:
        file.write(json.dumps(launches, indent=1).encode())
    for name in ("episodes", "checkpoints"):
        (folder / name).mkdir(exist_ok=True)
        for leftover in (folder / name).glob(f"*{PARTIAL}"):
            leftover.unlink()


def _source_hash() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))).hexdigest()[:16]


def _commit() -> str | None:
    if (PACKAGE.parent / ".git").exists():
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "-C", str(PACKAGE), "describe", "--always", "--dirty", "--abbrev=12"]
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    return None


def _versions() -> dict[str, str]:
    versions = {}
    for name in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
