"""The scores of a validation, for forecasts whose quality is known."""

import numpy as np
import pytest

from dreamer.analysis.baselines import Ridge
from dreamer.analysis.validation import Signal, Windows, normal_crps, sample_crps, score

CONTEXT, HORIZON = 3, 4


def windows(seed, policy):
    """x' = 0.5 x + a ** 2 + noise of 0.1. Also returns the true mean of each step after the context."""
    random = np.random.default_rng(seed)
    x, actions = random.normal(size=(2000, CONTEXT + HORIZON)), np.zeros((2000, CONTEXT + HORIZON))
    mean = x.copy()
    for t in range(1, CONTEXT + HORIZON):
        actions[:, t] = policy(x[:, t - 1], random)
        x[:, t] = 0.5 * x[:, t - 1] + actions[:, t] ** 2 + 0.1 * random.normal(size=2000)
        mean[:, t] = x[:, t] if t < CONTEXT else 0.5 * mean[:, t - 1] + actions[:, t] ** 2
    return Windows(x[..., None], actions[..., None]), mean[:, CONTEXT:, None]


def scored(policy=lambda x, random: random.uniform(-1, 1, len(x)), bias=0.0, width=1.0):
    (fitted, _), (real, mean) = windows(0, policy), windows(1, policy)
    real.values[::7, -1] = np.nan
    spread = 0.1 * np.sqrt(np.cumsum(0.25 ** np.arange(HORIZON)))[:, None]
    samples = mean + bias + width * spread * np.random.default_rng(2).normal(size=(20, *mean.shape))
    validation = score([Signal("x", slice(0, 1), "reading")], ["a"], fitted, real, samples, [])
    return validation, spread / np.nanstd(real.values)


def test_the_true_distribution_scores_as_theory_says():
    validation, spread = scored()
    assert validation.rmse["model"] == pytest.approx(spread, rel=0.05)
    assert validation.crps["model"] == pytest.approx(spread / np.sqrt(np.pi), rel=0.05)
    assert validation.coverage["model"] == pytest.approx(0.9, abs=0.025)
    assert validation.coverage["ridge"] == pytest.approx(0.9, abs=0.04) and not validation.findings
    truth, quantiles, _ = validation.examples["x"]
    assert quantiles.shape == (5, 3, HORIZON) and np.nanmax(np.abs(quantiles[2] - truth[:, CONTEXT:])) < 0.4


def test_a_poor_model_and_steady_actions_are_named():
    text = str(scored(bias=1.0)[0])
    assert "no better than repeating the last value" in text and "no better than a ridge regression" in text
    assert ["too narrow" in each for each in scored(width=0.3)[0].findings] == [True]
    for policy in (lambda x, _: np.where(np.sin(5 * x) > 0, 0.9, -0.5), lambda x, _: 0 * x):
        assert "vary too little to tell what an action does: a is" in scored(policy)[0].findings[-1]


def test_the_regression_is_exact_on_a_linear_plant_and_reads_no_later_action():
    actions = np.random.default_rng(0).normal(size=(500, 6, 1))
    values = np.cumsum(actions, 1)
    assert Ridge(values, actions, 2, np.ones(1, bool))(values, actions) == pytest.approx(values[:, 2:], abs=1e-3)
    foretold = np.roll(actions, -1, 1)  # Each reading is the action that comes after it.
    assert Ridge(foretold, actions, 2, np.ones(1, bool)).scale.min() > 0.9


def test_both_forms_of_the_crps_agree():
    samples, truth = np.sort(np.random.default_rng(0).normal(1, 2, (100_000, 1)), 0), np.array([-3.0, 1.0, 2.0])
    assert sample_crps(samples, truth) == pytest.approx(normal_crps(1.0, 2.0, truth), abs=0.02)
