"""Runs that the releases themselves wrote, in formats 1 and 2. Their folders in tests/data never change."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import dreamer
from dreamer.cli import evaluate, report, train
from dreamer.common import files
from dreamer.config.flags import parse_flags
from dreamer.run.request import resolve
from dreamer.storage import migrate, run_folder
from dreamer.storage.stored_config import read_config
from tests.helpers import DATA, metrics, stored_rows

COMMANDS = {
    (release, name): command.split()
    for release in ("release_1", "release_2")
    for name, command in json.loads((DATA / release / "commands.json").read_text()).items()
}
# These learn on after resuming. For the others, finding every variable and every setting shows the same.
TRAINED_ON = [("release_1", "vectors"), ("release_2", "own"), ("release_2", "recurrent"), ("release_2", "frozen")]


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """Copies a release's data into the working directory. Its modules are forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    yield lambda release: shutil.copytree(DATA / release, tmp_path, dirs_exist_ok=True)
    for module in tmp_path.glob("*.py"):
        sys.modules.pop(module.stem, None)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def resolved(flags):
    presets, config_file, overrides = parse_flags(flags)
    return resolve(presets, overrides, config_file)


@pytest.mark.parametrize(("release", "name"), [*COMMANDS, ("release_2", "packed")])
def test_a_stored_run_gives_the_same_actions_and_is_not_rewritten(unpack, release, name):
    unpack(release)
    before, recorded, state = contents("runs"), np.load(f"runs/{name}.npz"), None
    agent = dreamer.load_agent(f"runs/{name}")
    for flat, action, features in zip(*(recorded[key] for key in ("observations", "actions", "features")), strict=True):
        found, state = agent.act(spaces.unflatten(agent.observation_space, flat), state)
        np.testing.assert_allclose(found, action, atol=1e-4)
        np.testing.assert_allclose(state.features, features, atol=1e-3)
    assert agent._agent.progress.numpy() == 1 and contents("runs") == before


@pytest.mark.parametrize(("release", "name"), COMMANDS)
def test_a_stored_run_keeps_its_episodes_and_its_settings_under_its_own_command(unpack, release, name):
    unpack(release)
    run = Path("runs", name)
    (rows,), episodes = stored_rows(run).values(), list(dreamer.load_episodes(run, partial=True))
    for key in ("action", "reward", "is_first"):
        assert np.array_equal(np.concatenate([episode[key] for episode in episodes]), rows[key])
    commands = [["--logdir", str(run)], [*COMMANDS[release, name], "--logdir", str(run)]]
    for flags in commands[:1] if name == "frozen" else commands:  # That command names a variable by its former name.
        assert not run_folder.differences(read_config(run), resolved(flags))


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), TRAINED_ON)
def test_a_stored_run_learns_on_and_is_in_todays_format_from_then(unpack, release, name):
    unpack(release)
    run = Path("runs", name)
    before, lines = read_config(run), metrics(run)
    weights = {key: value.numpy() for key, value in dreamer.load_agent(run)._agent.weights().items()}
    assert train.main(["--logdir", str(run), "--steps", "270", "--eval_eps", "0", "--jit", "False"]) == 0
    assert not run_folder.differences(before, read_config(run)) and "format: 3" in (run / "config.yaml").read_text()
    assert metrics(run)[: len(lines)] == lines and metrics(run)[-1]["updates"] > lines[-1]["updates"]
    assert metrics(run, "replay_steps")[-1]["replay_steps"] == 270 and metrics(run, "progress")[-1]["progress"] == 1
    after = dreamer.load_agent(run)._agent.weights()
    fixed = {key for key in after if "world_model" in key and np.array_equal(after[key], weights[key])}
    frozen = ("world_model.encoder.", "world_model.rssm.core.block_gates.") if name == "frozen" else ()
    assert fixed == {key for key in after if key.startswith(frozen)}
    dreamer.load_agent(run, best=True)  # That checkpoint is still in the earlier format.


