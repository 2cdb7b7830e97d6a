"""The single steps that are exported, as functions from named tensors to named tensors, for one environment.

policy    observation, state          -> action, next_state
observe   action, observation, state  -> next_state                                   `Simulator.see`
predict   action, ahead, state        -> observation, reward, continues, next_state   `Simulator.step`
"""

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.api.export.codecs import decode_action, decode_field, encode_action, encode_field, is_flat, tensor_name
from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.envs.batches import decode_observations
from dreamer.envs.fields import Field
from dreamer.envs.nesting import assembled, bounds, leaves, lookup
from dreamer.nets import nests
from dreamer.trajectory import Tensors


class Noise:
    """Stands in for a generator. `draw(name, shape)` gives the numbers of the input noise_uniform or noise_normal."""

    def __init__(self, draw: Callable[[str, Any], tf.Tensor]) -> None:
        self._draw = draw

    def uniform(self, shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: tf.DType = tf.float32) -> tf.Tensor:
        value = minval + (maxval - minval) * self._draw("noise_uniform", shape)
        return tf.cast(tf.minimum(tf.floor(value), maxval - 1) if dtype.is_integer else value, dtype)

    def normal(self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: tf.DType = tf.float32) -> tf.Tensor:
        return tf.cast(mean + stddev * self._draw("noise_normal", shape), dtype)

    def __getattr__(self, name: str) -> Any:
        raise UserError(f"A part of this agent calls noise.{name}, but an export has only uniform and normal noise.")


class Steps:
    """In plain forms and with TensorFlow's codecs alone, so that they can be traced and converted."""

    def __init__(self, agent: Any) -> None:
        self.agent, self.spaces = agent, agent.spaces
        fields, known = self.spaces.observation.fields.values(), self.spaces.known_ahead()
        observations = [(tensor_name(("observation", *field.path)), field) for field in fields]
        actions = [(tensor_name(("action", *path)), (path, leaf)) for path, leaf in leaves(self.spaces.action_space)]
        names = Counter([name for name, _ in (*observations, *actions)] + [MASK] * self.spaces.masked)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise UserError(f"Two tensors of the export would be named {repeated[0]}. Rename a key of the environment.")
        self.fields, self.actions = dict(observations), dict(actions)
        self.ahead = {tensor_name(("ahead", *field.path)): field for field in fields if field.key in known}

    def __call__(self, step: str, inputs: Tensors, noise: Any) -> Tensors:
        """It computes in float32, whatever the run's precision. A state of zeros, or none, is the initial one."""
        agent = self.agent
        with (
            _replaced(agent.context.arithmetic, dtype=tf.float32, **self.forms()),
            _replaced(agent, noise={"eval": noise}),
            agent.context.drawing_from(noise),
        ):
            start = agent.initial_state(1) if step == "policy" else agent.simulator.initial(1, noise)
            initial = nests.joined(start, 1)
            state = inputs["state"][None] if "state" in inputs else tf.zeros_like(initial)
            goes_on = tf.reduce_any(state != 0, 1)
            state = nests.split_like(start, tf.where(goes_on, state, initial))
            outputs, after = getattr(self, f"_{step}")(inputs | {"is_first": ~goes_on}, state, noise)
        return outputs | {"next_state": nests.joined(after, 1)[0]}

    def forms(self) -> dict[str, bool]:
        return {"fast": False, "cpu_forms": False}

    def encode_field(self, field: Field, observation: Any) -> tf.Tensor:
        return encode_field(field, observation)

    def decode_field(self, field: Field, stored: tf.Tensor) -> Any:
        return decode_field(field, stored)

    def encode_action(self, action: Any) -> tf.Tensor:
        return encode_action(self.spaces.action, action)

    def decode_action(self, action: tf.Tensor) -> Any:
        return decode_action(self.spaces.action, action)

    def _policy(self, inputs: Tensors, state: Any, noise: Any) -> tuple[Tensors, Any]:
        action, after, _ = self.agent.act("task", "eval", self._row(inputs), state)
        decoded = self.decode_action(action[0])
        return {name: lookup(decoded, path) for name, (path, _) in self.actions.items()}, after

    def _observe(self, inputs: Tensors, state: Any, noise: Any) -> tuple[Tensors, Any]:
        action = tf.where(inputs["is_first"], 0.0, self._action(inputs))
        return {}, self.agent.simulator.see(state, self._row(inputs) | {"action": action}, noise, gaps=True)

    def _predict(self, inputs: Tensors, state: Any, noise: Any) -> tuple[Tensors, Any]:
        ahead = self._ahead(inputs)
        after, (drawn, reward, continues) = self.agent.simulator.step(state, self._action(inputs), ahead, noise)
        outputs = {"continues": continues[0]} | ({"reward": reward[0]} if self.spaces.reading.rewarded else {})
        for name, field in self.fields.items():
            if field.key in drawn:
                outputs[name] = self.decode_field(field, _bounded(field, drawn[field.key], ahead.get(field.key))[0])
        return outputs | ({MASK: tf.cast(drawn[MASK][0], tf.float32)} if MASK in drawn else {}), after

    def _row(self, inputs: Tensors) -> Tensors:
        observation = self._observation(inputs, self.fields)
        row = {field.key: self.encode_field(field, observation)[None] for field in self.fields.values()}
        if self.spaces.masked:
            row[MASK] = tf.cast(inputs[MASK] > 0, tf.uint8)[None]
        return row | {"is_first": inputs["is_first"]}

    def _ahead(self, inputs: Tensors) -> Tensors:
        """NaN stands for each entry that is not known ahead, and for a category that is not given."""
        observation, ahead = self._observation(inputs, self.ahead), {}
        for field in self.ahead.values():
            value, known = encode_field(field, observation), tf.constant(self.spaces.known_ahead()[field.key])
            known &= tf.reduce_any(value > 0) if field.shape.kind == "discrete" else True
            ahead[field.key] = tf.where(known, value, math.nan)[None]
        return ahead

    def _observation(self, inputs: Tensors, fields: dict[str, Field]) -> Any:
        return assembled(self.spaces.observation_space, {field.path: inputs[name] for name, field in fields.items()})

    def _action(self, inputs: Tensors) -> tf.Tensor:
        values = {path: inputs[name] for name, (path, _) in self.actions.items()}
        return self.encode_action(assembled(self.spaces.action_space, values))[None]


