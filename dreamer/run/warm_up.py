"""Running the compiled programs once before the prefill, so that a memory or library error comes at once."""

import contextlib
from collections.abc import Collection, Iterator

import numpy as np
import tensorflow as tf

from dreamer.agents.base import Agent
from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK


def dummy_batch(agent: Agent) -> dict[str, np.ndarray]:
    """Blank observations, with actions that are valid and all legal."""
    batch, random = {}, np.random.default_rng(0)
    for key, spec in agent.batch_signature().items():
        name, shape = key.removeprefix("demos/"), tuple(spec.shape)
        batch[key] = np.full(shape, name in (MASK, "replay/weight"), spec.dtype.as_numpy_dtype)
        if name == "action":
            batch[key][:] = agent.spaces.action.random(random, shape[0] * shape[1]).reshape(shape)
    return batch


def dummy_observation(agent: Agent, envs: int) -> dict[str, np.ndarray]:
    rows, keys = agent.row_type, (*agent.spaces.shapes, "is_first")
    return {key: np.full((envs, *rows[key].shape), key in (MASK, "is_first"), rows[key].base) for key in keys}


def warm_up_update(agent: Agent) -> None:
    """Make one update, and take it back: weights, optimisers, statistics and random streams stay as they were."""
    if agent.config.jit:
        with _restoring(agent.variables().values()):
            agent.update(dummy_batch(agent))[0].numpy()  # A device reports its errors only once someone waits for it.


def warm_up_policy(agent: Agent, mode: str, envs: int) -> None:
    """The same for acting in that many environments at once."""
    if agent.config.jit:
        # Acting moves the random streams. A learner of the user's own may also count its calls in a variable.
        with _restoring([variable for variable in agent.variables().values() if not variable.trainable]):
            agent.policy(dummy_observation(agent, envs), None, mode)


def check_variables_fit_gpu(agent: Agent) -> None:
    if names := [name for name, variable in agent.variables().items() if variable.dtype == tf.int32]:
        raise UserError(
            f"{names[0]} is an int32 variable. TensorFlow keeps those on the host, where a program that XLA compiles "
            "for a GPU cannot use them. Make it with dtype=tf.int64, or pass --xla false."
        )


def _host_copy(variable: tf.Variable) -> np.ndarray:
    """A new optimiser's moments are two thirds of all values. As fresh zeros they take no memory yet."""
    value = np.asarray(variable.numpy())
    return value if variable.trainable or value.any() else np.zeros(value.shape, value.dtype)


@contextlib.contextmanager
def _restoring(variables: Collection[tf.Variable]) -> Iterator[None]:
    saved = [_host_copy(variable) for variable in variables]
    yield
    for variable, value in zip(variables, saved, strict=True):
        variable.assign(value)
