"""Maximum a posteriori policy optimisation: its networks and its critic. See mpo_losses.py for the policy's loss."""

import math
from typing import Any

import tensorflow as tf

from dreamer.backend.replicas import batch_mean, device_count
from dreamer.behaviors.base import ALL_ACTION_KINDS, Behavior, Mode, Setup
from dreamer.behaviors.mpo_losses import Duals, continuous_loss, discrete_loss
from dreamer.behaviors.policies import ActionDistribution, Normal
from dreamer.behaviors.returns import lambda_returns, without_advantage
from dreamer.behaviors.settings import LearnerSettings, MpoSettings
from dreamer.nets import Mlp, Module, Optimizer
from dreamer.nets.minibatches import flatten_time
from dreamer.nets.settings import OptimizerSettings
from dreamer.trajectory import Experience, Tensors, Trajectory

START_STD, OUTPUT_SCALE = 0.7, 0.01


class MpoActor(Module):
    """Its continuous samples are clipped only where they are used."""

    def __init__(self, setup: Setup, settings: MpoSettings) -> None:
        self._setup, self._min_std = setup, settings.min_std
        self.encoder, outputs = setup.encoder(), setup.layout.size + setup.layout.dims
        self.mlp = Mlp.of(setup.context, LearnerSettings.of(setup.config), self.encoder.size, outputs, OUTPUT_SCALE)

    def __call__(self, observation: Any) -> ActionDistribution:
        stats = self.mlp(self.encoder(observation))
        return ActionDistribution(self._setup.layout, stats, self._setup.legal(observation), self._normal)

    def _normal(self, stats: tf.Tensor) -> Normal:
        mean, scale = tf.split(stats, 2, -1)
        return Normal(mean, START_STD * tf.nn.softplus(scale) / math.log(2) + self._min_std)


