"""The single steps that are exported, as functions from named tensors to named tensors, for one environment.

policy    observation, state          -> action, next_state
observe   observation, action, state  -> next_state               as the policy, but it is told which action is taken
predict   action, state               -> observation, reward, continues, next_state
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box

from dreamer.api.export.codecs import decode_action, encode_action, encode_field, tensor_name
from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.envs.fields import Field
from dreamer.envs.nesting import assembled, leaves, lookup
from dreamer.nets import nests
from dreamer.trajectory import Tensors


class Noise:
    """Stands in for a generator. `draw(name, shape)` gives the numbers of the input noise_uniform or noise_normal."""

    def __init__(self, draw: Callable[[str, Any], tf.Tensor]) -> None:
        self._draw = draw

    def uniform(self, shape: Any, minval: Any = 0.0, maxval: Any = 1.0) -> tf.Tensor:
        return minval + (maxval - minval) * self._draw("noise_uniform", shape)

    def normal(self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0) -> tf.Tensor:
        return mean + stddev * self._draw("noise_normal", shape)

    def __getattr__(self, name: str) -> Any:
        raise UserError(f"A part of this agent calls noise.{name}, but an export has only uniform and normal noise.")


class Steps:
    """In plain forms and with TensorFlow's codecs alone, so that they can be traced and converted."""

    def __init__(self, agent: Any) -> None:
        self.agent, self.spaces = agent, agent.spaces
        self.fields = {tensor_name(("observation", *f.path)): f for f in self.spaces.observation.fields.values()}
        self.actions = {tensor_name(("action", *path)): (path, leaf) for path, leaf in leaves(self.spaces.action_space)}
        paths = [("observation", *field.path) for field in self.spaces.observation.fields.values()]
        paths += [("action", *path) for path, _ in leaves(self.spaces.action_space)] + [(MASK,)] * self.spaces.masked
        name, count = Counter(map(tensor_name, paths)).most_common(1)[0]
        if count > 1:
            raise UserError(f"Two tensors of the export would be named {name}. Rename a key of the environment.")

    def __call__(self, step: str, inputs: Tensors, noise: Any) -> Tensors:
        """It computes in float32, whatever the run's precision. A state of zeros stands for the initial one."""
        agent = self.agent
        with (
            _replaced(agent.context.arithmetic, dtype=tf.float32, **self.forms()),
            _replaced(agent, noise={"eval": noise}),
            agent.context.drawing_from(noise),
        ):
            start, state = agent.initial_state(1), inputs["state"][None]
            state = tf.where(tf.reduce_any(state != 0), state, nests.joined(start, 1))
            outputs, after = getattr(self, f"_{step}")(inputs, nests.split_like(start, state), noise)
        return outputs | {"next_state": nests.joined(after, 1)[0]}

    def forms(self) -> dict[str, bool]:
        return {"fast": False, "cpu_forms": False}

    def encode_field(self, field: Field, observation: Any) -> tf.Tensor:
        return encode_field(field, observation)

    def encode_action(self, action: Any) -> tf.Tensor:
        return encode_action(self.spaces.action, action)

    def decode_action(self, action: tf.Tensor) -> Any:
        return decode_action(self.spaces.action, action)

    def _policy(self, inputs: Tensors, state: Any, noise: Any) -> tuple[Tensors, Any]:
        action, after, _ = self.agent.act("task", "eval", self._row(inputs), state)
        decoded = self.decode_action(action[0])
        return {name: lookup(decoded, path) for name, (path, _) in self.actions.items()}, after

    def _observe(self, inputs: Tensors, state: Any, noise: Any) -> tuple[Tensors, Any]:
        carry, previous, memories = self.agent.unpacked(state)
        carry = self.agent.world_model.observe_step(carry, previous, self._row(inputs), noise)
        return {}, self.agent.packed(carry, self._action(inputs), memories)

    def _predict(self, inputs: Tensors, state: Any, noise: Any) -> tuple[Tensors, Any]:
        agent, model, action = self.agent, self.agent.world_model, self._action(inputs)
        carry, _, memories = agent.unpacked(state)
        carry, reward, discount = model.step(carry, action, noise)
        outputs = {"reward": model.reward_scaling.invert(reward)[0], "continues": discount[0] / agent.config.discount}
        decoded = {} if model.decoder is None else model.decode(carry.features)
        for name, field in self.fields.items():
            if (value := decoded.get(field.key)) is not None:
                outputs[name] = tf.reshape(value, field.space.shape if is_readings(field) else field.shape)
        if self.spaces.masked:
            outputs[MASK] = tf.cast(agent.legal(carry.features)[0], tf.float32)
        return outputs, agent.packed(carry, action, memories)

    def _row(self, inputs: Tensors) -> Tensors:
        values = {field.path: inputs[name] for name, field in self.fields.items()}
        observation = assembled(self.spaces.observation_space, values)
        row = {field.key: self.encode_field(field, observation)[None] for field in self.fields.values()}
        if self.spaces.masked:
            row[MASK] = tf.cast(inputs[MASK] > 0, tf.uint8)[None]
        return row | {"is_first": tf.constant([False])}

    def _action(self, inputs: Tensors) -> tf.Tensor:
        values = {path: inputs[name] for name, (path, _) in self.actions.items()}
        return self.encode_action(assembled(self.spaces.action_space, values))[None]


class OwnSteps(Steps):
    """What an export is compared with: the agent's own forms and codecs, run eagerly."""

    def forms(self) -> dict[str, bool]:
        return {}

    def encode_field(self, field: Field, observation: Any) -> tf.Tensor:
        """The agent's codec would refuse a random picture or grid, and its resizing can differ by a gray level."""
        if field.shape.kind not in ("vector", "discrete"):
            return super().encode_field(field, observation)
        return tf.constant(field.encode(observation))

    def encode_action(self, action: Any) -> tf.Tensor:
        return tf.constant(self.spaces.action.encode(tf.nest.map_structure(np.asarray, action)))

    def decode_action(self, action: tf.Tensor) -> Any:
        return self.spaces.action.decode(action.numpy())


def is_readings(field: Field) -> bool:
    """Whether the field is a vector of the environment's own numbers."""
    return field.shape.kind == "vector" and isinstance(field.space, Box)


@contextlib.contextmanager
def _replaced(owner: Any, **values: Any) -> Iterator[None]:
    usual = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        vars(owner).update(usual)
