"""Runs that start from episodes of elsewhere, or learn from nothing else."""

import shutil

import numpy as np
import pytest

from dreamer import UserError, train_agent
from dreamer.cli import evaluate
from dreamer.storage import checkpoints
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


@pytest.mark.parametrize("presets", ["gym real_ppo gail debug", "gym real_trpo airl debug"])
def test_imitation_logs_the_true_reward_and_never_learns_from_it(tmp_path, presets):
    def run(name, scale, presets=presets, **settings):
        settings |= {"env_kwargs.scale": scale, **QUICK}
        train_agent("tests.tasks:ScaledPendulum", presets, settings, logdir=tmp_path / name)
        arrays = checkpoints.required(tmp_path / name).arrays
        return {key: value for key, value in arrays.items() if "reward_scaling" not in key}

    run("expert", 1, "gym real_a2c debug")
    flags = [str(tmp_path / "expert"), "--episodes", "3", "--save_episodes", str(tmp_path / "demos")]
    assert [evaluate.main(flags), evaluate.main(flags)] == [0, 2]
    files = sorted((tmp_path / "demos").iterdir())
    assert [np.load(file)["is_last"].tolist() for file in files] == [[False] * 50 + [True]] * 3

    assert not changed(run("plain", 1, demos=tmp_path / "demos"), run("opposite", -7, demos=tmp_path / "demos"))
    returns = [metrics(tmp_path / name, "train_return")[-1]["train_return"] for name in ("plain", "opposite")]
    assert returns[1] == pytest.approx(-7 * returns[0])
