"""What the training loop needs from any agent, and the compilation that all agents share."""

import functools
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.backend.compiled import Compiled
from dreamer.behaviors import Behavior
from dreamer.behaviors.policies import made_legal
from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.config import Config
from dreamer.envs.spaces import Spaces
from dreamer.nets import Context, Module
from dreamer.trajectory import Tensors

Arrays = Mapping[str, np.ndarray]
MAX_SKIPPED_IN_A_ROW = 50
MIN_UPDATES_FOR_XLA = 1000


class Agent(Module):
    """Subclasses provide `initial_state`, `act`, `learn` and `report`; this class compiles them.

    The state that acting carries is (features, the previous action, the behaviours' own memory).
    """

    behaviors: dict[str, Behavior]  # "task", and "explorer" if there is one.
    stored_state_size = 0  # Of the latent states that the replay keeps beside its rows.
    no_video_reason: str | None = None  # Why a task with images gets no video of predictions.
    first_errors: Callable[[Arrays], np.ndarray] | None = None  # First priorities, from consecutive new rows.

    def __init__(self, context: Context, config: Config, spaces: Spaces, xla: bool) -> None:
        self.context, self.config, self.spaces, self._xla = context, config, spaces, xla
        # Separate streams, so that evaluating more or less often leaves training as it is.
        self.noise = {"update": context.noise, **{use: context.generator() for use in ("train", "eval", "report")}}
        self.progress = context.schedules.progress
        self.exploring = config.explore != "none"
        self._policies: dict[tuple[str, str, int], Callable] = {}
        self.metric_names: tuple[str, ...] = ()
        self.row_type = spaces.row_type()  # What the replay keeps of each row.

    def initial_state(self, batch: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        raise NotImplementedError

    def act(self, behavior: str, mode: Any, observation: Tensors, state: Any) -> tuple[tf.Tensor, Any, Tensors]:
        """Actions [N, A], the next state, and extras. In evaluation these include the predicted `value`."""
        raise NotImplementedError

    def learn(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        """One update on sequences [B, T, ...]. Returns scalar metrics, and what to write back to the replay.

        That may be `errors` [T, B] for priorities, and the latent `states` [B, T, S] after each row.
        """
        raise NotImplementedError

    def report(self, batch: Tensors) -> tuple[Tensors, tf.Tensor | None, Tensors]:
        """Videos by image key, the return quantiles [A, K] at one state if the behaviour has them, and scalars."""
        raise NotImplementedError

    def scale_reward(self, reward: np.ndarray) -> np.ndarray:
        """Raw rewards in the units of the predicted value."""
        raise NotImplementedError

    def parameter_counts(self) -> dict[str, int]:
        raise NotImplementedError

    @property
    def counts_arrival_reward(self) -> bool:
        """Whether the predicted value of a state includes the reward that came with it."""
        return self.behaviors["task"].counts_arrival_reward

    @functools.cached_property
    def update(self) -> Callable[[Any], tuple[tf.Tensor, Tensors]]:
        """`learn`, compiled. Its metrics are one vector in the order of `metric_names`, and can stay on the device."""
        if self._xla_repays_on_cpu():
            return Compiled(self.plain_update, (self.batch_signature(),), xla=True)
        return self.compile(self.plain_update, self.batch_signature(), overlap=True)

    def plain_update(self, batch: Tensors) -> tuple[tf.Tensor, Tensors]:
        """`update` before it is compiled."""
        metrics, writes = self.learn(batch)
        metrics |= self.context.schedules.metrics()
        self.metric_names = tuple(metrics)
        return tf.stack([tf.reduce_mean(tf.cast(value, tf.float32)) for value in metrics.values()]), writes

    def policy(self, observation: Arrays, state: Any, mode: str = "train") -> tuple[np.ndarray, Any, Arrays]:
        """Act on a batch of observations with `is_first`. A state of None is the initial one."""
        behavior = "explorer" if self.exploring and mode == "train" else "task"
        count = len(observation["is_first"])
        state = self.initial_state(count) if state is None else state
        if (behavior, mode, count) not in self._policies:
            act = functools.partial(self.act, behavior, mode)
            self._policies[behavior, mode, count] = self.compile(act, *self._policy_signature(count))
        action, state, extras = self._policies[behavior, mode, count](observation, state)
        return action.numpy(), state, {key: value.numpy() for key, value in extras.items()}

    def policy_weights(self) -> tuple[bool, Arrays]:
        """What a copy of this agent must `load_policy` to collect as this one would."""
        return self.exploring, {name: variable.numpy() for name, variable in self._policy_variables.items()}

    def load_policy(self, weights: tuple[bool, Arrays]) -> None:
        self.exploring, arrays = weights
        for name, variable in self._policy_variables.items():
            variable.assign(arrays[name])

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

    def check_gradients(self, final: bool = False) -> None:
        """Refuse to go on after many skipped updates in a row. At the `final` check, also if most were skipped."""
        variables, counters = self.variables(), ("skipped_in_a_row", "skipped", "steps")
        for owner in (name.rpartition(".")[0] for name in variables if name.endswith(".skipped_in_a_row")):
            in_a_row, skipped, made = (int(variables[f"{owner}.{key}"]) for key in counters)
            if in_a_row >= MAX_SKIPPED_IN_A_ROW or (final and in_a_row and skipped > made):
                which = f"The last {in_a_row}" if in_a_row >= MAX_SKIPPED_IN_A_ROW else f"{skipped} of {skipped + made}"
                raise UserError(
                    f"{which} updates of {owner} had NaN or infinite gradients, and were skipped. "
                    "Try --precision float32, a lower learning rate or the robust preset."
                )

    def compile(self, function: Callable, *signature: Any, overlap: bool = False) -> Callable:
        """`overlap` is for graphs that are large enough to gain from running several operations at once."""
        if not self.config.jit:
            return lambda *inputs: function(*tf.nest.map_structure(tf.convert_to_tensor, inputs))
        # In float32, overlapping gains only 5%, and memory is scarcer.
        overlap &= self.context.dtype != tf.float32 and tf.config.threading.get_intra_op_parallelism_threads() != 1
        arithmetic = self.context.arithmetic
        return Compiled(function, signature, self._xla, arithmetic.cpu_forms and not overlap, arithmetic.fast)

    def batch_signature(self) -> dict[str, tf.TensorSpec]:
        raise NotImplementedError

    def _xla_repays_on_cpu(self) -> bool:
        """XLA fuses the many small operations of a float32 world model, which halves the time of an update.

        It takes half a minute to compile, though, and its convolutions are slow on a CPU.
        """
        config, dataset = self.config, self.config.dataset
        rate = config.train_ratio / (dataset.batch * dataset.length) or config.train_steps / config.train_every
        suits = config.agent == "dreamer" and self.context.dtype == tf.float32
        allowed = config.xla == "auto" and config.jit and self.context.arithmetic.cpu_forms
        flat = config.encoder.type == config.decoder.type == "flat"
        convolves = any(shape.cnn for shape in self.spaces.shapes.values()) and not flat
        return allowed and suits and not convolves and rate * config.steps >= MIN_UPDATES_FOR_XLA

    def _initial_memory(self, batch: int) -> tf.Tensor:
        return tf.zeros((batch, sum(behavior.memory_size for behavior in self.behaviors.values())))

    def _decide(
        self, name: str, mode: Any, inputs: Any, memory: tf.Tensor, is_first: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
        """Let one behaviour act. `memory` holds that of each behaviour, side by side."""
        behavior, noise = self.behaviors[name], self.noise[mode]
        sizes = [each.memory_size for each in self.behaviors.values()]
        memories = dict(zip(self.behaviors, tf.split(tf.where(is_first[:, None], 0.0, memory), sizes, -1), strict=True))
        with self.context.drawing_from(noise):
            action, memories[name], extras = behavior.act_with_memory(inputs, memories[name], mode, noise)
            if mode == "eval" and "value" not in extras:
                extras = {**extras, "value": behavior.value(inputs)}
        if (legal := self._legal(inputs)) is not None:
            action = made_legal(action, legal, self.spaces.action.layout, noise)
        return action, tf.concat(list(memories.values()), -1), extras

    def _legal(self, inputs: Any) -> tf.Tensor | None:
        """The action mask in what a behaviour observes, if the task has one."""
        if MASK not in self.spaces.shapes or self.spaces.shapes[MASK].kind != "mask":
            return None
        # A model's features end with the mask, and a stack of frames ends with the newest mask.
        values = inputs[MASK] if isinstance(inputs, Mapping) else inputs
        return values[..., -self.spaces.shapes[MASK][0] :] > 0.5

    def _signature(self, leading: tuple, keys: Iterable[str]) -> dict[str, tf.TensorSpec]:
        return {key: tf.TensorSpec((*leading, *self.row_type[key].shape), self.row_type[key].base) for key in keys}

    def _policy_signature(self, count: int) -> tuple:
        state = tf.nest.map_structure(tf.TensorSpec.from_tensor, self.initial_state(count))
        return self._signature((count,), [*self.spaces.shapes, "is_first"]), state

    @functools.cached_property
    def _policy_variables(self) -> Mapping[str, tf.Variable]:
        """The variables that acting reads, found by tracing it. Random state is left out: each copy has its own."""
        acts = (functools.partial(self.act, name, "train") for name in self.behaviors)
        read = {v.ref() for act in acts for v in Compiled(act, self._policy_signature(1)).trace().variables}
        found = {name: v for name, v in self.variables().items() if v.ref() in read and not name.startswith("noise.")}
        return types.MappingProxyType(found)  # Not a dict, whose variables would be saved a second time.
