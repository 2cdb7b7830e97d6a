"""launches.json: when each launch of a run began, with what code and what budget."""

import datetime
import json
import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dreamer.common.errors import UserError
from dreamer.common.files import atomic_write
from dreamer.config import Config
from dreamer.config.sharing import shown
from dreamer.storage.sources import describe_code

LAUNCHES = "launches.json"
NUMBER = (int, float)
TYPES: dict[str, Any] = {
    "source": str,
    "package": str,
    "modules": dict,
    "changes": dict,
    "steps": NUMBER,
    "lr_decay_to": NUMBER,
}


def read_launches(folder: Path) -> list[dict[str, Any]]:
    """Oldest first. Every entry has a `source`."""
    path = folder / LAUNCHES
    try:
        launches = json.loads(path.read_bytes())
    except FileNotFoundError:
        return []
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged: {error}.") from None
    if not isinstance(launches, list) or not all(map(_is_launch, launches)):
        raise UserError(f"{path} is damaged: it is not a list of launches.")
    return launches


def next_number(folder: Path) -> int:
    """A number that no earlier launch had, even if launches.json is lost. Seeds and stream names depend on it."""
    names = (path.name for pattern in ("events.out.tfevents.*", "episodes/*.npz") for path in folder.glob(pattern))
    used = [int(found[1]) + 1 for name in names if (found := re.search(r"launch([0-9]{4,9})(_env|$)", name))]
    try:
        return max([len(read_launches(folder)), *used])
    except UserError:
        return max([1, *used])


def record_launch(
    folder: Path, config: Config, number: int, changes: Mapping[str, Any], factory: Callable | None
) -> None:
    """`changes` has the old and the new value of each setting that affects learning and differs.

    Reports read this file, so it holds the values as others may see them.
    """
    try:
        launches = read_launches(folder)
    except UserError as error:
        launches, kept = [], (folder / LAUNCHES).rename(folder / f"launches.damaged{number}.json")
        warnings.warn(f"{error} It is kept as {kept.name}, and a new record begins.", stacklevel=2)
    code = describe_code(config, factory)
    if launches and launches[-1]["source"] != code["source"]:
        warnings.warn("The source code has changed since this run was last launched.", stacklevel=2)
    now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    budget = {"steps": config.steps, "max_minutes": config.max_minutes, "lr_decay_to": config.lr_decay_to}
    changes = {key: [shown(key, value) for value in values] for key, values in changes.items()}
    launches.append({"launch": number, "time": now, **code, **budget, "changes": changes})
    with atomic_write(folder / LAUNCHES) as file:
        file.write(json.dumps(launches, indent=1, skipkeys=True, default=repr).encode())


def _is_launch(entry: Any) -> bool:
    if not isinstance(entry, dict) or "source" not in entry:
        return False
    return all(isinstance(entry[key], kind) for key, kind in TYPES.items() if key in entry)
