"""Forecasts from the latent state, which every world model has, and the parts that need no training."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from dreamer import Dataset, TrainedAgent, UserError, load_agent
from dreamer.storage import migrate
from tests.helpers import CONTINUOUS, DATA, make_agent

EAGER = {"jit": False}


def untrained(tmp_path, overrides=None, **spaces):
    return TrainedAgent(make_agent("gym debug", EAGER | (overrides or {}), **spaces), tmp_path)


def test_the_spread_includes_what_the_decoder_cannot_explain(tmp_path):
    agent, scatter = untrained(tmp_path), np.random.default_rng(0).normal(size=(1, 20, 3)) * [5, 1e-3, 1e-3]
    scatter[0, 7, 1] = np.nan
    spread = agent.forecast(scatter, np.zeros((1, 20), int), samples=256).observations["state"].std(0)[0, 0]
    assert spread[0] == pytest.approx(5, rel=0.4) and spread[1:].max() < 1.5


def test_without_a_decoder_there_are_rewards_and_endings_and_clipping_is_said(tmp_path):
    agent = untrained(tmp_path, {"objective": "barlow", "clip_rewards": "tanh"})
    with pytest.warns(UserWarning, match="clipped rewards"):
        forecast = agent.forecast(np.zeros((3, 2, 3)), np.zeros((3, 5), int), samples=2)
    assert forecast.clipped_rewards and not forecast.observations
    assert forecast.rewards.shape == forecast.continues.shape == (2, 3, 4)
    with pytest.raises(UserError, match="no observations to show"):
        agent.dream_env()


@pytest.mark.slow
def test_images_categories_and_masks_keep_their_spaces(tmp_path):
    parts = {"image": spaces.Box(0, 255, (16, 16, 3), np.uint8), "gear": spaces.Discrete(3, start=1)}
    parts |= {"speed": spaces.Box(0, 0.1, (2,)), "on": spaces.MultiBinary(2), "action_mask": spaces.MultiBinary(4)}
    space = spaces.Dict(parts, seed=0)
    agent, rows = untrained(tmp_path, observation=space), [space.sample() for _ in range(60)]
    observations = {key: np.array([row[key] for row in rows]) for key in parts} | {
        "action_mask": np.ones((60, 4), "i1")
    }
    episode = {"observations": observations, "actions": np.arange(59) % 4, "rewards": np.arange(59.0)}
    dataset = Dataset.from_episodes([episode], space, agent.action_space)

    forecast = agent.forecast({key: value[None, :2] for key, value in observations.items()}, [[0, 1, 2]], samples=3)
    assert forecast.observations["image"].shape == (3, 1, 2, 16, 16, 3)
    assert {key: value[2, 0, 1] for key, value in forecast.observations.items()} in space
    check_env(agent.dream_env(dataset=dataset, max_steps=4), skip_render_check=True)
    validation = agent.validate(dataset, context=2, horizon=2)
    image = validation.signals.index("image")
    assert validation.rmse["model"][0, image] > 0.5 and np.isnan(validation.coverage["model"][0, image])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This model has learned clipped")
def test_a_run_of_the_first_release_forecasts_and_dreams():
    agent = load_agent(DATA / "run_format_1")
    assert agent.forecast(np.zeros((1, 3, 4)), [[0, 1, 1, 0]]).observations["state"].shape == (1, 1, 2, 4)
    check_env(agent.dream_env(), skip_render_check=True)


@pytest.mark.slow
def test_the_forecaster_learns_endings_and_keeps_its_best_weights():
    """The reading is the last action, and the episode ends when that is high."""
    agent, random = make_agent("gym debug", {"forecaster": True}, action=CONTINUOUS), np.random.default_rng(0)
    forecaster = agent.forecaster

    def batch(sign=1):
        action = random.uniform(-1, 1, (32, 4, 2)).astype(np.float32)
        rows = {"state": sign * action[..., [0, 0, 1]], "action": action, "is_terminal": action[..., 0] > 0.5}
        rows |= {"reward": action[..., 1], "is_first": np.zeros((32, 4), bool)}
        return tf.nest.map_structure(tf.constant, rows)

    update, held_out = tf.function(forecaster.update, autograph=False), batch()
    for _ in range(300):
        update(batch())
    error = forecaster.calibrate(forecaster.errors(held_out))
    for _ in range(100):
        update(batch(sign=-1))
    assert forecaster.calibrate(forecaster.errors(held_out)) < error + 0.05 < 0.2
    forecast = TrainedAgent(agent, DATA).forecast(np.zeros((1, 1, 3)), [[[0, 0], [0.9, 0]]], samples=16)
    assert forecast.continues.mean((0, 1)) == pytest.approx([1, 0], abs=0.15)


def test_a_reading_at_its_bound_does_not_run_on_behind_it(tmp_path):
    """Untrained, the forecaster takes random steps of 0.7. Half of those from the bound lead back inside."""
    agent = untrained(tmp_path, {"forecaster": True}, observation=spaces.Box(0, np.inf, (1,)))
    readings = agent.forecast(np.zeros((1, 1, 1)), np.zeros((1, 20), int), 256).observations["state"][:, 0, :, 0]
    assert readings.min() == 0 and (readings[:, 1:][readings[:, :-1] == 0] > 0).mean() == pytest.approx(0.5, abs=0.08)


def test_no_sample_runs_away(tmp_path):
    """This forecaster adds a standard deviation to each reading at every step."""
    agent = untrained(tmp_path, {"forecaster": True})
    bias = agent._agent.forecaster.kept.members.biases[-1]
    bias.assign(np.ones(bias.shape, "f"))
    readings = agent.forecast(np.zeros((1, 1, 3)), np.zeros((1, 40), int), 16).observations["state"]
    assert readings.max() == pytest.approx(10) and readings[:, 0, -1].mean() > 8


def test_a_sample_can_go_as_far_as_a_rare_reading_of_the_logs(tmp_path):
    agent = untrained(tmp_path, {"forecaster": True, "dataset": {"batch": 200, "length": 10}})
    forecaster, random = agent._agent.forecaster, np.random.default_rng(0)
    batch = {key: np.zeros(spec.shape, spec.dtype.name) for key, spec in agent._agent.batch_signature().items()}
    batch["state"][:] = random.normal(size=batch["state"].shape)
    batch["state"][0, 5, 0] = 500
    forecaster.update({key: tf.constant(value) for key, value in batch.items()})
    bias = forecaster.kept.members.biases[-1]
    bias.assign(np.ones(bias.shape, "f"))
    readings = agent.forecast(np.zeros((1, 1, 3)), np.zeros((1, 40), int), 16).observations["state"]
    assert readings.max((0, 1, 2)) == pytest.approx([500, 10, 10], rel=0.05)


def test_an_offline_agent_takes_only_actions_that_the_logs_take_on_that_reading():
    """The logs answer the reading's sign exactly in the first value, and scatter the second over its whole range."""
    action = spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))])
    agent = make_agent("gym debug", {"offline": True, "episodes_from": "logs"}, action=action)
    random, reflex, size = np.random.default_rng(0), agent.pessimism.on_sight, agent.world_model.encoder.size
    update = tf.function(lambda batch, embed: reflex.update(agent._real_trajectory(batch, embed)), autograph=False)
    for _ in range(500):
        sign = random.choice(np.float32([-1, 1]), (64, 2, 1))
        values = [
            np.eye(3)[random.integers(2, size=(64, 2))],
            0.5 * np.roll(sign, 1, 1),
            random.uniform(-1, 1, (64, 2, 1)),
        ]
        batch = {"action": np.concatenate(values, -1, dtype="f"), "reward": np.zeros((64, 2), "f")}
        batch |= dict.fromkeys(("is_first", "is_last", "is_terminal"), np.zeros((64, 2), bool))
        update(batch, sign * np.ones(size, "f"))

    wanted = tf.constant([[0, 1, 0, -0.9, 0.0], [0, 0, 1, 0.9, 0.0]])
    usual, unseen = reflex.limited(tf.constant([[1.0] * size, [-1.0] * size]), wanted, None).numpy()
    assert usual[:3].tolist() == [0, 1, 0] and usual[3] == pytest.approx(0.5, abs=0.15)
    assert unseen[2] == 0 and unseen[:2].sum() == 1 and unseen[3] == pytest.approx(-0.5, abs=0.15)
    free = reflex.limited(tf.ones((1, size)), tf.constant([[1, 0, 0, 0.5, 0.8]]), None).numpy()[0]
    only_legal = reflex.limited(tf.ones((1, size)), wanted[1:], tf.constant([[False, False, True]]))[0]
    assert free[4] == pytest.approx(0.8, abs=0.25) and only_legal[2] == 1


