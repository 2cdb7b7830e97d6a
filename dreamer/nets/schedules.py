"""Values that fall over a run. All are functions of one number, the run's progress from 0 to 1."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf


class Schedules:
    """`progress` is among the agent's variables, so it is saved with the weights and reaches every copy of them."""

    def __init__(self, final_share: float = 1.0) -> None:
        self.progress = tf.Variable(0.0, trainable=False)
        self._final_share, self._named = final_share, dict[str, "Falling"]()
        self._prefix = ""

    def falling(self, name: str, start: float) -> "Falling":
        """A schedule that is logged under `name`."""
        self._named[self._prefix + name] = schedule = Falling(self.progress, start, start * self._final_share)
        return schedule

    @contextlib.contextmanager
    def named(self, prefix: str) -> Iterator[None]:
        """Put `prefix` before the names of the schedules that are made meanwhile."""
        self._prefix = prefix
        yield
        self._prefix = ""

    def metrics(self) -> dict[str, tf.Tensor]:
        values = {name: schedule() for name, schedule in self._named.items() if schedule.start}
        return {"progress": tf.identity(self.progress), **values}


class Falling:
    """A straight line from `start` to `end`."""

    def __init__(self, progress: tf.Variable, start: float, end: float) -> None:
        self._progress, self.start, self.end = progress, start, end

    def __call__(self) -> tf.Tensor:
        return self.start + (self.end - self.start) * self._progress
