"""Maximum a posteriori policy optimisation: its networks and its critic. See mpo_losses.py for the policy's loss."""

import math
from typing import Any

import tensorflow as tf

from dreamer.behaviors.base import Behavior, Mode, Setup
from dreamer.behaviors.mpo_losses import Duals, continuous_loss, discrete_loss
from dreamer.behaviors.returns import lambda_returns, without_advantage
from dreamer.nets import Mlp, Module, Optimizer
from dreamer.nets.distributions import most_likely, sample_one_hot, tfd
from dreamer.nets.minibatches import flatten_time
from dreamer.trajectory import Experience, Tensors, Trajectory

START_STD = 0.7


def network(setup: Setup, inputs: int, outputs: int) -> Mlp:
    config = setup.config.mpo
    return Mlp(setup.context, inputs, [config.units] * config.layers, outputs, norm=True, output_scale=0.01)


class Actor(Module):
    """A categorical, or a normal whose samples are clipped only where they are used."""

    def __init__(self, setup: Setup) -> None:
        self._discrete, self._min_std = setup.discrete, setup.config.mpo.min_std
        self.encoder = setup.encoder()
        self.mlp = network(setup, self.encoder.size, setup.actions * (1 if setup.discrete else 2))

    def __call__(self, observation: Any) -> Any:
        stats = self.mlp(self.encoder(observation))
        if self._discrete:
            return tfd.OneHotCategorical(stats)
        mean, scale = tf.split(stats, 2, -1)
        return tfd.Normal(mean, START_STD * tf.nn.softplus(scale) / math.log(2) + self._min_std)


