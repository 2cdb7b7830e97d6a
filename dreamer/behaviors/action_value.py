"""The critic of continuous actions that DDPG and QT-Opt share."""

from typing import Any

import tensorflow as tf

from dreamer.behaviors.base import Setup
from dreamer.behaviors.settings import LearnerSettings
from dreamer.nets import Dense, Mlp, Module
from dreamer.nets.layers import Activated


class ActionValue(Module):
    """The action enters after the encoder, so that many actions can be scored on one embedding."""

    def __init__(self, setup: Setup, settings: LearnerSettings) -> None:
        self.encoder = setup.encoder()
        self.state = Dense(setup.context, self.encoder.size, settings.units)
        self.action = Dense(setup.context, setup.actions, settings.units)
        # The first hidden layer is the sum of those two, and the norm `first` skips it.
        norm = "none" if settings.norm == "first" else settings.norm
        self.first = Activated(setup.context, settings.units, settings.join_act, norm)
        widths = [settings.units] * (settings.layers - 1)
        self.mlp = Mlp(setup.context, settings.units, widths, 1, norm=norm, output_scale=0.01, act=settings.act)

    def __call__(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        return self.score(self.embed(observation), action)

    def embed(self, observation: Any) -> tf.Tensor:
        return self.state(self.encoder(observation))

    def score(self, embedding: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        """Q [...] of actions [..., A]. The embedding is broadcast against them."""
        return tf.squeeze(self.mlp(self.first.activate(embedding + self.action(action))), -1)
