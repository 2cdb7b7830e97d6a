"""The recurrent state-space model.

core        h' = f(h, z, a)
prior       z' ~ p(z' | h')
posterior   z' ~ q(z' | h', x'),   where x' is the embedding of the observation
"""

import math
from typing import NamedTuple

import tensorflow as tf

from dreamer.nets import Context, Dense, Layer, Module
from dreamer.world_model.cores import Core
from dreamer.world_model.latents import Latents
from dreamer.world_model.settings import RssmSettings


class RssmState(NamedTuple):
    stoch: tf.Tensor  # z, [..., latents.size]
    deter: tf.Tensor  # h, [..., core.size]

    def features(self) -> tf.Tensor:
        return tf.concat([self.stoch, self.deter], -1)


class Rssm(Module):
    unprefixed = ("core",)

    def __init__(
        self, context: Context, settings: RssmSettings, core: Core, latents: Latents, embed: int, observed_bits: float
    ) -> None:
        hidden, act, norm = settings.hidden, settings.act, settings.norm
        self.core, self.latents = core, latents
        self.prior_hidden = Layer(context, core.size, hidden, act, norm)
        self.prior_deeper = [Layer(context, hidden, hidden, act, norm) for _ in range(settings.prior_layers - 1)]
        self.prior_logits = Dense(context, hidden, latents.prior_size)
        # Given h, z needs to code only what has changed. Without h, an observation has one code in every history.
        fits = observed_bits <= settings.stoch * math.log2(settings.discrete or 1)
        self._reads_h = {"always": True, "never": False, "auto": not fits}[settings.posterior_reads_h]
        self.posterior_hidden = Layer(context, core.size + embed if self._reads_h else embed, hidden, act, norm)
        self.posterior_logits = Dense(context, hidden, latents.stats_size)
        self.size = latents.size + core.size
        self._context = context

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

    def imagine_step(self, state: RssmState, action: tf.Tensor, drawn: tf.Tensor | None) -> RssmState:
        """The next state, with z from the prior. `drawn` is the noise for that sample; None gives the mean."""
        deter = self.recur(state, action)
        prior = self.prior(deter)
        stoch = self.latents.prior_mean(prior) if drawn is None else self.latents.sample_prior(prior, drawn)
        return RssmState(tf.cast(stoch, deter.dtype), deter)

    def observe_step(
        self, state: RssmState, action: tf.Tensor, embed: tf.Tensor, is_first: tf.Tensor, drawn: tf.Tensor
    ) -> tuple[RssmState, tf.Tensor]:
        """The next state, with z from the posterior, and the posterior's stats. A new episode starts from zeros."""
        stoch, deter, action = (x * tf.cast(~is_first, x.dtype)[:, None] for x in (*state, action))
        deter = self.recur(RssmState(stoch, deter), action)
        stats = self.posterior(deter, embed)
        return RssmState(tf.cast(self.latents.sample(stats, drawn), deter.dtype), deter), stats

    def observe(
        self, start: RssmState, action: tf.Tensor, embed: tf.Tensor, is_first: tf.Tensor, noise: tf.random.Generator
    ) -> tuple[RssmState, tf.Tensor]:
        """`observe_step` along sequences [B, T, ...]."""
        batch, length = is_first.shape
        rows = (*map(swap_time, (action, embed, is_first)), self.latents.draw_noise(noise, (length, batch)))
        before = (start, tf.zeros((batch, self.latents.stats_size)))
        steps = self._context.arithmetic.scan(lambda last, row: self.observe_step(last[0], *row), rows, before)
        return tf.nest.map_structure(swap_time, steps)

    def state(self, features: tf.Tensor) -> RssmState:
        """The z and h that features [..., F] begin with."""
        rest = [features.shape[-1] - self.size] if features.shape[-1] > self.size else []
        parts = tf.split(tf.cast(features, self._context.dtype), [self.latents.size, self.core.size, *rest], -1)
        return RssmState(*parts[:2])


def swap_time(x: tf.Tensor) -> tf.Tensor:
    """Between [B, T, ...] and [T, B, ...]."""
    return tf.transpose(x, (1, 0, *range(2, x.shape.rank)))
