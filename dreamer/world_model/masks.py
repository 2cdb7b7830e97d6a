"""Legal actions. The model predicts the environment's action mask, so that imagination obeys it too."""

from collections.abc import Sequence

import tensorflow as tf

from dreamer.nets import Context, Mlp, Module
from dreamer.nets.distributions import most_likely, per_group
from dreamer.nets.settings import MlpSettings


class MaskHead(Module):
    """A Bernoulli for each choice of each discrete action. It reads [z, h], the first `inputs` features."""

    def __init__(self, context: Context, settings: MlpSettings, inputs: int, choices: Sequence[int]) -> None:
        self.size, self._inputs, self._choices = sum(choices), inputs, tuple(choices)
        self.mlp = Mlp.of(context, settings, inputs, self.size)

    def loss(self, features: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        logits = self.mlp(features[..., : self._inputs])
        return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(mask, tf.float32), logits), -1)

    def predict(self, features: tf.Tensor) -> tf.Tensor:
        """The likely mask [..., size]. Each action keeps at least its most likely choice."""
        logits = tf.stop_gradient(self.mlp(features[..., : self._inputs]))
        return tf.maximum(tf.cast(logits > 0, tf.float32), per_group(most_likely, logits, self._choices))
