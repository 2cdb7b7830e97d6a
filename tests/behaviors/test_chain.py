"""Learners on a chain whose values are known, with no world model: they see `experience` only.

Three states in a row. Action 0 moves on and pays nothing, except that leaving the last state pays 0 or 8
by a coin. Action 1 pays 0.5 and ends the episode. The discount is 0.5.
"""

import numpy as np
import pytest
import tensorflow as tf

from dreamer import load_config
from dreamer.behaviors.base import Identity, Setup
from dreamer.behaviors.mpo import Mpo
from dreamer.behaviors.qrdqn import QrDqn
from dreamer.common.shapes import ActionLayout
from dreamer.nets import Context
from dreamer.trajectory import Trajectory

pytestmark = pytest.mark.slow
STATES = tf.eye(3)
# Large values make the Huber loss's rounding near zero negligible.
LARGE = {"units": 32, "reward_scale": 20, "opt.lr": 0.03}


def train(kind, overrides, updates):
    context = Context(decay_to=0.0)
    behavior = kind(
        Setup(context, load_config(["gym", kind.__name__.lower()], overrides), lambda: Identity(3), ActionLayout((2,)))
    )

    def experience(policy):
        state, alive = tf.range(192) % 3, tf.ones(192)
        rows = [(tf.one_hot(state, 3), tf.zeros((192, 2)), tf.zeros(192), alive, alive)]
        for _ in range(3):
            action, _ = policy(tf.one_hot(state, 3))
            coin = 8 * tf.round(context.noise.uniform((192,)))
            reward = 0.5 * action[:, 1] + action[:, 0] * coin * tf.cast(state == 2, tf.float32)
            goes_on, state = action[:, 0] * tf.cast(state < 2, tf.float32), state + 1
            rows.append((tf.one_hot(state, 3), action, reward, 0.5 * goes_on, alive))
            alive *= goes_on
        observation, action, reward, discount, weight = (tf.stack(column) for column in zip(*rows, strict=True))
        return Trajectory(observation, action, {}, reward, discount, tf.zeros((4, 192), tf.bool), weight)

    update = tf.function(lambda: behavior.update(experience), autograph=False)
    for step in range(updates):
        context.schedules.progress.assign(step / updates)
        _, errors = update()
    assert errors.shape == (3, 192)
    return behavior


@pytest.mark.parametrize("options", [{"n_step": 1, "double": False, "dueling": False}, {"epsilon_imagined": 0.02}])
def test_qrdqn_finds_the_true_quantiles(options):
    settings = {"quantiles": 4, "advantage_learning": 0}
    behavior = train(QrDqn, {"qrdqn": {**settings, "epsilon_imagined": 0.3, **options}, "learner": LARGE}, 2000)
    quantiles = behavior.return_quantiles(STATES).numpy()
    assert quantiles[:, 0] == pytest.approx(np.outer([2, 4, 8], [0, 0, 1, 1]), abs=0.15)
    assert quantiles[:, 1] == pytest.approx(np.full((3, 4), 0.5), abs=0.15)


def test_advantage_learning_doubles_the_gap_and_keeps_the_best_value():
    settings = {"quantiles": 4, "n_step": 1, "epsilon_imagined": 0.3}
    values = train(QrDqn, {"qrdqn": settings, "learner": LARGE}, 2000).return_quantiles(STATES).numpy().mean(-1)
    assert values == pytest.approx(np.array([[1, 0], [2, -1], [4, -3]]), abs=0.2)


def test_mpo_prefers_the_better_action_and_finds_its_own_policys_true_values():
    behavior = train(Mpo, {"learner": {"units": 32, "reward_scale": 1, "opt.lr": 3e-3}}, 1500)
    policy = behavior.target_actor(STATES).discrete[0].probs().numpy()
    true = np.array([[0, 0.5], [0, 0.5], [4, 0.5]])
    for state in (1, 0):
        true[state, 0] = 0.5 * policy[state + 1] @ true[state + 1]
    value, advantage = (x.numpy() for x in behavior.critic(STATES))
    learned = value[:, None] + advantage - (policy * advantage).sum(-1, keepdims=True)
    assert (policy[:, 0] > 0.5).all()
    assert learned == pytest.approx(true, abs=0.15)