class Critic(Module):
    """Q(s, a) = V(s) + A(s, a), with A(s, a) = slopes(s) . (phi(a) - E_policy[phi]).

    One action barely moves the value, and is lost among a network's inputs. So it multiplies the outputs instead.
    """

    def __init__(self, setup: Setup) -> None:
        self.encoder = setup.encoder()
        self.value = network(setup, self.encoder.size, 1)
        self.slopes = network(setup, self.encoder.size, setup.actions * (1 if setup.discrete else 2))

    def __call__(self, observation: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """V [...] and the slopes [..., size of phi]."""
        x = self.encoder(observation)
        return tf.squeeze(self.value(x), -1), self.slopes(x)


def phi(action: tf.Tensor) -> tf.Tensor:
    """What a diagonal normal can change about continuous actions. For discrete ones, phi is the one-hot action."""
    action = tf.clip_by_value(action, -1.0, 1.0)
    return tf.concat([action, action**2], -1)


class Mpo(Behavior):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        context, self.config = setup.context, setup.config.mpo
        self.actor, self.target_actor = Actor(setup), Actor(setup)
        self.critic, self.target_critic = Critic(setup), Critic(setup)
        self.target_actor.follow(self.actor)
        self.target_critic.follow(self.critic)
        per_dimension = {"alpha_mean": [1.0] * setup.actions, "alpha_std": [10.0] * setup.actions}
        others = {"alpha": 1.0} if setup.discrete else {"penalty_temperature": 1.0, **per_dimension}
        self.duals = Duals({"temperature": -1.0, **others})
        self.actor_opt = Optimizer(context, "mpo_actor", self.actor, self.config.actor_opt)
        self.critic_opt = Optimizer(context, "mpo_critic", self.critic, self.config.critic_opt)
        unclipped = {"lr": self.config.dual_lr, "eps": 1e-8, "clip": 1e30, "wd": 0.0}
        self.dual_opt = Optimizer(context, "mpo_dual", self.duals, unclipped)
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        policy = self.target_actor(observation)
        if self.setup.discrete and mode == "eval":
            return most_likely(policy.logits), {}
        if self.setup.discrete:
            return sample_one_hot(tf.nn.softmax(policy.logits), noise.uniform(tf.shape(policy.logits)[:-1])), {}
        action = policy.loc if mode == "eval" else _samples(policy, 1, noise)[0]
        return tf.clip_by_value(action, -1.0, 1.0), {}

    def value(self, observation: Any) -> tf.Tensor:
        return self.critic(observation)[0] / self.config.reward_scale

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        trajectory = experience(lambda observation: self.act(observation, "train", self.setup.context.noise))
        metrics, errors = self._update_critic(trajectory)
        metrics |= self._update_actor(trajectory)
        self.target_critic.follow(self.critic, self.config.target_rate)
        due = self.updates.assign_add(1) % self.config.policy_every == 0
        self.target_actor.follow(self.actor, tf.cast(due, tf.float32))
        return metrics, errors

    def _update_critic(self, trajectory: Trajectory) -> tuple[Tensors, tf.Tensor]:
        """Fit V to R, the target policy's lambda-return, and A to what the action taken adds to the target V."""
        config, observation, taken = self.config, trajectory.observation, trajectory.action[1:]
        policy = self.target_actor(observation)
        if self.setup.discrete:
            centred = taken - tf.nn.softmax(policy.logits)[:-1]
        else:
            samples = _samples(policy, config.samples, self.setup.context.noise)
            centred = phi(taken) - tf.reduce_mean(phi(samples), 0)[:-1]

        def evaluate(critic: Critic) -> tuple[tf.Tensor, tf.Tensor]:
            """V [T + 1, N], and A [T, N] of the action taken."""
            value, slopes = critic(observation)
            return value, tf.reduce_sum(slopes[:-1] * centred, -1)

        slow_value, slow_advantage = evaluate(self.target_critic)
        scaled = trajectory._replace(reward=config.reward_scale * trajectory.reward)
        returns = lambda_returns(without_advantage(scaled, slow_advantage), slow_value, lambda_=config.trace)
        with self.critic_opt.tape() as tape:
            value, advantage = evaluate(self.critic)
            value_error = returns - value[:-1]
            advantage_error = returns + slow_advantage - slow_value[:-1] - advantage
            loss = 0.5 * tf.reduce_mean(trajectory.weight[1:] * (value_error**2 + advantage_error**2))
        metrics = self.critic_opt.step(tape, loss) | {"mpo_value": tf.reduce_mean(value) / config.reward_scale}
        return metrics, returns + slow_advantage - value[:-1] - advantage

    def _update_actor(self, trajectory: Trajectory) -> Tensors:
        """The E-step and M-step. Scores differ from Q by a constant per state, which neither notices."""
        config, noise = self.config, self.setup.context.noise
        total = trajectory.weight[1:].shape.num_elements()
        chosen = tf.argsort(noise.uniform((total,)))[: config.states]
        rows = flatten_time((trajectory.observation, trajectory.weight[1:]))
        observation, weight = tf.nest.map_structure(lambda x: tf.gather(x, chosen), rows)
        weight = tf.math.divide_no_nan(weight, tf.reduce_mean(weight))
        target = self.target_actor(observation)
        _, slopes = self.target_critic(observation)
        with self.actor_opt.tape() as actor_tape, self.dual_opt.tape() as dual_tape:
            online = self.actor(observation)
            if self.setup.discrete:
                loss, metrics = discrete_loss(online, target, slopes, weight, self.duals, config)
            else:
                actions = _samples(target, config.samples, noise)
                scores = tf.reduce_sum(slopes * phi(actions), -1)
                loss, metrics = continuous_loss(online, target, actions, scores, weight, self.duals, config)
        metrics |= self.actor_opt.step(actor_tape, loss) | self.dual_opt.step(dual_tape, loss)
        self.duals.clamp()
        return metrics | self.duals.metrics()


def _samples(normal: Any, count: int, noise: tf.random.Generator) -> tf.Tensor:
    return normal.loc + normal.scale * noise.normal(tf.concat([[count], tf.shape(normal.loc)], 0))
