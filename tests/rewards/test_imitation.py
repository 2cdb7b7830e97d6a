import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

from dreamer import load_config
from dreamer.behaviors.base import Identity
from dreamer.nets import Context
from dreamer.rewards.imitation import Airl, Gail, Steps, discriminator_loss
from dreamer.trajectory import Trajectory

STEPS = Steps(*tf.constant([[1.0, 2.0], [0.5, -0.5], [3.0, 4.0], [0.9, 0.0], [1.0, 1.0], [-0.2, -1.5]]))


def make(kind, **overrides):
    config = load_config([], {"discriminator": overrides}).discriminator
    return kind(Context(), config, lambda: Identity(1), 1, lambda observation, action: tf.zeros(action.shape[:-1]))


def test_the_loss_is_the_average_of_two_cross_entropies_over_valid_steps():
    loss = discriminator_loss(*tf.constant([[2.0, -1.0], [0.5, 99.0], [1.0, 1.0], [1.0, 0.0]]))
    assert float(loss) == pytest.approx((-np.log(expit([2, -1])).mean() - np.log(1 - expit(0.5))) / 2)


def test_gails_reward_is_minus_log_of_one_minus_d():
    gail = make(Gail)
    gail.discriminator = lambda observation, action: observation * action
    assert gail.reward(STEPS).numpy() == pytest.approx(-np.log(1 - expit([0.5, -1])))


def test_airls_discriminator_compares_exp_f_with_the_policy():
    airl = make(Airl)
    airl.g, airl.h = (lambda observation: 0.1 * observation), (lambda observation: observation**2 / 10)
    f = np.array([0.1 + 0.9 * 0.9 - 0.1, 0.2 + 0 - 0.4])
    assert airl.reward(STEPS).numpy() == pytest.approx(f)
    assert expit(airl.logit(STEPS)) == pytest.approx(np.exp(f) / (np.exp(f) + np.exp([-0.2, -1.5])))


def trajectory(share_of_ones, reward=0.0):
    observation = tf.tile(tf.cast(tf.range(100.0) < 100 * share_of_ones, tf.float32)[None, :, None], (2, 1, 1))
    ones = tf.ones((2, 100))
    return Trajectory(observation, 0 * observation, {}, reward * ones, 0 * ones, ones > 1, ones)


@pytest.mark.parametrize("kind", [Gail, Airl])
def test_d_reaches_the_ratio_of_densities_and_the_tasks_reward_is_dropped(kind):
    module, agent, expert = make(kind, epochs=600, minibatches=1, opt={"lr": 0.01}), trajectory(0.2), trajectory(0.6)
    tf.function(module.update, autograph=False)(agent, expert)
    d = expit(module.logit(module.steps(agent)))[0]
    assert d[[0, -1]] == pytest.approx([0.6 / (0.6 + 0.2), 0.4 / (0.4 + 0.8)], abs=0.02)
    rewards = [module.rewarded(trajectory(0.2, paid)).reward.numpy() for paid in (0.0, 50.0)]
    assert np.allclose(*rewards) and rewards[0][1, 0] > rewards[0][1, -1]
