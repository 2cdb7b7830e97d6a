"""The sequence model: the part that carries an episode's past into the features of its present.

It keeps three things apart:

carry      all that it needs to go on: the features, and a `cache` of any form
features   [z, h], which the heads, the decoder and the learners read
entry      what the replay keeps beside a row, so that a window need not start blind
"""

from typing import Any

import tensorflow as tf

from dreamer.config.parts import make_part
from dreamer.nets import Context, Module
from dreamer.trajectory import Carry
from dreamer.world_model.latents import Latents
from dreamer.world_model.settings import RssmSettings


class SequenceModel(Module):
    """The interface. The `model` already has its `encoder`, its `shapes` and the size of its `actions`."""

    Settings: Any = RssmSettings
    size: int  # Of the features: z, followed by h.
    entry_size = 0

    def __init__(self, context: Context, settings: Any, model: Any) -> None:
        self.context, self.settings = context, settings
        self.latents: Latents = make_part(model.config, "rssm.latents", context)

    def initial(self, batch: int) -> Carry:
        """The carry [N, ...] before an episode's first row."""
        return Carry(tf.zeros((batch, self.size), self.context.dtype))

    def observe(
        self, start: Carry, action: tf.Tensor, embed: tf.Tensor, is_first: tf.Tensor, noise: tf.random.Generator
    ) -> tuple[Carry, tf.Tensor, tf.Tensor]:
        """Along sequences [B, T, ...]: the carry after each row, and the stats of its posterior and of its prior.

        z is drawn from the posterior. A row with `is_first` must forget all that came before it.
        """
        raise NotImplementedError

    def step(self, carry: Carry, action: tf.Tensor, noise: tf.random.Generator | None) -> Carry:
        """The carry [N, ...] after `action` [N, A]. z is drawn from the prior, or without `noise` is its mean."""
        raise NotImplementedError

    def observe_step(
        self, carry: Carry, action: tf.Tensor, embed: tf.Tensor, is_first: tf.Tensor, noise: tf.random.Generator
    ) -> Carry:
        """`observe` for one row [N, ...], which is how the agent acts."""
        carries = self.observe(carry, action[:, None], embed[:, None], is_first[:, None], noise)[0]
        return tf.nest.map_structure(lambda x: x[:, 0], carries)

    def entry(self, carry: Carry) -> tf.Tensor:
        """What the replay keeps of a carry, as [..., entry_size]."""
        raise NotImplementedError

    def from_entry(self, entry: tf.Tensor) -> Carry:
        raise NotImplementedError
