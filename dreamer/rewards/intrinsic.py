"""The interface of a reward that the agent gives itself."""

from typing import Any

import tensorflow as tf

from dreamer.config import Settings
from dreamer.nets import Module
from dreamer.trajectory import Experience, Tensors, Trajectory


class IntrinsicReward(Module):
    """It is given a learner's `setup`, and reads trajectories as a learner does, in a world model or without one."""

    Settings: Any = Settings

    def __init__(self, setup: Any) -> None:
        self.setup, self.settings = setup, self.Settings.of(setup.config)

    def update(self, real: Trajectory) -> Tensors:
        """Learn from replayed rows, and return metrics."""
        return {}

    def __call__(self, trajectory: Trajectory) -> tf.Tensor:
        """The reward [T, N] of the transition into each row but the first."""
        raise NotImplementedError

    def added_to(self, experience: Experience, scale: float, task_scale: float = 1.0) -> Experience:
        def add(trajectory: Trajectory) -> Trajectory:
            own = tf.pad(tf.cast(self(trajectory), tf.float32), [[1, 0], [0, 0]])
            return trajectory._replace(reward=task_scale * trajectory.reward + scale * own)

        return experience.changed(add)
