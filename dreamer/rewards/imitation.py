"""Rewards from a discriminator that tells demonstrations from the agent's own transitions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from dreamer.backend.replicas import all_values, batch_mean
from dreamer.nets import Context, Mlp, Module, Optimizer
from dreamer.nets.minibatches import flatten_time, in_minibatches
from dreamer.nets.transforms import Standardize
from dreamer.rewards.settings import DiscriminatorSettings
from dreamer.trajectory import Tensors, Trajectory

LogProb = Callable[[Any, tf.Tensor], tf.Tensor]  # observation, action -> log pi(action | observation)


class Steps(NamedTuple):
    """Transitions. They have no reward, so the task's cannot leak into what is learned."""

    observation: Any
    action: tf.Tensor
    following: Any
    discount: tf.Tensor
    weight: tf.Tensor
    log_prob: tf.Tensor  # Under the current policy, whoever acted.


def discriminator_loss(expert: tf.Tensor, agent: tf.Tensor, expert_weight: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """The average of -log D on demonstrations and -log(1 - D) on the agent's steps, for logits of D."""
    return 0.5 * (_mean(tf.nn.softplus(-expert), expert_weight) + _mean(tf.nn.softplus(agent), weight))


class Scorer(Module):
    """One number for an observation and, if `actions` is not 0, an action."""

    def __init__(self, context: Context, settings: DiscriminatorSettings, encoder: Any, actions: int = 0) -> None:
        self.encoder = encoder
        self.mlp = Mlp.of(context, settings, encoder.size + actions, 1)

    def __call__(self, observation: Any, action: tf.Tensor | None = None) -> tf.Tensor:
        x = self.encoder(observation)
        return tf.squeeze(self.mlp(x if action is None else tf.concat([x, tf.cast(action, x.dtype)], -1)), -1)


class Imitation(Module):
    """Subclasses make their networks in `networks`, and give the discriminator's `logit` and the `reward`."""

    Settings = DiscriminatorSettings

    def __init__(
        self,
        context: Context,
        settings: DiscriminatorSettings,
        encoder: Callable[[], Any],
        actions: int,
        log_prob: LogProb,
    ) -> None:
        self._context, self._settings, self._log_prob = context, settings, log_prob
        self.networks(lambda with_action: Scorer(context, settings, encoder(), actions if with_action else 0))
        self.scaling = Standardize(context, center=False, min_rate=0.01)
        self.opt = Optimizer(context, "discriminator", self, settings.opt)

    def networks(self, scorer: Callable[[bool], Scorer]) -> None:
        raise NotImplementedError

    def logit(self, steps: Steps) -> tf.Tensor:
        raise NotImplementedError

    def reward(self, steps: Steps) -> tf.Tensor:
        raise NotImplementedError

    def update(self, agent: Trajectory, expert: Trajectory) -> Tensors:
        pairs = flatten_time((self.steps(expert), self.steps(agent)))
        return in_minibatches(self._step, pairs, self._settings.epochs, self._settings.minibatches, self._context.noise)

    def rewarded(self, trajectory: Trajectory) -> Trajectory:
        """The trajectory with the discriminator's rewards in place of the task's."""
        reward = self.reward(self.steps(trajectory)) * tf.sign(trajectory.weight[1:])
        self.scaling.adapt(all_values(reward))
        return trajectory._replace(reward=tf.pad(self.scaling(reward), [[1, 0], [0, 0]]))

    def steps(self, trajectory: Trajectory) -> Steps:
        observation = tf.nest.map_structure(lambda x: x[:-1], trajectory.observation)
        following = tf.nest.map_structure(lambda x: x[1:], trajectory.observation)
        action, discount, weight = trajectory.action[1:], trajectory.discount[1:], trajectory.weight[1:]
        return Steps(observation, action, following, discount, weight, self._log_prob(observation, action))

    def _step(self, pair: tuple[Steps, Steps]) -> Tensors:
        expert, agent = map(self._blurred, pair) if self._settings.noise else pair
        with self.opt.tape() as tape:
            on_expert, on_agent = self.logit(expert), self.logit(agent)
            loss = discriminator_loss(on_expert, on_agent, expert.weight, agent.weight)
        return self.opt.step(tape, loss) | {
            "discriminator_on_demos": _mean(tf.sigmoid(on_expert), expert.weight),
            "discriminator_on_agent": _mean(tf.sigmoid(on_agent), agent.weight),
        }

    def _blurred(self, steps: Steps) -> Steps:
        """Instance noise (Sonderby et al. 2017, arXiv 1610.04490). A state and the next one get the same."""

        def draw(x: tf.Tensor) -> tf.Tensor:
            return self._settings.noise * self._context.noise.normal(x.shape)

        shift = tf.nest.map_structure(draw, steps.observation)
        observation, following = (tf.nest.map_structure(tf.add, x, shift) for x in (steps.observation, steps.following))
        return steps._replace(observation=observation, following=following, action=steps.action + draw(steps.action))


class Gail(Imitation):
    """Ho and Ermon 2016, arXiv 1606.03476. The reward is positive, so it also pays for staying alive."""

    def networks(self, scorer: Callable[[bool], Scorer]) -> None:
        self.discriminator = scorer(True)

    def logit(self, steps: Steps) -> tf.Tensor:
        return self.discriminator(steps.observation, steps.action)

    def reward(self, steps: Steps) -> tf.Tensor:
        """-log(1 - D)"""
        return tf.nn.softplus(self.logit(steps))


class Airl(Imitation):
    """Fu et al. 2018, arXiv 1710.11248: D = exp(f) / (exp(f) + pi), with a reward g and a shaping term h in f."""

    def networks(self, scorer: Callable[[bool], Scorer]) -> None:
        self.g, self.h = scorer(False), scorer(False)

    def logit(self, steps: Steps) -> tf.Tensor:
        return self.f(steps) - steps.log_prob

    def reward(self, steps: Steps) -> tf.Tensor:
        """log D - log(1 - D), or f alone."""
        return self.logit(steps) if self._settings.pay_entropy else self.f(steps)

    def f(self, steps: Steps) -> tf.Tensor:
        """g(s) + gamma * h(s') - h(s)"""
        return self.g(steps.observation) + steps.discount * self.h(steps.following) - self.h(steps.observation)


def _mean(x: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(tf.reduce_mean(weight * x), batch_mean(weight))
