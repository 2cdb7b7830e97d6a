"""The actor-critic of DreamerV2 (arXiv 2010.02193, section 2.2). Its settings also give DreamerV3's."""

import tensorflow as tf

from dreamer.backend.replicas import batch_mean
from dreamer.behaviors.base import ALL_ACTION_KINDS, Behavior, Mode, Setup
from dreamer.behaviors.entropy import EntropyBonus
from dreamer.behaviors.policies import ActionDistribution, Normal, TruncatedNormal
from dreamer.behaviors.returns import ReturnRange, corrected_returns, lambda_returns
from dreamer.behaviors.settings import ActorCriticSettings, ActorSettings
from dreamer.behaviors.slopes import SlopeTape, dynamics_share
from dreamer.nets import Mlp, Optimizer
from dreamer.nets.distributions import bounded_scale
from dreamer.nets.heads import scalar_head
from dreamer.trajectory import Experience, Replayed, Tensors, Trajectory

sg = tf.stop_gradient
TRUSTED_DEVIATIONS = 2.5  # A continuous value further from the policy's mean is taken for a random one.


class Actor(Mlp):
    """Its output, the `stats`, holds the logits of discrete actions, then locations and scales of continuous ones."""

    def __init__(self, setup: Setup, settings: ActorSettings, inputs: int) -> None:
        self._settings, self._layout = settings, setup.layout
        widths, outputs = [settings.units] * settings.layers, setup.layout.size + setup.layout.dims
        options = {"act": settings.act, "norm": settings.norm, "output_scale": settings.output_scale}
        super().__init__(setup.context, inputs, widths, outputs, **options)  # type: ignore[arg-type]

    def distribution(self, stats: tf.Tensor, legal: tf.Tensor | None = None) -> ActionDistribution:
        return ActionDistribution(self._layout, stats, legal, self._continuous)

    def saturation(self, stats: tf.Tensor) -> tf.Tensor:
        """A cost for locations deep in tanh's flat ends, where they get no gradient and would stay for good."""
        loc = stats[..., sum(self._layout.choices) : self._layout.size]
        return tf.reduce_mean(tf.reduce_sum(tf.nn.relu(tf.abs(loc) - 2) ** 2, -1))

    def entropy_range(self, policy: ActionDistribution) -> tuple[tf.Tensor, tf.Tensor]:
        """The least and the largest entropy that the policy can have."""
        low, high = 0.0, sum(part.largest_entropy() for part in policy.discrete)
        if dims := self._layout.dims:
            narrow, wide = (self._continuous(tf.constant([0.0] * dims + [scale] * dims)) for scale in (-10.0, 10.0))
            low, high = narrow.entropy(), high + wide.entropy()
        return low, high

    def _continuous(self, stats: tf.Tensor) -> Normal:
        loc, scale = tf.split(stats, 2, -1)
        least = self._settings.min_std
        if self._settings.dist == "normal":
            return Normal(tf.tanh(loc), (1 - least) * tf.sigmoid(scale + 2) + least)
        return TruncatedNormal(tf.tanh(loc), bounded_scale(scale, least))


