"""One run as a report sees it, and how runs are grouped by label."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dreamer.common.errors import UserError
from dreamer.config.sharing import shown

RETURNS = ("train_return", "eval_return")


class Doubt(NamedTuple):
    """Something that a reader of the report must know. Cases of one kind are listed together."""

    kind: str
    case: str


@dataclasses.dataclass
class Run:
    label: str
    task: str
    seed: str
    path: Path
    place: str  # Its path as a report may show it.
    frames: np.ndarray  # [N], where each value of the metric was logged.
    values: np.ndarray  # [N]
    cut: np.ndarray  # [N], how many of the episodes behind each value were cut before their end.
    reach: float = 0  # The frames that the run has done so far.
    budget: float = 0  # In frames. A score file states none, so there it is the file's largest frame count.
    clocks: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # [N] each: cpu_seconds and seconds.
    action_repeat: int = 1
    overshoot: float = 0  # Environments step together, so what is due at a frame is logged up to this much later.
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # Those that affect learning. See `shown`.
    sources: frozenset[tuple[str, str]] = frozenset()  # Each own module's name and hash; the package's name is "".
    doubts: list[Doubt] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.label} on {self.task}, seed {self.seed}"

    def shown(self, key: str) -> str:
        """A setting's value as a report may show it."""
        return str(shown(key, self.settings.get(key)))


def task_name(name: str) -> str:
    """The name that our runs have for a task of the DreamerV2 authors' files."""
    return re.sub(r"^(atari|dmc)_", "", name.replace("dmc_cup_", "ball_in_cup_")).replace("james_bond", "jamesbond")


def merge(runs: Sequence[Run], pair: str) -> None:
    """Give the runs that are labelled A the label B, for a `pair` A=B. Labels may hold = themselves."""
    labels = {run.label for run in runs}
    known = sorted(_splits(pair, labels), key=lambda split: split[1] not in labels)
    if not known:
        raise UserError(f"--merge {pair} must be A=B, where A is one of: {', '.join(sorted(labels))}.")
    for run in runs:
        if run.label == known[0][0]:
            run.label = known[0][1]


def rename(runs: Sequence[Run], entries: Sequence[str]) -> dict[str, str]:
    """Apply entries that are each LABEL or LABEL=NAME. Returns the name of each of those labels, in their order."""
    labels, names = {run.label for run in runs}, {}
    for entry in entries:
        known = [(entry, entry)] if entry in labels else _splits(entry, labels)
        if not known or known[-1][0] in names:
            choices = ", ".join(sorted(labels))
            raise UserError(f"--labels cannot use {entry}. Give each once, as A or A=NAME, from these: {choices}.")
        names[known[-1][0]] = known[-1][1]  # Of labels that begin alike, the longest is meant.
    if len({names.get(label, label) for label in labels}) < len(labels):
        raise UserError("--labels gives two labels the same name. To pool their runs, use --merge.")
    for run in runs:
        run.label = names.get(run.label, run.label)
    return names


def _splits(pair: str, labels: Container[str]) -> list[tuple[str, str]]:
    """Each way to read `pair` as A=B, where A is one of the labels."""
    splits = [(pair[: sign.start()], pair[sign.end() :]) for sign in re.finditer("=", pair)]
    return [(first, second) for first, second in splits if first in labels and second]


def grouped(runs: Iterable[Run]) -> dict[tuple[str, str], list[Run]]:
    """By task and label."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.task, run.label].append(run)
    return dict(sorted(groups.items()))


def differing(runs: Sequence[Run]) -> list[str]:
    """The settings that are not the same in all runs. Runs from score files state none, and are ignored."""
    settings = [run.settings for run in runs if run.settings]
    keys = {key for each in settings for key in each}
    return sorted(key for key in keys if any(each.get(key) != settings[0].get(key) for each in settings))


def tell_apart(runs: Sequence[Run]) -> None:
    """Where runs share a label and a task but not their settings, add those settings to the label."""
    keys = defaultdict(set)
    for (_, label), group in grouped(runs).items():
        keys[label].update(differing(group))
    variants = defaultdict[str, list](list)
    for run in runs:
        if run.settings and (names := sorted(keys[run.label])):
            run.label += f" ({', '.join(f'{key}={run.shown(key)}' for key in names)})"
            # Hidden values can look alike, so such variants are numbered.
            if (values := [run.settings.get(key) for key in names]) not in (alike := variants[run.label]):
                alike.append(values)
            run.label += f" {number + 1}" if (number := alike.index(values)) else ""
