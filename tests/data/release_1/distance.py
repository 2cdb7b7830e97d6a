# distance.py
import tensorflow as tf

from dreamer.nets import GaussianHead
from dreamer.world_model import WorldModel


class WithDistance(WorldModel):
    def __init__(self, context, config, shapes, actions):
        super().__init__(context, config, shapes, actions)
        self.distance = GaussianHead(context, self.size, layers=2, units=64)

    def losses(self, batch, observed):
        target = tf.abs(batch["state"][..., 0])
        return {**super().losses(batch, observed), "distance": self.distance.loss(observed.features, target)}
