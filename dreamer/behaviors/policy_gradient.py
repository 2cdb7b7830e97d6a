"""What A2C, PPO and TRPO share: the networks, acting, and advantages by GAE."""

from typing import Any, NamedTuple

import tensorflow as tf

from dreamer.behaviors.base import Behavior, Mode, Setup
from dreamer.behaviors.returns import lambda_returns
from dreamer.nets import Mlp, Module
from dreamer.nets.distributions import most_likely, sample_one_hot, tfd
from dreamer.nets.minibatches import flatten_time
from dreamer.trajectory import Experience, Tensors


class Samples(NamedTuple):
    """S transitions."""

    observation: Any
    action: tf.Tensor  # [S, A], before it was clipped.
    log_prob: tf.Tensor  # [S], under the policy that acted.
    advantage: tf.Tensor
    returns: tf.Tensor
    weight: tf.Tensor  # Averages to 1.

    def mean(self, x: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(self.weight * x)

    def log_ratio(self, log_prob: tf.Tensor) -> tf.Tensor:
        """Against the policy that acted. It is 0 where no action was taken, whose ratio could overflow."""
        return (log_prob - self.log_prob) * tf.sign(self.weight)

    def standardized(self) -> "Samples":
        centred = self.advantage - self.mean(self.advantage)
        return self._replace(advantage=centred / (tf.sqrt(self.mean(centred**2)) + 1e-8))


class Actor(Module):
    """A categorical, or a normal whose scale is the same in every state."""

    def __init__(self, setup: Setup) -> None:
        config = setup.config.on_policy
        self.encoder = setup.encoder()
        widths = [config.units] * config.layers
        self.mlp = Mlp(setup.context, self.encoder.size, widths, setup.actions, output_scale=0.01)
        self.log_std = None if setup.discrete else tf.Variable(tf.math.log([config.start_std] * setup.actions))

    def __call__(self, observation: Any) -> Any:
        return self.distribution(self.encoder(observation))

    def distribution(self, embedding: tf.Tensor) -> Any:
        if self.log_std is None:
            return tfd.OneHotCategorical(self.mlp(embedding), dtype=tf.float32)
        return tfd.Independent(tfd.Normal(self.mlp(embedding), tf.exp(self.log_std)), 1)


class Critic(Module):
    """Without an encoder of its own, it reads the actor's."""

    def __init__(self, setup: Setup, inputs: int, own_encoder: bool) -> None:
        config = setup.config.on_policy
        self.encoder = setup.encoder() if own_encoder else None
        self.mlp = Mlp(setup.context, inputs, [config.units] * config.layers, 1)


class PolicyGradient(Behavior):
    needs_fresh_data = True

    def __init__(self, setup: Setup, share_encoder: bool) -> None:
        super().__init__(setup)
        self.config = setup.config.on_policy
        self.actor = Actor(setup)
        self.critic = Critic(setup, self.actor.encoder.size, not share_encoder)

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        policy = self.actor(observation)
        if self.setup.discrete:
            drawn = sample_one_hot(tf.nn.softmax(policy.logits), noise.uniform(tf.shape(policy.logits)[:-1]))
            sample = most_likely(policy.logits) if mode == "eval" else drawn
            return sample, {"log_prob": policy.log_prob(sample)}
        loc, scale = policy.distribution.loc, policy.distribution.scale
        sample = loc if mode == "eval" else loc + scale * noise.normal(tf.shape(loc))
        return tf.clip_by_value(sample, -1.0, 1.0), {"sample": sample, "log_prob": policy.log_prob(sample)}

    def value(self, observation: Any) -> tf.Tensor:
        return self.predict(observation)[1] / self.config.reward_scale

    def log_prob(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        return self.actor(observation).log_prob(action)

    def predict(self, observation: Any) -> tuple[Any, tf.Tensor]:
        """The policy, and the value in units of the scaled reward."""
        embedding = self.actor.encoder(observation)
        value = self.critic.mlp(self.critic.encoder(observation) if self.critic.encoder else embedding)
        return self.actor.distribution(embedding), tf.squeeze(value, -1)

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        """GAE (Schulman et al. 2016, arXiv 1506.02438) is the lambda-return less the value."""
        trajectory = experience(lambda observation: self.act(observation, "train", self.setup.context.noise))
        value = self.predict(trajectory.observation)[1]
        scaled = trajectory._replace(reward=self.config.reward_scale * trajectory.reward)
        returns = lambda_returns(scaled, value, lambda_=self.config.gae_lambda)
        samples = Samples(
            observation=tf.nest.map_structure(lambda x: x[:-1], trajectory.observation),
            action=trajectory.extras.get("sample", trajectory.action)[1:],
            log_prob=trajectory.extras["log_prob"][1:],
            advantage=returns - value[:-1],
            returns=returns,
            weight=tf.math.divide_no_nan(trajectory.weight[1:], tf.reduce_mean(trajectory.weight[1:])),
        )
        metrics = self.improve(flatten_time(samples))
        return metrics | {"critic_target": samples.mean(returns) / self.config.reward_scale}, samples.advantage

    def improve(self, samples: Samples) -> Tensors:
        raise NotImplementedError
