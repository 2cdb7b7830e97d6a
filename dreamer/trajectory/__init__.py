"""What passes between a source of experience, a learner and a way of acting."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

Tensors = dict[str, tf.Tensor]


class Carry(NamedTuple):
    """What an agent has made of an episode so far."""

    features: Any  # [..., F]: all that heads and learners read.
    cache: Any = ()  # Any nest of tensors [..., *] that only the sequence model reads, such as attention's keys.


class Trajectory(NamedTuple):
    """N sequences of T + 1 rows, time-major. Row t holds what *led to* its observation.

    So the transition from row t uses `observation[t]` and every other field at t + 1.
    """

    observation: Any  # [T + 1, N, ...]: what the behaviour's encoder reads.
    action: tf.Tensor  # [T + 1, N, A]: one-hot groups, then values in [-1, 1].
    extras: Tensors  # [T + 1, N, ...]: what the policy returned along with that action.
    reward: tf.Tensor  # [T + 1, N]
    discount: tf.Tensor  # [T + 1, N], gamma included; 0 at a terminal.
    last: tf.Tensor  # [T + 1, N], bool: an episode's last row. A return ends there, and bootstraps from its value.
    weight: tf.Tensor  # [T + 1, N]: how much the transition into this row counts.


Policy = Callable[[Any], tuple[tf.Tensor, Tensors]]  # observation [N, ...] -> action [N, A], extras


class Replayed(NamedTuple):
    """The real states that imagination starts from."""

    trajectory: Trajectory  # [T, B], with the model's features as its observations.
    starts: slice  # Which of the T rows are starts. The imagined sequences are these rows of window 0, then 1, ...
    gradients: list[tf.Tensor]  # A learner may add its loss's gradient [T, B, F] for them, which the model can follow.


@dataclasses.dataclass(frozen=True)
class Experience:
    """A learner calls it with a policy, and does not know whether the trajectory is real or imagined."""

    rollout: Callable[[Policy], Trajectory]
    replayed: Replayed | None = None

    def __call__(self, policy: Policy) -> Trajectory:
        return self.rollout(policy)

    def changed(self, change: Callable[[Trajectory], Trajectory]) -> "Experience":
        """The same experience with `change` applied to every trajectory, the replayed one too."""
        replayed = self.replayed and self.replayed._replace(trajectory=change(self.replayed.trajectory))
        return Experience(lambda policy: change(self.rollout(policy)), replayed)
