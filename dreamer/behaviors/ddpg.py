"""Deep deterministic policy gradient (Lillicrap et al. 2016, arXiv 1509.02971)."""

from typing import Any

import tensorflow as tf

from dreamer.behaviors.action_value import ActionValue
from dreamer.behaviors.base import Behavior, Mode, Setup
from dreamer.behaviors.returns import n_step_transitions
from dreamer.behaviors.settings import DdpgSettings, LearnerSettings
from dreamer.nets import Mlp, Module, Optimizer
from dreamer.trajectory import Experience, Tensors


class DeterministicActor(Module):
    def __init__(self, setup: Setup, settings: LearnerSettings) -> None:
        self.encoder = setup.encoder()
        self.mlp = Mlp.of(setup.context, settings, self.encoder.size, setup.actions, output_scale=0.01)

    def __call__(self, observation: Any) -> tf.Tensor:
        return tf.tanh(self.mlp(self.encoder(observation)))


class Ddpg(Behavior):
    Settings = DdpgSettings
    settings: DdpgSettings
    action_kinds = ("continuous",)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.shared = shared = LearnerSettings.of(setup.config)
        self.actor, self.target_actor = DeterministicActor(setup, shared), DeterministicActor(setup, shared)
        self.critic, self.target_critic = ActionValue(setup, shared), ActionValue(setup, shared)
        self.target_actor.follow(self.actor)
        self.target_critic.follow(self.critic)
        self.actor_opt = Optimizer(setup.context, "ddpg_actor", self.actor, shared.actor_opt)
        self.critic_opt = Optimizer(setup.context, "ddpg_critic", self.critic, shared.opt)

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        action = self.actor(observation)
        if mode == "train":
            action = tf.clip_by_value(action + self.settings.noise * noise.normal(tf.shape(action)), -1.0, 1.0)
        return action, {}

    def value(self, observation: Any) -> tf.Tensor:
        return self.critic(observation, self.actor(observation))

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        """The critic fits R + g * Q_target(s', actor_target(s')), and the actor climbs the critic."""
        trajectory = experience(lambda observation: self.act(observation, "train", self.setup.context.noise))
        steps = n_step_transitions(trajectory, steps=self.settings.n_step)
        target = steps.reward + steps.discount * self.target_critic(steps.following, self.target_actor(steps.following))
        with self.critic_opt.tape() as tape:
            error = target - self.critic(steps.observation, steps.action)
            critic_loss = 0.5 * tf.reduce_mean(steps.weight * error**2)
        metrics = self.critic_opt.step(tape, critic_loss)
        with self.actor_opt.tape() as tape:
            actor_loss = -tf.reduce_mean(steps.weight * self.value(steps.observation))
        metrics |= self.actor_opt.step(tape, actor_loss)
        self.target_actor.follow(self.actor, self.shared.target_rate)
        self.target_critic.follow(self.critic, self.shared.target_rate)
        return metrics, error
