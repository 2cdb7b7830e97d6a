"""Recurrent cores: h' = f(h, z, a)."""

import tensorflow as tf

from dreamer.nets import Context, Dense, Layer, Module
from dreamer.nets.layers import BlockLayer, LayerNorm
from dreamer.world_model.settings import RssmSettings


class Core(Module):
    """The interface. The state h is one vector of `size` numbers, which are 0 at the start of an episode."""

    Settings = RssmSettings

    def __init__(self, context: Context, settings: RssmSettings, stoch: int, actions: int) -> None:
        self.size = settings.deter

    def __call__(self, deter: tf.Tensor, stoch: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """The next h [N, size], from h [N, size], z [N, stoch] and the action [N, actions]."""
        raise NotImplementedError


def gated_update(deter: tf.Tensor, reset: tf.Tensor, candidate: tf.Tensor, update: tf.Tensor) -> tf.Tensor:
    """The GRU's equation. Subtracting 1 makes a new GRU lean towards keeping its state."""
    update = tf.sigmoid(update - 1)
    return update * tf.tanh(tf.sigmoid(reset) * candidate) + (1 - update) * deter


class Gru(Core):
    """DreamerV2's GRU, with a LayerNorm over all its gates."""

    def __init__(self, context: Context, settings: RssmSettings, stoch: int, actions: int) -> None:
        super().__init__(context, settings, stoch, actions)
        self.input = Layer(context, stoch + actions, settings.hidden, settings.act, settings.norm)
        self.gru = Dense(context, settings.hidden + self.size, 3 * self.size)
        self.gru_norm = LayerNorm(3 * self.size) if settings.layer_norm else None

    def __call__(self, deter: tf.Tensor, stoch: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        gates = self.gru(self.input(stoch, action), deter)
        return gated_update(deter, *tf.split(self.gru_norm(gates) if self.gru_norm else gates, 3, -1))


class BlockGru(Core):
    """DreamerV3's GRU. Its state is cut into blocks, which affords a large h with few weights.

    Each block sees its own slice of h, and a summary x of all of h, z and the action.
    """

    def __init__(self, context: Context, settings: RssmSettings, stoch: int, actions: int) -> None:
        super().__init__(context, settings, stoch, actions)
        size, hidden, blocks, act, norm = self.size, settings.hidden, settings.blocks, settings.act, settings.norm
        self.deter_input = Layer(context, size, hidden, act, norm)
        self.stoch_input = Layer(context, stoch, hidden, act, norm)
        self.action_input = Layer(context, actions, hidden, act, norm)
        self.block_hidden = BlockLayer(context, blocks, size + blocks * 3 * hidden, size, act, norm)
        self.block_gates = BlockLayer(context, blocks, size, 3 * size)
        self._block_size = size // blocks

    def __call__(self, deter: tf.Tensor, stoch: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        x = tf.concat([self.deter_input(deter), self.stoch_input(stoch), self.action_input(action)], -1)
        gates = self.block_gates(self.block_hidden(deter, shared=x))
        # With one row for each block, the three gates lie side by side.
        gates, blocks = tf.reshape(gates, (-1, 3 * self._block_size)), tf.reshape(deter, (-1, self._block_size))
        return tf.reshape(gated_update(blocks, *tf.split(gates, 3, -1)), (-1, self.size))
