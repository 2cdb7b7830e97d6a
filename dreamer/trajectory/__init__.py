"""The experience that behaviours learn from, whether real or imagined."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

Tensors = dict[str, tf.Tensor]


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
Experience = Callable[[Policy], Trajectory]
