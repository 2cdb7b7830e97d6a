"""What A2C, PPO and TRPO share: the networks, acting, and advantages by GAE."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from dreamer.backend.replicas import batch_mean
from dreamer.behaviors.base import ALL_ACTION_KINDS, Behavior, Mode, Setup
from dreamer.behaviors.policies import ActionDistribution, Normal
from dreamer.behaviors.returns import lambda_returns
from dreamer.behaviors.settings import LearnerSettings, OnPolicySettings
from dreamer.nets import Mlp, Module
from dreamer.nets.minibatches import flatten_time, in_minibatches
from dreamer.trajectory import Experience, Tensors


class Samples(NamedTuple):
    """S transitions. A recurrent learner keeps their time axis, so S stands for [T, N] there."""

    observation: Any
    action: tf.Tensor  # [S, A], before it was clipped.
    log_prob: tf.Tensor  # [S], under the policy that acted.
    advantage: tf.Tensor
    returns: tf.Tensor
    weight: tf.Tensor  # Averages to 1.

    def mean(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(self.weight * x)

    def log_ratio(self, log_prob: tf.Tensor) -> tf.Tensor:
        """log(pi / pi_old). It is 0 in rows without an action, such as an episode's first, where it could overflow."""
        return (log_prob - self.log_prob) * tf.sign(self.weight)

    def standardized(self) -> "Samples":
        centred = self.advantage - batch_mean(self.weight * self.advantage)
        return self._replace(advantage=centred / (tf.sqrt(batch_mean(self.weight * centred**2)) + 1e-8))


class OnPolicyActor(Module):
    """The scale of its continuous actions is the same in every state."""

    def __init__(self, setup: Setup, settings: OnPolicySettings) -> None:
        self._setup, dims = setup, setup.layout.dims
        self.encoder = setup.encoder()
        self.mlp = Mlp.of(
            setup.context, LearnerSettings.of(setup.config), self.encoder.size, setup.actions, output_scale=0.01
        )
        self.log_std = tf.Variable(tf.math.log([settings.start_std] * dims)) if dims else None

    def __call__(self, observation: Any) -> ActionDistribution:
        return self.distribution(self.stats(self.encoder(observation)), observation)

    def stats(self, embedding: tf.Tensor) -> tf.Tensor:
        """The logits, the means, and the logarithms of the scales."""
        output = self.mlp(embedding)
        if self.log_std is None:
            return output
        return tf.concat([output, self.log_std + tf.zeros_like(output[..., -self._setup.layout.dims :])], -1)

    def distribution(self, stats: tf.Tensor, observation: Any) -> ActionDistribution:
        def normal(stats: tf.Tensor) -> Normal:
            mean, log_std = tf.split(stats, 2, -1)
            return Normal(mean, tf.exp(log_std))

        return ActionDistribution(self._setup.layout, stats, self._setup.legal(observation), normal)


class StateValue(Module):
    """The critic. Without an encoder of its own, it reads the actor's."""

    def __init__(self, setup: Setup, settings: LearnerSettings, inputs: int, own_encoder: bool) -> None:
        self.encoder = setup.encoder() if own_encoder else None
        self.mlp = Mlp.of(setup.context, settings, inputs, 1)


class PolicyGradient(Behavior):
    Settings = OnPolicySettings
    settings: OnPolicySettings
    action_kinds = ALL_ACTION_KINDS
    needs_fresh_data = True
    can_share_encoder = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.shared = LearnerSettings.of(setup.config)
        one_encoder = self.settings.share_encoder and self.can_share_encoder
        self.actor = OnPolicyActor(setup, self.settings)
        self.critic = StateValue(setup, self.shared, self.actor.encoder.size, own_encoder=not one_encoder)

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        policy = self.actor(observation)
        sample = policy.mode() if mode == "eval" else policy.sample(noise)
        unclipped = {"sample": sample} if policy.continuous else {}
        return tf.clip_by_value(sample, -1.0, 1.0), unclipped | {"log_prob": policy.log_prob(sample)}

    def value(self, observation: Any) -> tf.Tensor:
        return self.predict(observation)[1] / self.shared.reward_scale

    def distribution(self, observation: Any) -> ActionDistribution:
        return self.actor(observation)

    def log_prob(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        return self.actor(observation).log_prob(action)

    def recurrent_encoders(self) -> Sequence[Sequence[Any]]:
        return [(encoder,) for encoder in (self.actor.encoder, self.critic.encoder) if encoder]

    def predict(self, observation: Any) -> tuple[ActionDistribution, tf.Tensor]:
        """The policy, and the value in units of the scaled reward."""
        embedding = self.actor.encoder(observation)
        value = self.critic.mlp(self.critic.encoder(observation) if self.critic.encoder else embedding)
        return self.actor.distribution(self.actor.stats(embedding), observation), tf.squeeze(value, -1)

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        """GAE (Schulman et al. 2016, arXiv 1506.02438) is the lambda-return less the value."""
        trajectory = experience(lambda observation: self.act(observation, "train", self.setup.context.noise))
        value = self.predict(trajectory.observation)[1]
        scaled = trajectory._replace(reward=self.shared.reward_scale * trajectory.reward)
        returns = lambda_returns(scaled, value, lambda_=self.setup.config.discount_lambda)
        samples = Samples(
            observation=tf.nest.map_structure(lambda x: x[:-1], trajectory.observation),
            action=trajectory.extras.get("sample", trajectory.action)[1:],
            log_prob=trajectory.extras["log_prob"][1:],
            advantage=returns - value[:-1],
            returns=returns,
            weight=tf.math.divide_no_nan(trajectory.weight[1:], batch_mean(trajectory.weight[1:])),
        )
        metrics = self.improve(samples if self.setup.recurrent else flatten_time(samples))
        return metrics | {"critic_target": samples.mean(returns) / self.shared.reward_scale}, samples.advantage

    def improve(self, samples: Samples) -> Tensors:
        raise NotImplementedError

    def in_epochs(self, step: Callable[[Samples], Tensors], samples: Samples) -> Tensors:
        """Call `step` on minibatches: of transitions, or for a recurrent learner of whole sequences."""
        settings, axis = self.settings, 1 if self.setup.recurrent else 0
        return in_minibatches(step, samples, settings.epochs, settings.minibatches, self.setup.context.noise, axis)
