"""From the samplers to the device."""

import queue
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.replay.sampler import Plan, Sampler

Plans = tuple[Plan, Plan | None]  # Of the replay, and of the demonstrations.


class Batches:
    """Windows are drawn in the loop, `sampler.ahead` batches early, and only decoded on a thread. So runs repeat."""

    def __init__(self, sampler: Sampler, signature: Mapping[str, tf.TensorSpec], demos: Sampler | None = None) -> None:
        self.sampler, self._signature, self._demos = sampler, signature, demos
        self._to_decode: queue.SimpleQueue[Plans | None] = queue.SimpleQueue()
        self._drawn: deque[Plan] = deque()
        self._iterator: Iterator | None = None

    def next(self) -> Mapping[str, Any]:
        if not self.sampler.ahead:
            return self._decode(self._draw())
        for _ in range(1 if self._iterator else 1 + self.sampler.ahead):
            self._to_decode.put(self._draw())
        self._iterator = self._iterator or iter(self._dataset())
        return next(self._iterator)

    def feedback(self, errors: Any) -> None:
        """Call after each `next`, with the errors [T, B] that its update found."""
        self.sampler.feedback(self._drawn.popleft(), errors)

    def close(self) -> None:
        self._to_decode.put(None)
        for _ in self._iterator or ():  # Let the thread run out, or it would wait for a plan for ever.
            pass

    def _draw(self) -> Plans:
        self._drawn.append(self.sampler.draw())
        return self._drawn[-1], self._demos.draw() if self._demos else None

    def _decode(self, plans: Plans) -> dict[str, np.ndarray]:
        demos = self._demos.decode(plans[1]) if self._demos and plans[1] else {}
        return self.sampler.decode(plans[0]) | {f"demos/{key}": value for key, value in demos.items()}

    def _dataset(self) -> tf.data.Dataset:
        options = tf.data.Options()
        options.threading.private_threadpool_size = 1  # A thread that waits for a plan must not be the update's.
        options.autotune.enabled = False
        dataset = tf.data.Dataset.from_generator(
            lambda: map(self._decode, iter(self._to_decode.get, None)), output_signature=self._signature
        ).with_options(options)
        if tf.config.list_logical_devices("GPU"):
            return dataset.apply(tf.data.experimental.prefetch_to_device("/GPU:0", self.sampler.ahead))
        return dataset.prefetch(self.sampler.ahead)
