"""The recurrent state-space model.

core        h' = f(h, z, a)
prior       z' ~ p(z' | h')
posterior   z' ~ q(z' | h', x'),   where x' is the embedding of the observation
"""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from dreamer.config.parts import make_part
from dreamer.nets import Context, Dense, Layer
from dreamer.nets.layers import swap_time
from dreamer.trajectory import Carry
from dreamer.world_model.cores import Core
from dreamer.world_model.sequence import SequenceModel
from dreamer.world_model.settings import RssmSettings


class RssmState(NamedTuple):
    stoch: tf.Tensor  # z, [..., latents.size]
    deter: tf.Tensor  # h, [..., core.size]

    def carry(self) -> Carry:
        return Carry(tf.concat([self.stoch, self.deter], -1))


class Rssm(SequenceModel):
    """It needs no cache, so its features are its whole carry, and its entry in the replay too."""

    def __init__(self, context: Context, settings: RssmSettings, model: Any) -> None:
        super().__init__(context, settings, model)
        hidden, act, norm, embed = settings.hidden, settings.act, settings.norm, model.encoder.size
        self.core: Core = make_part(model.config, "rssm.core", context, self.latents.size, model.actions)
        self.prior_hidden = Layer(context, self.core.size, hidden, act, norm)
        self.prior_deeper = [Layer(context, hidden, hidden, act, norm) for _ in range(settings.prior_layers - 1)]
        self.prior_logits = Dense(context, hidden, self.latents.prior_size)
        # Given h, z needs to code only what has changed. Without h, an observation has one code in every history.
        fits = sum(shape.bits for shape in model.shapes.values()) <= settings.stoch * math.log2(settings.discrete or 1)
        self._reads_h = {"always": True, "never": False, "auto": not fits}[settings.posterior_reads_h]
        self.posterior_hidden = Layer(context, self.core.size + embed if self._reads_h else embed, hidden, act, norm)
        self.posterior_logits = Dense(context, hidden, self.latents.stats_size)
        self.size = self.entry_size = self.latents.size + self.core.size

    def recur(self, state: RssmState, action: tf.Tensor) -> tf.Tensor:
        """h' = f(h, z, a). An action outside [-1, 1] counts as the environment would take it, which is clipped."""
        action /= tf.stop_gradient(tf.maximum(1.0, tf.abs(action)))
        return self.core(state.deter, state.stoch, tf.cast(action, state.deter.dtype))

    def prior(self, deter: tf.Tensor) -> tf.Tensor:
        """The stats of p(z | h), such as its logits."""
        x = self.prior_hidden(deter)
        for layer in self.prior_deeper:
            x = layer(x)
        return tf.cast(self.prior_logits(x), tf.float32)

    def posterior(self, deter: tf.Tensor, embed: tf.Tensor) -> tf.Tensor:
        """The stats of q(z | h, x), or of q(z | x)."""
        x = self.posterior_hidden(deter, embed) if self._reads_h else self.posterior_hidden(embed)
        return tf.cast(self.posterior_logits(x), tf.float32)

    def step(self, carry: Carry, action: tf.Tensor, noise: tf.random.Generator | None) -> Carry:
        deter = self.recur(self._state(carry), action)
        return RssmState(tf.cast(self.latents.draw_prior(self.prior(deter), noise), deter.dtype), deter).carry()

    def observe(
        self, start: Carry, action: tf.Tensor, embed: tf.Tensor, is_first: tf.Tensor, noise: tf.random.Generator
    ) -> tuple[Carry, tf.Tensor, tf.Tensor]:
        batch, length = is_first.shape
        rows = (*map(swap_time, (action, embed, is_first)), self.latents.draw_noise(noise, (length, batch)))
        before = (self._state(start), tf.zeros((batch, self.latents.stats_size)))
        steps = self.context.arithmetic.scan(lambda last, row: self._infer(last[0], *row), rows, before)
        states, posterior = tf.nest.map_structure(swap_time, steps)
        return states.carry(), posterior, self.prior(states.deter)

    def observe_step(
        self, carry: Carry, action: tf.Tensor, embed: tf.Tensor, is_first: tf.Tensor, noise: tf.random.Generator
    ) -> Carry:
        drawn = self.latents.draw_noise(noise, (action.shape[0],))
        return self._infer(self._state(carry), action, embed, is_first, drawn)[0].carry()

    def entry(self, carry: Carry) -> tf.Tensor:
        return carry.features

    def from_entry(self, entry: tf.Tensor) -> Carry:
        return Carry(entry)

    def _infer(
        self, state: RssmState, action: tf.Tensor, embed: tf.Tensor, is_first: tf.Tensor, drawn: tf.Tensor
    ) -> tuple[RssmState, tf.Tensor]:
        """The next state, with z from the posterior, and the posterior's stats. A new episode starts from zeros."""
        stoch, deter, action = (x * tf.cast(~is_first, x.dtype)[:, None] for x in (*state, action))
        deter = self.recur(RssmState(stoch, deter), action)
        stats = self.posterior(deter, embed)
        return RssmState(tf.cast(self.latents.sample(stats, drawn), deter.dtype), deter), stats

    def _state(self, carry: Carry) -> RssmState:
        sizes = [self.latents.size, self.core.size]
        return RssmState(*tf.split(tf.cast(carry.features, self.context.dtype), sizes, -1))
