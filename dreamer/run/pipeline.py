"""From the samplers to the device."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from dreamer.common.background import Jobs
from dreamer.replay.sampler import Plan, Sampler
from dreamer.trajectory import Tensors

AHEAD = 2  # Batches that are drawn before they are needed.
Plans = tuple[Plan, Plan | None]  # Of the replay, and of any demonstrations.


class Batches:
    """A thread decodes batches and copies them to the device.

    The loop's own thread draws them and reads their stored states, so a run repeats exactly by its seed. With
    `draw_beside`, the other thread draws too, between `next` and `write_back`, when the loop leaves the store alone.
    """

    def __init__(self, sampler: Sampler, demos: Sampler | None = None, draw_beside: bool = False) -> None:
        self.sampler, self._demos = sampler, demos
        self._thread = ThreadPoolExecutor(1)
        self._drawer = self._thread if draw_beside else Jobs()
        self._pending: deque[tuple[Future[Plans], Future[Tensors]]] = deque()
        self._device = "/GPU:0" if tf.config.list_logical_devices("GPU") else "/CPU:0"

    def next(self) -> Tensors:
        while len(self._pending) <= (0 if self.sampler.on_policy else AHEAD):
            self._newest = self._drawer.submit(self._draw)
            self._pending.append((self._newest, self._thread.submit(self._load, self._newest)))
        self._last, batch = self._pending.popleft()
        return batch.result()

    def write_back(self, writes: Mapping[str, Any]) -> None:
        """Call after each `next`, with what the update on that batch wants written to the replay."""
        self._newest.result()
        self.sampler.write_back(self._last.result()[0], writes)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _draw(self) -> Plans:
        return self.sampler.draw(), self._demos.draw() if self._demos else None

    def _load(self, drawn: Future[Plans]) -> Tensors:
        plan, demos = drawn.result()
        arrays = self.sampler.decode(plan)
        if self._demos and demos:
            arrays |= {f"demos/{key}": value for key, value in self._demos.decode(demos).items()}
        with tf.device(self._device):
            return {key: tf.constant(value) for key, value in arrays.items()}