class OwnSteps(Steps):
    """What an export is compared with: the agent's own forms and codecs, run eagerly.

    Grids are an exception. The agent's codec would refuse a random one, and its resizing can differ by a gray level.
    """

    def forms(self) -> dict[str, bool]:
        return {}

    def encode_field(self, field: Field, observation: Any) -> tf.Tensor:
        return tf.constant(field.encode(observation)) if is_flat(field) else encode_field(field, observation)

    def decode_field(self, field: Field, stored: tf.Tensor) -> Any:
        return decode_observations(self.spaces, {field.key: stored})[field.key] if is_flat(field) else stored

    def encode_action(self, action: Any) -> tf.Tensor:
        return tf.constant(self.spaces.action.encode(tf.nest.map_structure(np.asarray, action)))

    def decode_action(self, action: tf.Tensor) -> Any:
        return self.spaces.action.decode(action.numpy())


def _bounded(field: Field, drawn: tf.Tensor, ahead: tf.Tensor | None) -> tf.Tensor:
    """As in a forecast, readings keep to the bounds of their space, and those known `ahead` stay as they were given."""
    if field.shape.kind == "vector" and field.space.shape and field.space.dtype.kind == "f":
        drawn = tf.clip_by_value(drawn, *(tf.cast(np.ravel(bound), drawn.dtype) for bound in bounds(field.space)))
    return drawn if ahead is None else tf.where(tf.math.is_nan(ahead), drawn, ahead)


@contextlib.contextmanager
def _replaced(owner: Any, **values: Any) -> Iterator[None]:
    usual = {name: getattr(owner, name) for name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        vars(owner).update(usual)
