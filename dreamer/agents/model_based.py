"""Dreamer: a world model learns from replay, and behaviours learn inside it."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.agents.base import Agent
from dreamer.behaviors.base import Behavior, Identity, Setup
from dreamer.config import Config
from dreamer.envs.spaces import Spaces
from dreamer.nets import Context, Optimizer
from dreamer.rewards.disagreement import Disagreement
from dreamer.trajectory import Policy, Tensors, Trajectory
from dreamer.world_model import WorldModel
from dreamer.world_model.video import open_loop_videos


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
        actions = spaces.action.size
        self.world_model = model = world_model(context, config, spaces.shapes, actions)
        self.model_opt = Optimizer(context, "model", model, config.model_opt)
        encoder = functools.partial(Identity, model.size)
        setup = Setup(context, config, encoder, actions, spaces.action.discrete, self._model_step, envs)
        self.behaviors = {name: behavior(setup) for name, behavior in behaviors.items()}
        if "explorer" in behaviors:
            self.curiosity = Disagreement(context, config.disagreement, model.size, model.rssm.latents.size, actions)
        self._report = self.compile(self._draw_report, self.batch_signature())

    def initial_state(self, batch: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The model's features, and the previous action."""
        return tf.zeros((batch, self.world_model.size), self.context.dtype), tf.zeros((batch, self.spaces.action.size))

    def act(self, behavior: str, mode: Any, observation: Tensors, state: Any) -> tuple[tf.Tensor, Any, Tensors]:
        with self.context.acting():
            features = self.world_model.observe_step(state[0], state[1], observation, self.noise[mode])
            action, extras = self._act(behavior, mode, features)
        return action, (tf.cast(features, self.context.dtype), action), extras

    def learn(self, batch: Tensors) -> tuple[Tensors, None]:
        model = self.world_model
        model.update_scaling(batch)
        with self.model_opt.tape() as tape:
            loss, observed, metrics = model.loss(batch)
        metrics |= self.model_opt.step(tape, loss)
        # Imagination uses the model's new weights, from the posteriors that it had before the step.
        return metrics | self.learn_behaviors(batch, tf.stop_gradient(observed.features)), None

    def learn_behaviors(self, batch: Tensors, features: tf.Tensor) -> Tensors:
        """One update of each behaviour, imagining from the batch's features [B, T, F]."""
        model, rows = self.world_model, slice(self.config.imag_every - 1, None, self.config.imag_every)
        start = tf.reshape(features[:, rows], (-1, model.size))
        is_terminal = tf.reshape(batch["is_terminal"][:, rows], (-1,))

        def experience(policy: Policy) -> Trajectory:
            return model.imagine(policy, start, is_terminal)

        metrics = self.behaviors["task"].update(experience)[0]
        if "explorer" in self.behaviors:
            metrics |= self.curiosity.update(features, batch["action"], batch["is_first"])
            explored, _ = self.behaviors["explorer"].update(self.curiosity.wrap(experience))
            metrics |= {f"expl_{name}": value for name, value in explored.items()}
        return metrics

    def report(self, batch: Tensors) -> tuple[Tensors, tf.Tensor | None]:
        return self._report(batch)

    def scale_reward(self, reward: np.ndarray) -> np.ndarray:
        return self.world_model.scale_reward(tf.constant(reward, tf.float32)).numpy()

    def parameter_counts(self) -> dict[str, int]:
        counts = {"world model": self.world_model.count()}
        for behavior in self.behaviors.values():
            for part in vars(behavior).values():
                if isinstance(part, Optimizer):
                    counts[part.name] = counts.get(part.name, 0) + part.size
        return counts

    def _model_step(self, features: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        rssm = self.world_model.rssm
        return rssm.prior_step(self.context.noise)(rssm.state(features), action).features()

    def _draw_report(self, batch: Tensors) -> tuple[Tensors, tf.Tensor | None]:
        model, noise = self.world_model, self.noise["report"]
        videos = open_loop_videos(model, batch, noise) if model.decoder.images else {}
        features = model.observe({key: value[:1] for key, value in batch.items()}, noise).features[:, -1]
        quantiles = self.behaviors["task"].return_quantiles(features)
        return videos, None if quantiles is None else quantiles[0]
