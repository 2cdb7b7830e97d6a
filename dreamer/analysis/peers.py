"""Other methods' scores, which a report draws as points beside its curves. See docs/studies.md."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from dreamer.common.errors import UserError
from dreamer.config.values import convert
from dreamer.config.yaml_files import origin_of, plain, read_yaml

NUMBERS = ("score", "frames", "steps", "minutes")


class PeerScore(NamedTuple):
    method: str
    source: str
    task: str
    score: float
    frames: float | None = None
    steps: float | None = None  # Agent steps, for a source that does not count frames.
    minutes: float | None = None  # On one core.


def read_peers(path: Path) -> list[PeerScore]:
    document = read_yaml(path)
    scores = []
    for method, block in document.items():
        fits = isinstance(block, CommentedMap) and set(block) == {"source", "scores"}
        if not (fits and isinstance(block["source"], str) and isinstance(block["scores"], CommentedSeq)):
            raise UserError(f"{origin_of(document, method, path)}{method} needs a `source` and a list of `scores`.")
        for index, point in enumerate(block["scores"]):
            try:
                scores.append(PeerScore(str(method), str(block["source"]).strip(), **_point(plain(point))))
            except ValueError:
                raise UserError(
                    f"{path}, line {block['scores'].lc.item(index)[0] + 1}: expected a score such as "
                    "{task: walker_walk, score: 537, frames: 1e5}, with frames or steps, and optionally minutes."
                ) from None
    return scores


def _point(point: Any) -> dict[str, Any]:
    if not isinstance(point, dict) or not {"task", "score"} <= point.keys() <= {"task", *NUMBERS}:
        raise ValueError
    numbers = {key: convert(point[key], 0.0) for key in NUMBERS if key in point}
    in_range = all(math.isfinite(number) and (key == "score" or number >= 0) for key, number in numbers.items())
    if not in_range or ("frames" in point) == ("steps" in point):
        raise ValueError
    return {"task": convert(point["task"], ""), **numbers}
