import dataclasses
import types

import numpy as np
import pytest
import tensorflow as tf

from dreamer.agents.correction import ValueCorrection
from dreamer.trajectory import Carry, Trajectory
from tests.helpers import make_agent, random_batch, update


@pytest.mark.parametrize(("soft_share", "expected"), [(0.5, -2.0), (0.0, -1.0)])
def test_the_correction_is_what_real_steps_lose_in_the_windows_that_behaviours_meet(soft_share, expected):
    """The model says that nothing changes. Really, the even windows end whenever they are in the risky state."""
    setup = make_agent(overrides={"rssm.soft_share": soft_share}).behaviors["task"].setup
    still = types.SimpleNamespace(step=lambda carry, action, noise: (carry, None, 0.5))
    correction = ValueCorrection(dataclasses.replace(setup, model=still))
    risky = np.tile(np.arange(7)[:, None] % 2, (1, 4))
    features = tf.one_hot(risky, setup.encoder().size)
    discount, weight = np.full((7, 4), 0.5, np.float32), np.ones((7, 4), np.float32)
    discount[2::2, ::2] = 0
    discount[3], weight[3] = 100, 0  # An episode's first row does not follow from the one before it.
    real = Trajectory(features, tf.zeros((7, 4, 4)), {}, weight, discount, weight == 0, weight)
    fit = tf.function(lambda: correction.fit(real, Carry(features), lambda x: tf.fill(x.shape[:-1], 4.0)))
    for _ in range(300):
        fit()
    np.testing.assert_allclose(correction(real), expected * risky[1:], atol=0.05)


@pytest.mark.slow
def test_a_learner_values_endings_that_its_model_does_not_know():
    """Each step earns 1, and one in four ends its episode. The dreams alone would be worth 1 / (1 - 0.9)."""
    settings = {"value_correction": True, "pred_discount": False, "discount": 0.9, "dataset.batch": 16}
    agent = make_agent(overrides=settings | {"normalize_rewards": False, "replay_critic": 0.0})
    for seed in range(800):
        batch = random_batch(agent, seed)
        batch["is_terminal"][:, 1:] = np.random.default_rng(seed).random((16, 9)) < 0.25
        found = update(agent, batch | {"reward": np.ones_like(batch["reward"])})
    assert found["critic_target"] == pytest.approx(1 / (1 - 0.9 * 0.75), rel=0.2)
