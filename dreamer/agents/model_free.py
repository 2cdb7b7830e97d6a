"""A behaviour learns from real windows. It sees a stack of the latest observations."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.agents.base import Agent
from dreamer.agents.settings import AgentSettings
from dreamer.backend.replicas import own_share
from dreamer.behaviors.base import Behavior, Setup
from dreamer.behaviors.combinations import make_behavior
from dreamer.behaviors.recurrent import Recurrent
from dreamer.common.shapes import Shape
from dreamer.config import Config
from dreamer.config.parts import make_part
from dreamer.envs.spaces import Spaces
from dreamer.nets import Context
from dreamer.nets.scaling import Scaling
from dreamer.nets.settings import ScalingSettings
from dreamer.trajectory import Experience, Tensors, Trajectory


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
        parts.insert(0, frames[start : start + rows] * tf.cast(~ended, frames.dtype))
        ended |= is_first[start : start + rows]
    return tf.concat(parts, -1)


def _stacked_shape(shape: Shape, size: int) -> Shape:
    return Shape((*shape[:-1], size * shape[-1]), shape.kind, shape.classes * size, shape.cnn)


class ModelFree(Agent):
    def __init__(
        self, context: Context, config: Config, spaces: Spaces, xla: bool, behavior: type[Behavior], envs: range
    ) -> None:
        super().__init__(context, config, spaces, xla)
        self._shapes = {key: _stacked_shape(shape, config.frame_stack) for key, shape in spaces.shapes.items()}
        self.inputs = Scaling(context, ScalingSettings.of(config), self._shapes)
        encoder = functools.partial(make_part, config, "encoder.type", context, self.inputs.shapes)
        actions, discrete, layout = spaces.action.size, spaces.action.discrete, spaces.action.layout
        setup = Setup(context, config, encoder, actions, discrete, envs=envs, layout=layout, legal=self._legal)
        if config.recurrent:

            def core(inputs: int) -> Any:
                return make_part(config, "rssm.core", context, inputs, actions)

            task: Behavior = Recurrent(setup, behavior, core, config.burn_in)
        else:
            task = make_behavior(behavior, setup)
        self.behaviors, self.imitation = {"task": task}, None
        if config.imitation != "none":
            self.imitation = make_part(config, "imitation", context, encoder, actions, task.log_prob)
        if behavior.first_errors is not Behavior.first_errors:
            self.first_errors = lambda rows: task.first_errors(rows, self.scale_reward(rows["reward"]))

        # Acting once shows which extras the replay has to keep.
        blank = self.inputs.scale({key: tf.zeros((1, *shape)) for key, shape in self._shapes.items()})
        extras = task.act_with_memory(blank, self._initial_memory(1), "train", context.generator())[2]
        stored = [(f"extras/{name}", np.float32, tuple(value.shape[1:])) for name, value in extras.items()]
        self.row_type = np.dtype([*self.row_type.descr, *stored])

    def initial_state(self, batch: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Its features are the latest stacks of frames, flattened."""
        stacks = tf.zeros((batch, sum(map(math.prod, self._shapes.values()))))
        return stacks, tf.zeros((batch, self.spaces.action.size)), self._initial_memory(batch)

    def act(self, behavior: str, mode: Any, observation: Tensors, state: Any) -> tuple[tf.Tensor, Any, Tensors]:
        (carried, _, memory), is_first = state, observation["is_first"]
        carried *= tf.cast(~is_first, tf.float32)[:, None]
        carried = tf.split(carried, [math.prod(shape) for shape in self._shapes.values()], -1)
        stacks = {}
        for (key, shape), old in zip(self._shapes.items(), carried, strict=True):
            frame = tf.cast(observation[key], tf.float32)
            stacks[key] = tf.concat([tf.reshape(old, (-1, *shape))[..., frame.shape[-1] :], frame], -1)
        action, memory, extras = self._decide(behavior, mode, self.inputs.scale(stacks), memory, is_first)
        flat = [tf.reshape(stacks[key], (-1, math.prod(shape))) for key, shape in self._shapes.items()]
        return action, (tf.concat(flat, -1), action, memory), extras

    def learn(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        rows, on_policy = self.stacked(batch), self.behaviors["task"].needs_fresh_data
        self.inputs.update_rewards(rows)
        if not on_policy:
            self.inputs.update_observations(rows)
        batch = own_share(batch)
        trajectory, metrics = self.trajectory(self.stacked(batch)), {}
        if "replay/weight" in batch:  # Without memory, a priority belongs to a window's first transition alone.
            counted = 1.0 if self.config.recurrent else tf.one_hot(1, trajectory.weight.shape[0])[:, None]
            trajectory = trajectory._replace(weight=trajectory.weight * counted * batch["replay/weight"])

        experience: Experience = lambda policy: trajectory  # noqa: E731
        if self.imitation:
            demos = self.stacked({key: batch[f"demos/{key}"] for key in self.spaces.row_type().names or ()})
            metrics = self.imitation.update(trajectory, self.trajectory(demos))
            experience = self.imitation.wrap(experience)
        learned, errors = self.behaviors["task"].update(experience)
        if on_policy:  # Only now, since the policy has to learn from observations that are scaled as when it acted.
            self.inputs.update_observations(rows)
        return metrics | learned, {} if errors is None else {"errors": errors}

    def stacked(self, batch: Mapping[str, tf.Tensor]) -> Tensors:
        """Windows [B, history + T, ...] -> rows [T, B, ...], with stacks for observations."""
        size, keys = self.config.frame_stack, [key for key in self.row_type.names or () if key in batch]
        rows = {key: tf.experimental.numpy.swapaxes(batch[key], 0, 1) for key in keys}
        stacks = {key: stack_frames(rows[key], rows["is_first"], size) for key in self._shapes}
        return {key: value[size - 1 :] for key, value in rows.items()} | stacks

    def trajectory(self, rows: Tensors) -> Trajectory:
        return Trajectory(
            observation=self.inputs.scale(rows),
            action=rows["action"],
            extras={key.removeprefix("extras/"): value for key, value in rows.items() if key.startswith("extras/")},
            reward=self.inputs.scale_reward(rows["reward"]),
            discount=self.config.discount * tf.cast(~rows["is_terminal"], tf.float32),
            last=rows["is_last"],
            weight=tf.cast(~rows["is_first"], tf.float32),
        )

    def report(self, batch: Tensors) -> tuple[Tensors, tf.Tensor | None, Tensors]:
        rows = self.stacked({key: tf.constant(value[:1]) for key, value in batch.items()})
        observation = self.inputs.scale({key: value[0] for key, value in rows.items()})
        quantiles = self.behaviors["task"].return_quantiles(observation)
        return {}, None if quantiles is None else quantiles[0], {}

    def scale_reward(self, reward: np.ndarray) -> np.ndarray:
        return self.inputs.scale_reward(tf.constant(reward, tf.float32)).numpy()

    def parameter_counts(self) -> dict[str, int]:
        counts = {"learner, with any target networks,": self.behaviors["task"].count()}
        return counts | {"discriminator": self.imitation.count()} if self.imitation else counts

    def batch_signature(self) -> dict[str, tf.TensorSpec]:
        config = self.config
        windows = (config.dataset.batch, AgentSettings.of(config).history + config.dataset.length)
        signature = self._signature(windows, self.row_type.names or ())
        if self.imitation:
            signature |= {f"demos/{key}": signature[key] for key in self.spaces.row_type().names or ()}
        if config.replay.pick == "priority":
            signature["replay/weight"] = tf.TensorSpec(windows[:1], tf.float32)
        return signature
