"""Representation objectives: the loss that makes the latent state hold what was observed."""

import math
from types import MappingProxyType
from typing import Any, NamedTuple

import tensorflow as tf

from dreamer.backend.replicas import batch_mean, device_count, mean_over_devices
from dreamer.config import Settings
from dreamer.config.parts import make_part
from dreamer.nets import Context, Decoder, Module
from dreamer.nets.decoders import FeatureSizes
from dreamer.nets.distributions import per_group
from dreamer.nets.settings import DecoderSettings
from dreamer.trajectory import Carry, Tensors
from dreamer.world_model.settings import BarlowSettings

GAUSSIAN_CONSTANT = 0.5 * math.log(2 * math.pi)


class Observed(NamedTuple):
    """What the model makes of a batch, all [B, T, ...]."""

    embed: tf.Tensor
    features: tf.Tensor  # [z, h], followed by the action mask if the task has one.
    posterior: tf.Tensor  # The stats of each distribution, such as its logits.
    prior: tf.Tensor
    cache: Any = ()  # The sequence model's, from which imagination starts. No loss should read it.

    def carry(self) -> Carry:
        return Carry(self.features, self.cache)


class Objective(Module):
    """The interface, and `--objective none`: only rewards, endings and the KL then shape the state.

    The `model` already has its `size`, its `shapes`, its `encoder` and its `rssm`.
    """

    Settings: Any = Settings
    decoder: Decoder | None = None  # With one, the model draws videos of what it predicts.

    def __init__(self, context: Context, settings: Any, model: Any) -> None:
        self.settings = settings

    def losses(self, targets: Tensors, observed: Observed) -> Tensors:
        """Losses by name, each [B, T] or a scalar. `targets` is the batch, with its observations scaled."""
        return {}

    def metrics(self, losses: Tensors) -> Tensors:
        """Anything else to log, given the mean of each loss."""
        return {}


class Reconstruction(Objective):
    """The negative log-likelihood of each observation key under the decoder, -ln p(x | h, z)."""

    Settings = DecoderSettings
    decoder: Decoder

    def __init__(self, context: Context, settings: DecoderSettings, model: Any) -> None:
        super().__init__(context, settings, model)
        sizes = FeatureSizes(model.rssm.latents.size, model.rssm.size - model.rssm.latents.size, model.size)
        self.decoder = make_part(model.config, "decoder.type", context, model.shapes, sizes)
        self._shapes = self.decoder.images | self.decoder.vectors
        self._transforms = MappingProxyType(model.scaling)  # The model owns them, and saves their statistics.
        # A few cross-entropies are too weak to give rare values codes of their own. Many would drown the KL.
        categories = sum(shape.categories for shape in self._shapes.values())
        self._category_weight = max(1.0, settings.category_weight / max(1, categories))

    def losses(self, targets: Tensors, observed: Observed) -> Tensors:
        losses, pixel_weight = {}, self.settings.pixel_weight
        weights = {"pixels": pixel_weight, "map": pixel_weight, "vector": self.settings.vector_weight}
        weights |= {"ids": self._category_weight, "discrete": self._category_weight}
        for key, decoded in self.decoder(observed.features).items():
            shape, target = self._shapes[key], targets[key]
            output = self._transforms[key].prediction(decoded)
            weight = weights.get(shape.kind, 1.0)
            if shape.kind in ("ids", "discrete"):
                terms = -target * per_group(tf.nn.log_softmax, output, shape.classes)
            elif shape.kind == "binary":
                terms = tf.nn.sigmoid_cross_entropy_with_logits(target, output)
            else:
                target = tf.where(tf.math.is_nan(target), tf.stop_gradient(output), target) if shape.gaps else target
                terms = tf.math.squared_difference(output, target)
            total = weight * tf.reduce_sum(terms, list(range(-len(shape), 0)))
            losses[key] = 0.5 * total + GAUSSIAN_CONSTANT * shape.inputs if self._is_gaussian(key) else total
        return losses

    def metrics(self, losses: Tensors) -> Tensors:
        """Each loss without the Gaussian's constant, which hides all progress on an image."""
        constants = {
            key: GAUSSIAN_CONSTANT * s.inputs if self._is_gaussian(key) else 0 for key, s in self._shapes.items()
        }
        return {f"{key}_error": losses[key] - constant for key, constant in constants.items()}

    def _is_gaussian(self, key: str) -> bool:
        return self.settings.loss == "gaussian" and self._shapes[key].kind in ("pixels", "map", "vector")


class BarlowTwins(Objective):
    """R2-Dreamer (Morihira et al., ICLR 2026): no decoder. A projection of the state must correlate with the embedding.

    C = standardize(W f)^T standardize(sg x) / rows
    loss = sum_i (C_ii - 1)^2 + redundancy * sum_{i != j} C_ij^2
    """

    Settings = BarlowSettings

    def __init__(self, context: Context, settings: BarlowSettings, model: Any) -> None:
        super().__init__(context, settings, model)
        self.projection = context.kernel((model.size, model.encoder.size))
        self._context = context

    def losses(self, targets: Tensors, observed: Observed) -> Tensors:
        features, embed = (tf.reshape(x, (-1, x.shape[-1])) for x in (observed.features, observed.embed))
        projected = self._context.arithmetic.product([features], self.projection)
        left, right = _standardized(projected), _standardized(tf.stop_gradient(embed))
        correlation = mean_over_devices(tf.matmul(left, right, transpose_a=True) / features.shape[0])
        diagonal = tf.linalg.diag_part(correlation)
        off_diagonal = tf.reduce_sum(correlation**2) - tf.reduce_sum(diagonal**2)
        loss = tf.reduce_sum((diagonal - 1) ** 2) + self.settings.redundancy * off_diagonal
        return {"barlow": self.settings.scale * loss}


def _standardized(x: tf.Tensor) -> tf.Tensor:
    """Each column less its mean, over its sample standard deviation."""
    x = tf.cast(x, tf.float32)
    x, rows = x - batch_mean(x, 0), x.shape[0] * device_count()
    # The term under the root keeps the gradient of a constant column finite.
    return x / (tf.sqrt(batch_mean(x**2, 0) * rows / (rows - 1) + 1e-20) + 1e-8)
