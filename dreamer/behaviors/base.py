"""What a behaviour learner is given, and what it provides."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np
import tensorflow as tf

from dreamer.behaviors.policies import ActionDistribution
from dreamer.common.errors import UserError
from dreamer.common.shapes import ActionLayout
from dreamer.config import Config, Settings
from dreamer.nets import Context, Module
from dreamer.trajectory import Experience, Tensors

Mode = Literal["train", "eval"]  # Collecting experience in the environment, or being scored there.
ALL_ACTION_KINDS = ("discrete", "continuous", "multi_discrete", "mixed")


class Identity(Module):
    """The encoder in imagination, where observations are the model's features already."""

    def __init__(self, size: int) -> None:
        self.size = size

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        return features


class Model(Protocol):
    """What a behaviour may ask of the world model."""

    def step(
        self, state: Any, action: tf.Tensor, noise: tf.random.Generator | None
    ) -> tuple[Any, tf.Tensor, tf.Tensor]:
        """The next features [N, F] or the next `Carry`, and the reward [N] and discount [N] on arriving there.

        Without `noise`, the latents are the expected ones.
        """


@dataclasses.dataclass(frozen=True)
class Setup:
    """What a learner, a way of acting or an intrinsic reward is given."""

    context: Context
    config: Config
    encoder: Callable[[], Any]  # Makes a new module that maps an observation to [..., its `size`].
    layout: ActionLayout
    envs: range = range(1)  # Which of the run's `envs` environments it acts in; a Ray worker has a share.
    # An observation's action mask, bool [..., sum(choices)], if it has one.
    legal: Callable[[Any], tf.Tensor | None] = lambda _: None
    model: Model | None = None
    latents: int = 0  # In a world model, the size of z, with which features begin.
    recurrent: bool = False  # Whether its encoders have a state, and so must be given whole sequences.

    @property
    def actions(self) -> int:
        """The size of an action vector."""
        return self.layout.size

    @property
    def discrete(self) -> bool:
        """Whether that vector is one-hot groups alone."""
        return not self.layout.dims

    def step(self, features: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """`model.step`, for the next features alone."""
        assert self.model, "Declare needs_model = True."
        return self.model.step(features, action, self.context.noise)[0]


class Behavior(Module):
    """A learner. Make all variables in `__init__`; `act`, `value` and `update` are compiled."""

    Settings: Any = Settings  # The learner's own, which it finds in `self.settings`.
    action_kinds: tuple[str, ...] = ("discrete", "continuous")
    needs_model = False  # Whether it differentiates through `experience`, or steps the model itself.
    needs_fresh_data = False  # Whether its experience must come from its current policy.
    counts_arrival_reward = False  # Whether a state's value includes the reward that came with it.
    splits_batches = True  # Whether several devices can each learn from a share of the batch.
    acting = "policy"  # The way of acting that `--acting auto` gives it.

    def __init_subclass__(cls) -> None:
        if unused := {"act_with_memory", "update_with_replay"} & vars(cls).keys():
            raise UserError(f"{cls.__name__}.{min(unused)} would never be called. See CHANGELOG.md.")

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        if isinstance(self.Settings, type) and issubclass(self.Settings, Settings) and self.Settings is not Settings:
            self.settings: Any = self.Settings.of(setup.config)

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        """Actions [N, A], one-hot or in [-1, 1], and extras to keep with them."""
        raise NotImplementedError

    def value(self, observation: Any) -> tf.Tensor:
        """The discounted return [N] that the learner expects, logged beside the one that it earns."""
        raise NotImplementedError

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        """Learn from `experience(policy)`. Returns metrics, and each transition's TD error [T, N]."""
        raise NotImplementedError

    def first_errors(self, rows: Mapping[str, np.ndarray], reward: np.ndarray) -> np.ndarray:
        """The TD error of each of some consecutive new `rows`, from their extras, for their first priorities.

        `reward` is scaled. A row whose error is NaN gets the largest priority so far.
        """
        return np.full(len(reward), np.nan)

    def recurrent_encoders(self) -> Sequence[Sequence[Any]]:
        """For the preset `recurrent`: each encoder that carries a state, followed by its copies in target networks.

        A learner that lists them gives them only observations [T, N, ...] that begin at a trajectory's first row.
        """
        return ()

    def log_prob(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        """log pi(action | observation), which imitation asks of a learner that needs fresh data."""
        raise NotImplementedError

    def distribution(self, observation: Any) -> ActionDistribution | None:
        """The policy, if it is a distribution. A search takes its prior from it."""
        return None

    def return_quantiles(self, observation: Any) -> tf.Tensor | None:
        """Each action's predicted return distribution [N, A, quantiles], if the learner has one."""
        return None
