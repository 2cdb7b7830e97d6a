"""The recurrent state-space model.

recurrence   h' = GRU([z, a], h)
prior        z' ~ p(z' | h')
posterior    z' ~ q(z' | h', embedding)
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from dreamer.backend.recurrence import Recurrence
from dreamer.config import Config
from dreamer.nets import Context, Dense, Module
from dreamer.nets.layers import LayerNorm, elu
from dreamer.world_model.latents import CategoricalLatents, GaussianLatents, Latents


class State(NamedTuple):
    stoch: tf.Tensor  # z, [..., latents.size]
    deter: tf.Tensor  # h, [..., deter]

    def features(self) -> tf.Tensor:
        return tf.concat([self.stoch, self.deter], -1)


class Rssm(Module):
    """The `*_step` methods return functions, so that a time loop casts each weight only once."""

    def __init__(self, context: Context, config: Config, actions: int, embed: int) -> None:
        hidden, deter = config.hidden, config.deter
        self.latents: Latents = (
            CategoricalLatents(config.stoch, config.discrete, config.unimix)
            if config.discrete
            else GaussianLatents(config.stoch)
        )
        self.input = Dense(context, self.latents.size + actions, hidden)
        self.gru = Dense(context, hidden + deter, 3 * deter)
        self.gru_norm = LayerNorm(3 * deter) if config.layer_norm else None
        self.prior_hidden = Dense(context, deter, hidden)
        self.prior_logits = Dense(context, hidden, self.latents.stats_size)
        self.posterior_hidden = Dense(context, deter + embed, hidden)
        self.posterior_logits = Dense(context, hidden, self.latents.stats_size)
        self.size = self.latents.size + deter
        self._deter, self._context = deter, context

    def state(self, features: tf.Tensor) -> State:
        return State(*tf.split(tf.cast(features, self._context.dtype), [self.latents.size, self._deter], -1))

    def recurrent_step(self, loop: Recurrence | None = None) -> Callable[[State, tf.Tensor], tf.Tensor]:
        """(state, action [N, A]) -> the next h"""
        input_, gru = self.input.bind(loop=loop), self.gru.bind(loop=loop)

        def step(state: State, action: tf.Tensor) -> tf.Tensor:
            x = elu(input_(tf.concat([state.stoch, tf.cast(action, state.stoch.dtype)], -1)))
            gates = gru(tf.concat([x, state.deter], -1))
            reset, candidate, update = tf.split(self.gru_norm(gates) if self.gru_norm else gates, 3, -1)
            update = tf.sigmoid(update - 1)
            return update * tf.tanh(tf.sigmoid(reset) * candidate) + (1 - update) * state.deter

        return step

    def prior(self) -> Callable[[tf.Tensor], tf.Tensor]:
        """h -> the prior's stats"""
        hidden, logits = self.prior_hidden.bind(), self.prior_logits.bind()
        return lambda deter: logits(elu(hidden(deter)))

    def prior_step(self, noise: tf.random.Generator) -> Callable[[State, tf.Tensor], State]:
        """(state, action [N, A]) -> the next state, imagined"""
        recur, prior = self.recurrent_step(), self.prior()

        def step(state: State, action: tf.Tensor) -> State:
            deter = recur(state, action)
            return State(self.latents.sample(prior(deter), self.latents.draw_noise(noise, (deter.shape[0],))), deter)

        return step

    def posterior_step(
        self, hidden: Callable, loop: Recurrence | None = None
    ) -> Callable[..., tuple[State, tf.Tensor]]:
        """(state, action [N, A], evidence, is_first [N], noise) -> the next state and its stats

        `hidden(h, evidence)` is the posterior's first layer.
        """
        recur, logits = self.recurrent_step(loop), self.posterior_logits.bind(loop=loop)

        def step(
            state: State, action: tf.Tensor, evidence: tf.Tensor, is_first: tf.Tensor, drawn: tf.Tensor
        ) -> tuple[State, tf.Tensor]:
            keep = 1 - tf.cast(is_first, state.deter.dtype)[:, None]
            deter = recur(State(keep * state.stoch, keep * state.deter), keep * tf.cast(action, keep.dtype))
            stats = logits(elu(hidden(deter, evidence)))
            return State(self.latents.sample(stats, drawn), deter), stats

        return step

    def observe_once(
        self, state: State, embed: tf.Tensor, action: tf.Tensor, is_first: tf.Tensor, noise: tf.random.Generator
    ) -> State:
        """Filter one row [N, ...]."""
        step = self.posterior_step(lambda deter, embed: self.posterior_hidden(tf.concat([deter, embed], -1)))
        return step(state, action, embed, is_first, self.latents.draw_noise(noise, (is_first.shape[0],)))[0]

    def observe(
        self, embed: tf.Tensor, action: tf.Tensor, is_first: tf.Tensor, noise: tf.random.Generator
    ) -> tuple[State, tf.Tensor]:
        """Filter sequences [B, T, ...] from a zero state. Returns the states and the posterior's stats."""
        batch, length = is_first.shape
        loop = Recurrence(length, batch)
        # The embedding's share of the posterior's first layer need not wait for the recurrence.
        of_embed = self.posterior_hidden.bind(slice(self._deter, None))(embed)
        of_deter = self.posterior_hidden.bind(slice(self._deter), bias=False, loop=loop)
        step = self.posterior_step(lambda deter, evidence: of_deter(deter) + evidence, loop)
        rows = [_swap(x) for x in (action, of_embed, is_first)]
        rows.append(self.latents.draw_noise(noise, (length, batch)))
        start = (self.state(tf.zeros((batch, self.size))), tf.zeros((batch, self.latents.stats_size), of_embed.dtype))
        return tf.nest.map_structure(_swap, loop.scan(lambda carry, row: step(carry[0], *row), rows, start))


def _swap(x: tf.Tensor) -> tf.Tensor:
    """Between batch-major and time-major."""
    return tf.transpose(x, (1, 0, *range(2, x.shape.rank)))
