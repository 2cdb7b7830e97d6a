"""A causal transformer with a cache, in the RSSM's place.

    cd docs/examples
    dreamer-train --configs gym --task CartPole-v1 --sequence_model transformer:Transformer

Token t is made of z[t-1] and the action that followed it, and h[t] attends to the newest `context` tokens of its
episode. The posterior reads the observation alone, so training takes a whole window at once. Acting and imagining add
one token at a time to the cache of keys and values.
"""

from typing import Any

import tensorflow as tf

from dreamer import setting
from dreamer.config.ranges import POSITIVE
from dreamer.nets import Context, Dense, Mlp, Module
from dreamer.trajectory import Carry
from dreamer.world_model import SequenceModel


class Block(Module):
    """One head of attention, then an MLP. A learned bias for each age takes the place of positions."""

    def __init__(self, context: Context, width: int, rows: int) -> None:
        self.query, self.key_and_value = Dense(context, width, width), Dense(context, width, 2 * width)
        self.age_bias = tf.Variable(tf.zeros(rows))
        self.mlp = Mlp(context, width, [width], width, act="silu", norm="layer")

    def __call__(self, x: tf.Tensor, window: tf.Tensor, valid: tf.Tensor) -> tf.Tensor:
        """Each token x [B, T, D] attends to the `valid` [B, T, K] keys and values of its `window` [B, T, K, 2 D]."""
        keys, values = tf.split(window, 2, -1)
        scores = tf.cast(tf.einsum("btd,btkd->btk", self.query(x), keys), tf.float32) / x.shape[-1] ** 0.5
        weights = tf.nn.softmax(tf.where(valid, scores + self.age_bias, -1e9))
        # The model would look up a memory only on the step that it has to predict from it, which is too late to act on.
        # So every h also gets the mean of its window.
        weights += tf.nn.softmax(tf.where(valid, 0.0, -1e9))
        x += tf.einsum("btk,btkd->btd", tf.cast(weights, x.dtype), values)
        return x + tf.cast(self.mlp(x), x.dtype)


class Transformer(SequenceModel):
    class Settings(SequenceModel.Settings):
        """Transformer"""

        context: int = setting(8, "tokens that attention reaches", POSITIVE)
        depth: int = setting(2, "blocks of attention", POSITIVE)

    def __init__(self, context: Context, settings: Any, model: Any) -> None:
        super().__init__(context, settings, model)
        width, hidden, latents = settings.deter, [settings.hidden], self.latents
        self.token = Dense(context, latents.size + model.actions, width)
        self.blocks = [Block(context, width, settings.context) for _ in range(settings.depth)]
        self.prior = Mlp(context, width, hidden, latents.prior_size, act=settings.act)
        self.posterior = Mlp(context, model.encoder.size, hidden, latents.stats_size, act=settings.act)
        self.size = latents.size + width

    def initial(self, batch: int) -> Carry:
        shape, dtype = (batch, self.settings.context), self.context.dtype
        windows = [tf.zeros((*shape, 2 * self.settings.deter), dtype) for _ in self.blocks]
        return Carry(tf.zeros((batch, self.size), dtype), {"windows": windows, "valid": tf.zeros(shape)})

    def observe(
        self, start: Carry, action: tf.Tensor, embed: tf.Tensor, is_first: tf.Tensor, noise: tf.random.Generator
    ) -> tuple[Carry, tf.Tensor, tf.Tensor]:
        posterior = self.posterior(embed)
        stoch = self.latents.sample(posterior, self.latents.draw_noise(noise, tuple(is_first.shape)))
        stoch = tf.cast(stoch, self.context.dtype)
        before = tf.concat([start.features[:, None, : self.latents.size], stoch[:, :-1]], 1)
        deter, cache = self.extend(start.cache, before, action, is_first)
        return Carry(tf.concat([stoch, deter], -1), cache), posterior, self.prior(deter)

    def step(self, carry: Carry, action: tf.Tensor, noise: tf.random.Generator | None) -> Carry:
        row = carry.features[:, None, : self.latents.size], action[:, None], tf.zeros((action.shape[0], 1), tf.bool)
        deter, cache = tf.nest.map_structure(lambda x: x[:, 0], self.extend(carry.cache, *row))
        stoch = tf.cast(self.latents.draw_prior(self.prior(deter), noise), deter.dtype)
        return Carry(tf.concat([stoch, deter], -1), cache)

    def extend(self, cache: Any, stoch: tf.Tensor, action: tf.Tensor, is_first: tf.Tensor) -> tuple[tf.Tensor, Any]:
        """h and the cache after each of T new tokens, all [B, T, ...]."""
        x = self.token(*(tf.where(is_first[..., None], tf.zeros_like(part), part) for part in (stoch, action)))
        rows = tf.range(x.shape[1])[:, None] + tf.range(1, self.settings.context + 1)

        def newest(cached: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
            return tf.gather(tf.concat([cached, new], 1), rows, axis=1)

        # Episodes are numbered from the cached one, which is 0. An empty place in the cache gets -1.
        episode = tf.cumsum(tf.cast(is_first, tf.float32), 1)
        valid, windows = newest(cache["valid"] - 1, episode) == episode[..., None], []
        for block, cached in zip(self.blocks, cache["windows"], strict=True):
            windows.append(newest(cached, block.key_and_value(x)))
            x = block(x, windows[-1], valid)
        return x, {"windows": windows, "valid": tf.cast(valid, tf.float32)}
