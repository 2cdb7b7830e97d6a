"""What every agent is: it perceives, lets a way of acting choose, and learns. The loop calls these compiled."""

import contextlib
import functools
import types
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.acting import Acting
from dreamer.agents.compiling import Compiler
from dreamer.backend.compiled import Compiled
from dreamer.behaviors import Behavior, Mode, Setup
from dreamer.behaviors.policies import made_legal
from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.config import Config
from dreamer.config.parts import find_part
from dreamer.envs.spaces import Spaces
from dreamer.nets import Context, Module, Optimizer, nests
from dreamer.nets.scaling import RewardScaling
from dreamer.rewards import IntrinsicReward
from dreamer.trajectory import Carry, Experience, Tensors, Trajectory

Arrays = Mapping[str, np.ndarray]
State = tuple[tf.Tensor, tf.Tensor, tf.Tensor]  # Features, the previous action, and all other memory as one matrix.


class Agent(Module):
    """Subclasses make the `behaviors`, and provide the methods that are left open here."""

    behaviors: dict[str, Behavior]  # "task", and "explorer" if there is one.
    acting: dict[str, Acting]  # The way in which each of them acts.
    intrinsic: IntrinsicReward | None
    reward_scaling: RewardScaling
    stored_state_size = 0  # Of the entries that the replay keeps beside its rows.
    entries: Callable[[Arrays], tf.Tensor]  # Those entries [B, T, S] along a batch, without learning from it.
    no_video_reason: str | None = None  # Why a task with images gets no video of predictions.
    first_errors: Callable[[Arrays], np.ndarray] | None = None  # First priorities, from consecutive new rows.

    def __init__(self, context: Context, config: Config, spaces: Spaces, xla: bool) -> None:
        self.context, self.config, self.spaces = context, config, spaces
        self.compile = Compiler(context, config, xla)
        # Separate streams, so that evaluating more or less often leaves training as it is.
        self.noise = {"update": context.noise, **{use: context.generator() for use in ("train", "eval", "report")}}
        self.progress = context.schedules.progress
        self.exploring = config.explore != "none"
        self._policies: dict[tuple[str, str, int], Callable] = {}
        self.metric_names: tuple[str, ...] = ()
        self.row_type = spaces.row_type()  # What the replay keeps of each row.

    def initial_carry(self, batch: int) -> Carry:
        raise NotImplementedError

    def perceive(
        self, carry: Carry, action: tf.Tensor, observation: Tensors, noise: tf.random.Generator
    ) -> tuple[Carry, Carry, Tensors]:
        """The next carry, the form in which a way of acting gets it, and what a collected row stores of it."""
        raise NotImplementedError

    def learn(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        """One update on sequences [B, T, ...]. Returns scalar metrics, and what to write back to the replay.

        That may be `errors` [T, B] for priorities, and the sequence model's entries, `states` [B, T, S].
        """
        raise NotImplementedError

    def report(self, batch: Tensors) -> tuple[Tensors, tf.Tensor | None, Tensors]:
        """Videos by image key, the return quantiles [A, K] at one state if the behaviour has them, and scalars."""
        raise NotImplementedError

    def batch_signature(self) -> dict[str, tf.TensorSpec]:
        raise NotImplementedError

    # Acting

    def initial_state(self, batch: int) -> State:
        memories = {role: tf.zeros((batch, acting.memory_size)) for role, acting in self.acting.items()}
        return self.packed(self.initial_carry(batch), tf.zeros((batch, self.spaces.action.size)), memories)

    def packed(self, carry: Carry, action: tf.Tensor, memories: Tensors) -> State:
        return tf.cast(carry.features, tf.float32), action, nests.joined((carry.cache, memories), action.shape[0])

    def unpacked(self, state: State) -> tuple[Carry, tf.Tensor, Tensors]:
        """The carry, the previous action, and the memory of each way of acting."""
        (features, action, memory), like = state, self.initial_carry(1)
        memories = {role: tf.zeros((1, acting.memory_size)) for role, acting in self.acting.items()}
        cache, memories = nests.split_like((like.cache, memories), tf.convert_to_tensor(memory))
        return Carry(tf.cast(features, like.features.dtype), cache), action, memories

    def act(self, role: str, mode: Mode, observation: Tensors, state: State) -> tuple[tf.Tensor, State, Tensors]:
        """Actions [N, A], the next state, and extras. In evaluation these include the predicted `value`."""
        with self.acting_precision():
            carry, action, memories = self.unpacked(state)
            carry, seen, stored = self.perceive(carry, action, observation, self.noise[mode])
            memories = {name: tf.where(observation["is_first"][:, None], 0.0, x) for name, x in memories.items()}
            action, memories[role], extras = self.decide(role, mode, seen, memories[role], observation)
        return action, self.packed(carry, action, memories), extras | (stored if mode == "train" else {})

    def limited(self, action: tf.Tensor, observation: Tensors, legal: tf.Tensor | None) -> tf.Tensor:
        """The last word on an action before the environment gets it."""
        return action

    def acting_precision(self) -> Any:
        """A context in which the policy runs."""
        return contextlib.nullcontext()

    def decide(
        self, role: str, mode: Mode, seen: Carry, memory: tf.Tensor, observation: Tensors
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
        """A legal action from the role's way of acting, with its next memory and its extras."""
        noise = self.noise[mode]
        with self.context.drawing_from(noise):
            action, memory, extras = self.acting[role].act(seen, memory, mode, noise)
            if mode == "eval" and "value" not in extras:
                extras = {**extras, "value": self.behaviors[role].value(seen.features)}
        if (legal := self.legal(seen.features)) is not None:
            action = made_legal(action, legal, self.spaces.action.layout, noise)
        return self.limited(action, observation, legal), memory, extras

    def legal(self, seen: Any) -> tf.Tensor | None:
        """The action mask in what a behaviour observes, if the task has one."""
        if not self.spaces.masked:
            return None
        # A model's features end with the mask, and a stack of frames ends with the newest mask.
        values = seen[MASK] if isinstance(seen, Mapping) else seen
        return values[..., -self.spaces.shapes[MASK][0] :] > 0.5

    def policy(self, observation: Arrays, state: Any, mode: Any = "train") -> tuple[np.ndarray, Any, Arrays]:
        """`act`, compiled, on a batch of observations with `is_first`. A state of None is the initial one."""
        role = "explorer" if self.exploring and mode == "train" else "task"
        count = len(observation["is_first"])
        state = self.initial_state(count) if state is None else state
        if (role, mode, count) not in self._policies:
            act = functools.partial(self.act, role, mode)
            self._policies[role, mode, count] = self.compile(act, *self._policy_signature(count))
        action, state, extras = self._policies[role, mode, count](observation, state)
        return action.numpy(), state, {key: value.numpy() for key, value in extras.items()}

    def policy_weights(self) -> tuple[bool, Arrays]:
        """What a copy of this agent must `load_policy` to collect as this one would."""
        return self.exploring, {name: variable.numpy() for name, variable in self._policy_variables.items()}

    def load_policy(self, weights: tuple[bool, Arrays]) -> None:
        self.exploring, arrays = weights
        for name, variable in self._policy_variables.items():
            variable.assign(arrays[name])

    # Learning

    @functools.cached_property
    def update(self) -> Callable[[Any], tuple[tf.Tensor, Tensors]]:
        """`learn`, compiled. Its metrics are one vector in the order of `metric_names`, and can stay on the device."""
        return self.compile.update(self.plain_update, self.batch_signature(), self.spaces.shapes)

    def plain_update(self, batch: Tensors) -> tuple[tf.Tensor, Tensors]:
        """`update` before it is compiled."""
        metrics, writes = self.learn(batch)
        metrics |= self.context.schedules.metrics()
        self.metric_names = tuple(metrics)
        return tf.stack([tf.reduce_mean(tf.cast(value, tf.float32)) for value in metrics.values()]), writes

    def with_intrinsic(self, experience: Experience, real: Trajectory) -> tuple[Experience, Tensors]:
        """Update any intrinsic reward on the `real` rows, and add it to the task's."""
        if not self.intrinsic:
            return experience, {}
        metrics = {f"intrinsic_{name}": value for name, value in self.intrinsic.update(real).items()}
        return self.intrinsic.added_to(experience, self.config.intrinsic_scale), metrics

    def trace(self) -> None:
        """Build the update's graph now, so that a mistake in it shows before the prefill and not after."""
        self.check_ownership()
        if isinstance(self.update, Compiled):
            self.update.trace()

    def set_progress(self, progress: float) -> None:
        """Move the schedules to this share of the run."""
        self.progress.assign(progress)

    def set_step(self, agent_steps: int) -> None:
        """Let the explorer or the task's behaviour collect, as `expl_until` says for this point of the run."""
        if self.config.expl_until:
            self.exploring = agent_steps * self.config.action_repeat < self.config.expl_until

    def check_policy(self) -> None:
        """Without rewards, only a planner that has been given one can act."""
        if not (self.spaces.reading.rewarded or getattr(self.acting["task"], "reward", None)):
            raise UserError(
                "This agent has learned from data without rewards, so it can forecast but has no policy. "
                "Name a column of rewards, or give train_agent a reward function."
            )

    def check_gradients(self, final: bool = False) -> None:
        for path, optimizer in self._optimizers:
            optimizer.check_skipped(path, final)

    # Descriptions

    @property
    def counts_arrival_reward(self) -> bool:
        """Whether the predicted value of a state includes the reward that came with it."""
        return self.behaviors["task"].counts_arrival_reward

    def scale_reward(self, reward: np.ndarray) -> np.ndarray:
        """Raw rewards in the units of the predicted value."""
        return self.reward_scaling(tf.constant(reward, tf.float32)).numpy()

    def parameter_counts(self) -> dict[str, int]:
        """The weights that each kind of optimiser trains."""
        counts = Counter[str]()
        for _, optimizer in self._optimizers:
            counts["world model" if optimizer.name == "model" else optimizer.name] += optimizer.size
        return counts

    def _make_acting(self, setup: Setup, learner: Behavior, name: str) -> Acting:
        acting = find_part({"acting": learner.acting if name == "auto" else name}, "acting")
        if acting.needs_model and not setup.model:
            raise UserError(f"{name} needs a world model. Leave out the real_ preset.")
        if learner.needs_fresh_data and not setup.model and acting is not Acting:
            raise UserError(f"An on-policy learner learns from its own policy's actions, so it cannot act by {name}.")
        return acting(setup, learner)

    def _make_intrinsic(self, setup: Setup, key: str) -> IntrinsicReward | None:
        return None if self.config[key] == "none" else find_part(self.config, key)(setup)

    def _signature(self, leading: tuple, keys: Iterable[str]) -> dict[str, tf.TensorSpec]:
        return {key: tf.TensorSpec((*leading, *self.row_type[key].shape), self.row_type[key].base) for key in keys}

    def _policy_signature(self, count: int) -> tuple:
        state = tf.nest.map_structure(tf.TensorSpec.from_tensor, self.initial_state(count))
        return self._signature((count,), [*self.spaces.shapes, "is_first"]), state

    @functools.cached_property
    def _optimizers(self) -> tuple[tuple[str, Optimizer], ...]:
        return tuple(self.find(Optimizer))

    @functools.cached_property
    def _policy_variables(self) -> Mapping[str, tf.Variable]:
        """The variables that acting reads, found by tracing it. Random state is left out: each copy has its own."""
        acts = (functools.partial(self.act, role, "train") for role in self.behaviors)
        read = {v.ref() for act in acts for v in Compiled(act, self._policy_signature(1)).trace().variables}
        found = {name: v for name, v in self.variables().items() if v.ref() in read and not name.startswith("noise.")}
        return types.MappingProxyType(found)
