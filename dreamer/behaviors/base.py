"""What a behaviour learner is given, and what it provides."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import tensorflow as tf

from dreamer.config import Config
from dreamer.nets import Context, Module
from dreamer.trajectory import Experience, Tensors

Mode = Literal["train", "eval"]  # Collecting experience in the environment, or being scored there.


class Identity(Module):
    """The encoder in imagination, where observations are the model's features already."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return features


class Setup(NamedTuple):
    context: Context
    config: Config
    encoder: Callable[[], Any]  # Makes a new module: observation -> [..., its `size`].
    actions: int  # Choices, or continuous dimensions.
    discrete: bool
    # The model's own step(features [N, F], action [N, A]) -> features, for look-ahead and planning.
    step: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None
    envs: range = range(1)  # Which of the run's `envs` environments it acts in; a Ray worker has a share.


class Behavior(Module):
    """A learner. Make all variables in `__init__`; `act`, `value` and `update` are compiled."""

    action_kinds: tuple[str, ...] = ("discrete", "continuous")
    needs_model = False  # Whether it differentiates through `experience`, or calls `setup.step`.
    needs_fresh_data = False  # Whether its experience must come from its current policy.
    counts_arrival_reward = False  # Whether a state's value includes the reward that came with it.

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        """Actions [N, A], one-hot or in [-1, 1], and extras to keep with them."""
        raise NotImplementedError

    def value(self, observation: Any) -> tf.Tensor:
        """The discounted return [N] that the learner expects, logged beside the one that it earns."""
        raise NotImplementedError

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        """Learn from `experience(policy)`. Returns metrics, and each transition's error [T, N]."""
        raise NotImplementedError

    def log_prob(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        """log pi(action | observation), which imitation asks of a learner that needs fresh data."""
        raise NotImplementedError

    def return_quantiles(self, observation: Any) -> tf.Tensor | None:
        """Each action's predicted return distribution [N, A, quantiles], if the learner has one."""
        return None
