"""A stored config is the truth, and what a run takes from another."""

import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

from dreamer import UserError, load_config, train_agent
from dreamer.config.sharing import packable, shareable
from dreamer.run import data
from dreamer.run.request import resolve
from dreamer.storage import checkpoints
from dreamer.storage.run_folder import check_resumable, differences
from dreamer.storage.stored_config import read_config, write_config
from tests.helpers import DATA, metrics

TASK = {"task": "CartPole-v1"}
SOURCE = DATA / "release_2" / "runs" / "vectors"  # Pendulum-v1 with g = 9.5.
EAGER = {"jit": False, "eval_eps": 0, "log_keys_video": []}


@pytest.fixture
def stored(tmp_path):
    """A run that began when the presets had other values."""
    config = resolve("gym mpo", TASK | {"logdir": tmp_path, "max_minutes": 5, "seed": 3}, None)
    write_config(tmp_path, config := config.replace({"rssm.deter": 77, "steps": 123, "allow_changes": True}))
    return config


def test_a_resumed_run_takes_nothing_from_the_presets_again(stored):
    alone = resolve([], {"logdir": stored.logdir}, None)
    assert alone == stored.replace({"allow_changes": False}) and alone["presets"] == ("gym", "mpo")
    whole = resolve("mpo gym", TASK | {"logdir": stored.logdir, "eval_eps": 2}, None)
    assert whole == alone.replace({"eval_eps": 2, "max_minutes": 0})


@pytest.mark.parametrize(
    ("presets", "flags", "named"),
    [("", {"seed": 1}, "seed"), ("gym mpo", {"rssm.deter": 128}, "rssm.deter"), ("gym", TASK, "behavior")],
)
def test_what_the_user_supplies_is_compared_with_it(stored, presets, flags, named):
    with pytest.raises(UserError, match=f"other settings: .*{named}"):
        check_resumable(Path(stored.logdir), resolve(presets, flags | {"logdir": stored.logdir}, None))


def test_a_new_run_can_start_from_a_stored_config(stored):
    config = resolve([], {"seed": 4}, Path(stored.logdir, "config.yaml"))
    assert differences(stored, config) == ["seed"] and config.logdir == "logdir/CartPole-v1/stored-gym-mpo/seed4"


def test_a_folders_name_has_no_order_and_no_text_of_the_arguments(tmp_path):
    arguments = {"g": 9.5, "site": "north", "deep": {"a": ["north"]}, "api_key": "FAKE-KEY-12345", "pin": 1234}
    config = resolve("debug gym", TASK | {"env_kwargs": arguments}, None)
    assert config == resolve("gym debug", TASK | {"env_kwargs": arguments}, None)
    assert config.logdir != resolve("gym debug", TASK | {"env_kwargs": arguments | {"site": "south"}}, None).logdir
    shared = f"{config.logdir} {config.label} {shareable(config)}"
    assert "g=9.5" in config.label and not any(text in shared for text in ("north", "FAKE", "1234"))
    write_config(tmp_path, config)
    assert stat.S_IMODE((tmp_path / "config.yaml").stat().st_mode) == 0o600 and read_config(tmp_path) == config


@pytest.mark.parametrize(
    ("label", "arguments", "whole"),
    [
        ("gym-env_kwargs.x=#FAKE", {"x": "#FAKE"}, False),
        ("gym-env_kwargs.n=FAKE-1", {"n": 3}, False),
        ('env_kwargs={"x": "FAKE"}', {"x": "FAKE"}, False),
        (
            "gym-env_kwargs.g=9.5-env_kwargs.size=[1, 2]-env_kwargs.on=true",
            {"g": 9.5, "size": (1, 2), "on": True},
            True,
        ),
        ("env_kwargs.num_users=5000,env_kwargs.max_tokens=4096", {"num_users": 5000, "max_tokens": 4096}, True),
    ],
)
def test_a_shared_label_ends_where_it_would_spell_out_a_text(label, arguments, whole):
    shared = shareable(load_config("gym", {"env_kwargs": arguments, "label": label})).label
    assert "FAKE" not in shared and (shared == label) == whole


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("map_name", "8x8", True),
        ("desc", ["SFFF", "FHFG"], True),
        ("kind", "GrayscaleObservation", True),
        ("keys", 3, True),
        ("password", "swordfish", False),
        ("db", "hunter2", False),
        ("code", "FAKE-KEY-12345", False),
        ("data", Path("/home/me/logs"), False),
    ],
)
def test_a_packed_config_keeps_plain_words_and_asks_for_the_rest(tmp_path, name, value, kept):
    write_config(tmp_path, packable(load_config("gym", {"env_kwargs": {name: value}})))
    if kept:
        assert read_config(tmp_path).arguments("env_kwargs") == {name: value}
    else:
        assert str(value) not in (tmp_path / "config.yaml").read_text()
        with pytest.raises(UserError, match=f"env_kwargs.{name} was withheld"):
            read_config(tmp_path).arguments("env_kwargs")


@pytest.mark.slow
def test_what_is_trained_anew_is_scaled_anew_and_another_tasks_rewards_are_not_learned(tmp_path):
    frozen = "world_model.encoder world_model.rssm world_model.decoder"
    settings = {"init_from": SOURCE, "episodes_from": SOURCE, "freeze": frozen, "env_kwargs.scale": 0.01, "steps": 60}
    settings |= {"reward_head.dist": "mse", "discount_head.target": "discount"}  # As that run has them.
    train_agent("tests.tasks:ScaledPendulum", "gym debug", settings | EAGER, logdir=tmp_path)
    old, new = (checkpoints.required(folder).arrays for folder in (SOURCE, tmp_path))
    assert 0 < new["world_model.reward_scaling.size.peak"] < 0.17 < 5 < old["world_model.reward_scaling.peak"]
    assert np.array_equal(new["world_model.scaling.state.mean"], old["world_model.scaling.state.mean"])
    assert metrics(tmp_path, "reward_error")[-1]["reward_error"] < 0.17


@pytest.mark.parametrize(
    ("presets", "settings", "message"),
    [
        ("gym", {"offline": True}, "has another env_kwargs.g"),
        ("gym real_ddpg", {}, "could learn only from its rewards"),
        ("gym real_ddpg", {"env_kwargs.g": 9.5, "action_repeat": 2}, "has action_repeat 1"),
    ],
)
def test_episodes_that_could_teach_only_wrong_things_are_refused(tmp_path, presets, settings, message):
    config = load_config(presets, {"task": "Pendulum-v1", "episodes_from": SOURCE, "logdir": tmp_path, **settings})
    with pytest.raises(UserError, match=message):
        data.check_sources(config)


def test_weights_of_the_right_shape_for_another_kind_of_action_are_refused(tmp_path):
    source = shutil.copytree(DATA / "release_1" / "runs" / "qrdqn", tmp_path / "source")  # CartPole's Discrete(2).
    with pytest.raises(UserError, match="has 2 discrete actions, and this task 2 continuous"):
        train_agent("tests.tasks:Lopsided", "gym debug", init_from=source, logdir=tmp_path / "run")
