"""Whole runs in this process."""

import io
import json
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dreamer import UserError, load_agent, load_config, train_agent
from dreamer.run.pipeline import Batches
from dreamer.run.progress import Progress
from dreamer.run.request import resolve
from dreamer.storage import checkpoints
from dreamer.storage.media import FRAME_MILLISECONDS, encode_gif
from dreamer.storage.run_folder import locked
from tests.helpers import changed, make_agent, metrics, snapshot, stored_rows
from tests.tasks import Clock, Faulty

CHEAP = "gym real_qrdqn debug"  # For what is the same under every agent.
QUICK = {"eval_eps": 0, "log_keys_video": [], "precision": "float32"}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "run"
    train_agent("Breakout", "atari debug", logdir=folder, steps=500, train_every=4, pretrain=0, eval_every=300)
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def resume(run, task="Breakout", **changes):
    return train_agent(task, "atari debug", {"logdir": run, "steps": 520, "train_every": 4, "pretrain": 0}, **changes)


def test_counts_and_units(finished):
    lines = metrics(finished)
    assert all({"step", "agent_steps", "updates", "seconds"} <= line.keys() for line in lines)
    assert (lines[-1]["agent_steps"], lines[-1]["step"], lines[-1]["updates"]) == (500, 2000, 100)
    assert [line["train_length"] for line in metrics(finished, "train_return")] == [50] * 10
    assert [line["agent_steps"] for line in metrics(finished, "eval_return")][1:] == [300, 500]
    assert {"model_kl", "prior_ent", "post_ent", "actor_loss", "image_error"} <= metrics(finished, "model_loss")[
        0
    ].keys()
    assert {"value_predicted", "value_earned"} <= metrics(finished, "eval_return")[0].keys()
    (rows,) = stored_rows(finished).values()
    assert rows.keys() == {"image", "action", "reward", "is_first", "is_last", "is_terminal"}
    assert (np.count_nonzero(~rows["is_first"]), rows["image"].shape[1:]) == (500, (64, 64, 1))


def test_four_envs_make_the_same_100_updates(tmp_path):
    train_agent(Clock, CHEAP, QUICK, logdir=tmp_path, steps=500, train_every=4, pretrain=0, envs=4)
    assert (metrics(tmp_path)[-1]["agent_steps"], metrics(tmp_path)[-1]["updates"]) == (500, 100)


def test_an_endless_env_and_a_store_smaller_than_the_prefill_hold_nothing_up(tmp_path, monkeypatch):
    monkeypatch.setattr("dreamer.rollout.evaluation.ENDLESS_STEPS", 7)
    settings = {"time_limit": 0, "replay.capacity": 70, "prefill": 190, "jit": False}
    with pytest.warns(UserWarning, match="cut after 7 steps"):
        train_agent(lambda: Clock(0), CHEAP, settings, logdir=tmp_path)
    assert [metrics(tmp_path, "eval_length")[-1][key] for key in ("eval_length", "eval_cut", "updates")] == [7, 1, 2]
    assert metrics(tmp_path, "eval_mean_return")[-1]["eval_cut"] == 1
    assert checkpoints.best_score(tmp_path) == (7, 7, 1)


def test_tensorboard_reads_scalars_and_both_animated_videos(finished):
    events = EventAccumulator(str(finished), {"images": 0, "scalars": 0}).Reload()
    assert events.Scalars("episodes/eval_return")[-1].step == 2000
    for tag, frames in (("train_openl_image", 10), ("eval_policy_image", 51)):
        video = Image.open(io.BytesIO(events.Images(tag)[-1].encoded_image_string))
        assert video.n_frames > 1 and video.info["loop"] == 0
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(video)) == frames * FRAME_MILLISECONDS


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_gifs_of_any_channel_count(channels):
    frames = np.zeros((3, 8, 8, channels), np.uint8)
    frames[1, :4] = 255
    assert Image.open(io.BytesIO(encode_gif(frames))).n_frames == 3


