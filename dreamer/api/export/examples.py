"""Inputs for an exported step, and what the agent itself makes of them."""

import copy
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from gymnasium.spaces import Box

from dreamer.api.export.steps import Noise, OwnSteps
from dreamer.common.shapes import MASK
from dreamer.envs.fields import Field
from dreamer.envs.nesting import lookup

Arrays = dict[str, np.ndarray]
CONTEXT = 5


class Example(NamedTuple):
    inputs: Arrays
    outputs: Arrays
    draws: list[tuple[str, np.ndarray]]  # Each piece of noise in turn, with the name of the input that holds it.


def random_episode(agent: Any, step: str, length: int) -> list[Example]:
    """Consecutive steps on random observations, actions and masks. A prediction follows some observed steps."""
    steps, rng, codec = OwnSteps(agent), np.random.default_rng(0), agent.spaces.action
    examples: list[Example] = []
    for each in [*["observe"] * CONTEXT * (step == "predict"), *[step] * length]:
        action = codec.decode(codec.random(rng, 1)[0])
        inputs = {name: _observation(agent, field, rng) for name, field in (steps.fields | steps.ahead).items()}
        inputs |= {name: np.asarray(lookup(action, path), leaf.dtype) for name, (path, leaf) in steps.actions.items()}
        if agent.spaces.masked:
            inputs[MASK] = codec.random(rng, 2).max(0)[: agent.spaces.shapes[MASK][0]]
        state = {"state": examples[-1].outputs["next_state"]} if examples else {}
        examples.append(_example(steps, each, inputs | state, rng))
    return examples[-length:]


def _example(steps: OwnSteps, step: str, inputs: Arrays, rng: np.random.Generator) -> Example:
    """One step of the agent. The noise that it draws joins the inputs."""
    draws = []

    def draw(name: str, shape: Any) -> tf.Tensor:
        sample = rng.random if name == "noise_uniform" else rng.standard_normal
        draws.append((name, sample(np.array(shape, int), np.float32)))
        return tf.constant(draws[-1][1])

    outputs = steps(step, {name: tf.constant(value) for name, value in inputs.items()}, Noise(draw))
    outputs = {name: np.asarray(value) for name, value in outputs.items()}
    noise = {name: np.concatenate([x.ravel() for key, x in draws if key == name]) for name, _ in draws}
    return Example({"state": np.zeros_like(outputs["next_state"])} | inputs | noise, outputs, draws)


def usual_readings(agent: Any, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """The middle [D] of a vector's readings in training, and their spread, which is 0 for a constant."""
    scaling = getattr(agent, "world_model", agent).scaling
    scaled = (tf.fill(scaling.shapes[field.key], value) for value in (0.0, 1.0))
    # A model-free agent scales a stack of frames, which ends with the newest.
    middle, above = (scaling[field.key].invert(x).numpy()[-field.shape[0] :] for x in scaled)
    return middle, np.where(above - middle > 4 * np.spacing(np.abs(middle)), above - middle, 0)


def _observation(agent: Any, field: Field, rng: np.random.Generator) -> np.ndarray:
    """Readings are spread as in training, since their space may not say where they lie. Some may be missing."""
    space = copy.deepcopy(field.space)
    if field.shape.kind != "vector" or not isinstance(space, Box):
        space.seed(int(rng.integers(2**31)))
        return np.asarray(space.sample(), space.dtype)
    missing = field.shape.gaps & (rng.random(field.shape) < 0.2)
    return np.where(missing, np.nan, rng.normal(*usual_readings(agent, field))).reshape(space.shape).astype(space.dtype)
