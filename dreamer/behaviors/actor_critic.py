"""DreamerV2's actor-critic (Hafner et al. 2021, arXiv 2010.02193, section 2.2)."""

from typing import Any

import tensorflow as tf

from dreamer.behaviors.base import Behavior, Mode, Setup
from dreamer.behaviors.returns import lambda_returns
from dreamer.nets import Mlp, Optimizer, distributions
from dreamer.nets.distributions import tfd
from dreamer.nets.heads import scalar_head
from dreamer.nets.transforms import ReturnRange
from dreamer.trajectory import Experience, Tensors, Trajectory

sg = tf.stop_gradient


class Actor(Mlp):
    """A one-hot categorical, or a normal truncated to [-1, 1]. Its output is that distribution's `stats`."""

    def __init__(self, setup: Setup, inputs: int) -> None:
        self._config, self._discrete = setup.config.actor, setup.discrete
        outputs = setup.actions if setup.discrete else 2 * setup.actions
        super().__init__(setup.context, inputs, [self._config.units] * self._config.layers, outputs)

    def distribution(self, stats: tf.Tensor) -> Any:
        if self._discrete:
            return tfd.OneHotCategorical(stats, dtype=tf.float32)
        return tfd.Independent(tfd.TruncatedNormal(*self._loc_and_scale(stats), -1.0, 1.0), 1)

    def sample(self, stats: tf.Tensor, noise: tf.random.Generator) -> tf.Tensor:
        if self._discrete:
            return distributions.sample_one_hot(tf.nn.softmax(stats), noise.uniform(tf.shape(stats)[:-1]))
        loc, scale = self._loc_and_scale(stats)
        return distributions.sample_truncated(loc, scale, noise.uniform(tf.shape(loc)), self._config.exact_gradient)

    def mode(self, stats: tf.Tensor) -> tf.Tensor:
        return distributions.most_likely(stats) if self._discrete else self._loc_and_scale(stats)[0]

    def saturation(self, stats: tf.Tensor) -> tf.Tensor:
        """Where tanh is flat the location gets no gradient, and the actor learns to steer by its scale instead."""
        return tf.reduce_mean(tf.reduce_sum(tf.nn.relu(tf.abs(tf.split(stats, 2, -1)[0]) - 2) ** 2, -1))

    def _loc_and_scale(self, stats: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        loc, scale = tf.split(stats, 2, -1)
        return tf.tanh(loc), distributions.bounded_scale(scale, self._config.min_std)


class ActorCritic(Behavior):
    """Learns in imagination only: its gradients pass through the rollout itself."""

    needs_model = True
    counts_arrival_reward = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        context, config, inputs = setup.context, setup.config, setup.encoder().size
        self.actor = Actor(setup, inputs)
        self.critic = scalar_head(context, inputs, config.critic)
        self.slow_critic = scalar_head(context, inputs, config.critic)
        self.actor_opt = Optimizer(context, "actor", self.actor, config.actor_opt)
        self.critic_opt = Optimizer(context, "critic", self.critic, config.critic_opt)
        self.return_range = ReturnRange() if config.return_norm else None
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        automatic = "reinforce" if setup.discrete else "dynamics"
        gradient = automatic if config.actor_grad == "auto" else config.actor_grad
        self._dynamics_share = {"reinforce": 0.0, "dynamics": 1.0, "both": config.actor_grad_mix}[gradient]

    def act(self, observation: tf.Tensor, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        stats = self.actor(observation)
        return self.actor.mode(stats) if mode == "eval" else self.actor.sample(stats, noise), {}

    def value(self, observation: tf.Tensor) -> tf.Tensor:
        return self.critic.predict(observation)

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        config = self.setup.config
        with self.actor_opt.tape() as actor_tape:
            trajectory = experience(self._imagined_policy)
            bootstrap = self.slow_critic if config.slow_critic == "target" else self.critic
            value = bootstrap.predict(trajectory.observation)
            returns = self.returns(trajectory, value)
            actor_loss, metrics = self.actor_loss(trajectory, value, returns)
        with self.critic_opt.tape() as critic_tape:
            critic_loss = self.critic_loss(trajectory, returns)
        metrics |= self.actor_opt.step(actor_tape, actor_loss) | self.critic_opt.step(critic_tape, critic_loss)

        due = tf.cast(self.updates % config.slow_target_update == 0, tf.float32)
        self.slow_critic.follow(self.critic, tf.where(self.updates == 0, 1.0, due * config.slow_target_fraction))
        self.updates.assign_add(1)
        metrics |= {"critic_target": tf.reduce_mean(returns), "imagined_reward": tf.reduce_mean(trajectory.reward)}
        return metrics, returns - value[:-1]

    def returns(self, trajectory: Trajectory, value: tf.Tensor) -> tf.Tensor:
        """R[t] = r[t] + g[t] * ((1 - lambda) * v[t+1] + lambda * R[t+1]), as [H, N].

        DreamerV2's value includes the reward on arrival, so these are lambda-returns one row late.
        """
        reward, discount = (tf.pad(x[:-1], [[1, 0], [0, 0]]) for x in (trajectory.reward, trajectory.discount))
        late = trajectory._replace(reward=reward, discount=discount)
        return lambda_returns(late, value, lambda_=self.setup.config.discount_lambda)

    def actor_loss(self, trajectory: Trajectory, value: tf.Tensor, returns: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        """Equation 6, for t = 0 .. H-2. The action taken at row t is stored in row t + 1 and earns R[t+1].

        features   f0   f1   f2   f3
        action          a1   a2   .
        return          R1   R2
        baseline   v0   v1
        """
        config, stats = self.setup.config, trajectory.extras["stats"][1:-1]
        policy = self.actor.distribution(stats)
        scale = self.return_range.update(returns) if self.return_range else 1.0
        objective = self._dynamics_share * returns[1:] / scale if self._dynamics_share else 0.0
        if self._dynamics_share < 1:
            advantage = sg(returns[1:] - value[:-2]) / scale
            objective += (1 - self._dynamics_share) * policy.log_prob(sg(trajectory.action[1:-1])) * advantage
        entropy = policy.entropy()
        loss = -tf.reduce_mean(trajectory.weight[:-2] * (objective + config.actor_ent * entropy))
        if config.actor.saturation_cost and not self.setup.discrete:
            loss += config.actor.saturation_cost * self.actor.saturation(stats)
        return loss, {"actor_ent": tf.reduce_mean(entropy)}

    def critic_loss(self, trajectory: Trajectory, returns: tf.Tensor) -> tf.Tensor:
        """Equation 5, for t = 0 .. H-1."""
        features = sg(trajectory.observation[:-1])
        output = self.critic(features)
        log_prob = self.critic.log_prob(output, sg(returns))
        if self.setup.config.slow_critic == "regularizer":
            log_prob += self.critic.log_prob(output, self.slow_critic.predict(features))
        return -tf.reduce_mean(trajectory.weight[:-1] * log_prob)

    def _imagined_policy(self, features: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        # The loss reuses these stats. Under REINFORCE the action is detached, so the tape skips the model.
        stats = self.actor(features)
        action = self.actor.sample(stats if self._dynamics_share else sg(stats), self.setup.context.noise)
        return action, {"stats": stats}
