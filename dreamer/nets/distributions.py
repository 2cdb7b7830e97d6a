"""Sampling for latents and actions.

Each sampler takes its random numbers as an argument. They can then be drawn for a whole time loop at once, and they
follow the agent's seed under XLA too. TensorFlow Probability's samplers allow neither.
"""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

tfd = tfp.distributions


def pick_class(probs: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """Invert the cumulative distribution: probs [..., K] and uniform [...] give indices [...]."""
    # A product with a triangle of ones is a cumulative sum; tf.cumsum is slow on a CPU.
    classes = probs.shape[-1]
    cumulative = tf.reshape(probs, (-1, classes)) @ np.tri(classes, dtype=np.float32).T
    below = cumulative <= tf.reshape(uniform, (-1, 1)) * cumulative[:, -1:]
    index = tf.cast(tf.reduce_sum(tf.cast(below, tf.float32), -1), tf.int32)
    return tf.reshape(tf.minimum(index, classes - 1), tf.shape(uniform))


def sample_one_hot(probs: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """A one-hot sample [..., K] that has the gradient of `probs` (straight-through)."""
    sample = tf.one_hot(pick_class(tf.stop_gradient(probs), uniform), probs.shape[-1])
    return sample + (probs - tf.stop_gradient(probs))


def most_likely(scores: tf.Tensor) -> tf.Tensor:
    """The one-hot vector [..., K] of the highest score."""
    return tf.one_hot(tf.argmax(scores, -1), scores.shape[-1])


def per_group(function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, sizes: Sequence[int]) -> tf.Tensor:
    """Split the last axis into groups of these sizes, apply `function` to each, and join the results."""
    if len(sizes) == 1:
        return function(x)
    if len(set(sizes)) > 1:
        return tf.concat([function(group) for group in tf.split(x, list(sizes), -1)], -1)
    y = function(tf.reshape(x, (*x.shape[:-1], len(sizes), sizes[0])))
    return tf.reshape(y, (*x.shape[:-1], -1))


def standard_normal(noise: tf.random.Generator, shape: tf.Tensor) -> tf.Tensor:
    return noise.normal(shape)


def standard_truncated(low: tf.Tensor, high: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """A standard normal sample within [low, high]."""
    below, above = (0.5 * tf.math.erfc(-bound / 2**0.5) for bound in (low, high))
    return tf.math.ndtri(tf.clip_by_value(below + uniform * (above - below), 1e-6, 1 - 1e-6))


def sample_truncated(loc: tf.Tensor, scale: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """A reparameterised sample of a normal truncated to [-1, 1].

    As in TensorFlow Probability, which the authors' agent uses, the gradient leaves out how the truncation moves with
    loc and scale.
    """
    sample = loc + scale * tf.stop_gradient(standard_truncated((-1 - loc) / scale, (1 - loc) / scale, uniform))
    inside = tf.clip_by_value(tf.stop_gradient(sample), -1 + 1e-6, 1 - 1e-6)
    return inside + (sample - tf.stop_gradient(sample))


def bounded_scale(x: tf.Tensor, minimum: float) -> tf.Tensor:
    return 2 * tf.sigmoid(x / 2) + minimum
