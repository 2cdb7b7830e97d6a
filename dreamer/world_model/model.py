"""The world model: its parts, its losses and imagination."""

import math
from typing import NamedTuple

import tensorflow as tf

from dreamer.config import Config
from dreamer.errors import UserError
from dreamer.nets import BinaryHead, Context
from dreamer.nets.distributions import tfd
from dreamer.nets.heads import scalar_head
from dreamer.nets.observations import Decoder, Encoder, Shapes
from dreamer.nets.scaling import Scaling
from dreamer.trajectory import Policy, Tensors, Trajectory
from dreamer.world_model.latents import kl_loss
from dreamer.world_model.rssm import Rssm

GAUSSIAN_CONSTANT = 0.5 * math.log(2 * math.pi)


class Observed(NamedTuple):
    """What the model makes of a batch, all [B, T, ...]."""

    embed: tf.Tensor
    features: tf.Tensor  # [z, h]
    posterior: tf.Tensor
    prior: tf.Tensor


class WorldModel(Scaling):
    """To add a head, subclass this: make the head in `__init__` and add its loss in `losses`."""

    def __init__(self, context: Context, config: Config, shapes: Shapes, actions: int) -> None:
        super().__init__(context, config, shapes)
        self.context, self.config = context, config
        self.encoder = Encoder(context, self.shapes, config.encoder)
        self.rssm = Rssm(context, config.rssm, actions, self.encoder.size)
        self.size = self.rssm.size
        self.decoder = Decoder(context, self.size, self.shapes, config.decoder)
        # From h alone, a reward must be foreseen. Given z, the head can read it off the frame that shows it.
        skip = self.rssm.latents.size if config.reward_from_deter else 0
        self.reward = scalar_head(context, self.size, config.reward_head, skip)
        self.discount = (
            BinaryHead(context, self.size, config.discount_head.layers, config.discount_head.units)
            if config.pred_discount
            else None
        )

    def observe(self, batch: Tensors, noise: tf.random.Generator) -> Observed:
        embed = self.encoder(self.scale(batch))
        states, posterior = self.rssm.observe(embed, batch["action"], batch["is_first"], noise)
        return Observed(embed, states.features(), posterior, self.rssm.prior()(states.deter))

    def observe_step(
        self, features: tf.Tensor, action: tf.Tensor, observation: Tensors, noise: tf.random.Generator
    ) -> tf.Tensor:
        """The features [N, F] after `action` [N, A] has led to `observation`, which holds `is_first` [N] too."""
        state, embed = self.rssm.state(features), self.encoder(self.scale(observation))
        return self.rssm.observe_once(state, embed, action, observation["is_first"], noise).features()

    def losses(self, batch: Tensors, observed: Observed) -> Tensors:
        """Negative log-likelihoods [B, T] by name. `loss_scales.NAME` weighs each."""

        def features(head: str) -> tf.Tensor:
            return observed.features if head in self.config.grad_heads else tf.stop_gradient(observed.features)

        losses, targets = {}, self.scale(batch)
        for key, mean in self.decoder(features("decoder")).items():
            losses[key] = -tfd.Independent(tfd.Normal(mean, 1.0), mean.shape.rank - 2).log_prob(targets[key])
        losses["reward"] = self.reward.loss(features("reward"), self.scale_reward(batch["reward"]))
        if self.discount:
            losses["discount"] = self.discount.loss(features("discount"), self._true_discount(batch["is_terminal"]))
        return losses

    def loss(self, batch: Tensors) -> tuple[tf.Tensor, Observed, Tensors]:
        """The total loss of a batch [B, T, ...], what was observed, and metrics."""
        observed = self.observe(batch, self.context.noise)
        latents, scales = self.rssm.latents, self.config.loss_scales
        losses = {name: tf.reduce_mean(rows) for name, rows in self.losses(batch, observed).items()}
        losses["kl"], kl = kl_loss(latents, observed.posterior, observed.prior, self.config.kl)
        for name in scales.keys() - losses.keys() - {"discount"}:
            raise UserError(f"loss_scales.{name} scales nothing. The losses are: {', '.join(losses)}.")
        total = tf.add_n([scales.get(name, 1.0) * loss for name, loss in losses.items()])

        metrics = {f"{name}_loss": loss for name, loss in losses.items()}
        for key, shape in {**self.decoder.images, **self.decoder.vectors}.items():
            metrics[f"{key}_error"] = losses[key] - GAUSSIAN_CONSTANT * math.prod(shape)
        metrics["model_kl"] = tf.reduce_mean(kl)
        metrics["prior_ent"] = tf.reduce_mean(latents.distribution(observed.prior).entropy())
        metrics["post_ent"] = tf.reduce_mean(latents.distribution(observed.posterior).entropy())
        return total, observed, metrics

    def imagine(self, policy: Policy, start: tf.Tensor, is_terminal: tf.Tensor) -> Trajectory:
        """Roll the prior forward from features `start` [N, F], for `imag_horizon` steps.

        features   f0   f1      f2
        action     0    pi(f0)  pi(f1)
        discount   g0   g1      g2       g0 is from the data, the others are predicted
        weight     1    g0      g0 * g1
        """
        step, state = self.rssm.prior_step(self.context.noise), self.rssm.state(start)
        rows, decisions = [start], []
        for _ in range(self.config.imag_horizon):
            decisions.append(policy(tf.stop_gradient(rows[-1])))
            state = step(state, decisions[-1][0])
            rows.append(state.features())
        features = tf.stack(rows)
        action, extras = tf.nest.map_structure(lambda *xs: tf.stack([tf.zeros_like(xs[0]), *xs]), *decisions)

        reward = self.reward.predict(features)
        if self.discount:
            discount = tf.concat([self._true_discount(is_terminal)[None], self.discount.predict(features[1:])], 0)
        else:
            discount = tf.fill(reward.shape, self.config.discount)
        weight = tf.stop_gradient(tf.math.cumprod(discount, 0, exclusive=True))
        return Trajectory(features, action, extras, reward, discount, tf.zeros(reward.shape, tf.bool), weight)

    def predict(self, start: tf.Tensor, actions: tf.Tensor, noise: tf.random.Generator) -> tf.Tensor:
        """The features [N, T, F] that follow `start` [N, F] under given `actions` [N, T, A]."""
        step = self.rssm.prior_step(noise)
        states = tf.scan(step, tf.transpose(actions, (1, 0, 2)), self.rssm.state(start))
        return tf.transpose(states.features(), (1, 0, 2))

    def decode(self, features: tf.Tensor) -> Tensors:
        """Observations in their own units, for features [..., F]."""
        return {key: self.scaling[key].invert(mean) for key, mean in self.decoder(features).items()}

    def _true_discount(self, is_terminal: tf.Tensor) -> tf.Tensor:
        return self.config.discount * (1 - tf.cast(is_terminal, tf.float32))
