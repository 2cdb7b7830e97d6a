"""Dreamer: a world model learns from replay, and behaviours learn inside it."""

import dataclasses
import functools
import types
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from dreamer.agents.base import Agent
from dreamer.backend.replicas import own_share
from dreamer.behaviors.base import Behavior, Identity, Setup
from dreamer.behaviors.combinations import make_behavior
from dreamer.config import Config
from dreamer.envs.spaces import Spaces
from dreamer.nets import Context, Optimizer
from dreamer.nets.layers import swap_time
from dreamer.rewards.pessimism import Pessimism
from dreamer.trajectory import Carry, Experience, Replayed, Tensors, Trajectory
from dreamer.world_model import WorldModel
from dreamer.world_model.forecaster import Forecaster
from dreamer.world_model.model import known_rewards, window_weights
from dreamer.world_model.open_loop import open_loop
from dreamer.world_model.settings import ModelSettings
from dreamer.world_model.simulator import LatentSimulator, Simulator

sg = tf.stop_gradient


class Dreamer(Agent):
    def __init__(
        self,
        context: Context,
        config: Config,
        spaces: Spaces,
        xla: bool,
        world_model: type[WorldModel],
        behaviors: Mapping[str, type[Behavior]],
        envs: range,
    ) -> None:
        super().__init__(context, config, spaces, xla)
        self._settings = ModelSettings.of(config)
        self.world_model = model = world_model(context, config, spaces.shapes, spaces.action.size)
        self.model_opt = Optimizer(context, "model", model, self._settings.model_opt)
        self.reward_scaling = model.reward_scaling

        # A behaviour gets the one method and not the model, whose weights its optimiser could otherwise pick up.
        stepper, encoder = types.SimpleNamespace(step=model.step), functools.partial(Identity, model.size)
        setup = Setup(
            context, config, encoder, spaces.action.layout, envs, self.legal, stepper, model.rssm.latents.size
        )
        self.behaviors = {"task": make_behavior(behaviors["task"], setup)}
        self.acting = {"task": self._make_acting(setup, self.behaviors["task"], config.acting)}
        self.intrinsic = self._make_intrinsic(setup, "intrinsic")
        if "explorer" in behaviors:
            own = dataclasses.replace(setup, config=config.replace(config.section("explore_settings")))
            with context.schedules.named("expl_"):
                self.behaviors["explorer"] = make_behavior(behaviors["explorer"], own)
                self.acting["explorer"] = self._make_acting(own, self.behaviors["explorer"], "auto")
        self.curiosity = self._make_intrinsic(setup, "explore")
        self.pessimism = Pessimism(setup, model.encoder.size) if config.offline and config.pessimism else None
        forecasts = config.forecaster and Forecaster.suits(spaces.shapes)
        self.forecaster = Forecaster(context, spaces, config.dataset.length) if forecasts else None

        self.stored_state_size = model.rssm.entry_size if config.replay.states else 0
        if model.decoder is None and any(shape.kind == "pixels" for shape in spaces.shapes.values()):
            self.no_video_reason = f"Predictions get no video: --objective {config.objective} has no decoder."
        unweighted = {key: spec for key, spec in self.batch_signature().items() if key != "replay/weight"}
        self._report = self.compile(self._draw_report, unweighted)
        self.entries = self.compile(self._entries, unweighted)

    @property
    def simulator(self) -> Simulator:
        """What forecasts are drawn from."""
        return self.forecaster or LatentSimulator(self.world_model)

    @property
    def clips_forecasts(self) -> bool:
        """Whether the simulator's rewards are those after `clip_rewards`."""
        return not self.forecaster and self.config.clip_rewards != "identity"

    def initial_carry(self, batch: int) -> Carry:
        return self.world_model.initial(batch)

    def acting_precision(self) -> Any:
        return self.context.arithmetic.acting_precision()

    def perceive(
        self, carry: Carry, action: tf.Tensor, observation: Tensors, noise: tf.random.Generator
    ) -> tuple[Carry, Carry, Tensors]:
        with self.world_model.rssm.latents.softened():
            carry = self.world_model.observe_step(carry, action, observation, noise)
        return carry, carry, {"state": self.world_model.entry(carry)} if self.stored_state_size else {}

    def limited(self, action: tf.Tensor, observation: Tensors, legal: tf.Tensor | None) -> tf.Tensor:
        if not (self.pessimism and self.spaces.reading.rewarded):
            return action
        embed = self.world_model.encoder(self.world_model.scaling(observation))
        return self.pessimism.on_sight.limited(embed, action, legal)

    def learn(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        """DreamerV2 steps the model and then imagines with its new weights. DreamerV3 takes all gradients first."""
        model, settings = self.world_model, self._settings
        model.adapt(batch)
        forecasting = self.forecaster.update(batch) if self.forecaster else {}
        batch = own_share(batch)
        with self.model_opt.tape() as tape:
            loss, observed, metrics = model.loss(batch)
        if not settings.imag_before_step:
            metrics |= self.model_opt.step(tape, loss)
        learned, gradient = self.learn_behaviors(batch, tf.nest.map_structure(sg, observed.carry()))
        if settings.imag_before_step:
            if gradient is not None and "critic" in settings.grad_heads:
                # Adding g * (f - sg f) leaves the loss as it is, and passes the critic's gradient g on to the model.
                with tape:
                    loss += tf.reduce_sum(gradient * tf.cast(observed.features - sg(observed.features), tf.float32))
            metrics |= self.model_opt.step(tape, loss)
        if self.pessimism and learned:
            metrics |= self.pessimism.on_sight.update(self._real_trajectory(batch, observed.embed))
        metrics |= learned | forecasting
        return metrics, {"states": model.entry(observed.carry())} if self.stored_state_size else {}

    def learn_behaviors(self, batch: Tensors, carries: Carry) -> tuple[Tensors, tf.Tensor | None]:
        """One update of each behaviour, imagining from the batch's carries [B, T, ...].

        Returns metrics, and any gradient that the task's behaviour has for their features.
        """
        if not self.spaces.reading.rewarded:  # Data without rewards teach the model alone.
            return {}, None
        every = self._settings.imag_every
        rows = slice(every - 1, None, every)
        start, is_terminal = tf.nest.map_structure(
            lambda x: tf.reshape(x[:, rows], (-1, *x.shape[2:])), (carries, batch["is_terminal"])
        )
        imagined = Experience(lambda policy: self.world_model.imagine(policy, start, is_terminal))
        real = self._real_trajectory(batch, carries.features)
        # Another task's rewards are not known, so no value is learned from them.
        rewarded = real._replace(weight=real.weight * swap_time(known_rewards(batch)[1]))
        replayed = Replayed(rewarded, rows, [])
        experience, metrics = self.with_intrinsic(dataclasses.replace(imagined, replayed=replayed), real)
        if self.pessimism:
            metrics |= self.pessimism.update(real)
            experience = self.pessimism.added_to(experience, self.config.pessimism)
        metrics |= self.behaviors["task"].update(experience)[0]
        if self.curiosity:
            metrics |= self.curiosity.update(real)
            explored, _ = self.behaviors["explorer"].update(self.curiosity.added_to(imagined, 1.0, task_scale=0.0))
            metrics |= {f"expl_{name}": value for name, value in explored.items()}
        return metrics, swap_time(tf.add_n(replayed.gradients)) if replayed.gradients else None

    def report(self, batch: Tensors) -> tuple[Tensors, tf.Tensor | None, Tensors]:
        return self._report({key: value for key, value in batch.items() if key != "replay/weight"})

    def batch_signature(self) -> dict[str, tf.TensorSpec]:
        dataset = self.config.dataset
        signature = self._signature((dataset.batch, dataset.length), self.row_type.names or ())
        if self.stored_state_size:
            signature["replay/state"] = tf.TensorSpec((dataset.batch, self.stored_state_size), tf.float16)
        if self.config.replay.prioritize_rewards:
            signature["replay/weight"] = tf.TensorSpec((dataset.batch,))
        return signature

    def _real_trajectory(self, batch: Tensors, features: tf.Tensor) -> Trajectory:
        return Trajectory(
            observation=swap_time(features),
            action=swap_time(batch["action"]),
            extras={},
            reward=swap_time(self.reward_scaling(known_rewards(batch)[0])),
            discount=swap_time(self.world_model.true_discount(batch["is_terminal"])),
            last=swap_time(batch["is_last"]),
            weight=swap_time(window_weights(batch) * tf.cast(~batch["is_first"], tf.float32)),
        )

    def _entries(self, batch: Tensors) -> tf.Tensor:
        return self.world_model.entry(self.world_model.observe(batch, self.noise["report"]).carry())

    def _draw_report(self, batch: Tensors) -> tuple[Tensors, tf.Tensor | None, Tensors]:
        model, noise = self.world_model, self.noise["report"]
        videos, errors = open_loop(model, batch, noise)
        features = model.observe({key: value[:1] for key, value in batch.items()}, noise).features[:, -1]
        quantiles = self.behaviors["task"].return_quantiles(features)
        return videos, None if quantiles is None else quantiles[0], errors