@pytest.mark.slow
def test_a_seed_repeats_exactly_however_often_it_evaluates_and_saves(tmp_path, monkeypatch):
    batches, take = [], Batches.next
    monkeypatch.setattr(Batches, "next", lambda self: batches.append(take(self)) or batches[-1])

    def weights(name, **changes):
        settings = {**QUICK, "replay": {"states": True, "fresh_first": True}, "train_ratio": 20, "envs": 2}
        train_agent("Pendulum-v1", "gym debug", settings | changes, logdir=tmp_path / name)
        arrays = checkpoints.required(tmp_path / name).arrays
        return {name: value for name, value in arrays.items() if name not in ("noise.eval", "noise.report")}

    assert not changed(weights("a"), weights("b", save_every=0.1, eval_eps=1, eval_every=20, workers="process"))
    assert len(batches) == 2 * (1 + 100 * 20 // 40) and metrics(tmp_path / "a", "openl_reward_error")
    first, states = (np.array([batch[key] for batch in batches[-20:]]) for key in ("is_first", "replay/state"))
    assert np.array_equal(states.any(-1), ~first[..., 0]) and first[..., 0].mean() < 0.25
    assert not any("extras/state" in rows for rows in stored_rows(tmp_path / "a").values())


def test_another_seed_gives_other_weights():
    assert "world_model.rssm.prior_hidden.kernel" in changed(
        *(snapshot(make_agent(overrides={"seed": s})) for s in (0, 1))
    )


@pytest.mark.slow
def test_a_larger_budget_resumes_with_every_variable_and_records_what_has_changed(run):
    saved, launches = checkpoints.required(run).arrays, run / "launches.json"
    assert not changed(saved, snapshot(load_agent(run)._agent))
    launches.write_text(json.dumps([{**json.loads(launches.read_text())[0], "source": "other"}]))
    (run / ".lock").write_text("1\nanother-host\n")  # A dead run's lock file is not in the way.
    with pytest.warns(UserWarning, match="source code has changed"):
        resume(run, eval_eps=0, workers="process", envs=2, steps=540, allow_changes=True, model_opt={"lr": 1e-3})
    assert metrics(run)[-1]["updates"] == checkpoints.required(run).arrays["model_opt.steps"] == 110
    assert metrics(run, "replay_steps")[-1]["replay_steps"] == 540 and not metrics(run, "redone_steps")
    assert {rows["image"].shape[1:] for rows in stored_rows(run).values()} == {(64, 64, 1)}
    recorded = [(launch["launch"], launch["changes"]) for launch in json.loads(launches.read_text())]
    assert recorded == [(0, {}), (1, {"model_opt.lr": [2e-4, 1e-3]})]


def test_a_finished_run_is_left_as_it_is(run, capsys):
    before = files(run)
    resume(run, steps=500)
    assert "has spent its budget" in capsys.readouterr().out
    assert files(run) == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"task": "Pong"}, r"task \(breakout -> pong\)"),
        ({"rssm": {"deter": 8}}, "rssm.deter"),
        ({"model_opt": {"lr": 1e-3}}, "model_opt.lr"),
        ({"rssm": {"deter": 8}, "allow_changes": True}, r"gru.kernel is \(32, 48\) there and \(24, 24\) here"),
    ],
)
def test_changed_settings_are_refused_by_name_before_anything_is_written(run, changes, message):
    before = files(run)
    with pytest.raises(UserError, match=message):
        resume(run, **changes)
    assert files(run) == before


