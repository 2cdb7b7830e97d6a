"""The world model: its parts, its losses and imagination."""

import functools
from typing import Any

import tensorflow as tf

from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK, Shapes
from dreamer.config import Config
from dreamer.config.parts import make_part
from dreamer.nets import BinaryHead, Context, Decoder, Module
from dreamer.nets.heads import BaseRateHead, EndingHead, scalar_head
from dreamer.nets.layers import swap_time
from dreamer.nets.scaling import RewardScaling, Scaling, in_float32
from dreamer.nets.settings import ScalingSettings
from dreamer.nets.sharpening import Sharpener
from dreamer.trajectory import Carry, Policy, Tensors, Trajectory
from dreamer.world_model.latents import kl_loss
from dreamer.world_model.masks import MaskHead
from dreamer.world_model.objectives import Objective, Observed
from dreamer.world_model.sequence import SequenceModel
from dreamer.world_model.settings import ModelSettings

sg = tf.stop_gradient


class WorldModel(Module):
    """To add a head, subclass this: make the head in `__init__` and add its loss in `losses`."""

    Settings: Any = ModelSettings

    def __init__(self, context: Context, config: Config, shapes: Shapes, actions: int) -> None:
        self.context, self.config, self.actions = context, config, actions
        self._settings = settings = ModelSettings.of(config)
        self.scaling = Scaling(context, ScalingSettings.of(config), shapes)
        self.reward_scaling = RewardScaling(context, ScalingSettings.of(config))
        self.shapes = self.scaling.shapes
        self.encoder = make_part(config, "encoder.type", context, self.shapes)
        self.rssm: SequenceModel = make_part(config, "sequence_model", context, self)
        self.size = self.rssm.size
        self.mask_head = None
        if MASK in self.shapes and self.shapes[MASK].kind == "mask":
            self.mask_head = MaskHead(context, settings.mask_head, self.rssm.size, self.shapes[MASK].classes)
            self.size += self.mask_head.size
        objective: Objective = make_part(config, "objective", context, self)
        self.decoder: Decoder | None = objective.decoder
        self.objective = objective
        # A head that sees z can read the reward off the frame that shows it. From h alone, it has to foresee it.
        skip = self.rssm.latents.size if settings.reward_from_deter else 0
        self.reward = scalar_head(context, settings.reward_head, self.size, skip, BaseRateHead)
        self.discount = None
        if settings.pred_discount:
            head = settings.discount_head
            kind = functools.partial(EndingHead, gamma=config.discount) if head.target == "ending" else BinaryHead
            self.discount = kind(context, self.size, head.layers, head.units, act=head.act, norm=head.norm)
        blurred = [key for key in shapes if config.smooth_images and self.shapes[key] != shapes[key]]
        drawn = self.decoder.images if self.decoder else {}
        self.sharpeners = {key: Sharpener(context, shapes[key]) for key in blurred if key in drawn}

    def adapt(self, batch: Tensors) -> None:
        """Take a training batch [B, T, ...] into the statistics of observations and rewards."""
        self.scaling.adapt(batch)
        self.reward_scaling.adapt(batch["reward"])
        self.reward.adapt(self.reward_scaling(known_rewards(batch)[0]))
        if self.discount:
            self.discount.adapt(self.true_discount(batch["is_terminal"]))
        for key, sharpener in self.sharpeners.items():
            sharpener.centered.adapt(batch[key][:, -1])

    def initial(self, batch: int) -> Carry:
        """The carry [N, ...] before an episode's first row."""
        carry = self.rssm.initial(batch)
        return self._with_mask(carry, tf.zeros((batch, self.size - self.rssm.size)))

    def observe(self, batch: Tensors, noise: tf.random.Generator, start: Carry | None = None) -> Observed:
        """Infer the states of sequences [B, T, ...]. They follow `start`, the batch's `replay/state`, or nothing."""
        embed = self.encoder(self.scaling(batch))
        if start is not None:
            start = self._without_mask(start)
        elif "replay/state" in batch:
            start = self.rssm.from_entry(tf.cast(batch["replay/state"], self.context.dtype))
        else:
            start = self.rssm.initial(embed.shape[0])
        carry, posterior, prior = self.rssm.observe(start, batch["action"], embed, batch["is_first"], noise)
        return Observed(embed, self._with_mask(carry, batch.get(MASK)).features, posterior, prior, carry.cache)

    def observe_step(self, carry: Carry, action: tf.Tensor, observation: Tensors, noise: tf.random.Generator) -> Carry:
        """The carry [N, ...] after `action` [N, A] has led to `observation`, which holds `is_first` [N] too."""
        embed = self.encoder(self.scaling(observation))
        carry = self.rssm.observe_step(self._without_mask(carry), action, embed, observation["is_first"], noise)
        return self._with_mask(carry, observation.get(MASK))

    def losses(self, batch: Tensors, observed: Observed) -> Tensors:
        """Negative log-likelihoods [B, T] by name. `loss_scales.NAME` weighs each."""

        def features(head: str) -> tf.Tensor:
            return observed.features if head in self._settings.grad_heads else sg(observed.features)

        losses = self.objective.losses(batch | self.scaling(batch), observed._replace(features=features("decoder")))
        reward, known = known_rewards(batch)
        losses["reward"] = known * self.reward.loss(features("reward"), self.reward_scaling(reward))
        if self.discount:
            target = self.true_discount(batch["is_terminal"])
            losses["discount"] = known * self.discount.loss(features("discount"), target)
        if self.mask_head:
            losses[MASK] = self.mask_head.loss(features("decoder"), batch[MASK])
        if self.sharpeners:  # One frame of each batch is enough, since it has hundreds of cells.
            blurred = self._unscaled(sg(observed.features[0, -1:]))
            for key, sharpener in self.sharpeners.items():
                losses[f"{key}_sharpening"] = sharpener.loss(blurred[key], batch[key][0, -1:])
        return losses

    def loss(self, batch: Tensors) -> tuple[tf.Tensor, Observed, Tensors]:
        """The total loss of a batch [B, T, ...], what was observed, and metrics."""
        batch = in_float32(batch)
        latents, scales, weight = self.rssm.latents, self._settings.loss_scales, window_weights(batch)
        with latents.softened(self.config.rssm.soft_share):
            observed = self.observe(batch, self.context.noise)
        losses = {
            name: tf.reduce_mean(weight * rows if rows.shape.rank == 2 else rows)
            for name, rows in self.losses(batch, observed).items()
        }
        losses["kl"], kl = kl_loss(latents, observed.posterior, observed.prior, self._settings.kl, weight)
        if unknown := scales.keys() - losses.keys() - {"discount"}:
            raise UserError(f"loss_scales.{min(unknown)} scales nothing. The losses are: {', '.join(losses)}.")
        total = tf.add_n([scales.get(name, 1.0) * loss for name, loss in losses.items()])
        metrics = {f"{name}_loss": loss for name, loss in losses.items()} | self.objective.metrics(losses)
        metrics["reward_error"] = tf.reduce_mean(weight * self.reward_error(sg(observed.features), batch))
        metrics["model_kl"] = tf.reduce_mean(kl)
        metrics["prior_ent"] = tf.reduce_mean(latents.prior_entropy(observed.prior))
        metrics["post_ent"] = tf.reduce_mean(latents.distribution(observed.posterior).entropy())
        return total, observed, metrics

    def advance(self, carry: Carry, action: tf.Tensor, noise: tf.random.Generator | None) -> Carry:
        """The carry [N, ...] after `action` [N, A], with z drawn from the prior, or without `noise` its mean."""
        return self._with_mask(self.rssm.step(self._without_mask(carry), action, noise))

    def step(
        self, state: Any, action: tf.Tensor, noise: tf.random.Generator | None
    ) -> tuple[Any, tf.Tensor, tf.Tensor]:
        """One imagined step: the next state, and the reward [N] and discount [N] on arriving there.

        The state is a `Carry`. Its features [N, F] will do, unless the sequence model has a cache.
        """
        if isinstance(state, Carry):
            with self.rssm.latents.softened():
                carry = self.advance(state, action, noise)
            return carry, self.reward.predict(carry.features), self.predict_discount(carry.features)
        if tf.nest.flatten(self.rssm.initial(1).cache):
            raise UserError(f"{self.config.sequence_model} has a cache, so it cannot step from features alone.")
        carry, reward, discount = self.step(Carry(state), action, noise)
        return carry.features, reward, discount

    def imagine(self, policy: Policy, start: Carry, is_terminal: tf.Tensor) -> Trajectory:
        """Roll the prior forward from the carries `start` [N, ...], for `imag_horizon` steps.

        features   f0   f1      f2
        action     0    pi(f0)  pi(f1)
        discount   g0   g1      g2       predicted; with imag_start_discount data, g0 is the true one
        weight     1    g0      g0 * g1  the discounted chance of getting this far
        """
        advance = self.context.arithmetic.repeated(self.advance)  # The same function, with each weight cast only once.
        rows, decisions = [start], []
        for _ in range(self._settings.imag_horizon):
            decisions.append(policy(sg(rows[-1].features)))
            with self.rssm.latents.softened():
                rows.append(advance(rows[-1], decisions[-1][0], self.context.noise))
        features = tf.stack([row.features for row in rows])
        action, extras = tf.nest.map_structure(lambda *xs: tf.stack([tf.zeros_like(xs[0]), *xs]), *decisions)
        reward, discount = self.reward.predict(features), self.predict_discount(features)
        if self.discount and self._settings.imag_start_discount == "data":
            discount = tf.concat([self.true_discount(is_terminal)[None], discount[1:]], 0)
        weight = sg(tf.math.cumprod(discount, 0, exclusive=True))
        return Trajectory(features, action, extras, reward, discount, tf.zeros(reward.shape, tf.bool), weight)

    def predict(self, start: Carry, actions: tf.Tensor, noise: tf.random.Generator) -> Carry:
        """The carries [N, T, ...] that follow `start` [N, ...] under given `actions` [N, T, A]."""
        carries = tf.scan(lambda carry, action: self.advance(carry, action, noise), swap_time(actions), start)
        return tf.nest.map_structure(swap_time, carries)

    def predict_discount(self, features: tf.Tensor) -> tf.Tensor:
        """Gamma times the chance that the episode goes on."""
        return self.discount.predict(features) if self.discount else tf.fill(features.shape[:-1], self.config.discount)

    def true_discount(self, is_terminal: tf.Tensor) -> tf.Tensor:
        return self.config.discount * (1 - tf.cast(is_terminal, tf.float32))

    def reward_error(self, features: tf.Tensor, batch: Tensors) -> tf.Tensor:
        """The absolute error of the reward head, in the task's units after `clip_rewards`."""
        reward, known = known_rewards(batch)
        predicted = self.reward_scaling.invert(self.reward.predict(features))
        return known * tf.abs(predicted - self.reward_scaling.clip(reward))

    def decode(self, features: tf.Tensor) -> Tensors:
        """Observations in their own units, for features [..., F]."""
        decoded = self._unscaled(features)
        return decoded | {key: sharpener(decoded[key]) for key, sharpener in self.sharpeners.items()}

    def entry(self, carry: Carry) -> tf.Tensor:
        """What the replay keeps of a carry."""
        return tf.cast(self.rssm.entry(self._without_mask(carry)), tf.float16)

    def _unscaled(self, features: tf.Tensor) -> Tensors:
        if self.decoder is None:
            raise UserError(f"A model with the objective {self._settings.objective} has no decoder.")
        return {key: self.scaling[key].invert(output) for key, output in self.decoder(features).items()}

    def _with_mask(self, carry: Carry, mask: tf.Tensor | None = None) -> Carry:
        """If the task has an action mask, the features end with it: the given `mask`, or else the predicted one."""
        if self.mask_head is None:
            return carry
        mask = self.mask_head.predict(carry.features) if mask is None else mask
        return carry._replace(features=tf.concat([carry.features, tf.cast(mask, carry.features.dtype)], -1))

    def _without_mask(self, carry: Carry) -> Carry:
        return carry._replace(features=carry.features[..., : self.rssm.size]) if self.mask_head else carry


def known_rewards(batch: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
    """The rewards [B, T], and 1 where they are known. Another task's rows have NaN, and teach the dynamics alone."""
    unknown = tf.math.is_nan(batch["reward"])
    return tf.where(unknown, 0.0, batch["reward"]), tf.cast(~unknown, tf.float32)


def window_weights(batch: Tensors) -> tf.Tensor | float:
    """[B, 1], to undo a replay's preference for some windows."""
    return batch["replay/weight"][:, None] if "replay/weight" in batch else 1.0
