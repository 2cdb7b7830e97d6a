"""The model-free learners' equations, against numbers worked out by hand or with numpy."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from dreamer import Config, load_config
from dreamer.behaviors.apex import ApeX, epsilons
from dreamer.behaviors.base import Identity, Setup
from dreamer.behaviors.ddpg import Ddpg
from dreamer.behaviors.policy_gradient import PolicyGradient, Samples
from dreamer.behaviors.ppo import clipped_objective
from dreamer.behaviors.qtopt import QtOpt, cross_entropy_method
from dreamer.behaviors.returns import n_step_transitions
from dreamer.behaviors.trpo import Trpo, conjugate_gradients
from dreamer.common.shapes import ActionLayout
from dreamer.nets import Context
from dreamer.nets.minibatches import in_minibatches
from dreamer.trajectory import Trajectory
from tests.helpers import changed, snapshot


def setup(behavior, overrides=None, discrete=True, **others):
    layout, config = (
        ActionLayout((2,)) if discrete else ActionLayout(dims=2),
        {"behavior": behavior, **(overrides or {})},
    )
    return Setup(Context(), load_config("gym", config), lambda: Identity(1), layout, **others)


def column(values, dtype=tf.float32):
    return tf.constant(values, dtype)[:, None]


def two_endings(action=(1.0, 0.0)):
    """Rows 0-2 end in a terminal, rows 3-5 at a time limit, and rows 6-7 go on. The observation is the row."""
    return Trajectory(
        observation=column(range(8))[..., None],
        action=tf.tile([[action]], (8, 1, 1)),
        extras={"log_prob": tf.zeros((8, 1))},
        reward=column([0, 1, 2, 0, 4, 8, 0, 16]),
        discount=column([0.5, 0.5, 0, 0.5, 0.5, 0.5, 0.5, 0.5]),
        last=column([0, 0, 1, 0, 0, 1, 0, 0], tf.int32) == 1,
        weight=column([0, 1, 1, 0, 1, 1, 0, 1]),
    )


def test_n_step_returns_stop_at_a_terminal_and_bootstrap_from_a_time_limit():
    steps = n_step_transitions(two_endings(), steps=3)
    valid = steps.weight.numpy() > 0
    assert steps.observation.numpy()[valid].ravel().tolist() == [0, 1, 3, 4]
    assert steps.reward.numpy()[valid].tolist() == [1 + 0.5 * 2, 2, 4 + 0.5 * 8, 8]
    assert steps.discount.numpy()[valid].tolist() == [0, 0, 0.25, 0.5]
    assert steps.following.numpy()[valid].ravel().tolist() == [2, 2, 5, 5]
    assert n_step_transitions(two_endings(), steps=1).following.numpy().ravel().tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert n_step_transitions(two_endings(), steps=50).reward.numpy().tolist() == [[2]]


def test_gae():
    class KnownValue(PolicyGradient):
        def predict(self, observation):
            return None, observation[..., 0]

        def improve(self, samples):
            self.samples = samples
            return {}

    learner = KnownValue(setup("ppo", {"discount_lambda": 0.5}))
    learner.update(lambda policy: two_endings())
    valid = learner.samples.weight.numpy() > 0
    # delta[t] = r[t+1] + g[t+1] * v[t+1] - v[t], and A[t] = delta[t] + 0.25 * A[t+1] within an episode.
    delta = [1 + 0.5 * 1 - 0, 2 - 1, 4 + 0.5 * 4 - 3, 8 + 0.5 * 5 - 4, 16 + 0.5 * 7 - 6]
    expected = np.array([delta[0] + 0.25 * delta[1], delta[1], delta[2] + 0.25 * delta[3], delta[3], delta[4]])
    assert learner.samples.advantage.numpy()[valid] == pytest.approx(expected)
    assert learner.samples.returns.numpy()[valid] == pytest.approx(np.add(expected, [0, 1, 3, 4, 6]))
    assert learner.samples.standardized().advantage.numpy()[valid] == pytest.approx(stats.zscore(expected), abs=1e-5)


def test_the_ppo_clip_stops_only_gains():
    ratio, advantage = tf.constant([0.5, 1.1, 1.5, 0.5, 1.1, 1.5]), tf.constant([2.0, 2, 2, -2, -2, -2])
    with tf.GradientTape() as tape:
        tape.watch(ratio)
        objective = clipped_objective(ratio, advantage, 0.2)
    assert objective.numpy() == pytest.approx([1, 2.2, 2.4, -1.6, -2.2, -3])
    assert tape.gradient(objective, ratio).numpy().tolist() == [2, 2, 0, 0, -2, -2]


def test_each_epoch_of_minibatches_sees_every_sample_once():
    seen = []
    found = in_minibatches(lambda x: seen.append(x.numpy()) or {"sum": sum(x)}, tf.range(12.0), 2, 3, Context().noise)
    epochs = np.reshape(seen, (2, 12))
    assert (np.sort(epochs) == np.arange(12)).all() and (epochs[0] != epochs[1]).any()
    assert float(found["sum"]) == pytest.approx(66 / 3)


def test_conjugate_gradients_solve_a_linear_system():
    random = np.random.default_rng(0)
    root, target = random.normal(size=(6, 6)), random.normal(size=6)
    matrix = root @ root.T + np.eye(6)
    found = conjugate_gradients(lambda v: tf.linalg.matvec(matrix, v), tf.constant(target), 15)
    assert found.numpy() == pytest.approx(np.linalg.solve(matrix, target))


@pytest.mark.parametrize("bound", [0.001, 0.05])
def test_trpo_gains_and_spends_most_of_its_kl_bound_but_no_more(bound):
    learner, random = Trpo(setup("trpo", {"trpo": {"max_kl": bound, "damping": 1e-3}}, False)), np.random.default_rng(0)
    observation = tf.constant(random.normal(size=(500, 1)), tf.float32)
    _, extras = learner.act(observation, "train", learner.setup.context.noise)
    advantage = extras["sample"][:, 0] * observation[:, 0]
    samples = Samples(observation, extras["sample"], extras["log_prob"], advantage, advantage, tf.ones(500))

    def normal():
        policy = learner.actor(observation).continuous
        return policy.loc.numpy(), policy.scale.numpy()

    mean, std = normal()
    learner.improve_policy(samples)
    new_mean, new_std = normal()
    kl = np.sum(np.log(new_std / std) + (std**2 + (mean - new_mean) ** 2) / (2 * new_std**2) - 0.5, -1).mean()
    assert 0.6 * bound < kl < bound
    assert np.corrcoef(new_mean[:, 0] - mean[:, 0], observation[:, 0])[0, 1] > 0.9

    before = snapshot(learner.actor)
    assert not learner.improve_policy(samples._replace(advantage=tf.zeros(500)))["trpo_accepted"]
    assert not changed(before, snapshot(learner.actor))


def test_cem_finds_the_peak_inside_or_on_the_bounds():
    peaks, config = (
        tf.constant([[0.3, -0.6], [-0.5, 0.5], [2.0, 0.1]]),
        Config({"samples": 200, "elites": 20, "refits": 6}),
    )
    action, score = cross_entropy_method(
        lambda actions: -tf.reduce_sum((actions - peaks[:, None]) ** 2, -1), 3, 2, config, Context().noise
    )
    np.testing.assert_allclose(action, [[0.3, -0.6], [-0.5, 0.5], [1.0, 0.1]], atol=0.02)
    assert score.numpy() == pytest.approx([0, 0, -1], abs=0.01)


def test_each_actor_keeps_its_own_epsilon_on_a_worker_too():
    assert epsilons(8, 0.4, 7) == pytest.approx(0.4 ** np.arange(1, 9))
    learner = ApeX(setup("apex", {"envs": 3, "apex.epsilon_spread": 2}, envs=range(1, 3)))
    action, extras = learner.act(tf.ones((40_000, 1)), "train", Context().noise)
    other = np.reshape(np.argmax(action, -1) != np.argmax(extras["q"], -1), (-1, 2))
    assert other.mean(0) == pytest.approx([0.4**2 / 2, 0.4**3 / 2], abs=0.006)


def set_output(mlp, bias):
    mlp.output.kernel.assign(0 * mlp.output.kernel)
    mlp.output.bias.assign(bias)


def test_apex_values_the_online_networks_action_by_the_target():
    learner = ApeX(setup("apex"))
    for network, value, advantage in ((learner.network, 1.0, [0.0, 2.0]), (learner.target, 10.0, [6.0, 0.0])):
        set_output(network.value, [value])
        set_output(network.advantage, advantage)
    # Online Q is (0, 2) and the target's (13, 7), so double Q-learning bootstraps from 7.
    _, error = learner.update(lambda policy: two_endings())
    assert error.numpy().ravel()[[0, 1, 3, 4]] == pytest.approx([2, 2, 8 + 0.25 * 7, 8 + 0.5 * 7])


def test_ddpg_bootstraps_from_its_target_and_qtopt_from_the_lower_of_two():
    ddpg, qtopt = Ddpg(setup("ddpg", discrete=False)), QtOpt(setup("qtopt", discrete=False))
    critics = (ddpg.critic, ddpg.target_critic, qtopt.critic, qtopt.target, qtopt.lagged_target)
    for critic, value in zip(critics, (1.0, 4.0, 1.0, 9.0, 4.0), strict=True):
        set_output(critic.mlp, [value])
    for learner in (ddpg, qtopt):
        _, error = learner.update(lambda policy: two_endings())
        assert error.numpy().ravel()[[0, 1, 3, 4]] == pytest.approx([1, 1, 8 + 0.25 * 4 - 1, 8 + 0.5 * 4 - 1])
