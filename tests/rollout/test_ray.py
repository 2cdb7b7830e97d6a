"""Real Ray, each time in a network namespace that has nothing but loopback."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

from dreamer import UserError, load_agent, train_agent
from dreamer.rollout.ray_cluster import private_variables
from dreamer.storage import checkpoints
from tests.helpers import alive, has_logged, make_agent, metrics, start_script, stored_rows, wait_for

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "isolated"]
RAY = ["--workers", "ray", "--log_keys_video", "[]"]


@pytest.fixture
def start():
    if subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("Ray is only started in a network namespace, which needs unshare, ip and user namespaces.")
    started = []
    with private_variables() as variables:

        def start(script, *flags):
            started.append(start_script(script, *flags, prefix=ISOLATED, env=variables, start_new_session=True))
            return started[-1]

        yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def test_without_ray_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UserError, match=r"pip install '\.\[ray\]'"):
        train_agent("CartPole-v1", "gym debug", workers="ray", logdir=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("presets", ["gym debug plan2explore", "gym real_apex debug"])
def test_a_copy_acts_as_the_learner_would_on_the_policys_weights_alone(presets):
    learner, copy = make_agent(presets), make_agent(presets, {"seed": 1})
    learner.set_progress(1.0)  # The chance of a random action has fallen by then.
    copy.load_policy(weights := learner.policy_weights())
    assert not [name for name in weights[1] if any(part in name for part in ("opt.", "decoder", "target", "noise"))]
    copy.noise["train"].reset(learner.noise["train"].state)
    observation = {"state": np.random.default_rng(0).normal(size=(64, 3)), "is_first": np.ones(64, bool)}
    ours, theirs = (agent.policy(observation, None) for agent in (learner, copy))
    assert np.array_equal(ours[0], theirs[0]) and np.array_equal(ours[1][0], theirs[1][0])


@pytest.mark.slow
def test_breakout_keeps_its_ratio_and_lag_and_sigterm_saves_and_ends_ray(tmp_path, start):
    flags = ["--configs", "atari", "debug", "--task", "Breakout", "--steps", "1e9", "--eval_eps", 0, "--ray.steps", 20]
    process = start("dreamer/train.py", *flags, *RAY, "--envs", 2, "--ray.envs_per_worker", 2, "--logdir", tmp_path)
    wait_for(lambda: has_logged(tmp_path, "model_loss")() and metrics(tmp_path)[-1]["updates"] > 20, process)
    children = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    _, errors = process.communicate(timeout=20)
    assert process.returncode == 143 and "Traceback" not in errors
    wait_for(lambda: not alive(children))

    streams, lines = stored_rows(tmp_path).values(), metrics(tmp_path, "model_loss")
    assert [(rows["image"].shape[1:], rows["image"].dtype) for rows in streams] == [((64, 64, 1), np.uint8)] * 2
    stored = sum(np.count_nonzero(~rows["is_first"]) for rows in streams)
    assert stored == checkpoints.required(tmp_path).meta["agent_steps"]
    # A round is 40 steps, or 4 updates. Learning starts with the third.
    assert all(0 <= 1 + (line["agent_steps"] - 120) / 10 - line["updates"] <= 4 for line in lines[:-1])
    assert max(line["ray_lag"] for line in lines) == 4


@pytest.mark.slow
def test_failing_workers_are_replaced_or_named_and_ray_ends_with_a_killed_parent(tmp_path, start):
    process = start("tests/rollout/failing_workers.py", tmp_path)
    wait_for((tmp_path / "said.json").exists, process)
    said = json.loads((tmp_path / "said.json").read_text())
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_for(lambda: not alive(children))
    errors = process.communicate()[1]
    assert "ZeroDivisionError: the simulator broke" in said[0] and "died, 3 times in a row" in said[1]
    assert said[2] == "64 steps" and "gave no answer for 3 s. Starting replacement 1." in errors


@pytest.mark.slow
def test_apex_learns_on_two_nodes_while_one_is_killed_and_returns(tmp_path, start):
    flags = ["--configs", "gym", "real_apex", "--task", "tests.tasks:Trap", "--steps", "1e9", "--stop_at", 10_000]
    process = start("scripts/cluster_check.py", tmp_path, *flags, "--eval_eps", 0)
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    result, streams = json.loads(output.splitlines()[-1]), stored_rows(tmp_path)
    assert load_agent(tmp_path).evaluate(1)[0] >= 4.5 and any("restart" in name for name in streams)
    assert result["agent_steps"] == sum(np.count_nonzero(~rows["is_first"]) for rows in streams.values())
    for rows in streams.values():  # The observation is the time, so a row that is doubled or lost would show.
        assert np.allclose(np.diff(rows["state"][:, 0])[~rows["is_first"][1:]], 0.1)


@pytest.mark.slow
def test_an_address_that_does_not_answer_is_given_up(tmp_path, start):
    code = "import sys; from dreamer.rollout import ray_cluster; from dreamer.cli.train import main\n"
    (script := tmp_path / "impatient.py").write_text(f"{code}ray_cluster.JOIN_SECONDS = 1; sys.exit(main())")
    flags = ["--configs", "gym", "debug", "--task", "CartPole-v1", "--ray.address", "127.0.0.1:1"]
    process = start(script, *flags, *RAY, "--logdir", tmp_path / "run")
    _, errors = process.communicate(timeout=120)
    assert (process.returncode, "127.0.0.1:1 gave no answer" in errors, list(tmp_path.iterdir())) == (2, True, [script])


@pytest.mark.slow
def test_a_study_runs_on_ray(tmp_path, start):
    study = tmp_path / "study.yaml"
    study.write_text("configs: gym real_apex debug\ntasks: tests.tasks:Clock\nsettings: {eval_eps: 0}\n")
    process = start("scripts/ablate.py", study, "--out", tmp_path, "--ray")
    _, errors = process.communicate(timeout=400)
    assert process.returncode == 0, errors
    assert metrics(next(tmp_path.glob("study/*/seed0")))[-1]["agent_steps"] == 200
