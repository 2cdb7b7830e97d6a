"""Acting by MPPI in the world model, as TD-MPC2 does (Hansen et al. 2024, arXiv 2310.16828).

A plan is a distribution over the next H actions: probabilities for their discrete parts, and a normal for the rest.
Each round draws candidates from it, adds some from the learner's policy, and fits the plan to the best of them.

score = r1 + g1 * (r2 + ... g[H-1] * (r[H] + g[H] * v[H]))

The model steps to its expected latents. With random ones, the search would choose the candidates that were lucky.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from dreamer.acting.base import Acting
from dreamer.acting.settings import MppiSettings
from dreamer.behaviors import Behavior, Mode, Setup
from dreamer.behaviors.policies import ActionDistribution, Normal
from dreamer.nets.nests import repeated
from dreamer.trajectory import Carry, Tensors

Reward = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # features [M, F], the action [M, A] that led to them -> [M]


class Plan(NamedTuple):
    """For each of H steps and N environments."""

    mean: tf.Tensor  # [H, N, A]. The mean of a one-hot group is its probabilities.
    std: tf.Tensor  # [H, N, A]. Only its continuous entries are used.


class Mppi(Acting):
    """Its memory is the rest of its plan."""

    Settings = MppiSettings
    settings: MppiSettings
    needs_model = True
    reward: Reward | None = None  # If set, it replaces the model's reward, and the learner's value is not used.

    def __init__(self, setup: Setup, learner: Behavior) -> None:
        super().__init__(setup, learner)
        self.memory_size = (self.settings.horizon - 1) * setup.actions

    def act(
        self, carry: Carry, memory: tf.Tensor, mode: Mode, noise: tf.random.Generator
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
        settings, count, actions = self.settings, memory.shape[0], self.setup.actions
        # A mean of 0, as at an episode's start and in the new last step, is uniform over discrete choices.
        mean = tf.pad(tf.reshape(memory, (count, settings.horizon - 1, actions)), [[0, 0], [0, 1], [0, 0]])
        mean = tf.transpose(mean, (1, 0, 2))
        plan = Plan(mean, tf.fill(mean.shape, settings.max_std))
        (plan,) = tf.while_loop(
            lambda _: True,
            lambda plan: (self.improve(plan, carry, noise),),
            (plan,),
            maximum_iterations=settings.rounds,
            parallel_iterations=1,
        )
        first = self._distribution(Plan(plan.mean[0], plan.std[0]), carry.features)
        action = tf.clip_by_value(first.mode() if mode == "eval" else first.sample(noise), -1.0, 1.0)
        return action, tf.reshape(tf.transpose(plan.mean[1:], (1, 0, 2)), (count, self.memory_size)), {}

    def improve(self, plan: Plan, carry: Carry, noise: tf.random.Generator) -> Plan:
        """One round: the mean and spread of the elites, weighted by softmax(temperature * score)."""
        settings = self.settings
        actions, scores = self.candidates(plan, carry, noise)
        best, indices = tf.math.top_k(scores, settings.elites)
        weights = tf.einsum(
            "ne,nes->ns", tf.nn.softmax(settings.temperature * best), tf.one_hot(indices, settings.samples)
        )
        mean = tf.einsum("ns,hnsa->hna", weights, actions)
        std = tf.sqrt(tf.einsum("ns,hnsa->hna", weights, (actions - mean[:, :, None]) ** 2))
        return Plan(mean, tf.clip_by_value(std, settings.min_std, settings.max_std))

    def candidates(self, plan: Plan, carry: Carry, noise: tf.random.Generator) -> tuple[tf.Tensor, tf.Tensor]:
        """S action sequences [H, N, S, A] for each of the N carries, and their scores [N, S]."""
        settings, model, count = self.settings, self.setup.model, carry.features.shape[0]
        assert model is not None

        def step(last: tuple, row: Plan) -> tuple:
            action = self._draw(row, tf.reshape(last[0].features, (count, settings.samples, -1)), noise)
            return *model.step(last[0], action, None), action

        blank = tf.zeros(count * settings.samples)
        before = (repeated(carry, settings.samples), blank, blank, tf.zeros((*blank.shape, self.setup.actions)))
        (states, _), reward, discount, actions = tf.scan(step, plan, before, parallel_iterations=1)
        if self.reward:
            flat = (tf.reshape(x, (-1, x.shape[-1])) for x in (states, actions))
            last = (reward := tf.reshape(self.reward(*flat), reward.shape))[-1]
        elif self.learner.counts_arrival_reward:  # The value holds the last reward and discount already.
            last = self.learner.value(states[-1])
        else:
            last = reward[-1] + discount[-1] * self.learner.value(states[-1])
        terms = tf.concat([reward[:-1], last[None]], 0) * tf.math.cumprod(discount, 0, exclusive=True)
        shape = (count, settings.samples)
        return tf.reshape(actions, (settings.horizon, *shape, -1)), tf.reshape(tf.reduce_sum(terms, 0), shape)

    def _draw(self, row: Plan, features: tf.Tensor, noise: tf.random.Generator) -> tf.Tensor:
        """Actions [N * S, A] for features [N, S, F]. The first `proposals` of each S come from the learner's policy."""
        count, proposals = features.shape[0], self.settings.proposals
        rows = Plan(*(tf.repeat(x[:, None], self.settings.samples - proposals, 1) for x in row))
        actions = tf.clip_by_value(self._distribution(rows, features[:, proposals:]).sample(noise), -1.0, 1.0)
        if proposals:
            flat = tf.reshape(features[:, :proposals], (count * proposals, -1))
            proposed = self.learner.act(flat, "train", noise)[0]
            actions = tf.concat([tf.reshape(proposed, (count, proposals, -1)), actions], 1)
        return tf.reshape(actions, (-1, self.setup.actions))

    def _distribution(self, row: Plan, features: tf.Tensor) -> ActionDistribution:
        """Every legal choice keeps a small chance, as continuous actions keep `min_std`."""
        logits = sum(self.setup.layout.choices)
        stats = [tf.math.log(row.mean[..., :logits] + self.settings.min_chance), row.mean[..., logits:]]
        stats = tf.concat([*stats, row.std[..., logits:]], -1)
        legal = self.setup.legal(features)
        return ActionDistribution(self.setup.layout, stats, legal, lambda stats: Normal(*tf.split(stats, 2, -1)))