class ActorCritic(Behavior):
    """Learns in imagination only, since its gradients may pass through the rollout itself."""

    Settings = ActorCriticSettings
    settings: ActorCriticSettings
    action_kinds = ALL_ACTION_KINDS
    needs_model = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        context, settings, inputs = setup.context, self.settings, setup.encoder().size
        self.actor = Actor(setup, settings.actor, inputs)
        self.critic = scalar_head(context, settings.critic, inputs)
        self.slow_critic = scalar_head(context, settings.critic, inputs)
        if settings.slow_critic == "regularizer":
            self.slow_critic.follow(self.critic)
        self.actor_opt = Optimizer(context, "actor", self.actor, settings.actor_opt)
        self.critic_opt = Optimizer(context, "critic", self.critic, settings.critic_opt)
        self.return_range = ReturnRange(self.critic.resolution) if settings.return_norm else None
        target = settings.actor_ent_target
        self.entropy_bonus = EntropyBonus(context, target, settings.actor_ent) if target else None
        self.updates = tf.Variable(0, dtype=tf.int64, trainable=False)
        self._epsilon = context.schedules.falling("actor_epsilon", settings.actor.epsilon)
        self.counts_arrival_reward = settings.arrival_reward
        shares = {"reinforce": 0.0, "dynamics": 1.0, "both": settings.actor_grad_mix}
        shares["auto"] = shares["reinforce" if setup.layout.choices else "dynamics"]
        shares["weighted"] = 0.0  # The dynamics then come in by their slopes.
        self._dynamics_share = shares[settings.actor_grad]
        self._by_slopes = settings.actor_grad == "weighted" and not setup.layout.choices
        if (settings.actor.noise_correlation or settings.actor.epsilon) and setup.layout.dims:
            self.acting = "correlated"

    def act(self, observation: tf.Tensor, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        policy = self.distribution(observation)
        sampled = "all" if mode == "train" else self.settings.actor.eval_sample
        discrete = policy.discrete
        if mode == "train" and self.settings.actor.epsilon:  # The model has to see every action's effect.
            discrete = [part.with_uniform(self._epsilon()) for part in discrete]
        if mode != "train":
            discrete = [part.with_temperature(self.settings.actor.eval_temperature) for part in discrete]
        parts = [part.mode() if sampled == "none" else part.sample(noise) for part in discrete]
        if policy.continuous:
            parts.append(policy.continuous.sample(noise) if sampled == "all" else policy.continuous.mode())
        return tf.clip_by_value(tf.concat(parts, -1), -1.0, 1.0), {}

    def distribution(self, observation: tf.Tensor) -> ActionDistribution:
        return self.actor.distribution(self.actor(observation), self.setup.legal(observation))

    def value(self, observation: tf.Tensor) -> tf.Tensor:
        return self.critic.predict(observation)

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        with self.actor_opt.tape() as actor_tape, SlopeTape() as tape:
            trajectory = experience(tape.watching(self._imagined_policy) if self._by_slopes else self._imagined_policy)
            value = self._bootstrap(trajectory.observation)
            returns = self.returns(trajectory, value)
        if self._by_slopes:
            trajectory.extras["slope"] = sg(tape.slopes(returns, self._weights(trajectory)))
        with actor_tape:
            actor_loss, metrics = self.actor_loss(trajectory, value, returns)
        with self.critic_opt.tape() as critic_tape:
            total = critic_loss = self.critic_loss(sg(trajectory.observation[:-1]), returns, self._weights(trajectory))
        if self.settings.replay_critic and (replayed := getattr(experience, "replayed", None)):
            total, metrics["replay_critic_loss"] = self._add_replay_loss(critic_tape, total, replayed, returns)
        metrics |= self.actor_opt.step(actor_tape, actor_loss) | self.critic_opt.step(critic_tape, total)
        self._move_slow_critic()
        metrics |= {"critic_loss": critic_loss, "critic_target": tf.reduce_mean(returns)}
        return metrics | {"imagined_reward": tf.reduce_mean(trajectory.reward)}, returns - value[:-1]

    def returns(self, trajectory: Trajectory, value: tf.Tensor) -> tf.Tensor:
        """Lambda-returns [H, N], with the discount g.

        DreamerV2   R[t] = r[t]   + g[t]   * ((1 - lambda) * v[t+1] + lambda * R[t+1])     with `arrival_reward`
        DreamerV3   R[t] = r[t+1] + g[t+1] * ((1 - lambda) * v[t+1] + lambda * R[t+1])
        """
        if self.settings.arrival_reward:  # Move rewards and discounts one row on, so that the second form applies.
            reward, discount = (tf.pad(x[:-1], [[1, 0], [0, 0]]) for x in (trajectory.reward, trajectory.discount))
            trajectory = trajectory._replace(reward=reward, discount=discount)
        return lambda_returns(trajectory, value, lambda_=self.setup.config.discount_lambda)

    def actor_loss(self, trajectory: Trajectory, value: tf.Tensor, returns: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        """-(log pi(a) * sg(R - v) + actor_ent * entropy). With the dynamics gradient, R replaces the product.

        With `actor_grad weighted`, sg(dR/da) * a replaces a share of it. See slopes.py.

        The action that is taken at row t is stored in row t + 1.

        features   f0   f1   f2   f3
        action          a1   a2   a3
        earns           R1   R2   .      DreamerV2, whose values include the reward on arrival
        earns           R0   R1   R2     DreamerV3
        baseline        v0   v1   v2
        """
        settings = self.settings
        earned = returns[1:] if settings.arrival_reward else returns
        steps = earned.shape[0]
        taken = slice(1, steps + 1)
        stats, legal = trajectory.extras["stats"][taken], self.setup.legal(trajectory.observation)
        policy = self.actor.distribution(stats, None if legal is None else legal[:steps])
        scale = self.return_range.update(returns, self._weights(trajectory)) if self.return_range else 1.0
        weight, entropy = self._weights(trajectory)[:steps], policy.entropy()
        action, advantage = sg(trajectory.action[taken]), sg(earned - value[:steps]) / scale
        share, bonus, metrics = self._dynamics_share, settings.actor_ent, policy.entropy_metrics()
        objective = share * weight * earned / scale if share else 0.0
        if self._by_slopes and policy.continuous:
            slope = trajectory.extras["slope"][taken] / scale
            share = dynamics_share(policy.continuous, action, weight * advantage, slope)
            metrics["actor_dynamics_share"] = share
            objective = share * tf.reduce_sum(slope * trajectory.extras["sample"][taken], -1)
        if self._dynamics_share < 1:
            objective += (1 - share) * weight * policy.log_prob(action) * advantage
        if self.entropy_bonus:
            low, high = self.actor.entropy_range(policy)
            left = batch_mean(weight * (entropy - low)) / batch_mean(weight * (high - low))
            bonus = metrics["actor_ent_bonus"] = self.entropy_bonus.update(left)
        spread = policy.log_barrier() if settings.actor.log_barrier else entropy
        loss = -tf.reduce_mean(objective + weight * bonus * spread)
        if settings.actor.saturation_cost and self.setup.layout.dims:
            loss += settings.actor.saturation_cost * self.actor.saturation(stats)
        return loss, metrics

    def critic_loss(self, features: tf.Tensor, returns: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        """-log p(sg R | f). DreamerV3 adds the same loss for the slow critic's prediction."""
        targets = [returns]
        if self.settings.slow_critic == "regularizer":
            targets.append(self.slow_critic.predict(sg(features)))
        return tf.reduce_mean(weight * self.critic.loss(features, *targets))

    def replay_returns(self, replayed: Replayed, imagined: tf.Tensor) -> tf.Tensor:
        """Returns [T - 1, B] of the real rewards. They bootstrap from the `imagined` return [N] of each real state."""
        real, rows = replayed.trajectory, range(replayed.trajectory.reward.shape[0])
        value = tf.transpose(tf.reshape(imagined, (real.reward.shape[1], -1)))
        if len(starts := rows[replayed.starts]) < len(rows):  # The critic stands in where nothing was imagined.
            value = tf.tensor_scatter_nd_update(self._bootstrap(real.observation), [[row] for row in starts], value)
        if not self.settings.actor.epsilon or self.settings.arrival_reward:
            return self.returns(real, value)
        # Random actions are mixed into what is collected. The values must not pay for those that the policy shuns.
        policy = self.distribution(real.observation[:-1])
        actions = policy.split(real.action[1:])
        taken = zip(policy.discrete, actions, strict=False)
        log_trust = sum(part.log_prob(action) - part.log_prob(part.mode()) for part, action in taken)
        if normal := policy.continuous:
            deviations = tf.abs(actions[-1] - normal.loc) / normal.scale
            log_trust -= tf.reduce_sum(tf.nn.relu(deviations - TRUSTED_DEVIATIONS) ** 2, -1)
        return corrected_returns(real, value, sg(tf.exp(log_trust)), lambda_=self.setup.config.discount_lambda)

    def _add_replay_loss(
        self, critic_tape: tf.GradientTape, total: tf.Tensor, replayed: Replayed, returns: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The critic's new total, and its loss on the real states. The model is handed the gradient of that loss."""
        features, targets = replayed.trajectory.observation, self.replay_returns(replayed, returns[0])
        with critic_tape, tf.GradientTape(watch_accessed_variables=False) as features_tape:
            features_tape.watch(features)
            loss = self.critic_loss(features[:-1], targets, replayed.trajectory.weight[1:])
            total += self.settings.replay_critic * loss
        rows = float(targets.shape.num_elements())  # The gradient of a mean would underflow in float16.
        gradient = tf.cast(features_tape.gradient(loss, features, tf.constant(rows)), tf.float32)
        replayed.gradients.append(self.settings.replay_critic / rows * gradient)
        return total, loss

    def _imagined_policy(self, features: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        # The loss reuses these stats. Under REINFORCE the action is detached, so the tape skips the model.
        stats = self.actor(features)
        followed = self._dynamics_share or self._by_slopes
        policy = self.actor.distribution(stats if followed else sg(stats), self.setup.legal(features))
        return policy.sample(self.setup.context.noise), {"stats": stats}

    def _bootstrap(self, features: tf.Tensor) -> tf.Tensor:
        """The values that returns bootstrap from: the slow critic's in DreamerV2, the critic's own in DreamerV3."""
        return (self.slow_critic if self.settings.slow_critic == "target" else self.critic).predict(features)

    def _weights(self, trajectory: Trajectory) -> tf.Tensor:
        """DreamerV2 weighs state t by g0 * ... * g(t-1). DreamerV3 includes g(t), as its values hold later rewards."""
        return trajectory.weight[:-1] if self.settings.arrival_reward else trajectory.weight[1:]

    def _move_slow_critic(self) -> None:
        settings = self.settings
        rate = tf.cast(self.updates % settings.slow_target_update == 0, tf.float32) * settings.slow_target_fraction
        if settings.slow_critic == "target":  # It starts with weights of its own, which the first update replaces.
            rate = tf.where(self.updates == 0, 1.0, rate)
        self.slow_critic.follow(self.critic, rate)
        self.updates.assign_add(1)
