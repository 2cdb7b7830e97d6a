"""Acting by MPPI in the world model, as TD-MPC2 does (Hansen et al. 2024, arXiv 2310.16828).

A plan is a distribution over the next H actions: probabilities for their discrete parts, and a normal for the rest.
Each round draws candidates from it, adds some from the learner's policy, and fits the plan to the best of them.

score = r1 + g1 * (r2 + ... g[H-1] * (r[H] + g[H] * v[H]))

The model steps to its expected latents. With random ones, the search would choose the candidates that were lucky.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from dreamer.behaviors.base import Behavior, Mode, Replayed, Setup
from dreamer.behaviors.policies import ActionDistribution, Normal
from dreamer.behaviors.settings import PlannerSettings
from dreamer.common.errors import UserError
from dreamer.trajectory import Experience, Tensors

Reward = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # features [M, F], the action [M, A] that led to them -> [M]


class Plan(NamedTuple):
    """For each of H steps and N environments."""

    mean: tf.Tensor  # [H, N, A]. The mean of a one-hot group is its probabilities.
    std: tf.Tensor  # [H, N, A]. Only its continuous entries are used.


class Planner(Behavior):
    """Wraps a learner, which learns as usual. It has no weights of its own, and its memory is the rest of its plan."""

    Settings = PlannerSettings
    settings: PlannerSettings
    unprefixed = ("inner",)

    def __init__(self, setup: Setup, inner: Behavior) -> None:
        super().__init__(setup)
        if inner.memory_size:
            raise UserError("The planner cannot take proposals from a learner that has a memory.")
        self.inner, self.counts_arrival_reward = inner, inner.counts_arrival_reward
        self.memory_size = (self.settings.horizon - 1) * setup.actions
        self.reward: Reward | None = (
            None  # If set, it replaces the model's reward, and the learner's value is not used.
        )

    def act_with_memory(
        self, observation: tf.Tensor, memory: tf.Tensor, mode: Mode, noise: tf.random.Generator
    ) -> tuple[tf.Tensor, tf.Tensor, Tensors]:
        settings, count, actions = self.settings, observation.shape[0], self.setup.actions
        # A mean of 0, as at an episode's start and in the new last step, is uniform over discrete choices.
        mean = tf.pad(tf.reshape(memory, (count, settings.horizon - 1, actions)), [[0, 0], [0, 1], [0, 0]])
        mean = tf.transpose(mean, (1, 0, 2))
        plan = Plan(mean, tf.fill(mean.shape, settings.max_std))
        (plan,) = tf.while_loop(
            lambda _: True,
            lambda plan: (self.improve(plan, observation, noise),),
            (plan,),
            maximum_iterations=settings.rounds,
            parallel_iterations=1,
        )
        first = self._distribution(Plan(plan.mean[0], plan.std[0]), observation)
        action = tf.clip_by_value(first.mode() if mode == "eval" else first.sample(noise), -1.0, 1.0)
        return action, tf.reshape(tf.transpose(plan.mean[1:], (1, 0, 2)), (count, self.memory_size)), {}

    def improve(self, plan: Plan, features: tf.Tensor, noise: tf.random.Generator) -> Plan:
        """One round: the mean and spread of the elites, weighted by softmax(temperature * score)."""
        settings = self.settings
        actions, scores = self.candidates(plan, features, noise)
        best, indices = tf.math.top_k(scores, settings.elites)
        weights = tf.einsum(
            "ne,nes->ns", tf.nn.softmax(settings.temperature * best), tf.one_hot(indices, settings.samples)
        )
        mean = tf.einsum("ns,hnsa->hna", weights, actions)
        std = tf.sqrt(tf.einsum("ns,hnsa->hna", weights, (actions - mean[:, :, None]) ** 2))
        return Plan(mean, tf.clip_by_value(std, settings.min_std, settings.max_std))

    def candidates(self, plan: Plan, features: tf.Tensor, noise: tf.random.Generator) -> tuple[tf.Tensor, tf.Tensor]:
        """S action sequences [H, N, S, A] for each of the `features` [N, F], and their scores [N, S]."""
        settings, model, count = self.settings, self.setup.model, features.shape[0]
        assert model is not None

        def step(last: tuple, row: Plan) -> tuple:
            action = self._draw(row, tf.reshape(last[0], (count, settings.samples, -1)), noise)
            return *model.step(last[0], action, None), action

        start = tf.repeat(features, settings.samples, 0)
        blank = tf.zeros(start.shape[:1])
        before = (start, blank, blank, tf.zeros((start.shape[0], self.setup.actions)))
        states, reward, discount, actions = tf.scan(step, plan, before, parallel_iterations=1)
        if self.reward:
            flat = (tf.reshape(x, (-1, x.shape[-1])) for x in (states, actions))
            last = (reward := tf.reshape(self.reward(*flat), reward.shape))[-1]
        elif self.counts_arrival_reward:  # The value holds the last reward and discount already.
            last = self.inner.value(states[-1])
        else:
            last = reward[-1] + discount[-1] * self.inner.value(states[-1])
        terms = tf.concat([reward[:-1], last[None]], 0) * tf.math.cumprod(discount, 0, exclusive=True)
        shape = (count, settings.samples)
        return tf.reshape(actions, (settings.horizon, *shape, -1)), tf.reshape(tf.reduce_sum(terms, 0), shape)

    def value(self, observation: Any) -> tf.Tensor:
        return self.inner.value(observation)

    def update_with_replay(self, experience: Experience, replayed: Replayed) -> tuple[Tensors, tf.Tensor | None]:
        return self.inner.update_with_replay(experience, replayed)

    def return_quantiles(self, observation: Any) -> tf.Tensor | None:
        return self.inner.return_quantiles(observation)

    def _draw(self, row: Plan, features: tf.Tensor, noise: tf.random.Generator) -> tf.Tensor:
        """Actions [N * S, A] for features [N, S, F]. The first `proposals` of each S come from the learner's policy."""
        count, proposals = features.shape[0], self.settings.proposals
        rows = Plan(*(tf.repeat(x[:, None], self.settings.samples - proposals, 1) for x in row))
        actions = tf.clip_by_value(self._distribution(rows, features[:, proposals:]).sample(noise), -1.0, 1.0)
        if proposals:
            flat = tf.reshape(features[:, :proposals], (count * proposals, -1))
            proposed = self.inner.act_with_memory(flat, tf.zeros((count * proposals, 0)), "train", noise)[0]
            actions = tf.concat([tf.reshape(proposed, (count, proposals, -1)), actions], 1)
        return tf.reshape(actions, (-1, self.setup.actions))

    def _distribution(self, row: Plan, features: tf.Tensor) -> ActionDistribution:
        """Every legal choice keeps a small chance, as continuous actions keep `min_std`."""
        logits = sum(self.setup.layout.choices)
        stats = [tf.math.log(row.mean[..., :logits] + self.settings.min_chance), row.mean[..., logits:]]
        stats = tf.concat([*stats, row.std[..., logits:]], -1)
        legal = self.setup.legal(features)
        return ActionDistribution(self.setup.layout, stats, legal, lambda stats: Normal(*tf.split(stats, 2, -1)))
