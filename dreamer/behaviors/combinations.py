"""Lets a learner that makes one discrete choice handle several discrete parts, by choosing among their combinations."""

import dataclasses
import itertools
import math
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.behaviors.base import Behavior, Mode, Setup
from dreamer.common.shapes import ActionLayout
from dreamer.trajectory import Experience, Policy, Tensors, Trajectory

MAX_COMBINATIONS = 1024


def needs_combinations(learner: type[Behavior], layout: ActionLayout) -> bool:
    """Whether `learner` cannot take this layout itself, but can take its combinations."""
    few = layout.kind == "multi_discrete" and math.prod(layout.choices) <= MAX_COMBINATIONS
    return few and layout.kind not in learner.action_kinds and "discrete" in learner.action_kinds


def all_actions(layout: ActionLayout) -> np.ndarray:
    """Every combination of the discrete parts' choices, as action vectors [combinations, A]."""
    groups = itertools.product(*(np.eye(count, dtype=np.float32) for count in layout.choices))
    return np.array([np.concatenate(group) for group in groups])


def has_all(flags: tf.Tensor, actions: np.ndarray) -> tf.Tensor:
    """From a flag for each choice [..., A] to one for each of `all_actions`, which is set if those of its parts are."""
    return tf.matmul(tf.cast(flags, tf.float32), actions, transpose_b=True) > actions[0].sum() - 0.5


def make_behavior(learner: type[Behavior], setup: Setup) -> Behavior:
    return Combinations(setup, learner) if needs_combinations(learner, setup.layout) else learner(setup)


class Combinations(Behavior):
    """The replay and the world model keep one group for each part, so other learners can share them."""

    def __init__(self, setup: Setup, learner: type[Behavior]) -> None:
        super().__init__(setup)
        self._table, model = all_actions(setup.layout), setup.model

        def legal(observation: Any) -> tf.Tensor | None:
            mask = setup.legal(observation)
            return None if mask is None else has_all(mask, self._table)

        if model:
            model = types.SimpleNamespace(step=lambda x, a, noise, step=model.step: step(x, a @ self._table, noise))
        layout = ActionLayout((len(self._table),))
        self.inner = learner(dataclasses.replace(setup, layout=layout, legal=legal, model=model))
        self.needs_fresh_data = self.inner.needs_fresh_data
        self.counts_arrival_reward = self.inner.counts_arrival_reward

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        action, extras = self.inner.act(observation, mode, noise)
        return action @ self._table, extras

    def value(self, observation: Any) -> tf.Tensor:
        return self.inner.value(observation)

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        def combined(policy: Policy) -> Trajectory:
            def in_parts(observation: Any) -> tuple[tf.Tensor, Tensors]:
                action, extras = policy(observation)
                return action @ self._table, extras

            trajectory = experience(in_parts)
            return trajectory._replace(action=self._combined(trajectory.action))

        return self.inner.update(Experience(combined))

    def first_errors(self, rows: Mapping[str, np.ndarray], reward: np.ndarray) -> np.ndarray:
        return self.inner.first_errors({**rows, "action": self._combined(rows["action"]).numpy()}, reward)

    def recurrent_encoders(self) -> Sequence[Sequence[Any]]:
        return self.inner.recurrent_encoders()

    def log_prob(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        return self.inner.log_prob(observation, self._combined(action))

    def return_quantiles(self, observation: Any) -> tf.Tensor | None:
        return self.inner.return_quantiles(observation)

    def _combined(self, action: tf.Tensor) -> tf.Tensor:
        return tf.cast(has_all(action, self._table), tf.float32)
