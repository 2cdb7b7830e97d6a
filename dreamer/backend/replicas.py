"""What copies of a learner on several devices have to share. On one device, each function returns what it is given.

Every replica is handed the whole batch, and learns from its `own_share`. Their gradients are averaged, so together they
make the update of one learner on the whole batch, provided that each statistic over the batch is shared too.
"""

import contextlib
import contextvars
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf

_GROUPS = itertools.count(1)


class Replica:
    """One of `count` copies. TensorFlow matches their collectives by a number, so all must make them in one order."""

    def __init__(self, index: int, count: int, group: int, on_gpu: bool) -> None:
        self.index, self.count, self._group = index, count, group
        self._hint = "nccl" if on_gpu else "auto"  # Unless it is asked for NCCL, TensorFlow uses its own slower ring.
        self._instances = itertools.count(1)
        self._order = tf.Variable(0.0, trainable=False)  # Each collective waits for the one before it, as NCCL needs.

    def keys(self) -> dict[str, Any]:
        """The arguments of the next collective."""
        numbers = {"group_size": self.count, "group_key": self._group, "instance_key": next(self._instances)}
        return numbers | {"ordering_token": [self._order.handle], "communication_hint": self._hint}

    def keep_loops_whole(self, graph: tf.Graph) -> None:
        """Stop TensorFlow from dissolving the loops that hold collectives into its older control flow.

        There, each replica's loop would name its collectives differently, and they would wait for each other for ever.
        """
        token = graph.capture(self._order.handle)
        for operation in token.consumers():
            if operation.type == "While":
                operation._set_attr("_lower_using_switch_merge", tf.compat.v1.AttrValue(b=False))


_current = contextvars.ContextVar[Replica | None]("replica", default=None)


def new_group(devices: list[str]) -> list[Replica]:
    group, replicas = next(_GROUPS), []
    for index, device in enumerate(devices):
        with tf.device(device):
            replicas.append(Replica(index, len(devices), group, tf.DeviceSpec.from_string(device).device_type == "GPU"))
    return replicas


@contextlib.contextmanager
def tracing_as(replica: Replica) -> Iterator[None]:
    token = _current.set(replica)
    try:
        yield
        replica.keep_loops_whole(tf.compat.v1.get_default_graph())
    finally:
        _current.reset(token)


def device_count() -> int:
    return replica.count if (replica := _current.get()) else 1


def own_share(batch: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """This device's windows of a batch [B, ...]."""
    if (replica := _current.get()) is None:
        return dict(batch)
    return {key: tf.split(value, replica.count)[replica.index] for key, value in batch.items()}


def mean_over_devices(x: tf.Tensor) -> tf.Tensor:
    """The mean of each device's float32 `x`. Gradients flow back to all of them."""
    if (replica := _current.get()) is None:
        return x

    def all_reduce(x: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.CollectiveReduceV2(input=x, merge_op="Add", final_op="Id", **replica.keys()) / replica.count

    @tf.custom_gradient
    def mean(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return all_reduce(x), all_reduce

    return mean(x)


def batch_mean(x: tf.Tensor, axis: int | tuple[int, ...] | None = None) -> tf.Tensor:
    """tf.reduce_mean, over the shares of all devices."""
    return mean_over_devices(tf.reduce_mean(x, axis))


def all_values(x: tf.Tensor) -> tf.Tensor:
    """The entries of every device's float32 `x`, as one vector without gradients."""
    x = tf.reshape(tf.stop_gradient(x), (-1,))
    if (replica := _current.get()) is None:
        return x
    return tf.reshape(mean_over_devices(tf.one_hot(replica.index, replica.count)[:, None] * x), (-1,)) * replica.count


def mean_gradients(gradients: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """They travel as one vector, since each collective has a fixed cost."""
    if _current.get() is None:
        return dict(gradients)
    flat = mean_over_devices(tf.concat([tf.reshape(value, (-1,)) for value in gradients.values()], 0))
    parts = tf.split(flat, [value.shape.num_elements() for value in gradients.values()])
    return {key: tf.reshape(part, value.shape) for (key, value), part in zip(gradients.items(), parts, strict=True)}
