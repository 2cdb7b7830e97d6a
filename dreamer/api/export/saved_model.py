"""Writing an agent's evaluation policy as a SavedModel, for one environment at a time."""

import warnings
from pathlib import Path
from typing import Any

import tensorflow as tf

from dreamer.acting.mppi import Mppi
from dreamer.agents.base import Agent
from dreamer.api.export.codecs import decode_action, encode_field, observation_specs, tensor_name
from dreamer.common.errors import UserError
from dreamer.common.files import new_folder
from dreamer.common.shapes import MASK
from dreamer.envs.nesting import leaves, lookup
from dreamer.nets import nests


def write_saved_model(agent: Agent, folder: Path) -> None:
    """The SavedModel has `initial_state()` and `act(observation, state)`, which returns the action and the next state.

    The state is one float32 vector: all that the agent carries, side by side. A masked task's `act` takes the mask too.
    """
    if isinstance(task := agent.acting["task"], Mppi) and task.reward:
        raise UserError("A reward function is Python code, which a SavedModel cannot hold.")
    with new_folder(folder) as partial, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # TensorFlow remarks on gradients and names, which concern no user.
        module, signatures = _module(agent)
        try:
            tf.saved_model.save(module, str(partial), signatures)
        except tf.errors.OpError as error:
            raise UserError(f"Cannot write to {folder}: {error.message}") from None


def _module(agent: Agent) -> tuple[tf.Module, dict[str, Any]]:
    spaces, start = agent.spaces, agent.initial_state(1)
    paths, state = [field.path for field in spaces.observation.fields.values()], nests.joined(start, 1)[0]
    specs = [observation_specs(spaces.observation_space, paths), tf.TensorSpec(state.shape, name="state")]
    if spaces.masked:
        specs.append(tf.TensorSpec(spaces.shapes[MASK], tf.float32, MASK))

    def act(observation: Any, state: tf.Tensor, action_mask: tf.Tensor | None = None) -> tuple[Any, tf.Tensor]:
        row = {key: encode_field(field, observation)[None] for key, field in spaces.observation.fields.items()}
        if action_mask is not None:
            row[MASK] = tf.cast(action_mask > 0, tf.uint8)[None]
        action, after, _ = agent.act(
            "task", "eval", row | {"is_first": tf.constant([False])}, nests.split_like(start, state[None])
        )
        return decode_action(spaces.action, action[0]), nests.joined(after, 1)[0]

    def serve(*inputs: Any) -> dict[str, tf.Tensor]:
        action, state = module.act(*inputs)
        paths = [path for path, _ in leaves(spaces.action_space)]
        return {tensor_name(("action", *path)): lookup(action, path) for path in paths} | {"state": state}

    module = tf.Module()
    module.act = tf.function(act, input_signature=specs, autograph=False)
    module.initial_state = tf.function(
        lambda: nests.joined(agent.initial_state(1), 1)[0], input_signature=[], autograph=False
    )
    # Only the variables that acting reads are saved. The random stream of evaluation is one of them.
    read = {id(handle) for handle in module.act.get_concrete_function().captured_inputs}
    module.weights = [variable for variable in agent.variables().values() if id(variable.handle) in read]
    serving = tf.function(serve, autograph=False).get_concrete_function(*specs)
    return module, {"serving_default": serving, "initial_state": module.initial_state}
