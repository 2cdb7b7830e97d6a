"""QT-Opt (Kalashnikov et al. 2018, arXiv 1806.10293): Q-learning with a search in place of an actor."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from dreamer.behaviors.action_value import ActionValue
from dreamer.behaviors.base import Behavior, Mode, Setup
from dreamer.behaviors.returns import n_step_transitions
from dreamer.behaviors.settings import LearnerSettings, QtOptSettings
from dreamer.nets import Optimizer
from dreamer.nets.minibatches import flatten_time
from dreamer.trajectory import Experience, Tensors


def cross_entropy_method(
    score: Callable[[tf.Tensor], tf.Tensor], states: Any, size: int, settings: QtOptSettings, noise: tf.random.Generator
) -> tuple[tf.Tensor, tf.Tensor]:
    """The best action [S, A] in [-1, 1] that is found, and its score [S]. `score` maps [S, J, A] to [S, J]."""
    shape = (states, settings.samples, size)
    actions = noise.uniform(shape, -1.0, 1.0)
    for _ in range(settings.refits):
        elites = tf.gather(actions, tf.math.top_k(score(actions), settings.elites).indices, batch_dims=1)
        mean, variance = tf.nn.moments(elites, 1, keepdims=True)
        actions = tf.clip_by_value(mean + tf.sqrt(variance) * noise.normal(shape), -1.0, 1.0)
    scores = score(actions)
    return tf.gather(actions, tf.argmax(scores, -1), batch_dims=1), tf.reduce_max(scores, -1)


class QtOpt(Behavior):
    """`target` is a Polyak average of the critic. `lagged_target` is one of `lagged`, a rarely renewed copy."""

    Settings = QtOptSettings
    settings: QtOptSettings
    action_kinds = ("continuous",)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.shared = shared = LearnerSettings.of(setup.config)
        self.critic, self.lagged, self.target, self.lagged_target = (ActionValue(setup, shared) for _ in range(4))
        for copy in (self.lagged, self.target, self.lagged_target):
            copy.follow(self.critic)
        self.opt = Optimizer(setup.context, "qtopt", self.critic, shared.opt)
        self._value_noise = setup.context.generator()  # For the search in `value`, which is given none.

    def act(self, observation: Any, mode: Mode, noise: tf.random.Generator) -> tuple[tf.Tensor, Tensors]:
        action, _ = self._search(observation, noise)
        if mode == "train":
            explores = noise.uniform((tf.shape(action)[0], 1)) < self.settings.epsilon
            action = tf.where(explores, noise.uniform(tf.shape(action), -1.0, 1.0), action)
        return action, {}

    def value(self, observation: Any) -> tf.Tensor:
        return self._search(observation, self._value_noise)[1]

    def update(self, experience: Experience) -> tuple[Tensors, tf.Tensor]:
        """The critic fits R + g * min(Q_target, Q_lagged_target)(s', a*), where a* is searched on Q_target."""
        settings, noise = self.settings, self.setup.context.noise
        trajectory = experience(lambda observation: self.act(observation, "train", noise))
        steps = n_step_transitions(trajectory, steps=settings.n_step)
        following = flatten_time(steps.following)
        best, value = self._search(following, noise)
        value = tf.reshape(tf.minimum(value, self.lagged_target(following, best)), steps.reward.shape)
        with self.opt.tape() as tape:
            error = steps.reward + steps.discount * value - self.critic(steps.observation, steps.action)
            loss = 0.5 * tf.reduce_mean(steps.weight * error**2)
        metrics = self.opt.step(tape, loss) | {"qtopt_value": tf.reduce_mean(value)}
        self.lagged.follow(self.critic, tf.cast(self.opt.steps % settings.lag == 0, tf.float32))
        self.target.follow(self.critic, self.shared.target_rate)
        self.lagged_target.follow(self.lagged, self.shared.target_rate)
        return metrics, error

    def _search(self, observation: Any, noise: tf.random.Generator) -> tuple[tf.Tensor, tf.Tensor]:
        embedding = self.target.embed(observation)[:, None]
        states = embedding.shape[0] or tf.shape(embedding)[0]
        return cross_entropy_method(
            lambda actions: self.target.score(embedding, actions), states, self.setup.actions, self.settings, noise
        )
