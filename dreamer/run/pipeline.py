"""From the sampler to the device."""

import queue
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from dreamer.replay.sampler import Plan, Sampler

AHEAD = 2


class Batches:
    """Windows are drawn in the loop, AHEAD batches early, and only decoded on a thread. So seeded runs repeat."""

    def __init__(self, sampler: Sampler, signature: Mapping[str, tf.TensorSpec]) -> None:
        self._sampler, self._signature = sampler, signature
        self._plans: queue.SimpleQueue[Plan | None] = queue.SimpleQueue()
        self._iterator: Iterator | None = None

    def next(self) -> dict[str, tf.Tensor]:
        for _ in range(1 if self._iterator else 1 + AHEAD):
            self._plans.put(self._sampler.draw())
        self._iterator = self._iterator or iter(self._dataset())
        return next(self._iterator)

    def close(self) -> None:
        self._plans.put(None)
        for _ in self._iterator or ():  # Let the thread run out, or it would wait for a plan for ever.
            pass

    def _decoded(self) -> Iterator[dict[str, np.ndarray]]:
        while (plan := self._plans.get()) is not None:
            yield self._sampler.decode(plan)

    def _dataset(self) -> tf.data.Dataset:
        options = tf.data.Options()
        options.threading.private_threadpool_size = 1  # A thread that waits for a plan must not be the update's.
        options.autotune.enabled = False
        dataset = tf.data.Dataset.from_generator(self._decoded, output_signature=self._signature).with_options(options)
        if tf.config.list_logical_devices("GPU"):
            return dataset.apply(tf.data.experimental.prefetch_to_device("/GPU:0", AHEAD))
        return dataset.prefetch(AHEAD)
