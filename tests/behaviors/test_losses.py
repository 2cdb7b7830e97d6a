import json

import numpy as np
import pytest
import tensorflow as tf

from dreamer import Config
from dreamer.behaviors import lambda_returns, n_step_returns
from dreamer.behaviors.mpo_losses import Duals, continuous_loss, discrete_loss, e_step
from dreamer.behaviors.policies import Categorical, Normal
from dreamer.behaviors.qrdqn import of_action, quantile_loss
from dreamer.behaviors.returns import corrected_returns
from dreamer.behaviors.slopes import SlopeTape, dynamics_share
from dreamer.trajectory import Trajectory
from tests.helpers import DATA

VALUE = tf.constant([[10.0], [20.0], [30.0], [40.0]])


def agrees(ours, theirs):
    return np.linalg.norm(np.ravel(ours) - np.ravel(theirs)) <= 1e-4 * np.linalg.norm(theirs) + 1e-6


def rows(discount=(0.5, 0.5, 0.5, 0.5), last=(False, False, False, False)):
    reward, discount, last = (tf.constant(x)[:, None] for x in ([99.0, 1.0, 2.0, 3.0], discount, last))
    return Trajectory(None, None, {}, reward, discount, last, None)


@pytest.mark.parametrize(
    ("trajectory", "blended", "two_step"),
    [
        (rows(), [9.8125, 15.25, 23], [9.5, 13.5, 23]),
        (rows(last=(False, False, True, False)), [10.25, 17, 23], [9.5, 17, 23]),
        (rows((0.5, 0.5, 0.0, 0.5), (False, False, True, False)), [6.5, 2, 23], [2, 2, 23]),
    ],
    ids=["plain", "time limit", "terminal"],
)
def test_returns(trajectory, blended, two_step):
    assert lambda_returns(trajectory, VALUE, lambda_=0.5)[:, 0].numpy().tolist() == blended
    assert n_step_returns(trajectory, VALUE[..., None], steps=2)[:, 0, 0].numpy().tolist() == two_step


def test_quantile_loss_matches_sb3():
    file = json.loads((DATA / "quantile_loss.json").read_text())
    predicted = tf.Variable(file["inputs"]["predicted"])
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(quantile_loss(predicted, tf.constant(file["inputs"]["targets"])))
    assert agrees(loss, file["loss"])
    assert agrees(tape.gradient(loss, predicted), file["gradients"]["predicted"])


def test_quantile_loss_equals_a_plain_loop():
    random = np.random.default_rng(0)
    quantiles, targets, actions = random.normal(0, 2, (3, 7, 5)), random.normal(0, 2, (3, 5)), [6, 0, 3]
    expected = np.zeros(3)
    for b, i, j in np.ndindex(3, 5, 5):
        u = targets[b, j] - quantiles[b, actions[b], i]
        expected[b] += abs((i + 0.5) / 5 - (u < 0)) * (u**2 / 2 if abs(u) <= 1 else abs(u) - 0.5) / 5
    assert quantile_loss(of_action(quantiles, np.eye(7)[actions]), tf.constant(targets)).numpy() == pytest.approx(
        expected
    )


def test_mpo_loss_matches_acme():
    file = json.loads((DATA / "mpo_loss.json").read_text())
    settings, inputs = file["settings"], {key: tf.constant(value) for key, value in file["inputs"].items()}
    states, dimensions = inputs["mean"].shape
    starts = {key.removeprefix("raw_"): value for key, value in settings.items() if key.startswith("raw_")}
    duals = Duals({key: [value] * dimensions if "alpha" in key else value for key, value in starts.items()})
    sources = {"mean": inputs["mean"], "std": inputs["std"], **{f"raw_{key}": raw for key, raw in duals.raw.items()}}
    with tf.GradientTape() as tape:
        tape.watch(sources)
        online, target = (Normal(inputs[f"{kind}mean"], inputs[f"{kind}std"]) for kind in ("", "target_"))
        arguments = inputs["actions"], inputs["q_values"], tf.ones(states), duals, Config(settings)
        loss, _ = continuous_loss(online, target, *arguments)
    assert agrees(loss, file["loss"])
    gradients = tape.gradient(loss, sources)
    for name, expected in file["gradients"].items():
        assert agrees(gradients[name], expected), name


