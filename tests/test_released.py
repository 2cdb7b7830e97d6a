"""What users wrote and stored with the first release, ad22989. Neither this file nor its data may change."""

import json
import re
import runpy
import shlex
import shutil
import sys

import numpy as np
import pytest
from gymnasium import spaces

import dreamer
from dreamer.behaviors import Setup
from dreamer.cli import evaluate, report, train
from dreamer.trajectory import Trajectory
from dreamer.world_model import Observed
from tests.helpers import DATA, metrics

RELEASE = DATA / "release_1"
COMMANDS = json.loads((RELEASE / "commands.json").read_text())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory. Modules that are imported from it are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    yield tmp_path
    for name in ("soft_q", "distance", "mixed", "catch"):
        sys.modules.pop(name, None)


@pytest.fixture
def stored(folder):
    return shutil.copytree(RELEASE, folder, dirs_exist_ok=True)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_stored_run_gives_the_same_actions(stored, name):
    agent, recorded, state = dreamer.load_agent(f"runs/{name}"), np.load(f"runs/{name}.npz"), None
    for flat, action, features in zip(*(recorded[key] for key in ("observations", "actions", "features")), strict=True):
        found, state = agent.act(spaces.unflatten(agent.observation_space, flat), state)
        np.testing.assert_allclose(found, action, atol=1e-4)
        np.testing.assert_allclose(state.features, features, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_a_stored_run_resumes_by_its_command_with_its_settings(stored, name):
    run = f"runs/{name}"
    before, lines = dict(dreamer.load_agent(run).config), metrics(run)
    flags = [*COMMANDS[name].split(), "--logdir", run, "--log_keys_video", "[]", "--keep_checkpoints", "1"]
    for steps in (240, 280) if name == "vectors" else (240,):
        assert train.main([*flags, "--steps", str(steps)]) == 0
        assert dict(dreamer.load_agent(run).config) == before | {"steps": steps}
        assert metrics(run, "replay_steps")[-1]["replay_steps"] == steps
    assert metrics(run)[: len(lines)] == lines and metrics(run)[-1]["updates"] > lines[-1]["updates"]


@pytest.mark.slow
def test_a_command_without_logdir_finds_its_stored_run(stored):
    run = shutil.copytree("runs/vectors", "logdir/Pendulum-v1/gym-debug/seed0")
    assert train.main([*COMMANDS["vectors"].split(), "--steps", "220", "--eval_eps", "0"]) == 0
    assert metrics(run)[-1]["agent_steps"] == 220


@pytest.mark.slow
def test_stored_runs_are_scored_reported_and_started_from(stored):
    assert evaluate.main(["runs/mixed", "--episodes", "1", "--best"]) == 0
    assert report.main(["runs", "--out", "report"]) == 0
    flags = "--configs gym debug mpo --task Pendulum-v1 --init_from runs/vectors --episodes_from runs/vectors"
    frozen = "--freeze world_model.encoder world_model.rssm world_model.decoder world_model.scaling"
    assert train.main([*flags.split(), *frozen.split(), "--steps", "20", "--eval_eps", "0", "--logdir", "new"]) == 0


def follow(page, folder):
    """Save each block that starts with a file's name, and run each command."""
    for language, text in re.findall(r"```(\w+)\n(.*?)```", (RELEASE / "docs" / page).read_text(), re.DOTALL):
        if language == "sh":
            for line in text.replace("python dreamer/train.py", "dreamer-train").splitlines():
                command, *flags = shlex.split(line)
                assert {"dreamer-train": train, "dreamer-evaluate": evaluate}[command].main(flags) == 0
        else:
            (folder / text.splitlines()[0].removeprefix("# ")).write_text(text)


@pytest.mark.slow
def test_the_released_page_on_your_own_environment(folder):
    follow("your-own-environment.md", folder)
    assert metrics("logdir/catch", "eval_mean_return")[-1]["eval_mean_return"] >= 0.9
    assert metrics("logdir/catch", "max_eval_success")
    assert runpy.run_path("predict.py")["prediction"].rewards == pytest.approx([0, 0, 1], abs=0.3)
    assert (folder / "catch.gif").exists() and (folder / "dream.png").exists()


@pytest.mark.slow
def test_the_released_page_on_your_own_learner(folder):
    follow("your-own-learner.md", folder)
    assert metrics("logdir/soft_q", "eval_mean_return")[-1]["eval_mean_return"] > 60  # Random play gets 22.
    losses = [line["distance_loss"] for line in metrics("logdir/distance", "distance_loss")]
    assert losses[-1] < losses[0]


@pytest.mark.slow
def test_the_released_api_page_with_short_budgets(folder):
    (_, program), (_, commands) = re.findall(r"```(\w+)\n(.*?)```", (RELEASE / "docs/api.md").read_text(), re.DOTALL)
    names = {}
    exec(program.replace("20_000", "1100"), names)
    assert names["agent"].config.rssm.deter == 256
    for line in commands.splitlines():
        assert train.main([*shlex.split(line)[2:], "--steps", "1100", "--eval_eps", "1"]) == 0


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (dreamer.State, "features action"),
        (dreamer.Prediction, "observations rewards discounts features"),
        (Observed, "embed features posterior prior"),
        (Setup, "context config encoder actions discrete step envs"),
        (Trajectory, "observation action extras reward discount last weight"),
    ],
)
def test_released_tuples_construct_and_unpack_as_they_did(kind, fields):
    values = {name: index + 1 for index, name in enumerate(fields.split())}
    assert tuple(kind(**values)) == tuple(kind(*values.values())) == tuple(values.values())
    assert kind(**values)._replace(**{fields.split()[0]: 0})._asdict() == values | {fields.split()[0]: 0}
