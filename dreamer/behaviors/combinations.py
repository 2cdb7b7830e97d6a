"""Lets a learner that makes one discrete choice handle several discrete parts, by choosing among their combinations."""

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


def make_behavior(learner: type[Behavior], setup: Setup) -> Behavior:
    return Combinations(setup, learner) if needs_combinations(learner, setup.layout) else learner(setup)


class Combinations(Behavior):
    """The replay and the world model keep one group for each part, so other learners can share them."""

    unprefixed = ("inner",)

    def __init__(self, setup: Setup, learner: type[Behavior]) -> None:
        super().__init__(setup)
        groups = itertools.product(*(np.eye(count, dtype=np.float32) for count in setup.layout.choices))
        self._table = np.array([np.concatenate(group) for group in groups])  # [combinations, the action's size]
        count, step, model = len(self._table), setup.step, setup.model

        def legal(observation: Any) -> tf.Tensor | None:
            mask = setup.legal(observation)
            return None if mask is None else self._combined(tf.cast(mask, tf.float32)) > 0

        changes: dict[str, Any] = {"actions": count, "layout": ActionLayout((count,)), "legal": legal}
        if step and model:
            changes["step"] = lambda features, action: step(features, action @ self._table)
            changes["model"] = types.SimpleNamespace(step=lambda f, a, noise: model.step(f, a @ self._table, noise))
        self.inner = learner(setup._replace(**changes))
        for name in ("needs_fresh_data", "counts_arrival_reward", "memory_size"):
            setattr(self, name, getattr(self.inner, name))

    def act_with_memory(
        self, observation: Any, memory: tf.Tensor, mode: Mode, noise: tf.random.Generator
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
        action, memory, extras = self.inner.act_with_memory(observation, memory, mode, noise)
        return action @ self._table, memory, extras

    def value(self, observation: Any) -> tf.Tensor:
        return self.inner.value(observation)

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        def combined(policy: Policy) -> Trajectory:
            def in_parts(observation: Any) -> tuple[tf.Tensor, Tensors]:
                action, extras = policy(observation)
                return action @ self._table, extras

            trajectory = experience(in_parts)
            return trajectory._replace(action=self._combined(trajectory.action))

        return self.inner.update(combined)

    def first_errors(self, rows: Mapping[str, np.ndarray], reward: np.ndarray) -> np.ndarray:
        return self.inner.first_errors({**rows, "action": self._combined(rows["action"]).numpy()}, reward)

    def recurrent_encoders(self) -> Sequence[Sequence[Any]]:
        return self.inner.recurrent_encoders()

    def log_prob(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        return self.inner.log_prob(observation, self._combined(action))

    def return_quantiles(self, observation: Any) -> tf.Tensor | None:
        return self.inner.return_quantiles(observation)

    def _combined(self, flags: tf.Tensor) -> tf.Tensor:
        """From a flag for each choice to one for each combination, which is set if those of all its parts are."""
        matches = tf.matmul(flags, self._table, transpose_b=True)
        return tf.cast(matches > len(self.setup.layout.choices) - 0.5, tf.float32)
