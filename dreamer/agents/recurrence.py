"""Memory for model-free learners: each of a learner's encoders is followed by one of the world model's cores.

Row t stores the state h[t-1] in which its action was chosen, so a window can be unrolled from any row. On-policy, that
repeats what the policy computed when it acted. Off-policy the stored state is stale, and as in R2D2 (Kapturowski et al.
2019) a burn-in without gradients refreshes it.

row      0 .. burn_in - 1    burn_in .. T
use      burn-in             the trajectory that the learner sees
"""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.behaviors.base import Behavior, Setup
from dreamer.behaviors.combinations import make_behavior
from dreamer.common.errors import UserError
from dreamer.config.parts import make_part
from dreamer.nets import Module
from dreamer.trajectory import Experience, Policy, Tensors, Trajectory

# What a recurrent encoder finds in an observation. While acting there is only ENCODED, by the encoder's number.
START, ACTION, IS_FIRST, ENCODED = (f"recurrent/{name}" for name in ("start", "action", "is_first", "encoded"))
MAX_SHARE = 0.9  # A window's priority is this share of its largest TD error, and the rest its mean one.


class RecurrentEncoder(Module):
    """Maps an observation to [x, h]: its embedding, and the state h = core(previous h, x, previous action)."""

    def __init__(self, setup: Setup, number: int) -> None:
        self.embed = setup.encoder()
        self.core = make_part(setup.config, "rssm.core", setup.context, self.embed.size, setup.actions)
        self.size, self.number = self.embed.size + self.core.size, number

    def __call__(self, observation: Mapping[str, Any]) -> tf.Tensor:
        """[T, N, size] for a sequence, and [N, size] while acting."""
        if ENCODED in observation:
            return observation[ENCODED][self.number]
        return tf.concat(self.unroll(observation, observation[START][0, :, self.number]), -1)

    def step(self, state: tf.Tensor, embed: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        return self.core(tf.cast(state, embed.dtype), embed, tf.cast(action, embed.dtype))

    def unroll(self, sequence: Mapping[str, Any], start: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The embedding and the state of each row [T, N, ...], given the state `start` [N, H] before the first."""

        def step(state: tf.Tensor, row: tuple) -> tf.Tensor:
            embed, action, is_first = row
            return self.step(state * tf.cast(~is_first, state.dtype)[:, None], embed, action)

        embed = self.embed(sequence)
        return embed, tf.scan(step, (embed, sequence[ACTION], sequence[IS_FIRST]), tf.cast(start, embed.dtype))


class Recurrence:
    """Makes a `learner` with recurrent encoders, and steps them for it. Their states are the agent's cache."""

    def __init__(self, setup: Setup, learner: type[Behavior]) -> None:
        numbers, self._config = itertools.count(), setup.config
        recurrent = dataclasses.replace(setup, encoder=lambda: RecurrentEncoder(setup, next(numbers)), recurrent=True)
        self.learner = make_behavior(learner, recurrent)
        self._groups, self._burn_in = self.learner.recurrent_encoders(), setup.config.burn_in
        if not self._groups:
            raise UserError(
                f"{setup.config.behavior} cannot be recurrent. "
                "These can: real_a2c, real_ppo, real_trpo, real_apex, real_qrdqn."
            )
        self._sizes = [group[0].core.size for group in self._groups]

    def initial(self, batch: int) -> list[tf.Tensor]:
        """The state [N, H] of each encoder that acts."""
        return [tf.zeros((batch, size)) for size in self._sizes]

    def advance(self, observation: Any, before: list[tf.Tensor], action: tf.Tensor) -> tuple[Any, list[tf.Tensor]]:
        """One step of each encoder that acts: the observation with their outputs, and their new states."""
        encoded, states = {}, []
        for (encoder, *_), state in zip(self._groups, before, strict=True):
            embed = encoder.embed(observation)
            state = encoder.step(state, embed, action)
            encoded[encoder.number] = tf.concat([embed, state], -1)
            states.append(tf.cast(state, tf.float32))
        return {**observation, ENCODED: encoded}, states

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        """All of a window's transitions are learned from, so it has a single error [1, N] for its priority."""
        seen: list[Trajectory] = []

        def burnt_in(policy: Policy) -> Trajectory:
            seen.append(self.burnt_in(experience(policy)))
            return seen[-1]

        metrics, errors = self.learner.update(Experience(burnt_in))
        counts = tf.sign(seen[-1].weight[1 : errors.shape[0] + 1])
        errors = tf.abs(errors) * counts
        mean = tf.math.divide_no_nan(tf.reduce_sum(errors, 0), tf.reduce_sum(counts, 0))
        return metrics, (MAX_SHARE * tf.reduce_max(errors, 0) + (1 - MAX_SHARE) * mean)[None]

    def burnt_in(self, window: Trajectory) -> Trajectory:
        """The window without its burn-in. Its observations hold what each encoder needs to unroll over the rest."""
        is_first = tf.pad(window.last[:-1], [[1, 0], [0, 0]])  # An episode's first row stores a state of 0.
        window = window._replace(observation={**window.observation, ACTION: window.action, IS_FIRST: is_first})
        prefix = tf.nest.map_structure(lambda x: x[: self._burn_in], window.observation)
        starts = {}
        for group, stored in zip(self._groups, tf.split(window.extras["memory"][0], self._sizes, -1), strict=True):
            for encoder in group:  # A target network has a burn-in of its own.
                starts[encoder.number] = encoder.unroll(prefix, stored)[1][-1] if self._burn_in else stored
        rest = tf.nest.map_structure(lambda x: x[self._burn_in :], window)
        # Learners slice all observations alike, so the starts [N, encoders, H] get a time axis too.
        start = tf.stop_gradient(tf.stack([starts[number] for number in range(len(starts))], 1))
        rest.observation[START] = tf.repeat(start[None], rest.reward.shape[0], 0)
        return rest

    def first_errors(self, rows: Mapping[str, np.ndarray], reward: np.ndarray) -> np.ndarray:
        """The same mixture as in `update`, over the window that each row begins."""
        steps = self._config.dataset.length - 1
        errors = np.append(np.abs(self.learner.first_errors(rows, reward)), np.full(steps - 1, np.nan))
        windows = np.ma.masked_invalid(np.lib.stride_tricks.sliding_window_view(errors, steps))
        return (MAX_SHARE * windows.max(-1) + (1 - MAX_SHARE) * windows.mean(-1)).filled(np.nan)
