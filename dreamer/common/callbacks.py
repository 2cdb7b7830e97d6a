"""Hooks into a training run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dreamer.common.errors import UserError

Line = dict[str, Any]  # As in metrics.jsonl.


class Callback:
    """Override what you need. A method that returns True ends the run, as a spent budget does."""

    def on_metrics(self, line: Line) -> bool | None:
        """Every line of metrics, those of episodes and evaluations too."""

    def on_episode(self, line: Line) -> bool | None:
        """A training episode has ended. The line holds its `train_return`."""

    def on_evaluation(self, line: Line) -> bool | None:
        """An evaluation has ended. The line holds its `eval_mean_return`."""

    def on_checkpoint(self, path: Path) -> bool | None:
        """This checkpoint is whole on the disk. It may be best.npz."""

    def on_image(self, step: int, tag: str, encoded: bytes) -> bool | None:
        """A video as a GIF, or a plot as a PNG."""


class Callbacks:
    """All those of one launch. A plain function is called as `on_metrics` is."""

    def __init__(self, callbacks: Sequence[Callback | Callable[[Line], Any]] = ()) -> None:
        if not isinstance(callbacks, list | tuple) or not all(map(_is_callback, callbacks)):
            raise UserError("callbacks must be a list of functions, or of instances of dreamer.Callback.")
        self.members, self.stopped = list(callbacks), False

    def line(self, line: Line) -> None:
        self.tell("on_metrics", line)
        if "train_return" in line:
            self.tell("on_episode", line)
        if "eval_mean_return" in line:
            self.tell("on_evaluation", line)

    def tell(self, event: str, *arguments: Any) -> None:
        for member in self.members:
            if isinstance(member, Callback) or event == "on_metrics":
                method: Any = getattr(member, event) if isinstance(member, Callback) else member
                answer = method(*(dict(value) if isinstance(value, dict) else value for value in arguments))
                # Only a truth value counts, since `file.write` and the like return a number.
                self.stopped |= isinstance(answer, bool | np.bool_) and bool(answer)


def _is_callback(member: Any) -> bool:
    return isinstance(member, Callback) or (callable(member) and not isinstance(member, type))
