"""Plan2Explore's curiosity (Sekar et al. 2020, arXiv 2005.05960)."""

from typing import Any

import tensorflow as tf

from dreamer.backend.replicas import all_values
from dreamer.nets import Mlp, Optimizer
from dreamer.nets.transforms import Standardize
from dreamer.rewards.intrinsic import IntrinsicReward
from dreamer.rewards.settings import DisagreementSettings
from dreamer.trajectory import Tensors, Trajectory


class Disagreement(IntrinsicReward):
    """An ensemble predicts z[t+1] from [f[t], a[t+1]]. Where its members differ, data is scarce.

    Without a world model, a random encoder that is never trained gives both f and z.
    """

    Settings = DisagreementSettings

    def __init__(self, setup: Any) -> None:
        super().__init__(setup)
        context, settings, encoder = setup.context, self.settings, setup.encoder()
        self._latents, inputs = setup.latents or encoder.size, encoder.size + setup.actions
        self.members = [Mlp.of(context, settings, inputs, self._latents) for _ in range(settings.models)]
        # Centred, because a reward that is always positive would pay the explorer to avoid every ending.
        self.scaling = Standardize(context, min_rate=0.01)
        self.opt = Optimizer(context, "disagreement", self, settings.opt)
        self.encoder = encoder

    def update(self, real: Trajectory) -> Tensors:
        features = self.encoder(real.observation)
        target = tf.cast(features[1:, :, : self._latents], tf.float32)
        with self.opt.tape() as tape:
            errors = tf.square(self._predict(features, real.action) - target)
            loss = 0.5 * tf.reduce_mean(real.weight[1:] * tf.reduce_sum(errors, (0, -1)))
        return self.opt.step(tape, loss) | {"disagreement": tf.identity(self.scaling.mean)}

    def __call__(self, trajectory: Trajectory) -> tf.Tensor:
        predictions = self._predict(self.encoder(trajectory.observation), trajectory.action)
        # The floor keeps the square root's gradient finite.
        spread = tf.reduce_mean(tf.sqrt(tf.math.reduce_variance(predictions, 0) + 1e-12), -1)
        self.scaling.adapt(all_values(spread))
        return self.scaling(spread)

    def _predict(self, features: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """[members, T, N, latents], for T + 1 rows."""
        inputs = tf.concat([features[:-1], tf.cast(action[1:], features.dtype)], -1)
        return tf.stack([member(inputs) for member in self.members])