def test_discrete_mpo_loss_equals_its_equations():
    prior, policy, q_values = np.array([0.7, 0.2, 0.1]), np.array([0.5, 0.3, 0.2]), np.array([0.0, 1.0, 3.0])
    temperature, alpha = np.log1p(np.exp([1.0, 2.0]))
    tilted = prior * np.exp(q_values / temperature)
    expected = temperature * (0.1 + np.log(tilted.sum())) + alpha * 0.01
    expected += -(tilted / tilted.sum()) @ np.log(policy) + 0.2 * policy @ np.log(policy)
    online, target = (Categorical(np.log([p], dtype=np.float32)) for p in (policy, prior))
    duals, config = (
        Duals({"temperature": 1, "alpha": 2}),
        Config({"epsilon": 0.1, "epsilon_discrete": 0.01, "entropy": 0.2}),
    )
    loss, metrics = discrete_loss(online, target, np.float32([q_values]), tf.ones(1), duals, config)
    assert loss.numpy() == pytest.approx(expected, rel=1e-5)
    assert metrics["mpo_kl_policy_ratio"].numpy() == pytest.approx(prior @ np.log(prior / policy) / 0.01, rel=1e-4)


@pytest.mark.parametrize("temperature", [1e-8, 1.0])
@pytest.mark.parametrize("scale", [0.0, 0.001, 1.0, 1000.0])
def test_e_step_weights_are_finite_at_any_scale_and_uniform_for_equal_values(scale, temperature):
    scores = 5 + scale * tf.random.stateless_normal((4, 3), (0, 0))
    weights, dual, kl = e_step(scores, -np.log(4), tf.constant(temperature), 0.1, tf.ones(3))
    assert weights.numpy().sum(0) == pytest.approx(np.ones(3), rel=1e-5)
    assert np.isfinite([dual, kl]).all()
    assert np.allclose(weights, 0.25, atol=1e-6) == (scale == 0)


def test_corrected_returns_follow_an_action_as_far_as_it_is_trusted():
    def returns(*trust):
        return corrected_returns(rows(), VALUE, tf.constant(trust)[:, None], lambda_=0.5)[:, 0].numpy().tolist()

    assert returns(1.0, 1.0, 1.0) == [9.8125, 15.25, 23]
    assert returns(1.0, 0.0, 0.5) == [1 + 0.5 * 20, 20, 26.5]


@pytest.mark.parametrize(("growth", "low", "high"), [(0.5, 0.9, 1), (2.0, 0, 1e-4)])
def test_the_dynamics_gradient_gives_way_to_reinforce_where_its_slopes_explode(growth, low, high):
    """x' = growth * x + a earns sin(x'), so the returns stay small however large their slopes are."""
    policy, noise = Normal(tf.zeros((500, 1)), tf.fill((500, 1), 0.1)), tf.random.Generator.from_seed(0)
    with SlopeTape() as tape:
        act, x, actions = tape.watching(lambda _: (policy.sample(noise), {})), 0.0, []
        for _ in range(16):
            actions.append(act(x)[0])
            x = growth * x + actions[-1]
        returns = tf.stack([tf.sin(x[:, 0])] * 16)
    slopes = tape.slopes(returns, tf.ones((16, 500)))
    assert slopes[14].numpy() == pytest.approx(growth**2 * np.cos(x.numpy()), abs=1e-4) and not np.any(slopes[0])
    assert low < dynamics_share(policy, tf.stack(actions), returns, slopes[1:]) < high


def test_a_slope_counts_what_an_action_costs_as_often_as_what_it_buys():
    """Storing a unit costs 1, and it is sold for 1 a step later."""
    with SlopeTape() as tape:
        stored = tape.watching(lambda _: (tf.ones((1, 1)), {}))(None)[0][:, 0]
        returns = tf.stack([-stored + stored, stored])
    assert not np.any(tape.slopes(returns, tf.ones((2, 1))))
