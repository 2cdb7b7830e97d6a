"""A behaviour learns from real windows. It sees a stack of the latest observations."""

import functools
import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from dreamer.agents.base import Agent
from dreamer.agents.recurrence import Recurrence
from dreamer.agents.settings import AgentSettings
from dreamer.backend.replicas import own_share
from dreamer.behaviors.base import Behavior, Setup
from dreamer.behaviors.combinations import make_behavior
from dreamer.common.shapes import Shape
from dreamer.config import Config
from dreamer.config.parts import make_part
from dreamer.envs.spaces import Spaces
from dreamer.nets import Context, nests
from dreamer.nets.layers import swap_time
from dreamer.nets.scaling import RewardScaling, Scaling
from dreamer.nets.settings import ScalingSettings
from dreamer.trajectory import Carry, Experience, Tensors, Trajectory


def stack_frames(frames: tf.Tensor, is_first: tf.Tensor, size: int) -> tf.Tensor:
    """[R, N, ..., C] -> [R - size + 1, N, ..., size * C], oldest first. Frames of earlier episodes become 0.

    frames   a2   b0   b1           b2
    stacks of 3        (0, b0, b1)  (b0, b1, b2)
    """
    rows = frames.shape[0] - size + 1
    parts: list[tf.Tensor] = []
    ended = tf.constant(False)
    is_first = is_first[(..., *[None] * (frames.shape.rank - 2))]
    for start in reversed(range(size)):
        frame = frames[start : start + rows]
        if parts and frame.dtype == tf.float64:  # When acting, earlier frames come from a state that is float32.
            frame = tf.cast(tf.cast(frame, tf.float32), tf.float64)
        parts.insert(0, frame * tf.cast(~ended, frames.dtype))
        ended |= is_first[start : start + rows]
    return tf.concat(parts, -1)


def _stacked_shape(shape: Shape, size: int) -> Shape:
    stacked = Shape((*shape[:-1], size * shape[-1]), shape.kind, shape.classes * size, shape.cnn)
    stacked.wide, stacked.gaps = shape.wide, shape.gaps
    return stacked


