"""Real processes, real signals."""

import json
import resource
import signal
import time

import numpy as np
import psutil
import pytest
from PIL import Image

from dreamer import train_agent
from dreamer.storage import checkpoints
from tests.helpers import alive, has_logged, metrics, run_script, start_script, stored_rows, wait_for

pytestmark = pytest.mark.slow
# An endless budget would choose XLA, which takes longer to compile than these runs last.
CLOCK = ["--configs", "gym", "debug", "--task", "tests.tasks:Clock", "--xla", "false"]


def test_training_quietly_on_an_env_from_the_working_directory_then_evaluating(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:CartPoleEnv')\n"
    )
    flags = ["--configs", "gym", "debug", "qrdqn", "--task", "mine:Mine-v0"]
    result = run_script("dreamer/train.py", *flags, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    (run,) = tmp_path.glob("logdir/*/gym-qrdqn-debug/seed0")
    assert f"tensorboard --logdir {run.relative_to(tmp_path)}" in result.stdout
    events = next(run.glob("events.*")).read_bytes()
    assert b"return_distribution" in events and b"eval_policy_render" in events

    result = run_script("dreamer/evaluate.py", run, "--episodes", 3, "--video", "play.gif", "--json", cwd=tmp_path)
    score = json.loads(result.stdout.splitlines()[-1])
    assert len(score["returns"]) == 3 and score["mean"] == pytest.approx(np.mean(score["returns"]))
    assert Image.open(tmp_path / "play.gif").n_frames > 1
    result = run_script("dreamer/evaluate.py", tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


@pytest.mark.parametrize(
    ("number", "flags"),
    [
        (signal.SIGINT, ["--workers", "process", "--envs", 2]),
        (signal.SIGTERM, ["--workers", "thread"]),
        # This one is in the middle of an evaluation.
        (signal.SIGUSR1, ["--env_kwargs.length", 0, "--time_limit", 0, "--eval_time_limit", "1e9"]),
    ],
)
def test_a_signal_saves_and_says_how_to_resume(tmp_path, number, flags):
    process = start_script("dreamer/train.py", *CLOCK, "--steps", "1e9", "--logdir", tmp_path, *flags)
    wait_for(has_logged(tmp_path, "replay_steps" if number == signal.SIGUSR1 else "model_loss"), process)
    time.sleep(8 if number == signal.SIGUSR1 else 0)
    children = psutil.Process(process.pid).children()
    process.send_signal(number)
    _, errors = process.communicate(timeout=20)
    assert (process.returncode, errors.count("\n"), "same command again" in errors) == (128 + number, 1, True)
    stored = sum(np.count_nonzero(~rows["is_first"]) for rows in stored_rows(tmp_path).values())
    assert checkpoints.required(tmp_path).meta["agent_steps"] == stored >= 100
    assert not alive(children)


def test_after_kill_9_workers_end_and_the_same_command_resumes(tmp_path):
    flags = [*CLOCK, "--logdir", tmp_path, "--workers", "process", "--save_every", 0.5, "--eval_eps", 0]
    process = start_script("dreamer/train.py", *flags, "--steps", "1e9")
    wait_for(lambda: has_logged(tmp_path, "model_loss")() and len(checkpoints.numbered(tmp_path)) == 3, process)
    children = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    wait_for(lambda: not alive(children))
    before, steps = stored_rows(tmp_path), metrics(tmp_path)[-1]["agent_steps"] + 100
    assert children and run_script("dreamer/train.py", *flags, "--steps", steps).returncode == 0

    after, lines = stored_rows(tmp_path), metrics(tmp_path)
    assert all(np.array_equal(rows["state"], after[name]["state"]) for name, rows in before.items())
    assert all(len(np.unique(rows["state"], axis=0)) == len(rows["state"]) for rows in after.values())
    held = metrics(tmp_path, "replay_steps")[-1]["replay_steps"]
    assert held == sum(np.count_nonzero(~rows["is_first"]) for rows in after.values())
    assert [line["step"] for line in lines] == sorted(line["step"] for line in lines)
    assert lines[-1]["agent_steps"] == steps


def test_when_files_cannot_grow_it_stops_clearly_with_the_last_checkpoint_intact(tmp_path):
    flags = [*CLOCK, "--logdir", tmp_path, "--eval_eps", 0, "--save_every", 0.5, "--steps", "1e9"]
    process = start_script("dreamer/train.py", *flags)
    wait_for(lambda: checkpoints.numbered(tmp_path), process)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    _, errors = process.communicate(timeout=120)
    assert (process.returncode, "free some space" in errors, "Traceback" in errors) == (2, True, False)
    assert checkpoints.read(checkpoints.numbered(tmp_path)[-1]).meta["agent_steps"] > 0
    assert not list(tmp_path.rglob("*.partial"))


def test_the_crash_check_passes_and_the_replay_benchmark_reads_its_run(tmp_path):
    flags = ["--configs", "gym", "real_ddpg", "debug", "--task", "Pendulum-v1", "--steps", "1e9", "--max_minutes", 0.2]
    result = run_script("scripts/crash_check.py", tmp_path, "--kills", 2, *flags, "--eval_eps", 0)
    assert result.returncode == 0, result.stderr
    stored = json.loads(result.stdout.splitlines()[-1])["stored_steps"]
    assert json.loads(run_script("scripts/benchmark_replay.py", tmp_path).stdout)["steps"] == stored > 0


def test_a_dream_is_recorded_beside_the_game(tmp_path):
    train_agent("Breakout", "atari small debug", logdir=tmp_path / "run", steps=110, eval_eps=0, log_keys_video=[])
    result = run_script("scripts/dream.py", tmp_path / "run", tmp_path / "dream.gif", "--horizon", 4, "--dreams", 2)
    assert result.returncode == 0, result.stderr
    assert Image.open(tmp_path / "dream.gif").n_frames == 8