@pytest.mark.slow
def test_a_migration_that_is_cut_off_after_any_write_loses_nothing(unpack, monkeypatch):
    """Files are replaced whole, so the folder after each replacement is all that a kill can leave."""
    unpack("release_2")
    states, replace = [], Path.replace

    def copy_after(partial, target):
        replace(partial, target)
        states.append(shutil.copytree("runs/ddpg", f"state{len(states)}"))

    lines, recorded = metrics("runs/ddpg"), np.load("runs/ddpg.npz")
    with monkeypatch.context() as patch:
        patch.setattr(files.Path, "replace", copy_after)
        assert train.main(["--logdir", "runs/ddpg", "--steps", "201", "--eval_eps", "0", "--jit", "False"]) == 0
    assert len(states) >= 3
    for state in states:
        action, _ = dreamer.load_agent(state).act(recorded["observations"][0])
        np.testing.assert_allclose(action, recorded["actions"][0], atol=1e-4)
        assert metrics(state)[: len(lines)] == lines and len(list(dreamer.load_episodes(state))) == 4


@pytest.mark.parametrize(
    ("flags", "label", "name"),
    [
        ("", "gym-debug", "gym-debug"),
        ("--env_kwargs.g 9.5", "debug-gym-env_kwargs.g=9.5", "debug-gym-env_kwargs.g=9.5"),
        ("--env_kwargs.site north", "gym-debug-env_kwargs.site=north", "gym-debug-env_kwargs.site=north"),
        ("--env_kwargs.site north", "mine", "gym-debug-env_kwargs.site=north"),
    ],
)
def test_a_command_without_logdir_finds_the_folder_that_it_once_got(unpack, flags, label, name):
    unpack("release_2")
    run = shutil.copytree("runs/vectors", Path("logdir/Pendulum-v1", name, "seed0"))
    arguments = "{" + flags.removeprefix("--env_kwargs.").replace(" ", ": ") + "}"
    text = (
        (run / "config.yaml").read_text().replace("env_kwargs: {g: 9.5}", f"env_kwargs: {arguments}" if flags else "")
    )
    (run / "config.yaml").write_text(text.replace("label: gym-debug-env_kwargs.g=9.5", f"label: {label}"))
    command = "--configs debug gym --task Pendulum-v1"
    assert resolved(f"{command} {flags}".split()).logdir == str(run)
    for other in (
        "--env_kwargs.site south",
        "--env_kwargs.g 1",
        "" if flags else "--discount 0.5",
        f"{flags} --seed 1",
    ):
        assert resolved(f"{command} {other}".split()).logdir != str(run)


def test_each_learners_own_settings_become_the_shared_ones():
    stored = {"behavior": "mpo", "explore": "disagreement", "explore_behavior": "ppo", "discount_lambda": 0.95}
    stored |= {"mpo.units": 3, "mpo.trace": 0.5, "mpo.actor_opt.lr": 0.1, "mpo.critic_opt.lr": 0.2, "apex.units": 9}
    values = migrate.config(stored | {"on_policy.units": 7, "on_policy.gae_lambda": 0.25, "on_policy.epochs": 4}, 2)
    expected = {"learner.units": 3, "discount_lambda": 0.5, "learner.actor_lr": 0.1, "learner.opt.lr": 0.2}
    expected |= {"explore_settings.learner.units": 7, "explore_settings.discount_lambda": 0.25, "on_policy.epochs": 4}
    assert values.items() >= expected.items() and "apex.units" not in values


@pytest.mark.slow
def test_stored_runs_are_scored_reported_and_started_from(unpack):
    unpack("release_1")
    assert evaluate.main(["runs/mixed", "--episodes", "1", "--best"]) == 0
    assert report.main(["runs", str(DATA / "release_2/runs/v2"), str(DATA / "run_format_1"), "--out", "report"]) == 0
    source = "--config_file runs/vectors/config.yaml --init_from runs/vectors --episodes_from runs/vectors"
    frozen = "--freeze world_model.encoder world_model.rssm world_model.decoder world_model.scaling"
    short = "--behavior ppo --steps 20 --eval_eps 0 --jit False --logdir new"
    assert train.main(f"{source} {frozen} {short}".split()) == 0
    assert not read_config(Path("new")).infer_kinds  # As in that release, and unlike today's default.


def test_a_new_run_from_an_earlier_runs_episodes_gets_todays_presets(unpack):
    unpack("release_1")
    assert resolved(["--configs", "gym", "--task", "Pendulum-v1", "--episodes_from", "runs/vectors"]).infer_kinds
