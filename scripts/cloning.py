"""Behaviour cloning with the agent's own networks, which benchmark_logs.py compares offline learning with."""

import tensorflow as tf

from dreamer.behaviors.actor_critic import ActorCritic
from dreamer.trajectory import Experience, Tensors


class Cloning(ActorCritic):
    """The actor learns the logged actions from the world model's features, and nothing is imagined."""

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        assert experience.replayed
        real = experience.replayed.trajectory
        with self.actor_opt.tape() as tape:
            loss = -tf.reduce_mean(real.weight[1:] * self.distribution(real.observation[:-1]).log_prob(real.action[1:]))
        return self.actor_opt.step(tape, loss), tf.zeros_like(real.reward[1:])
