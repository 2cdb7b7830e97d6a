"""Behaviour cloning with the agent's own networks, which benchmark_logs.py compares offline learning with."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer import Config, Dataset
from dreamer.behaviors.actor_critic import ActorCritic
from dreamer.behaviors.settings import ActorCriticSettings
from dreamer.nets import Context, Mlp, Optimizer
from dreamer.trajectory import Experience, Tensors


class Cloning(ActorCritic):
    """The actor learns the logged actions from the world model's features, and nothing is imagined."""

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        assert experience.replayed
        real = experience.replayed.trajectory
        with self.actor_opt.tape() as tape:
            loss = -tf.reduce_mean(real.weight[1:] * self.distribution(real.observation[:-1]).log_prob(real.action[1:]))
        return self.actor_opt.step(tape, loss), tf.zeros_like(real.reward[1:])


def cloned_from_readings(logs: Dataset, config: Config, updates: int = 10_000) -> Callable[[Any, Any], tuple[Any, Any]]:
    """A network of the actor's size that learns the logged actions from the readings alone, by squared error."""
    episodes = list(logs.split()[0].episodes())
    readings = np.concatenate([rows["state"][:-1] for rows in episodes], dtype=np.float32)
    actions, mean, scale = np.concatenate([rows["action"][1:] for rows in episodes]), readings.mean(0), readings.std(0)
    context, settings = Context(config.seed), ActorCriticSettings.of(config)
    network = Mlp.of(context, settings.actor, readings.shape[1], actions.shape[1])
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
