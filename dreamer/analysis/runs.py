"""Reading run folders, which may be live, and score files in the format of DreamerV2's authors."""

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from dreamer.errors import UserError, suggest
from dreamer.settings import affects_learning
from dreamer.storage.folder import read_config, read_launches

MAX_RUNS, MAX_SCORE_BYTES = 10_000, 200_000_000
RETURNS = ("train_return", "eval_return")


@dataclasses.dataclass
class Run:
    label: str
    task: str
    seed: str
    frames: np.ndarray  # Where the metric was logged,
    values: np.ndarray  # and what it was.
    reach: float  # How far the run has come. In a score file, which states no budget, the file's largest frame count.
    path: Path
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # Those that affect learning.
    sources: frozenset[str] = frozenset()
    budget: float = 0  # Frames.
    damaged: int = 0  # Lines and values that could not be used.
    lost_steps: int = 0  # Crashes have cost the updates of at least this many agent steps.


def read_runs(paths: Sequence[Path], metric: str) -> list[Run]:
    """A path is a run folder, a folder with runs at any depth, or a .json score file."""
    found = list(dict.fromkeys(place.resolve() for path in paths for place in _find(path)))
    if len(found) > MAX_RUNS:
        raise UserError(f"There are {len(found):,} runs; the limit for a report is {MAX_RUNS:,}.")
    runs = [run for path in found for run in (_score_file(path, metric) if path.is_file() else [_folder(path, metric)])]
    if not any(len(run.values) for run in runs):
        names = {key for path in found[:5] if path.is_dir() for line in _lines(path)[-1000:] for key in _parse(line)}
        hint = suggest(metric, names - {metric}) or " Choose another with --metric."
        raise UserError(f"No run has logged {metric} yet.{hint}")
    _tell_apart(runs)
    return runs


def merge(runs: Sequence[Run], pair: str) -> None:
    """Give the runs that are labelled A the label B, for a `pair` A=B. Labels may hold = themselves."""
    labels = {run.label for run in runs}
    splits = [(pair[: sign.start()], pair[sign.end() :]) for sign in re.finditer("=", pair)]
    known = sorted((split for split in splits if split[0] in labels and split[1]), key=lambda s: s[1] not in labels)
    if not known:
        raise UserError(f"--merge {pair} must be A=B, where A is one of: {', '.join(sorted(labels))}.")
    for run in runs:
        if run.label == known[0][0]:
            run.label = known[0][1]


def grouped(runs: Iterable[Run]) -> dict[tuple[str, str], list[Run]]:
    """By task and label."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.task, run.label].append(run)
    return dict(sorted(groups.items()))


def differing(runs: Sequence[Run]) -> list[str]:
    """The settings that are not the same in all runs that state theirs."""
    settings = [run.settings for run in runs if run.settings]
    keys = {key for each in settings for key in each}
    return sorted(key for key in keys if any(each.get(key) != settings[0].get(key) for each in settings))


def _find(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    found = [path] if path.is_file() else []
    for folder, children, files in os.walk(path):
        children.sort()
        if "config.yaml" in files and {"metrics.jsonl", "launches.json"} & set(files):
            found.append(Path(folder))
            children.clear()
    if not found:
        raise UserError(f"There is no run in {path}.")
    yield from found


def _lines(folder: Path) -> list[bytes]:
    """Without a last line that a live run has not finished."""
    path = folder / "metrics.jsonl"
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def _parse(line: bytes) -> dict[str, Any]:
    try:
        parsed = orjson.loads(line)
    except orjson.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _folder(path: Path, metric: str) -> Run:
    config, lines, quoted = read_config(path), _lines(path), orjson.dumps(metric)
    parsed = map(_parse, (line for line in lines if quoted in line))
    points = np.array([(line.get("step"), line.get(metric)) for line in parsed], float).reshape(-1, 2)
    frames, values = points[np.isfinite(points).all(1)].T
    budget, launches = config.steps * config.action_repeat, read_launches(path)
    reach = next((line["step"] for line in map(_parse, reversed(lines)) if "step" in line), 0)
    losses = (_parse(line).get("lost_steps", 0) for line in lines if b'"lost_steps"' in line)
    return Run(
        label=config.label or "real_" * (config.agent == "model_free") + config.behavior,
        task=config.task,
        seed=str(config.seed),
        frames=np.minimum(frames, budget),  # The last steps of several workers can overshoot.
        values=values,
        reach=min(reach, budget),
        path=path,
        settings={key: value for key, value in config.items() if affects_learning(key) and key not in ("seed", "task")},
        sources=frozenset(launch["source"] for launch in launches),
        budget=budget,
        damaged=len(points) - len(values),
        lost_steps=max(losses, default=0),  # Not their sum: launches from one checkpoint count the same steps.
    )


def _score_file(path: Path, metric: str) -> list[Run]:
    if metric not in RETURNS:
        raise UserError(f"{path} holds returns, so it cannot be compared by {metric}.")
    if path.stat().st_size > MAX_SCORE_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_SCORE_BYTES:,} bytes for a score file.")
    try:
        entries = orjson.loads(path.read_text(encoding="utf-8-sig"))
        runs = [_entry(entry, path) for entry in entries if not str(entry["task"]).startswith("stats_")]
        reach = max(run.frames.max(initial=0) for run in runs)
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a JSON list of runs with task, method, seed, xs and ys: {cause}.") from None
    return [dataclasses.replace(run, reach=reach, budget=reach) for run in runs]


def _entry(entry: dict[str, Any], path: Path) -> Run:
    points = np.array(list(zip(entry["xs"], entry["ys"], strict=True)), float).reshape(-1, 2)
    frames, values = points[np.isfinite(points).all(1)].T
    # The names that this project's runs have for the same tasks.
    task = re.sub(r"^(atari|dmc)_", "", entry["task"].replace("dmc_cup_", "ball_in_cup_")).replace("_bond", "bond")
    return Run(
        str(entry["method"]), task, str(entry["seed"]), frames, values, 0, path, damaged=len(points) - len(values)
    )


def _tell_apart(runs: Sequence[Run]) -> None:
    """Runs that share a label and a task but not their settings get those settings added to the label."""
    keys = defaultdict(set)
    for (_, label), group in grouped(runs).items():
        keys[label].update(differing(group))
    for run in runs:
        if run.settings and keys[run.label]:
            run.label += f" ({', '.join(f'{key}={run.settings.get(key)}' for key in sorted(keys[run.label]))})"
