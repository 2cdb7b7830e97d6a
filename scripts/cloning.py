"""Behaviour cloning with the agent's own networks, which benchmark_logs.py compares offline learning with."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer import Config, Dataset
from dreamer.behaviors.settings import ActorCriticSettings
from dreamer.nets import Context, Mlp, Optimizer


def cloned(logs: Dataset, config: Config, updates: int = 10_000) -> Callable[[Any, Any], tuple[Any, Any]]:
    """The encoder's and the actor's layers learn the logged actions from the readings, by squared error."""
    episodes = list(logs.split()[0].episodes())
    readings = np.concatenate([rows["state"][:-1] for rows in episodes], dtype=np.float32)
    actions, mean, scale = np.concatenate([rows["action"][1:] for rows in episodes]), readings.mean(0), readings.std(0)
    context, settings = Context(config.seed), ActorCriticSettings.of(config)
    actor = settings.actor
    widths = [*config.encoder.mlp_layers, *[actor.units] * actor.layers]
    network = Mlp(context, readings.shape[1], widths, actions.shape[1], act=actor.act, norm=actor.norm)
    optimizer = Optimizer(context, "cloning", network, settings.actor_opt)
    act = tf.function(lambda x: network((x - mean) / (scale + 1e-6)))

    @tf.function
    def update(x: tf.Tensor, action: tf.Tensor) -> None:
        with optimizer.tape() as tape:
            loss = tf.reduce_mean((act(x) - action) ** 2)
        optimizer.step(tape, loss)

    for rows in context.random.integers(len(readings), size=(updates, 256)):
        update(readings[rows], actions[rows])
    return lambda observation, _: (logs.spaces.action.decode(act(np.array([observation], np.float32))[0].numpy()), None)
