"""Finding and reading run folders, which may be live, and score files in the format of DreamerV2's authors.

What cannot be read is left out and named, and the rest goes on.
"""

import json
import math
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from dreamer.analysis.runs import RETURNS, Doubt, Run, task_name, tell_apart
from dreamer.common.errors import UserError, suggest
from dreamer.common.files import PARTIAL
from dreamer.config.groups import affects_learning
from dreamer.config.sharing import shareable
from dreamer.storage.launches import read_launches
from dreamer.storage.stored_config import read_config

MAX_RUNS, MAX_SCORE_BYTES = 10_000, 200_000_000
CLOCKS = ("cpu_seconds", "seconds")
SKIPPED = "Skipped values that are damaged or not finite"


def read_runs(paths: Sequence[Path], metric: str) -> tuple[list[Run], list[str]]:
    """The runs, and what was left out. A path is a run folder, a folder with runs at any depth, or a score file."""
    left_out: list[str] = []
    found = {os.path.realpath(each): (each, _place(each, path)) for path in paths for each in _find(path, left_out)}
    if len(found) > MAX_RUNS:
        raise UserError(f"There are {len(found):,} runs; the limit for a report is {MAX_RUNS:,}.")
    runs = []
    for path, place in found.values():
        try:
            runs += _score_file(path, metric, left_out) if path.is_file() else [_folder(path, place, metric)]
        except UserError as error:
            if not path.is_file():  # The reason may quote a private value, so it goes to the terminal alone.
                warnings.warn(str(error), stacklevel=2)
            left_out.append(str(error) if path.is_file() else f"The config.yaml of {place} cannot be used.")
        except OSError as error:
            left_out.append(f"Cannot read {place}: {error.strerror}.")
    if not any(len(run.values) for run in runs):
        raise UserError("\n".join([_why_empty(runs, metric), *left_out]))
    tell_apart(runs)
    return runs, left_out


def _place(path: Path, root: Path) -> str:
    """The path from the name of the `root` that was searched. Default names hold settings, whose values become `*`."""
    return re.sub(r"=[^/]*", "=*", Path(Path(os.path.abspath(root)).name, path.relative_to(root)).as_posix())


def _why_empty(runs: Sequence[Run], metric: str) -> str:
    if not runs:
        return "No run could be read."
    names = {key for run in runs[:5] for line in _lines(run.path)[-1000:] for key in _parse(line)}
    return f"No run has logged {metric} yet.{suggest(metric, names - {metric}) or ' Choose another with --metric.'}"


def _find(path: Path, left_out: list[str]) -> list[Path]:
    """Links are followed, and each folder is visited once."""
    if not os.path.exists(path):
        raise UserError(f"{path} does not exist.")
    if path.is_file():
        return [path]
    found, seen, problems = [], set(), list[str]()

    def unreadable(error: OSError) -> None:
        problems.append(f"Cannot read {_place(Path(error.filename), path)}: {error.strerror}.")

    for name, children, files in os.walk(path, onerror=unreadable, followlinks=True):
        folder, real = Path(name), os.path.realpath(name)
        if real in seen or folder.match(PARTIAL):
            children.clear()
            continue
        seen.add(real)
        broken = [folder / file for file in files if not os.path.exists(folder / file)]
        problems += [f"{_place(link, path)} is a broken link." for link in broken]
        if {"metrics.jsonl", "launches.json"} & set(files) or ("config.yaml" in files and "checkpoints" in children):
            found.append(folder)
            children[:] = set(children) - {"episodes", "checkpoints"}
        children.sort()
    if not found and not problems:
        raise UserError(f"There is no run in {path}.")
    left_out += problems
    return found


def _lines(folder: Path) -> list[bytes]:
    """The lines of metrics.jsonl, without a last one that a live run has not finished."""
    path = folder / "metrics.jsonl"
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def _parse(line: bytes) -> dict[str, Any]:
    try:
        parsed = orjson.loads(line)
    except orjson.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _number(value: Any) -> float:
    """NaN for anything but a finite number. Beyond 1e150, a plot's arithmetic would overflow."""
    return value if type(value) in (int, float) and abs(value) < 1e150 else math.nan


def _usable(table: np.ndarray) -> np.ndarray:
    """The rows of `table` [N, 2 or more] whose frame count and value are numbers."""
    return table[(table[:, 0] >= 0) & np.isfinite(table[:, 1])]