def test_pessimism_spares_what_the_logs_do():
    """The logs keep the value at 0.5 and never make the third choice."""
    action = spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (1,))])
    agent = make_agent("gym debug", {"offline": True, "episodes_from": "logs"}, action=action)

    def rows(*actions):
        batch = {
            "action": np.tile(np.float32(actions)[:, None], (1, 2, 1)),
            "reward": np.full((len(actions), 2), -3, "f"),
        }
        batch |= dict.fromkeys(("is_first", "is_last", "is_terminal"), np.zeros((len(actions), 2), bool))
        return agent._real_trajectory(tf.nest.map_structure(tf.constant, batch), tf.ones((len(actions), 2, size)))

    size, update = agent.world_model.size, tf.function(agent.pessimism.update, autograph=False)
    logged = rows([1, 0, 0, 0.5], [0, 1, 0, 0.5])
    for _ in range(200):
        update(logged)
    tried = rows([0, 1, 0, 0.5], [1, 0, 0, 0.5], [1, 0, 0, 0.55], [1, 0, 0, -0.5], [0, 0, 1, 0.5])
    rewards = agent.pessimism(tried)[0].numpy()
    other, near, far, unseen = rewards[1:] - rewards[0]
    assert other == 0 and -3 < near < -0.3 and far < -6 and unseen < -3
    assert rewards.mean() == pytest.approx(0, abs=1e-3)  # Otherwise, ending an episode would be a way to save.
    assert make_agent("gym debug").pessimism is None and migrate.config({"offline": True}, 3)["pessimism"] == 0


def test_without_rewards_there_is_no_policy_but_a_planner_can_be_given_one(tmp_path):
    agent = untrained(tmp_path, action=CONTINUOUS)
    agent._agent.spaces = agent._spaces = agent._spaces.with_reading(rewarded=False)
    assert np.isnan(agent.forecast(np.zeros((1, 1, 3)), np.zeros((1, 1, 2))).rewards).all()
    with pytest.raises(UserError, match="has no policy"):
        agent.act(np.zeros(3))
    assert agent.with_planner(lambda _, actions: actions[:, 0], horizon=1).act(np.zeros(3))[0][0] > 0.3
