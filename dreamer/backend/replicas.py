"""What copies of a learner on several devices have to share."""

from collections.abc import Mapping

import tensorflow as tf


def mean_over_devices(gradients: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """The all-reduce of a tf.distribute strategy. Without one, the gradients are returned as they are."""
    if not tf.distribute.has_strategy():
        return dict(gradients)
    return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.MEAN, dict(gradients))
