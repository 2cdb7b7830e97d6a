"""Runs that learn from a dataset alone, and those that go on from them in an environment."""

import shutil

import gymnasium
import numpy as np
import pandas as pd
import pytest

from dreamer import Dataset, UserError, load_agent, load_episodes, train_agent
from dreamer.cli import train
from dreamer.replay.rotation import Rotation
from dreamer.replay.store import Store
from dreamer.storage import checkpoints
from tests.helpers import DATA, metrics

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The agent keeps to the actions")]
EAGER = {"jit": False, "log_keys_video": []}
COLUMNS = {"observations": ["level", "inflow"], "actions": "pump", "rewards": "gain", "episode": "day"}


class Tank(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gymnasium.spaces.Box(-5, 5, (1,))

    def __init__(self, taken):
        self.taken = taken

    def reset(self, *, seed=None, options=None):
        return np.zeros(2), {}

    def step(self, action):
        self.taken.append(float(action[0]))
        return np.array([action[0], 1.0]), -abs(float(action[0])), False, False, {}


def logs():
    """The level shows the last action, which stays within 1 and 2. Some inflows were not read."""
    random = np.random.default_rng(0)
    pump = np.append([1, 2], random.uniform(1, 2, 298))
    inflow = np.where(random.random(300) < 0.2, np.nan, random.random(300))
    return pd.DataFrame(
        {"level": np.roll(pump, 1), "inflow": inflow, "pump": pump, "gain": -pump, "day": np.arange(300) // 30}
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    logs().to_csv(folder / "logs.csv", index=False)
    flags = "--configs gym debug --observations level inflow --actions pump --rewards gain --episode day --steps 2000"
    flags += " --xla false --train_every 10 --model_opt.lr 1e-2"
    assert train.main([*flags.split(), "--data", str(folder / "logs.csv"), "--logdir", str(folder / "run")]) == 0
    (folder / "logs.csv").unlink()
    return folder / "run"


def test_the_held_out_error_falls_and_chooses_the_weights(run):
    scores = metrics(run, "held_out_error")
    best = min(scores, key=lambda line: line["held_out_error"])
    assert len(scores) >= 20 and best["held_out_error"] < 0.9 * scores[0]["held_out_error"]
    assert checkpoints.required(run, best=True).meta["agent_steps"] == best["agent_steps"]
    assert checkpoints.required(run, best=False).meta["updates"] == 201 and not metrics(run, "train_return")


@pytest.mark.parametrize(("rise", "newest"), [(1.1, True), (1.2, False)])
def test_a_later_policy_is_preferred_until_the_error_rises(run, tmp_path, rise, newest):
    folder = shutil.copytree(run, tmp_path / "run")
    arrays, meta = checkpoints.required(folder, best=True)
    checkpoints.save(folder, arrays, meta | {"agent_steps": 9000, "held_out_error": rise * meta["held_out_error"]}, 3)
    assert (checkpoints.required(folder).meta["agent_steps"] == 9000) == newest


def test_the_run_keeps_both_parts_and_trains_on_one(run):
    for kept, given in zip(Dataset.from_run(run).split(), Dataset.from_frame(logs(), **COLUMNS).split(), strict=True):
        assert [rows.tobytes() for rows in kept.episodes()] == [rows.tobytes() for rows in given.episodes()]
    assert (
        metrics(run, "replay_steps")[-1]["replay_steps"] == 9 * 29 and len(list(load_episodes(run / "held_out"))) == 1
    )


def test_it_resumes_from_its_folder_alone_and_refuses_other_data(run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    for path in checkpoints.numbered(folder)[1:]:  # As a kill would leave it.
        path.unlink()
    assert train.main(["--logdir", str(folder), "--steps", "2010"]) == 0
    assert checkpoints.required(folder, best=False).meta["updates"] == 202
    train_agent(Dataset.from_frame(logs(), **COLUMNS), "", logdir=folder)
    with pytest.raises(UserError, match="The data have changed"):
        train_agent(Dataset.from_frame(logs().replace({"gain": {-2: -3}}), **COLUMNS), "", logdir=folder)
    with pytest.raises(UserError, match="give a new logdir and init_from"):
        train_agent(lambda: Tank([]), "gym debug", logdir=folder)


def test_an_environment_gets_the_actions_that_the_data_meant(run, tmp_path):
    agent, taken = load_agent(run), []
    agent.evaluate(1, env=lambda: Tank(taken))
    assert agent.act([0.0, np.nan])[0] in agent.action_space and 1 <= min(taken) <= max(taken) <= 2

    settings = {"init_from": run, "init_parts": "agent", "episodes_from": run, "steps": 5, "eval_eps": 0, **EAGER}
    tuned = train_agent(lambda: Tank(taken), "gym debug", settings, logdir=tmp_path)
    assert tuned.act([0.0, 0.0])[0] == pytest.approx(agent.act([0.0, 0.0])[0], abs=0.1) and min(taken) >= 1
    assert tuned.config["logged"] == agent.config["logged"]
    before, after = (checkpoints.required(folder).arrays for folder in (run, tmp_path))
    assert after["world_model.scaling.state.batches"][0] > before["world_model.scaling.state.batches"][0]
    assert metrics(tmp_path, "replay_steps")[-1]["replay_steps"] == 10 * 29 + 5


def test_without_rewards_only_the_model_learns_and_large_data_are_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr("dreamer.replay.episode_files.MAX_FILE_ROWS", 135)
    dataset = Dataset.from_frame(logs(), **COLUMNS | {"rewards": None})
    seen, add = set(), Store.add
    monkeypatch.setattr(Store, "add", lambda store, name, rows: seen.add(name) or add(store, name, rows))
    settings = {"replay.capacity": 100, "steps": 30, "dataset.batch": 16, **EAGER}
    train_agent(dataset, "gym debug", settings, logdir=tmp_path)
    last = metrics(tmp_path, "replay_steps")[-1]
    assert "model_loss" in last and "actor_loss" not in last and last["replay_steps"] <= 100 and last["updates"] == 4
    assert np.isfinite(metrics(tmp_path, "held_out_error")[-1]["held_out_error"]) and "rotated 1" in seen

    store, passed = Store(dataset.spaces.row_type(), 30, 1e9), set()
    rotation = Rotation(store, tmp_path / "episodes", ("state", "reward"), 0)
    for _ in range(270):
        rotation.advance(1)
        held = (piece.rows() for stream in store.streams.values() for piece in stream.pieces(stream.start, stream.stop))
        passed.update(*(rows["state"][:, 0] for rows in held))
    assert passed == set(np.concatenate(list(dataset.split()[0].blocks()))["state"][:, 0])


def test_an_online_run_is_a_dataset_for_a_model_free_learner_too(tmp_path):
    dataset = Dataset.from_run(DATA / "run_format_1")
    agent = train_agent(dataset, "gym real_apex debug", EAGER, steps=20, logdir=tmp_path)
    assert dataset.steps == 200 and agent.action_space == gymnasium.spaces.Discrete(2)
    assert metrics(tmp_path, "replay_steps")[-1]["replay_steps"] == dataset.split()[0].steps
