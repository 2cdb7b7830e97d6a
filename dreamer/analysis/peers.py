"""Other methods' scores, which a report shows beside those of its runs. See docs/studies.md."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from dreamer.common.errors import UserError
from dreamer.config.values import convert
from dreamer.config.yaml_files import origin_of, plain, read_yaml

COSTS = ("frames", "steps", "minutes")
TASK_SETS = "task_sets"


class Method(NamedTuple):
    name: str
    source: str
    compute: str = ""  # What one run takes.
    iqm: float | None = None  # Gamer-normalised, over the runs on all of its tasks, which their means cannot give.


class PeerScore(NamedTuple):
    method: Method
    task: str
    runs: tuple[float, ...]  # The score of each run, or only their mean.
    frames: float | None = None
    steps: float | None = None  # Agent steps, for a source that does not count frames.
    minutes: float | None = None  # On one core.

    @property
    def score(self) -> float:
        return sum(self.runs) / len(self.runs)


class Peers(NamedTuple):
    scores: Sequence[PeerScore] = ()
    task_sets: Mapping[str, Sequence[str]] = {}  # Each is aggregated apart as well.


def read_peers(path: Path) -> Peers:
    document = read_yaml(path)
    try:
        task_sets = {str(name): convert(tasks, ("",)) for name, tasks in plain(document.get(TASK_SETS, {})).items()}
    except (ValueError, AttributeError):
        raise UserError(f"{origin_of(document, TASK_SETS, path)}{TASK_SETS} needs names with lists of tasks.") from None
    return Peers(
        [score for name in document if name != TASK_SETS for score in _scores(document, name, path)], task_sets
    )


def _scores(document: CommentedMap, name: str, path: Path) -> Iterator[PeerScore]:
    block = document[name]
    try:
        method = _method(str(name), block)
    except ValueError:
        raise UserError(
            f"{origin_of(document, name, path)}{name} needs a `source` and `scores`, "
            "and may have `compute`, `iqm`, and `frames` or `steps` for all of its scores."
        ) from None
    points, shared = block["scores"], {key: plain(block[key]) for key in COSTS if key in block}
    by_task = isinstance(points, CommentedMap)
    for key in points if by_task else range(len(points)):
        point = {"task": key, "score": plain(points[key])} if by_task else plain(points[key])
        try:
            yield _score(method, shared | point)
        except (ValueError, TypeError):
            raise UserError(
                f"{path}, line {points.lc.data[key][0] + 1}: expected a score such as "
                "{task: walker_walk, score: 537, frames: 1e5}, with frames or steps, and optionally minutes."
            ) from None


def _method(name: str, block: Any) -> Method:
    required, optional = {"source", "scores"}, {"compute", "iqm", *COSTS}
    if not isinstance(block, CommentedMap) or not required <= set(block) <= required | optional:
        raise ValueError
    if not isinstance(block["scores"], CommentedSeq | CommentedMap):
        raise ValueError
    source, compute = (convert(plain(block.get(key)), "") for key in ("source", "compute"))
    return Method(name, source, compute, convert(plain(block["iqm"]), 0.0) if "iqm" in block else None)


def _score(method: Method, point: dict[str, Any]) -> PeerScore:
    if not {"task", "score"} <= point.keys() <= {"task", "score", *COSTS} or ("frames" in point) == ("steps" in point):
        raise ValueError
    scores = point["score"] if isinstance(point["score"], tuple) else (point["score"],)
    runs, costs = convert(scores, (0.0,)), {key: convert(point[key], 0.0) for key in COSTS if key in point}
    if not runs or not all(map(math.isfinite, (*runs, *costs.values()))) or min(costs.values()) < 0:
        raise ValueError
    return PeerScore(method, convert(point["task"], ""), runs, **costs)
