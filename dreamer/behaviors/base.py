"""What a behaviour learner is given, and what it provides."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np
import tensorflow as tf

from dreamer.common.shapes import ActionLayout
from dreamer.config import Config, Settings
from dreamer.nets import Context, Module
from dreamer.trajectory import Experience, Tensors, Trajectory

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
        self, features: tf.Tensor, action: tf.Tensor, noise: tf.random.Generator | None
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The next features [N, F], and the reward [N] and discount [N] on arriving there.

        Without `noise`, the latents are the expected ones.
        """


class _SetupFields(NamedTuple):
    context: Context
    config: Config
    encoder: Callable[[], Any]  # Makes a new module that maps an observation to [..., its `size`].
    actions: int  # The size of an action vector.
    discrete: bool  # Whether that vector is one-hot groups alone.
    step: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None  # `model.step`, for the next features alone.
    envs: range = range(1)  # Which of the run's `envs` environments it acts in; a Ray worker has a share.


class Setup(_SetupFields):
    """The fields above, and four attributes. They are not fields, so that code that unpacks seven values works."""

    layout: ActionLayout
    legal: Callable[[Any], tf.Tensor | None]  # An observation's action mask, bool [..., sum(choices)], if it has one.
    model: Model | None
    recurrent: bool  # Whether its encoders have a state, and so must be given whole sequences.

    def __new__(
        cls,
        *fields: Any,
        layout: ActionLayout | None = None,
        legal: Callable[[Any], tf.Tensor | None] = lambda _: None,
        model: Model | None = None,
        recurrent: bool = False,
        **named: Any,
    ) -> Self:
        setup = super().__new__(cls, *fields, **named)
        single = ActionLayout((setup.actions,)) if setup.discrete else ActionLayout(dims=setup.actions)
        setup.layout, setup.legal, setup.model, setup.recurrent = layout or single, legal, model, recurrent
        return setup

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**(self._asdict() | vars(self) | changes))


class Replayed(NamedTuple):
    """The real states that imagination started from."""

    trajectory: Trajectory  # [T, B], with the model's features as its observations.
    starts: slice  # Which of the T rows were starts. The imagined sequences are these rows of window 0, then 1, ...


class Behavior(Module):
    """A learner. Make all variables in `__init__`; `act`, `value` and `update` are compiled."""

    Settings: Any = Settings  # The learner's own, which it finds in `self.settings`.
    action_kinds: tuple[str, ...] = ("discrete", "continuous")
    needs_model = False  # Whether it differentiates through `experience`, or steps the model itself.
    needs_fresh_data = False  # Whether its experience must come from its current policy.
    counts_arrival_reward = False  # Whether a state's value includes the reward that came with it.
    splits_batches = True  # Whether several devices can each learn from a share of the batch.
    memory_size = 0  # How many numbers `act_with_memory` carries from step to step.

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        if isinstance(self.Settings, type) and issubclass(self.Settings, Settings) and self.Settings is not Settings:
            self.settings: Any = self.Settings.of(setup.config)

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        """Actions [N, A], one-hot or in [-1, 1], and extras to keep with them."""
        raise NotImplementedError

    def act_with_memory(
        self, observation: Any, memory: tf.Tensor, mode: Mode, noise: tf.random.Generator
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
        """Actions, the next memory [N, memory_size], and extras. The memory is 0 when an episode starts."""
        action, extras = self.act(observation, mode, noise)
        return action, memory, extras

    def value(self, observation: Any) -> tf.Tensor:
        """The discounted return [N] that the learner expects, logged beside the one that it earns."""
        raise NotImplementedError

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        """Learn from `experience(policy)`. Returns metrics, and each transition's TD error [T, N]."""
        raise NotImplementedError

    def update_with_replay(self, experience: Experience, replayed: Replayed) -> tuple[Tensors, tf.Tensor | None]:
        """`update` in a world model, for a learner that also learns from the real states.

        Returns metrics, and any gradient [T, B, F] of its loss for their features, which the model may follow.
        """
        return self.update(experience)[0], None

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

    def return_quantiles(self, observation: Any) -> tf.Tensor | None:
        """Each action's predicted return distribution [N, A, quantiles], if the learner has one."""
        return None
