"""Acting by Gumbel search in the world model, with the learner's policy and value at every node.

The tree assumes that an action has one outcome, so the model steps to its expected latents.
"""

import math

import tensorflow as tf

from dreamer.acting.base import Acting
from dreamer.acting.gumbel import Node, gumbel_search
from dreamer.acting.settings import SearchSettings
from dreamer.behaviors import Behavior, Mode, Setup
from dreamer.behaviors.combinations import MAX_COMBINATIONS, all_actions, has_all
from dreamer.behaviors.policies import only_legal
from dreamer.common.errors import UserError
from dreamer.trajectory import Carry, Tensors

# The search stretches the values at a node over at least 5 logits. Smaller differences than this are taken for noise.
LEAST_SPREAD = 0.1
SIMULATIONS_PER_CANDIDATE = 4
GREEDY_SHARE = 0.5  # Of the prior of a learner whose policy is no distribution. The rest is uniform.


class Search(Acting):
    """Several discrete parts are searched as one choice among their combinations."""

    Settings = SearchSettings
    settings: SearchSettings
    needs_model = True

    def __init__(self, setup: Setup, learner: Behavior) -> None:
        super().__init__(setup, learner)
        if setup.layout.dims or math.prod(setup.layout.choices) > MAX_COMBINATIONS:
            raise UserError(f"Search needs discrete actions with at most {MAX_COMBINATIONS:,} combinations. Use MPPI.")
        self._actions = all_actions(setup.layout)

    def act(
        self, carry: Carry, memory: tf.Tensor, mode: Mode, noise: tf.random.Generator
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
        """Collecting draws the Gumbel noise that samples the policy. Evaluation goes without it."""
        model, settings = self.setup.model, self.settings
        assert model is not None

        def expand(carry: Carry, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, Node]:
            carry, reward, discount = model.step(carry, tf.gather(self._actions, action), None)
            node = self._node(carry, noise)
            if self.learner.counts_arrival_reward:  # A node's value must be that of what follows it.
                discount = tf.maximum(discount, 1e-3)
                node = node._replace(value=(node.value - reward) / discount)
            return reward, discount, node

        root = self._node(carry, noise)
        gumbel = tf.zeros_like(root.logits)
        if mode == "train":
            gumbel = -tf.math.log(-tf.math.log(noise.uniform(gumbel.shape, 1e-20, 1.0)))
        legal = self._legal(carry.features)
        candidates = max(2, settings.simulations // SIMULATIONS_PER_CANDIDATE)
        found = gumbel_search(root, expand, gumbel, legal, settings.simulations, candidates, LEAST_SPREAD)
        return tf.gather(self._actions, found.action), memory, {}

    def _node(self, carry: Carry, noise: tf.random.Generator) -> Node:
        if policy := self.learner.distribution(carry.features):
            log_probs = tf.concat([part.log_probs() for part in policy.discrete], -1)
            logits = tf.matmul(log_probs, self._actions, transpose_b=True)
        else:
            greedy = has_all(self.learner.act(carry.features, "eval", noise)[0], self._actions)
            logits = tf.math.log(GREEDY_SHARE * tf.cast(greedy, tf.float32) + (1 - GREEDY_SHARE) / len(self._actions))
        return Node(carry, only_legal(logits, self._legal(carry.features)), self.learner.value(carry.features))

    def _legal(self, features: tf.Tensor) -> tf.Tensor | None:
        mask = self.setup.legal(features)
        return None if mask is None else has_all(mask, self._actions)
