"""A copy of a trained agent that acts in another way, and may plan for a reward of the user's."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.acting.mppi import Reward
from dreamer.agents.base import Agent
from dreamer.common.errors import UserError
from dreamer.config.groups import GROUPS
from dreamer.config.loading import changed_config
from dreamer.run.build import build_agent
from dreamer.world_model import WorldModel

OwnReward = Callable[[dict[str, np.ndarray], np.ndarray], Any]  # observations [M, ...], actions [M, A] -> [M]
# No value stands for what follows the horizon, and the policy pursues another goal, so the search has to do more.
FOR_OWN_REWARD = {"horizon": 20, "rounds": 4, "samples": 128, "proposals": 0, "elites": 16}


def acting_copy(agent: Agent, acting: str, settings: Mapping[str, Any], **changes: Any) -> Any:
    """`settings` are those in the section that has the name of the way of `acting`."""
    if agent.config.agent != "dreamer":
        raise UserError("This agent is model-free, so it cannot plan.")
    changes |= {"acting": acting, **{f"{acting}.{name}": value for name, value in settings.items()}}
    copy = build_agent(changed_config(agent.config, changes, GROUPS[acting]), agent.spaces)
    ours = copy.variables()
    for name, variable in agent.variables().items():
        ours[name].assign(variable)
    copy.exploring = False
    return copy


def planning_copy(agent: Agent, reward: OwnReward | None, settings: Mapping[str, Any]) -> Agent:
    if reward is None:
        return acting_copy(agent, "mppi", settings)
    copy = acting_copy(agent, "mppi", {**FOR_OWN_REWARD, **settings}, xla="false")  # XLA cannot call back into Python.
    copy.acting["task"].reward = _on_features(reward, copy.world_model, agent.spaces.action.size)
    return copy


def _on_features(reward: OwnReward, model: WorldModel, actions: int) -> Reward:
    """The user's NumPy function as a step of the graph, which gives it the decoder's predictions."""

    def call(observations: dict[str, np.ndarray], action: np.ndarray) -> np.ndarray:
        values = np.asarray(reward(observations, action), np.float32)
        if values.shape != action.shape[:1]:
            raise UserError(f"reward got {len(action)} steps, and must return one number for each, not {values.shape}.")
        return values

    def on_features(features: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        decoded = model.decode(features)

        def flat(action: np.ndarray, *values: np.ndarray) -> np.ndarray:
            return call(dict(zip(decoded, values, strict=True)), action)

        return tf.numpy_function(flat, [action, *decoded.values()], tf.float32)

    # Inside the graph, the function's errors would come wrapped in TensorFlow's. So it is tried once outside.
    decoded = model.decode(tf.zeros((2, model.size), model.context.dtype))
    call({key: value.numpy() for key, value in decoded.items()}, np.zeros((2, actions), np.float32))
    return on_features
