"""What the training loop needs from any agent, and the compilation that all agents share."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.behaviors import Behavior
from dreamer.config import Config
from dreamer.envs.spaces import Spaces
from dreamer.errors import UserError
from dreamer.nets import Context, Module
from dreamer.trajectory import Tensors

Arrays = Mapping[str, np.ndarray]
MAX_SKIPPED_IN_A_ROW = 50


class Agent(Module):
    """Subclasses provide `initial_state`, `act`, `learn` and `report`; this class compiles them."""

    behaviors: dict[str, Behavior]  # "task", and "explorer" if there is one.

    def __init__(self, context: Context, config: Config, spaces: Spaces, xla: bool) -> None:
        self.context, self.config, self.spaces, self._xla = context, config, spaces, xla
        # Separate streams, so that evaluating more or less often leaves training as it is.
        self.noise = {"update": context.noise, **{use: context.generator() for use in ("train", "eval", "report")}}
        self._exploring = config.explore != "none"
        self._policies: dict[tuple[str, str], Callable] = {}
        self.metric_names: tuple[str, ...] = ()
        self.update = self.compile(self._update, self.batch_signature())

    def initial_state(self, batch: int) -> Any:
        raise NotImplementedError

    def act(self, behavior: str, mode: Any, observation: Tensors, state: Any) -> tuple[tf.Tensor, Any, Tensors]:
        """Actions [N, A], the next state, and extras. In evaluation these include the predicted `value`."""
        raise NotImplementedError

    def learn(self, batch: Tensors) -> Tensors:
        """One update on sequences [B, T, ...]. Returns scalar metrics."""
        raise NotImplementedError

    def report(self, batch: Tensors) -> tuple[Tensors, tf.Tensor | None]:
        """Videos by image key, and the return quantiles [A, K] at one state if the behaviour has them."""
        raise NotImplementedError

    def scale_reward(self, reward: np.ndarray) -> np.ndarray:
        """Raw rewards in the units of the predicted value."""
        raise NotImplementedError

    def parameter_counts(self) -> dict[str, int]:
        raise NotImplementedError

    def policy(self, observation: Arrays, state: Any, mode: str = "train") -> tuple[np.ndarray, Any, Arrays]:
        """Act on a batch of observations with `is_first`. A state of None is the initial one."""
        behavior = "explorer" if self._exploring and mode == "train" else "task"
        state = self.initial_state(len(observation["is_first"])) if state is None else state
        if (behavior, mode) not in self._policies:
            rows = self._signature((None,), [*self.spaces.shapes, "is_first"])
            carried = tf.nest.map_structure(lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), state)
            self._policies[behavior, mode] = self.compile(functools.partial(self.act, behavior, mode), rows, carried)
        action, state, extras = self._policies[behavior, mode](observation, state)
        return action.numpy(), state, {key: value.numpy() for key, value in extras.items()}

    def trace(self) -> None:
        """Build the update's graph now, so that a mistake in it shows before the prefill and not after."""
        if hasattr(self.update, "get_concrete_function"):
            self.update.get_concrete_function()

    def set_step(self, agent_steps: int) -> None:
        """Move the schedules to this point of the run."""
        config = self.config
        if config.lr_decay_to < 1:
            self.context.lr_factor.assign(1 - (1 - config.lr_decay_to) * min(1, agent_steps / config.steps))
        if config.expl_until:
            self._exploring = agent_steps * config.action_repeat < config.expl_until

    def check_gradients(self) -> None:
        for name, count in self.variables().items():
            if name.endswith(".skipped_in_a_row") and count >= MAX_SKIPPED_IN_A_ROW:
                raise UserError(
                    f"The last {int(count)} updates of {name.rpartition('.')[0]} had NaN or infinite gradients. "
                    "Try --precision float32, a lower learning rate or the robust preset."
                )

    def compile(self, function: Callable, *signature: Any) -> Callable:
        """With a fixed signature nothing is ever traced twice."""
        if not self.config.jit:
            return lambda *inputs: function(*tf.nest.map_structure(tf.convert_to_tensor, inputs))
        return tf.function(function, input_signature=signature, jit_compile=self._xla, autograph=False)

    def batch_signature(self) -> dict[str, tf.TensorSpec]:
        dataset = self.config.dataset
        return self._signature((dataset.batch, dataset.length), list(self.spaces.row_type().names or ()))

    def _signature(self, leading: tuple, keys: list[str]) -> dict[str, tf.TensorSpec]:
        row = self.spaces.row_type()
        return {key: tf.TensorSpec((*leading, *row[key].shape), row[key].base) for key in keys}

    def _update(self, batch: Tensors) -> tf.Tensor:
        """The metrics as one vector in the order of `metric_names`, which can stay on the device until logged."""
        metrics = self.learn(batch)
        self.metric_names = tuple(metrics)
        return tf.stack([tf.cast(tf.reduce_mean(value), tf.float32) for value in metrics.values()])
