"""An agent's simulator, compiled. Everything here is in the stored form, and in NumPy."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.forecast.windows import as_arrays
from dreamer.world_model.simulator import Outcome, Simulator

Arrays = Mapping[str, np.ndarray]
ROWS, IMAGE_ROWS = 1024, 64  # Futures that are drawn in one call.


class Futures:
    """One step is compiled for each number of rows, so contexts and horizons of any length share it."""

    def __init__(self, agent: Any, simulator: Simulator | None = None) -> None:
        self.agent, self._simulator = agent, simulator or agent.simulator
        self._noise = tf.random.Generator.from_seed(0)
        self._compiled: dict[tuple, Callable] = {}
        self._bounds = agent.spaces.reading_bounds()

    def seed(self, random: np.random.Generator) -> None:
        self._noise.reset(random.integers(2**63, size=3))

    def start(self, context: np.ndarray) -> Any:
        """The state after records [N, C]."""
        simulator, keys = self._simulator, [*self.agent.spaces.shapes, "action", "is_first"]
        state = self._call(simulator.initial, count=len(context))
        for row in context[keys].T:
            state = self._call(simulator.see, state, as_arrays(row), gaps=self._has_gaps(row))
        return state

    def step(self, state: Any, action: np.ndarray, ahead: Arrays) -> tuple[Any, Outcome]:
        """Readings keep to the bounds of their spaces, and those that are known `ahead` keep all their digits."""
        state, outcome = self._call(self._simulator.step, state, action, ahead)
        observations, reward, continues = tf.nest.map_structure(lambda x: x.numpy(), outcome)
        for key in self._bounds.keys() & observations.keys():
            observations[key] = np.clip(observations[key], *self._bounds[key])
        observations |= {key: np.where(np.isnan(x), observations[key], x) for key, x in ahead.items()}
        return state, Outcome(observations, reward, continues)

    def sample(
        self,
        context: np.ndarray,
        actions: np.ndarray,
        ahead: Arrays,
        samples: int,
        seed: int,
        keep: Callable[[Outcome], Any] = lambda outcome: outcome,
    ) -> Any:
        """What `keep` makes of each step, as [samples, B, H, ...], for records [B, C] and `actions` [B, H, A]."""
        self.seed(np.random.default_rng(seed))
        (batch, horizon), results = actions.shape[:2], list[np.ndarray]()
        for futures in self._chunks(batch * samples):
            sequence, sample = np.divmod(futures, samples)
            state = self.start(context[sequence])
            for step in range(horizon):
                known = {key: values[sequence, step] for key, values in ahead.items()}
                state, outcome = self.step(state, actions[sequence, step], known)
                parts = tf.nest.flatten(kept := keep(outcome))
                results = results or [np.empty((samples, batch, horizon, *x.shape[1:]), x.dtype) for x in parts]
                for result, part in zip(results, parts, strict=True):
                    result[sample, sequence, step] = part
        return tf.nest.pack_sequence_as(kept, results)

    def _has_gaps(self, row: np.ndarray) -> bool:
        return any(
            row[key].sum() < len(row) * len(shape.classes) if shape.kind == "discrete" else np.isnan(row[key]).any()
            for key, shape in self.agent.spaces.shapes.items()
            if shape.kind in ("vector", "discrete")
        )

    def _chunks(self, total: int) -> Iterator[np.ndarray]:
        """The numbers up to `total`, in parts whose size is a power of two. The last number fills up the last part."""
        most = IMAGE_ROWS if any(shape.cnn for shape in self.agent.spaces.shapes.values()) else ROWS
        size = min(most, 1 << (total - 1).bit_length())
        return (np.minimum(np.arange(start, start + size), total - 1) for start in range(0, total, size))

    def _call(self, method: Callable, *inputs: Any, **constants: int) -> Any:
        key = (method.__name__, *constants.values(), *(x.shape[0] for x in tf.nest.flatten(inputs)))
        if key not in self._compiled:
            signature = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), inputs)
            function = functools.partial(self._with_noise, functools.partial(method, **constants))
            self._compiled[key] = self.agent.compile(function, *signature)
        return self._compiled[key](*inputs)

    def _with_noise(self, method: Callable, *inputs: Any) -> Any:
        with self.agent.acting_precision(), self.agent.context.drawing_from(self._noise):
            return method(*inputs, noise=self._noise)
