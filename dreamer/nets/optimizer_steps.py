"""The steps that an optimiser chains. Each takes the gradients and hands them on, and the last moves the weights.

An update with gradients that are not finite must change nothing. Each step therefore takes its factors from
`update.unless_skipped`. A branch around the whole update would make a GPU wait for the host.
"""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from dreamer.nets.module import Module

BETA1, BETA2 = 0.9, 0.999
Gradients = Mapping[str, tf.Tensor]


class Update(NamedTuple):
    """What every step may read."""

    weights: Mapping[str, tf.Variable]
    norm: tf.Tensor  # Of all gradients together, before any step.
    finite: tf.Tensor
    number: tf.Tensor  # Counted from 1, as a float.
    lr: tf.Tensor

    def unless_skipped(self, factor: tf.Tensor | float, neutral: float) -> tf.Tensor:
        return tf.where(self.finite, factor, neutral)


class Step(Module):
    def __call__(self, gradients: Gradients, update: Update) -> Gradients:
        raise NotImplementedError


class ClipGlobalNorm(Step):
    """Scales all gradients down to a joint norm of `limit`, if that is above 0. Those of a skipped update become 0."""

    def __init__(self, limit: float) -> None:
        self._limit = limit

    def __call__(self, gradients: Gradients, update: Update) -> Gradients:
        factor = update.unless_skipped(self._limit / tf.maximum(update.norm, self._limit) if self._limit else 1.0, 0.0)
        return {key: tf.math.multiply_no_nan(gradient, factor) for key, gradient in gradients.items()}


class ClipAdaptively(Step):
    """g = g / max(1, |g| / (limit * max(1e-3, |weight|))), for each tensor (Brock et al. 2021, arXiv 2102.06171)."""

    def __init__(self, limit: float) -> None:
        self._limit = limit

    def __call__(self, gradients: Gradients, update: Update) -> Gradients:
        def clipped(gradient: tf.Tensor, weight: tf.Variable) -> tf.Tensor:
            norm, size = (tf.sqrt(2 * tf.nn.l2_loss(x)) for x in (gradient, weight))
            return gradient / tf.maximum(1.0, norm / (self._limit * tf.maximum(1e-3, size)))

        return {key: clipped(gradient, update.weights[key]) for key, gradient in gradients.items()}


class DecayWeights(Step):
    def __init__(self, share: float) -> None:
        self._share = share

    def __call__(self, gradients: Gradients, update: Update) -> Gradients:
        factor = update.unless_skipped(1.0 - self._share, 1.0)
        for key in gradients:
            update.weights[key].assign(factor * update.weights[key])
        return gradients


class Rule(Step):
    """The last step. It keeps a running first and second moment for each weight."""

    def __init__(self, weights: Mapping[str, tf.Variable], eps: float) -> None:
        def zeros() -> dict[str, tf.Variable]:
            return {key: tf.Variable(tf.zeros_like(weight), trainable=False) for key, weight in weights.items()}

        self.first, self.second, self._eps = zeros(), zeros(), eps


class Adam(Rule):
    """With epsilon added before the bias correction, as TensorFlow and the DreamerV2 authors have it."""

    def __call__(self, gradients: Gradients, update: Update) -> Gradients:
        shared = {"lr": update.lr, "epsilon": self._eps}
        for name, beta in (("beta1", BETA1), ("beta2", BETA2)):
            shared |= {name: update.unless_skipped(beta, 1.0), f"{name}_power": beta**update.number}
        for key, gradient in gradients.items():
            slots = {"var": update.weights[key].handle, "m": self.first[key].handle, "v": self.second[key].handle}
            tf.raw_ops.ResourceApplyAdam(grad=gradient, **slots, **shared)
        return gradients


class LaProp(Rule):
    """Divides the gradient by its root mean square first, and then averages (Ziyin et al. 2020, arXiv 2002.04839)."""

    def __call__(self, gradients: Gradients, update: Update) -> Gradients:
        rate1, rate2 = (update.unless_skipped(1 - beta, 0.0) for beta in (BETA1, BETA2))
        correction1, correction2 = (-tf.math.expm1(update.number * tf.math.log1p(b - 1.0)) for b in (BETA1, BETA2))
        for key, gradient in gradients.items():
            second = self.second[key].assign_add(rate2 * (tf.square(gradient) - self.second[key]))
            normalised = gradient / (tf.sqrt(second / correction2) + self._eps)
            first = self.first[key].assign_add(rate1 * (normalised - self.first[key]))
            update.weights[key].assign_sub(update.lr / correction1 * first)
        return gradients