class MpoCritic(Module):
    """Q(s, a) = V(s) + A(s, a), with A(s, a) = slopes(s) . (phi(a) - E_policy[phi]).

    phi(a) holds the one-hot choices, and each continuous value with its square. An action that entered as an input
    would be lost among the hundreds of features, since it barely moves the value. So it multiplies the outputs.
    """

    def __init__(self, setup: Setup, settings: LearnerSettings) -> None:
        self.encoder, size = setup.encoder(), setup.layout.size + setup.layout.dims
        self.value = Mlp.of(setup.context, settings, self.encoder.size, 1, OUTPUT_SCALE)
        self.slopes = Mlp.of(setup.context, settings, self.encoder.size, size, OUTPUT_SCALE)

    def __call__(self, observation: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """V [...] and the slopes [..., size of phi]."""
        x = self.encoder(observation)
        return tf.squeeze(self.value(x), -1), self.slopes(x)


def with_squares(values: tf.Tensor) -> tf.Tensor:
    """The continuous part of phi. A diagonal normal controls only mean and variance, so a and a^2 are enough."""
    values = tf.clip_by_value(values, -1.0, 1.0)
    return tf.concat([values, values**2], -1)


class Mpo(Behavior):
    Settings = MpoSettings
    settings: MpoSettings
    action_kinds = ALL_ACTION_KINDS

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        context, settings, (choices, dims) = setup.context, self.settings, setup.layout
        self.shared = shared = LearnerSettings.of(setup.config)
        self.actor, self.target_actor = MpoActor(setup, settings), MpoActor(setup, settings)
        self.critic, self.target_critic = MpoCritic(setup, shared), MpoCritic(setup, shared)
        self.target_actor.follow(self.actor)
        self.target_critic.follow(self.critic)
        continuous = {"penalty_temperature": 1.0, "alpha_mean": [1.0] * dims, "alpha_std": [10.0] * dims}
        self.duals = Duals({"temperature": -1.0} | ({"alpha": 1.0} if choices else {}) | (continuous if dims else {}))
        self.actor_opt = Optimizer(context, "mpo_actor", self.actor, shared.actor_opt)
        self.critic_opt = Optimizer(context, "mpo_critic", self.critic, shared.opt)
        unclipped = OptimizerSettings(lr=settings.dual_lr, eps=1e-8, clip=0.0)
        self.dual_opt = Optimizer(context, "mpo_dual", self.duals, unclipped)
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        policy = self.target_actor(observation)
        return tf.clip_by_value(policy.mode() if mode == "eval" else policy.sample(noise), -1.0, 1.0), {}

    def distribution(self, observation: Any) -> ActionDistribution:
        return self.target_actor(observation)

    def value(self, observation: Any) -> tf.Tensor:
        return self.critic(observation)[0] / self.shared.reward_scale

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        trajectory = experience(lambda observation: self.act(observation, "train", self.setup.context.noise))
        metrics, errors = self._update_critic(trajectory)
        metrics |= self._update_actor(trajectory)
        self.target_critic.follow(self.critic, self.shared.target_rate)
        due = self.updates.assign_add(1) % self.settings.policy_every == 0
        self.target_actor.follow(self.actor, tf.cast(due, tf.float32))
        return metrics, errors

    def _update_critic(self, trajectory: Trajectory) -> tuple[Tensors, tf.Tensor]:
        """Fit V to R, the target policy's lambda-return, and A to what the action taken adds to the target V."""
        observation = trajectory.observation
        centred = self._centred_phi(self.target_actor(observation), trajectory.action[1:])

        def evaluate(critic: MpoCritic) -> tuple[tf.Tensor, tf.Tensor]:
            """V [T + 1, N], and A [T, N] of the action taken."""
            value, slopes = critic(observation)
            return value, tf.reduce_sum(slopes[:-1] * centred, -1)

        slow_value, slow_advantage = evaluate(self.target_critic)
        scaled = trajectory._replace(reward=self.shared.reward_scale * trajectory.reward)
        returns = lambda_returns(
            without_advantage(scaled, slow_advantage), slow_value, lambda_=self.setup.config.discount_lambda
        )
        with self.critic_opt.tape() as tape:
            value, advantage = evaluate(self.critic)
            value_error = returns - value[:-1]
            advantage_error = returns + slow_advantage - slow_value[:-1] - advantage
            loss = 0.5 * tf.reduce_mean(trajectory.weight[1:] * (value_error**2 + advantage_error**2))
        metrics = self.critic_opt.step(tape, loss) | {"mpo_value": tf.reduce_mean(value) / self.shared.reward_scale}
        return metrics, returns + slow_advantage - value[:-1] - advantage

    def _centred_phi(self, policy: ActionDistribution, taken: tf.Tensor) -> tf.Tensor:
        """phi(a) - E_policy[phi], for a policy on T + 1 rows and the T actions between them."""
        phi, expected = policy.split(taken), [part.probs() for part in policy.discrete]
        if policy.continuous:
            samples = policy.continuous.sample(self.setup.context.noise, self.settings.samples)
            phi[-1] = with_squares(phi[-1])
            expected.append(tf.reduce_mean(with_squares(samples), 0))
        return tf.concat(phi, -1) - tf.concat(expected, -1)[:-1]

    def _update_actor(self, trajectory: Trajectory) -> Tensors:
        """The E-step and the M-step. They need Q only up to a constant per state, so the slopes are enough.

        A is a sum over the action's parts, so each part has its own E-step. They share one temperature.
        """
        settings, noise = self.settings, self.setup.context.noise
        total = trajectory.weight[1:].shape.num_elements()
        chosen = tf.argsort(noise.uniform((total,)))[: math.ceil(settings.states / device_count())]
        rows = flatten_time((trajectory.observation, trajectory.weight[1:]))
        observation, weight = tf.nest.map_structure(lambda x: tf.gather(x, chosen), rows)
        weight = tf.math.divide_no_nan(weight, batch_mean(weight))
        target = self.target_actor(observation)
        choices, dims = self.setup.layout
        *q_values, slopes = tf.split(self.target_critic(observation)[1], [*choices, 2 * dims], -1)
        with self.actor_opt.tape() as actor_tape, self.dual_opt.tape() as dual_tape:
            online = self.actor(observation)
            groups = zip(online.discrete, target.discrete, q_values, strict=True)
            results = [discrete_loss(*group, weight, self.duals, settings) for group in groups]
            if online.continuous and target.continuous:
                actions = target.continuous.sample(noise, settings.samples)
                scores = tf.reduce_sum(slopes * with_squares(actions), -1)
                normals = online.continuous, target.continuous
                results.append(continuous_loss(*normals, actions, scores, weight, self.duals, settings))
            loss = tf.add_n([loss for loss, _ in results])
        names = dict.fromkeys(name for _, found in results for name in found)
        metrics = {name: tf.reduce_mean([found[name] for _, found in results if name in found]) for name in names}
        metrics |= self.actor_opt.step(actor_tape, loss) | self.dual_opt.step(dual_tape, loss)
        self.duals.clamp()
        return metrics | self.duals.metrics() | online.entropy_metrics()
