"""The world model: its parts, its losses and imagination."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK, Shapes
from dreamer.config import Config
from dreamer.config.parts import make_part
from dreamer.nets import BinaryHead, Context, Decoder, Module
from dreamer.nets.heads import scalar_head
from dreamer.nets.scaling import Scaling
from dreamer.nets.settings import ScalingSettings
from dreamer.nets.transforms import Transform
from dreamer.trajectory import Policy, Tensors, Trajectory
from dreamer.world_model.latents import kl_loss
from dreamer.world_model.masks import MaskHead
from dreamer.world_model.objectives import Objective, Observed
from dreamer.world_model.rssm import Rssm, RssmState, swap_time
from dreamer.world_model.settings import ModelSettings, RssmSettings

sg = tf.stop_gradient


class WorldModel(Module):
    """To add a head, subclass this: make the head in `__init__` and add its loss in `losses`."""

    Settings: Any = ModelSettings
    unprefixed = ("inputs", "objective")

    def __init__(self, context: Context, config: Config, shapes: Shapes, actions: int) -> None:
        self.context, self.config = context, config
        self._settings = settings = ModelSettings.of(config)
        self.inputs = Scaling(context, ScalingSettings.of(config), shapes)
        self.shapes = self.inputs.shapes
        self.encoder = make_part(config, "encoder.type", context, self.shapes)
        latents = make_part(config, "rssm.latents", context)
        core = make_part(config, "rssm.core", context, latents.size, actions)
        bits = sum(shape.bits for shape in self.shapes.values())
        self.rssm = Rssm(context, RssmSettings.of(config), core, latents, self.encoder.size, bits)
        self.size = self.rssm.size
        self.mask_head = None
        if MASK in self.shapes and self.shapes[MASK].kind == "mask":
            self.mask_head = MaskHead(context, settings.mask_head, self.rssm.size, self.shapes[MASK].classes)
            self.size += self.mask_head.size
        self.objective: Objective = make_part(config, "objective", context, self)
        # A head that sees z can read the reward off the frame that shows it. From h alone, it has to foresee it.
        skip = latents.size if settings.reward_from_deter else 0
        self.reward = scalar_head(context, settings.reward_head, self.size, skip)
        self.discount = None
        if settings.pred_discount:
            head = settings.discount_head
            self.discount = BinaryHead(context, self.size, head.layers, head.units, act=head.act, norm=head.norm)

    @property
    def decoder(self) -> Decoder | None:
        return self.objective.decoder

    @decoder.setter
    def decoder(self, decoder: Decoder) -> None:
        self.objective.decoder = decoder

    @property
    def scaling(self) -> Mapping[str, Transform]:
        return self.inputs.scaling

    @property
    def reward_scaling(self) -> Transform:
        return self.inputs.reward_scaling

    def scale(self, observation: Tensors) -> Tensors:
        """Observations as the networks see them."""
        return self.inputs.scale(observation)

    def scale_reward(self, reward: tf.Tensor) -> tf.Tensor:
        return self.inputs.scale_reward(reward)

    def observe(self, batch: Tensors, noise: tf.random.Generator) -> Observed:
        """Infer the states of sequences [B, T, ...]. They start from the batch's `replay/state`, or from zeros."""
        embed = self.encoder(self.scale(batch))
        start = batch["replay/state"] if "replay/state" in batch else tf.zeros((embed.shape[0], self.size))
        states, post = self.rssm.observe(self.rssm.state(start), batch["action"], embed, batch["is_first"], noise)
        return Observed(embed, self._features(states, batch.get(MASK)), post, self.rssm.prior(states.deter))

    def observe_step(
        self, features: tf.Tensor, action: tf.Tensor, observation: Tensors, noise: tf.random.Generator
    ) -> tf.Tensor:
        """The features [N, F] after `action` [N, A] has led to `observation`, which holds `is_first` [N] too."""
        embed = self.encoder(self.scale(observation))
        drawn = self.rssm.latents.draw_noise(noise, (action.shape[0],))
        state, _ = self.rssm.observe_step(self.rssm.state(features), action, embed, observation["is_first"], drawn)
        return self._features(state, observation.get(MASK))

    def losses(self, batch: Tensors, observed: Observed) -> Tensors:
        """Negative log-likelihoods [B, T] by name. `loss_scales.NAME` weighs each."""

        def features(head: str) -> tf.Tensor:
            return observed.features if head in self._settings.grad_heads else sg(observed.features)

        losses = self.objective.losses({**batch, **self.scale(batch)}, observed._replace(features=features("decoder")))
        losses["reward"] = self.reward.loss(features("reward"), self.scale_reward(batch["reward"]))
        if self.discount:
            losses["discount"] = self.discount.loss(features("discount"), self.true_discount(batch["is_terminal"]))
        if self.mask_head:
            losses[MASK] = self.mask_head.loss(features("decoder"), batch[MASK])
        return losses

    def loss(self, batch: Tensors) -> tuple[tf.Tensor, Observed, Tensors]:
        """The total loss of a batch [B, T, ...], what was observed, and metrics."""
        observed = self.observe(batch, self.context.noise)
        latents, scales = self.rssm.latents, self._settings.loss_scales
        losses = {name: tf.reduce_mean(rows) for name, rows in self.losses(batch, observed).items()}
        losses["kl"], kl = kl_loss(latents, observed.posterior, observed.prior, self._settings.kl)
        if unknown := scales.keys() - losses.keys() - {"discount"}:
            raise UserError(f"loss_scales.{min(unknown)} scales nothing. The losses are: {', '.join(losses)}.")
        total = tf.add_n([scales.get(name, 1.0) * loss for name, loss in losses.items()])

        metrics = {f"{name}_loss": loss for name, loss in losses.items()} | self.objective.metrics(losses)
        metrics["reward_error"] = tf.reduce_mean(self.reward_error(sg(observed.features), batch["reward"]))
        metrics["model_kl"] = tf.reduce_mean(kl)
        metrics["prior_ent"] = tf.reduce_mean(latents.prior_entropy(observed.prior))
        metrics["post_ent"] = tf.reduce_mean(latents.distribution(observed.posterior).entropy())
        return total, observed, metrics

    def advance(self, features: tf.Tensor, action: tf.Tensor, noise: tf.random.Generator | None) -> tf.Tensor:
        """The features [N, F] after `action` [N, A], with z drawn from the prior, or without `noise` its mean."""
        drawn = None if noise is None else self.rssm.latents.draw_noise(noise, (action.shape[0],))
        return self._features(self.rssm.imagine_step(self.rssm.state(features), action, drawn))

    def step(
        self, features: tf.Tensor, action: tf.Tensor, noise: tf.random.Generator | None
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """One imagined step: the next features [N, F], and the reward [N] and discount [N] on arriving there."""
        features = self.advance(features, action, noise)
        return features, self.reward.predict(features), self.predict_discount(features)

    def imagine(self, policy: Policy, start: tf.Tensor, is_terminal: tf.Tensor) -> Trajectory:
        """Roll the prior forward from features `start` [N, F], for `imag_horizon` steps.

        features   f0   f1      f2
        action     0    pi(f0)  pi(f1)
        discount   g0   g1      g2       predicted; with imag_start_discount data, g0 is the true one
        weight     1    g0      g0 * g1  the discounted chance of getting this far
        """
        advance = self.context.arithmetic.repeated(self.advance)  # The same function, with each weight cast only once.
        rows, decisions = [start], []
        for _ in range(self._settings.imag_horizon):
            decisions.append(policy(sg(rows[-1])))
            rows.append(advance(rows[-1], decisions[-1][0], self.context.noise))
        features = tf.stack(rows)
        action, extras = tf.nest.map_structure(lambda *xs: tf.stack([tf.zeros_like(xs[0]), *xs]), *decisions)

        reward, discount = self.reward.predict(features), self.predict_discount(features)
        if self.discount and self._settings.imag_start_discount == "data":
            discount = tf.concat([self.true_discount(is_terminal)[None], discount[1:]], 0)
        weight = sg(tf.math.cumprod(discount, 0, exclusive=True))
        return Trajectory(features, action, extras, reward, discount, tf.zeros(reward.shape, tf.bool), weight)

    def predict(self, start: tf.Tensor, actions: tf.Tensor, noise: tf.random.Generator) -> tf.Tensor:
        """The features [N, T, F] that follow `start` [N, F] under given `actions` [N, T, A]."""
        actions, start = swap_time(tf.convert_to_tensor(actions)), tf.cast(start, self.context.dtype)
        return swap_time(tf.scan(lambda features, action: self.advance(features, action, noise), actions, start))

    def predict_discount(self, features: tf.Tensor) -> tf.Tensor:
        """Gamma times the chance that the episode goes on."""
        return self.discount.predict(features) if self.discount else tf.fill(features.shape[:-1], self.config.discount)

    def true_discount(self, is_terminal: tf.Tensor) -> tf.Tensor:
        return self.config.discount * (1 - tf.cast(is_terminal, tf.float32))

    def reward_error(self, features: tf.Tensor, reward: tf.Tensor) -> tf.Tensor:
        """The absolute error of the reward head, in the task's units after `clip_rewards`."""
        predicted = self.reward_scaling.invert(self.reward.predict(features))
        return tf.abs(predicted - self.inputs.clip_reward(reward))

    def decode(self, features: tf.Tensor) -> Tensors:
        """Observations in their own units, for features [..., F]."""
        if self.decoder is None:
            raise UserError(f"A model with the objective {self._settings.objective} has no decoder.")
        return {key: self.scaling[key].invert(output) for key, output in self.decoder(features).items()}

    def _features(self, state: RssmState, mask: tf.Tensor | None = None) -> tf.Tensor:
        """[z, h], followed by the action mask if the task has one: the given `mask`, or else the predicted one."""
        features = state.features()
        if self.mask_head is None:
            return features
        mask = self.mask_head.predict(features) if mask is None else mask
        return tf.concat([features, tf.cast(mask, features.dtype)], -1)