def _folder(path: Path, place: str, metric: str) -> Run:
    config, lines, quoted = read_config(path), _lines(path), orjson.dumps(metric)
    # Parsing takes most of a report's time, so only the lines that name the metric or look cut are parsed.
    parsed = map(_parse, (line for line in lines if quoted in line or line.strip()[-1:] not in b"}"))
    columns = ("step", metric, "eval_cut", *CLOCKS)
    table = np.array([[_number(line.get(key)) for key in columns] for line in parsed], float).reshape(-1, len(columns))
    frames, values, cut, *clocks = _usable(table).T
    reach = next((step for line in reversed(lines) if (step := _number(_parse(line).get("step"))) >= 0), 0)
    steps_at_once = config.envs * (config.ray.steps if config.workers == "ray" else 1)
    budget, overshoot = config.steps * config.action_repeat, steps_at_once * config.action_repeat - 1
    run = Run(
        label=shareable(config).label or "unlabelled",
        task=config.task,
        seed=str(config.seed),
        path=path,
        place=place,
        frames=frames,
        values=values,
        cut=np.nan_to_num(cut),
        reach=reach,
        budget=budget if reach <= budget + overshoot else reach,  # A later launch may have named a smaller one.
        clocks={name: clock for name, clock in zip(CLOCKS, clocks, strict=True) if np.isfinite(clock).all()},
        action_repeat=config.action_repeat,
        overshoot=overshoot,
        settings={key: value for key, value in config.items() if affects_learning(key) and key not in ("seed", "task")},
    )
    if len(values) < len(table):
        run.doubts.append(Doubt(SKIPPED, f"{len(table) - len(values)} in {place}/metrics.jsonl"))
    # The largest loss, not the sum: launches that start from one checkpoint count the same steps.
    losses = [_number(_parse(line).get("lost_steps")) for line in lines if b'"lost_steps"' in line]
    if lost := max((loss for loss in losses if loss > 0), default=0):
        run.doubts.append(Doubt("Trained less, from updates lost in a crash", f"those of {lost:,} agent steps or more"))
    try:
        launches = read_launches(path)
    except UserError:
        launches = []
    run.sources = frozenset(source for launch in launches for source in _sources(launch))
    run.doubts += _changes_between(launches)
    if not launches:
        case = f"{place}/launches.json is missing or damaged"
        run.doubts.append(Doubt("Not checked for changes of code, settings or budget", case))
    return run


def _sources(launch: dict[str, Any]) -> list[tuple[str, str]]:
    modules = [(name, str(digest)) for name, digest in launch.get("modules", {}).items()]
    return [("", launch.get("package", launch["source"])), *modules]


def _changes_between(launches: Sequence[dict[str, Any]]) -> Iterator[Doubt]:
    if changed := sorted({key for launch in launches for key in launch.get("changes", ())}):
        yield Doubt("Resumed with other settings", ", ".join(changed))
    recorded = [launch for launch in launches if "steps" in launch]
    budgets = list(dict.fromkeys(launch["steps"] for launch in recorded))
    if len(budgets) > 1 and any(launch.get("lr_decay_to", 1) < 1 for launch in recorded):
        steps = ", then ".join(f"{budget:,}" for budget in budgets)
        yield Doubt("Extended or shortened under a decaying learning rate", f"{steps} steps")


def _score_file(path: Path, metric: str, left_out: list[str]) -> list[Run]:
    if metric not in RETURNS:
        raise UserError(f"{path.name} holds returns, so it cannot be compared by {metric}.")
    if path.stat().st_size > MAX_SCORE_BYTES:
        raise UserError(f"{path.name} is larger than the limit of {MAX_SCORE_BYTES:,} bytes for a score file.")
    expected = f"{path.name} is not a JSON list of runs with task, method, seed, xs and ys"
    try:
        entries = json.loads(path.read_bytes())  # Unlike orjson, it reads the NaN that Python programs write.
    except (ValueError, RecursionError) as error:
        raise UserError(f"{expected}: {error}.") from None
    if not isinstance(entries, list) or not entries:
        raise UserError(f"{expected}.")
    runs = []
    for number, entry in enumerate(entries, 1):
        try:
            runs.append(_entry(entry, path))
        except ValueError as problem:
            left_out.append(f"Entry {number} of {path.name} {problem}.")
    reach = max((run.frames.max(initial=0) for run in runs), default=0)
    for run in runs:
        run.reach = run.budget = reach
    return runs


def _entry(entry: Any, path: Path) -> Run:
    """A ValueError says what is wrong with the entry."""
    for key in ("task", "method", "seed", "xs", "ys"):
        if not isinstance(entry, dict) or key not in entry:
            raise ValueError(f"lacks {key!r}")
    for key, kinds in (("task", str), ("method", str | int | float), ("seed", str | int | float | None)):
        if not isinstance(entry[key], kinds) or (key != "seed" and not str(entry[key]).isprintable()):
            raise ValueError(f"has a {key} that is not a name")
    if entry["task"].startswith("stats_"):
        raise ValueError(f"is the summary {entry['task']}, not a task")
    xs, ys = entry["xs"], entry["ys"]
    if not (isinstance(xs, list) and isinstance(ys, list) and len(xs) == len(ys)):
        raise ValueError("needs lists of the same length as xs and ys")
    frames, values = _usable(np.array([list(map(_number, xs)), list(map(_number, ys))], float).T).T
    doubts = [Doubt(SKIPPED, f"{len(xs) - len(values)} in {path.name}")] if len(values) < len(xs) else []
    label, task, seed = str(entry["method"]), task_name(entry["task"]), str(entry["seed"])
    return Run(label, task, seed, path, path.name, frames, values, np.zeros(len(values)), doubts=doubts)
