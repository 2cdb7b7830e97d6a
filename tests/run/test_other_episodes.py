"""Runs that start from episodes of elsewhere, or learn from nothing else."""

import re
import shutil

import numpy as np
import pytest

from dreamer import UserError, train_agent
from dreamer.api.packing import pack
from dreamer.cli import evaluate
from dreamer.storage import checkpoints
from dreamer.storage.stored_config import read_config, write_config
from tests.helpers import DATA, changed, metrics, stored_rows

pytestmark = pytest.mark.slow
QUICK = {"eval_eps": 1, "log_keys_video": []}


@pytest.fixture
def source(tmp_path):
    folder = shutil.copytree(DATA / "run_format_1", tmp_path / "source")
    yield folder
    contents = [{p.name: p.read_bytes() for p in root.rglob("*.*")} for root in (folder, DATA / "run_format_1")]
    assert contents[0] == contents[1]


@pytest.mark.parametrize("presets", ["gym debug", "gym real_apex debug"])
def test_offline_collects_nothing_counts_updates_as_steps_and_resumes(tmp_path, source, presets):
    for steps, updates in ((100, 11), (200, 21)):
        train_agent(
            "CartPole-v1", presets, QUICK, episodes_from=source, offline=True, steps=steps, logdir=tmp_path / "a"
        )
        last = metrics(tmp_path / "a", "replay_steps")[-1]
        assert (last["agent_steps"], last["updates"], last["replay_steps"]) == (steps, updates, 200)
    assert not stored_rows(tmp_path / "a") and not metrics(tmp_path / "a", "train_return")


def test_episodes_stand_in_for_the_prefill(tmp_path, source):
    train_agent("CartPole-v1", "gym debug", QUICK, episodes_from=source / "episodes", steps=50, logdir=tmp_path / "a")
    last = metrics(tmp_path / "a", "replay_steps")[-1]
    assert (last["agent_steps"], last["updates"], last["replay_steps"]) == (50, 6, 250)
    with pytest.raises(UserError, match="only read"):
        train_agent("CartPole-v1", "gym debug", episodes_from=source, logdir=source / "inside")


@pytest.fixture(scope="module")
def expert(tmp_path_factory):
    """A run, with three of its episodes in the folder `demos` beside it."""
    folder = tmp_path_factory.mktemp("expert")
    train_agent(
        "tests.tasks:ScaledPendulum", "gym real_a2c debug", QUICK, env_kwargs={"scale": 1}, logdir=folder / "run"
    )
    assert evaluate.main([str(folder / "run"), "--episodes", "3", "--save_episodes", str(folder / "demos")]) == 0
    return folder / "run"


def test_saved_episodes_are_whole_and_never_overwritten(expert):
    demos = expert.with_name("demos")
    assert evaluate.main([str(expert), "--save_episodes", str(demos)]) == 2
    assert [np.load(file)["is_last"].tolist() for file in sorted(demos.iterdir())] == [[False] * 50 + [True]] * 3


@pytest.mark.filterwarnings("ignore:.*cut")
def test_a_packed_agent_asks_for_what_was_withheld_and_cut_scores_are_marked(expert, tmp_path, capsys):
    run = shutil.copytree(expert, tmp_path / "run")
    write_config(run, read_config(run).replace({"env_kwargs.scale": "HUSH-123", "time_limit": 0, "eval_time_limit": 7}))
    pack(run, tmp_path / "packed", "")
    assert evaluate.main([str(tmp_path / "packed")]) == 2 and "--env_kwargs.scale" in capsys.readouterr().err
    assert evaluate.main(["--env_kwargs.scale", "-2", str(tmp_path / "packed"), "--episodes", "1"]) == 0
    assert re.search(r"Returns: [\d.]+ \(cut\)\nMean: [\d.]+, with 1 of 1 episodes cut", capsys.readouterr().out)


@pytest.mark.parametrize("presets", ["gym real_ppo gail debug", "gym real_trpo airl debug"])
def test_imitation_logs_the_true_reward_and_never_learns_from_it(tmp_path, expert, presets):
    def run(name, scale):
        settings = {"env_kwargs.scale": scale, "demos": expert.with_name("demos"), **QUICK}
        train_agent("tests.tasks:ScaledPendulum", presets, settings, logdir=tmp_path / name)
        arrays = checkpoints.required(tmp_path / name).arrays
        return {key: value for key, value in arrays.items() if "reward_scaling" not in key}

    assert not changed(run("plain", 1), run("opposite", -7))
    returns = [metrics(tmp_path / name, "train_return")[-1]["train_return"] for name in ("plain", "opposite")]
    assert returns[1] == pytest.approx(-7 * returns[0])
