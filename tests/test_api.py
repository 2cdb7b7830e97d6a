import re
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text

from dreamer import State, UserError, load_agent, load_episodes, train_agent
from dreamer.storage import checkpoints
from tests.helpers import DATA, ROOT, changed, metrics, stored_rows
from tests.tasks import Sampled

OBSERVATIONS = Dict(
    {
        "cam/left": Box(0, 255, (42, 30, 3), np.uint8),
        "cam/right": Box(0, 1, (1, 20, 20)),
        "reward": Box(-1, 1, (2,), np.float64),
        "action": Discrete(3),
        "log_fuel": Box(2, 2.001, ()),
        "mission": Text(5),
    }
)
ACTIONS = MultiDiscrete([3, 2])


def make():
    return Sampled(OBSERVATIONS, ACTIONS)


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    return train_agent(lambda: make(), "gym debug", logdir=tmp_path_factory.mktemp("api"), rssm={"deter": 12})


def test_importing_the_package_leaves_tensorflow_alone():
    code = "import sys, dreamer; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_cameras_vectors_and_awkward_keys_train_together(agent):
    (rows,) = stored_rows(agent.folder).values()
    assert (rows["reward"] == ~rows["is_first"]).all() and rows["reward_obs"].shape[1:] == (2,)
    losses = metrics(agent.folder, "model_loss")[-1]
    assert {"cam_left_error", "cam_right_error", "reward_obs_error", "action_obs_error"} <= losses.keys()
    assert metrics(agent.folder, "train_return")[0]["sum_train_log_fuel"] == pytest.approx(2 * 51, abs=0.1)


def test_log_keys_never_reach_the_encoder(agent):
    observation = OBSERVATIONS.sample()
    plain, logged, seen = agent.encode([observation, observation | {"log_fuel": 9}, observation | {"reward": [9, 9]}])
    assert plain == pytest.approx(logged, abs=1e-6) and plain != pytest.approx(seen, abs=1e-3)


def test_two_agents_in_one_process_act_alike_singly_and_batched(agent):
    one, other = load_agent(agent.folder, seed=3), load_agent(agent.folder, seed=3)
    state = states = None
    for _ in range(3):
        observation = OBSERVATIONS.sample()
        action, state = one.act(observation, state)
        actions, states = other.act_batch([observation], states)
        assert ACTIONS.contains(action) and np.array_equal(action, actions[0])
        assert np.array_equal(state.features, states.features[0])


def test_is_first_resets_one_row_of_a_batch(agent):
    observations = [OBSERVATIONS.sample()] * 2
    _, fresh = agent.act_batch(observations)
    _, later = agent.act_batch(observations, fresh, is_first=[True, False])
    assert later.features[0, -12:] == pytest.approx(fresh.features[0, -12:], abs=1e-6)
    assert later.features[1, -12:] != pytest.approx(fresh.features[1, -12:], abs=1e-3)
    with pytest.raises(UserError, match="one entry for each"):
        agent.act_batch(observations[:1], fresh)


def test_a_state_is_three_fields_that_hold_everything():
    assert State._fields == ("features", "action", "memory")
    with pytest.raises(TypeError, match="memory"):
        State(np.zeros(1), np.zeros(1))


def test_batches_of_many_sizes_share_a_few_graphs(agent):
    loaded, observations = load_agent(agent.folder), [OBSERVATIONS.sample() for _ in range(8)]
    recurrent = [loaded.act_batch(observations[:count])[1].features[:, -12:] for count in range(5, 9)]
    assert [len(each) for each in recurrent] == [5, 6, 7, 8] and len(loaded._agent._policies) == 1


def test_a_seed_decides_an_evaluation_wholly(agent, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        agent.evaluate(1, seed=seed, save_episodes=tmp_path / name)
    a, b, c = (next(load_episodes(tmp_path / name))["action"] for name in "abc")
    assert np.array_equal(a, b) and not np.array_equal(a, c)


def test_imagine_takes_stored_actions_as_the_environments_own():
    run = DATA / "release_2/runs/vectors"  # Pendulum's actions go up to 2, and are stored as up to 1.
    stored, observation = next(load_episodes(run))["action"][1:20], np.float32([1, 0, 0])

    def imagined(actions):
        agent = load_agent(run, seed=0)
        return agent.imagine(agent.act(observation)[1], actions).features

    expected = imagined(2 * stored)
    assert expected.shape[0] == 19 and not np.allclose(imagined(stored.tolist()), expected, atol=1e-4)
    np.testing.assert_allclose(imagined(stored), expected, atol=1e-4)


def test_imagine_decodes_frames_and_rewards(agent):
    _, state = agent.act(OBSERVATIONS.sample())
    prediction = agent.imagine(state, [[2, 1], [0, 0], [1, 1]])
    frames = prediction.observations["cam_left"]
    assert (frames.shape, frames.dtype) == ((3, 42, 30, 3), np.uint8)
    assert prediction.rewards.shape == prediction.discounts.shape == (3,)
    with pytest.raises(UserError, match="outside"):
        agent.imagine(state, [[3, 0]])


def test_a_run_on_a_factory_needs_it_again_to_be_scored(agent):
    loaded = load_agent(agent.folder, best=True)
    with pytest.raises(UserError, match="from Python"):
        loaded.evaluate()
    assert loaded.evaluate(2, env=make) == [50, 50]


@pytest.mark.parametrize(("frozen", "moving"), [("world_model", None), ("world_model.encoder", "world_model.rssm")])
def test_another_learner_trains_in_a_frozen_model(agent, tmp_path, frozen, moving):
    settings = {"init_from": agent.folder, "freeze": frozen, "rssm.deter": 12, "eval_eps": 0, "seed": 1, "steps": 110}
    train_agent(make, "gym debug qrdqn", settings, logdir=tmp_path, jit=False)
    source, result = (checkpoints.required(folder).arrays for folder in (agent.folder, tmp_path))
    moved = changed({name: value for name, value in source.items() if name.startswith("world_model")}, result)
    assert not any(name.startswith(frozen) for name in moved)
    assert not moving or any(name.startswith(moving) for name in moved)
    assert result["behaviors.task.inner.opt.steps"] == 2


def test_a_whole_agent_is_transferred(agent, tmp_path):
    settings = {"init_from": agent.folder, "init_parts": "agent", "rssm.deter": 12, "eval_eps": 0, "seed": 1}
    train_agent(make, "gym debug", settings, logdir=tmp_path, steps=5, jit=False)
    source, result = (checkpoints.required(folder).arrays for folder in (agent.folder, tmp_path))
    # A function may make any task, so the statistics are gathered anew.
    assert all(re.match(r"noise\.|progress|world_model\.(reward_)?scaling", name) for name in changed(source, result))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"world_model.rssm.core.gru.kernel is \(28, 36\) there and \(32, 48\) here"),
        ({"rssm.deter": 12, "freeze": "world_model.encodr"}, "Did you mean world_model.encoder"),
        ({"rssm.deter": 12, "vector_transform": "symlog"}, "trained with vector_transform standardize"),
    ],
)
def test_a_transfer_that_does_not_fit_is_named(agent, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        train_agent(make, "gym debug", settings, logdir=tmp_path / "run", init_from=agent.folder)
    assert not list(tmp_path.iterdir())