class ModelFree(Agent):
    def __init__(
        self, context: Context, config: Config, spaces: Spaces, xla: bool, behavior: type[Behavior], envs: range
    ) -> None:
        super().__init__(context, config, spaces, xla)
        self._shapes = {key: _stacked_shape(shape, config.frame_stack) for key, shape in spaces.shapes.items()}
        self.scaling = Scaling(context, ScalingSettings.of(config), self._shapes)
        self.reward_scaling = RewardScaling(context, ScalingSettings.of(config))
        encoder = functools.partial(make_part, config, "encoder.type", context, self.scaling.shapes)
        setup = Setup(context, config, encoder, spaces.action.layout, envs, self.legal)
        self._recurrence = Recurrence(setup, behavior) if config.recurrent else None
        task = self._recurrence.learner if self._recurrence else make_behavior(behavior, setup)
        self.behaviors, self.acting = {"task": task}, {"task": self._make_acting(setup, task, config.acting)}
        self.intrinsic, self.imitation = self._make_intrinsic(setup, "intrinsic"), None
        if config.imitation != "none":
            self.imitation = make_part(config, "imitation", context, encoder, setup.actions, task.log_prob)
        if behavior.first_errors is not Behavior.first_errors:
            errors = (self._recurrence or task).first_errors
            self.first_errors = lambda rows: errors(rows, self.scale_reward(rows["reward"]))

        # Acting once shows which extras the replay has to keep.
        blank = {key: tf.zeros(spec.shape, spec.dtype) for key, spec in self._policy_signature(1)[0].items()}
        unused = self.noise["train"].state.numpy()
        extras = self.act("task", "train", blank, self.initial_state(1))[2]
        self.noise["train"].reset(unused)
        stored = [(f"extras/{name}", np.float32, tuple(value.shape[1:])) for name, value in extras.items()]
        self.row_type = np.dtype([*self.row_type.descr, *stored])

    def initial_carry(self, batch: int) -> Carry:
        """Its features are the latest stacks of frames, flattened. Its cache holds any recurrent states."""
        stacks = tf.zeros((batch, sum(map(math.prod, self._shapes.values()))))
        return Carry(stacks, self._recurrence.initial(batch) if self._recurrence else ())

    def perceive(
        self, carry: Carry, action: tf.Tensor, observation: Tensors, noise: tf.random.Generator
    ) -> tuple[Carry, Carry, Tensors]:
        goes_on = tf.cast(~observation["is_first"], tf.float32)[:, None]
        (features, states), action = tf.nest.map_structure(lambda x: goes_on * x, (carry, action))
        before, stacks = tf.split(features, [math.prod(shape) for shape in self._shapes.values()], -1), {}
        for (key, shape), old in zip(self._shapes.items(), before, strict=True):
            frame = tf.cast(observation[key], tf.float64 if shape.wide else tf.float32)
            older = tf.reshape(old, (-1, *shape))[..., frame.shape[-1] :]
            stacks[key] = tf.concat([tf.cast(older, frame.dtype), frame], -1)
        seen, stored = self.scaling(stacks), {}
        if self._recurrence:
            seen, states = self._recurrence.advance(seen, states, action)
            stored = {"memory": tf.concat(states, -1)}
        return Carry(nests.joined(list(stacks.values()), action.shape[0]), states), Carry(seen), stored

    def learn(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        rows, task = self.stacked(batch), self.behaviors["task"]
        self.reward_scaling.adapt(rows["reward"])
        if not task.needs_fresh_data:
            self.scaling.adapt(rows)
        batch = own_share(batch)
        real = trajectory = self.trajectory(self.stacked(batch))
        if "replay/weight" in batch:  # Without memory, a priority belongs to a window's first transition alone.
            counted = 1.0 if self._recurrence else tf.one_hot(1, trajectory.weight.shape[0])[:, None]
            trajectory = trajectory._replace(weight=trajectory.weight * counted * batch["replay/weight"])
        experience, metrics = Experience(lambda policy: trajectory), {}
        if self.imitation:
            demos = self.stacked({key: batch[f"demos/{key}"] for key in self.spaces.row_type().names or ()})
            metrics = self.imitation.update(trajectory, self.trajectory(demos))
            experience = experience.changed(self.imitation.rewarded)
        experience, curious = self.with_intrinsic(experience, real)
        learned, errors = (self._recurrence or task).update(experience)
        if task.needs_fresh_data:  # Only now, since it has to learn from observations that are scaled as when it acted.
            self.scaling.adapt(rows)
        return metrics | curious | learned, {} if errors is None else {"errors": errors}

    def stacked(self, batch: Mapping[str, tf.Tensor]) -> Tensors:
        """Windows [B, history + T, ...] -> rows [T, B, ...], with stacks for observations."""
        size, keys = self.config.frame_stack, [key for key in self.row_type.names or () if key in batch]
        rows = {key: swap_time(tf.convert_to_tensor(batch[key])) for key in keys}
        stacks = {key: stack_frames(rows[key], rows["is_first"], size) for key in self._shapes}
        return {key: value[size - 1 :] for key, value in rows.items()} | stacks

    def trajectory(self, rows: Tensors) -> Trajectory:
        return Trajectory(
            observation=self.scaling(rows),
            action=rows["action"],
            extras={key.removeprefix("extras/"): value for key, value in rows.items() if key.startswith("extras/")},
            reward=self.reward_scaling(rows["reward"]),
            discount=self.config.discount * tf.cast(~rows["is_terminal"], tf.float32),
            last=rows["is_last"],
            weight=tf.cast(~rows["is_first"], tf.float32),
        )

    def report(self, batch: Tensors) -> tuple[Tensors, tf.Tensor | None, Tensors]:
        rows = self.stacked({key: tf.constant(value[:1]) for key, value in batch.items()})
        seen = self.scaling({key: value[0] for key, value in rows.items()})
        if self._recurrence:  # As if the observation began an episode.
            seen, _ = self._recurrence.advance(seen, self._recurrence.initial(1), 0 * rows["action"][0])
        quantiles = self.behaviors["task"].return_quantiles(seen)
        return {}, None if quantiles is None else quantiles[0], {}

    def batch_signature(self) -> dict[str, tf.TensorSpec]:
        config = self.config
        windows = (config.dataset.batch, AgentSettings.of(config).history + config.dataset.length)
        signature = self._signature(windows, self.row_type.names or ())
        if self.imitation:
            signature |= {f"demos/{key}": signature[key] for key in self.spaces.row_type().names or ()}
        if config.replay.pick == "priority":
            signature["replay/weight"] = tf.TensorSpec(windows[:1], tf.float32)
        return signature
