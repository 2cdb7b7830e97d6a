# inverse.py
import tensorflow as tf

from dreamer import Settings, setting
from dreamer.config.ranges import POSITIVE
from dreamer.nets import Mlp
from dreamer.world_model import WorldModel


class InverseSettings(Settings, section="inverse"):
    """Inverse dynamics"""

    units: int = setting(64, "the width of its hidden layer", POSITIVE)


class WithInverse(WorldModel):
    Settings = InverseSettings

    def __init__(self, context, config, shapes, actions):
        super().__init__(context, config, shapes, actions)
        self.inverse = Mlp(context, 2 * self.encoder.size, [InverseSettings.of(config).units], actions)

    def losses(self, batch, observed):
        # Row t holds the action that led to it. An episode's first row has none.
        predicted = self.inverse(tf.concat([observed.embed[:, :-1], observed.embed[:, 1:]], -1))
        error = tf.reduce_sum((predicted - batch["action"][:, 1:]) ** 2, -1)
        return {**super().losses(batch, observed), "inverse": tf.where(batch["is_first"][:, 1:], 0.0, error)}