def test_a_cut_checkpoint_falls_back_to_the_one_before(run):
    newest = checkpoints.numbered(run)[-1]
    (run / "checkpoints" / "000000000900.npz").write_bytes(newest.read_bytes()[: newest.stat().st_size // 2])
    with pytest.warns(UserWarning, match="000000000900.npz"):
        assert checkpoints.required(run).meta["agent_steps"] == 500


def test_only_the_newest_checkpoints_and_the_best_are_kept(run):
    for steps in (600, 700, 800):
        checkpoints.save(run, {}, {"agent_steps": steps}, keep=2)
    assert sorted(path.stem for path in (run / "checkpoints").iterdir()) == ["000000000700", "000000000800", "best"]


def test_live_foreign_and_newer_folders_are_refused(run, tmp_path):
    with locked(run), pytest.raises(UserError, match="Another process"):
        resume(run)
    config = run / "config.yaml"
    config.write_text(re.sub(r"(?m)^format: \d+", "format: 99", config.read_text()))
    with pytest.raises(UserError, match="format 99"):
        resume(run)
    config.write_text("task: atari_pong\n")
    with pytest.raises(UserError, match="another program"):
        resume(run)
    with pytest.raises(UserError, match="not a run folder"):
        resume(tmp_path)


def test_config_and_checkpoints_alone_load_elsewhere_and_act_the_same(finished, run):
    for path in set(run.iterdir()) - {run / "config.yaml", run / "checkpoints"}:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    agents = load_agent(finished), load_agent(run)
    frame = agents[0].observation_space.sample()
    states = [agent.act(frame, agent.act(frame, sample=True)[1])[1] for agent in agents]
    assert np.array_equal(states[0].features, states[1].features)


def test_a_nan_stops_the_run_unstored_and_the_work_survives(tmp_path):
    with pytest.raises(UserError, match="state is NaN"):
        train_agent(lambda: Faulty("observation", at=133), CHEAP, QUICK, logdir=tmp_path)
    (rows,) = stored_rows(tmp_path).values()
    assert np.isfinite(rows["state"]).all() and np.count_nonzero(~rows["is_first"]) == 132
    assert checkpoints.required(tmp_path).meta["updates"] == 4


@pytest.mark.parametrize(
    ("budget", "words"),
    [
        ({"target_return": 5, "target_episodes": 3}, "at 15 agent steps.*target_return"),
        ({"max_minutes": 0.01}, "max_minutes"),
    ],
)
def test_other_budgets_end_the_run_and_an_env_without_evaluation_is_made_once(tmp_path, capsys, budget, words):
    made = []
    settings = {**QUICK, **budget, "steps": 1e9, "prefill": 1e9, "jit": False}
    train_agent(lambda: made.append(Clock()) or made[-1], CHEAP, settings, logdir=tmp_path)
    assert len(made) == 1
    assert re.search(words, capsys.readouterr().out.splitlines()[-1])


def test_a_pairing_that_cannot_work_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(UserError, match=r"qrdqn cannot learn the continuous.*These can: actor_critic, mpo"):
        train_agent("Pendulum-v1", "gym qrdqn", logdir=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_folder_names_follow_what_changes_learning_and_stay_harmless():
    def name(task="CartPole-v1", **overrides):
        return Path(resolve(["gym"], {"task": task, **overrides}, None, Clock).logdir)

    assert name() == name(steps=5, workers="process", log_every=3)
    assert str(name(seed=2, discount=0.9)) == "logdir/CartPole-v1/gym-discount=0.9/seed2"
    odd = [name(task=task) for task in ("../a", "a/b", "a_b", "<b>", "=a", "..", "a" * 500, "a" * 501)]
    assert len(set(odd)) == len(odd)
    assert all(len(path.parts) == 4 and re.fullmatch(r"\w[\w.-]{0,120}", path.parts[1]) for path in odd)


@pytest.mark.parametrize("gpu", [False, True])
def test_days_on_a_cpu_name_the_small_preset(monkeypatch, capsys, gpu):
    progress = Progress(load_config(["atari"]), on_gpu=gpu)
    for second in range(0, 100, 5):
        monkeypatch.setattr("time.monotonic", lambda second=second: second)
        progress.show("training", 50_000 + 4 * second, math.inf)
    output = capsys.readouterr().out
    assert "4.0/s, 144.5 days left" in output
    assert output.count("`small`") == (not gpu)
