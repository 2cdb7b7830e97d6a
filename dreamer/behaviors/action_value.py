"""The critic of continuous actions that DDPG and QT-Opt share."""

from typing import Any

import tensorflow as tf

from dreamer.behaviors.base import Setup
from dreamer.config import Config
from dreamer.nets import Dense, Mlp, Module


class ActionValue(Module):
    """The action enters after the encoder, so that many actions can be scored on one embedding."""

    def __init__(self, setup: Setup, config: Config) -> None:
        self.encoder = setup.encoder()
        self.state = Dense(setup.context, self.encoder.size, config.units)
        self.action = Dense(setup.context, setup.actions, config.units)
        self.mlp = Mlp(setup.context, config.units, [config.units] * (config.layers - 1), 1, output_scale=0.01)

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        return self.score(self.embed(observation), action)

    def embed(self, observation: Any) -> tf.Tensor:
        return self.state(self.encoder(observation))

    def score(self, embedding: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """Q [...] of actions [..., A]. The embedding is broadcast against them."""
        return tf.squeeze(self.mlp(tf.nn.relu(embedding + self.action(action))), -1)
