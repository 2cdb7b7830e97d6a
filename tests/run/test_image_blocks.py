"""A preset's `for images:` block applies once a task is known to have pixels."""

import numpy as np
import pytest
from gymnasium import spaces

from dreamer import load_agent, load_config, train_agent
from dreamer.run.request import resolve
from tests.helpers import metrics
from tests.tasks import Sampled, Spot

QUICK = {"jit": False, "eval_eps": 0, "log_keys_video": [], "steps": 8}
PIXELS_AND_NUMBERS = spaces.Dict(image=Spot.observation_space, state=spaces.Box(-1, 1, (2,)))


@pytest.mark.parametrize(
    ("presets", "side"),
    [("atari small", 24), ("dmc_vision small", 24), ("dmc_proprio small", 0), ("atari", 0), ("gym", 0)],
)
def test_a_suite_says_whether_it_has_images(presets, side):
    assert load_config(presets.split()).smooth_images == side


@pytest.mark.parametrize("agent", ["dreamerv3", "real_ppo"])
def test_other_agents_keep_their_own_encoders(agent):
    config = load_config(["gym", agent], {"has_images": True})
    assert not config.smooth_images and config.encoder.type != "flat"


@pytest.mark.parametrize(
    ("space", "settings", "side"),
    [
        (PIXELS_AND_NUMBERS, {}, 24),
        (PIXELS_AND_NUMBERS, {"has_images": False}, 0),
        (PIXELS_AND_NUMBERS, {"observation_kinds": {"image": "ignore"}}, 0),
        (spaces.Box(0, 1, (10, 10, 4), np.bool_), {}, 0),
    ],
)
def test_the_environment_decides_in_the_gym_suite(tmp_path, space, settings, side):
    agent = train_agent(lambda: Sampled(space, spaces.Discrete(2)), "gym debug", settings, logdir=tmp_path, **QUICK)
    assert agent.config.smooth_images == load_agent(tmp_path).config.smooth_images == side


def test_flags_override_the_block_and_the_same_command_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("mine:\n  for images: {discount: 0.5, envs: 2}\n")
    # Without images, 0 is the preset's own value, and it would not show in the folder's name.
    settings, task = QUICK | {"smooth_images": 0}, "tests.tasks:Spot"
    first = train_agent(task, "gym debug mine", settings, config_file="mine.yaml")
    assert (first.config.smooth_images, first.config.discount, first.config.envs) == (0, 0.5, 2)
    assert first.config.label == "gym-debug-mine-smooth_images=0"
    again = train_agent(task, "gym debug mine", settings | {"steps": 12}, config_file="mine.yaml")
    assert list(tmp_path.rglob("config.yaml")) == [tmp_path / again.config.logdir / "config.yaml"]
    assert metrics(again.config.logdir)[-1]["agent_steps"] == 12
    # A study checks a run that has started without making its environments.
    stored = resolve(["gym", "debug", "mine"], settings | {"task": task, "logdir": again.config.logdir}, "mine.yaml")
    assert stored.discount == 0.5


def test_a_depth_for_an_encoder_without_convolutions_gets_a_warning():
    with pytest.warns(UserWarning, match=r"encoder\.cnn_depth has no effect .* encoder\.type is flat"):
        resolve(["atari", "small"], {"task": "Pong", "encoder.cnn_depth": 32}, None)
