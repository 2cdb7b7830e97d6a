"""Every setting is changed in turn, and something has to come out differently.

A scene is a tiny config with a probe, which yields what happens under that config. A setting passes once another value
changes that, in a scene where its `when` holds. A new number, flag or choice needs no entry here, unless it acts only
in a kind of run that no scene has yet.
"""

import contextlib
import functools
import hashlib
import itertools
import re
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dreamer import UserError, load_config, setting
from dreamer.backend.compiled import Compiled
from dreamer.cli import train
from dreamer.config.groups import BUILT_IN
from dreamer.config.parts import SLOTS
from dreamer.config.ranges import PATTERN
from dreamer.config.schema import defaults_of, find_setting
from dreamer.envs.settings import TaskSettings
from dreamer.envs.suites import make_env, standard_task
from dreamer.replay.settings import DataSettings
from dreamer.run import build
from dreamer.run.launch import launch_run
from dreamer.run.request import resolve
from dreamer.run.settings import BudgetSettings, LogSettings, ScheduleSettings
from dreamer.storage.settings import FolderSettings
from dreamer.world_model import WorldModel
from dreamer.world_model.rssm import Rssm
from tests.helpers import ROOT, metrics, stored_rows

# Values that cannot be guessed from the setting's type and range.
VALUES = {
    "suite": ["dmc_proprio"],
    "task": ["Acrobot-v1"],
    "env_kwargs.reward": [2.0],
    "observation_kinds.board": ["vector"],
    "observation_classes.board": [(5,)],
    "action_mask": ["none"],
    "logdir": ["elsewhere"],
    "init_from": ["../source2"],
    "episodes_from": ["../source2"],
    "demos": ["../source2"],
    "freeze": [("world_model",)],
    "explore_behavior": ["mpo"],
    "world_model": ["tests.test_every_setting:WithOffset"],
    "sequence_model": ["tests.test_every_setting:RssmWithOffset"],
    "explore_settings.actor_ent": [1.0],
    "replay.max_gb": [1e-7],
    "smooth_images": [8],
    "ray.address": ["auto"],
}
# These act only across processes or launches, or in a report. Each has a test in that file.
TESTED_IN = {
    "logged": "run/test_on_data.py",
    "forecaster": "forecast/test_any_run.py",
    "pessimism": "forecast/test_any_run.py",
    "workers": "rollout/test_rollout.py",
    "worker_timeout": "rollout/test_rollout.py",
    "thread_steps": "run/test_thread.py",
    "device": "run/test_device.py",
    "devices": "run/test_devices.py",
    "wandb": "run/test_trackers.py",
    "mlflow": "run/test_trackers.py",
    "ray.steps": "rollout/test_ray.py",
    "allow_changes": "run/test_training.py",
    "has_images": "run/test_image_blocks.py",
    "presets": "run/test_requests.py",
    "atari_lives": "envs/test_atari.py",
    "read_text": "envs/test_text.py",
    "label": "analysis/test_report.py",
}
# Every optimiser is one class. Its rate shows that it gets its section, and the model's shows the other fields.
SHARED = r"(?!model_opt).*opt\.(?!lr)\w+"
KEYS = [*defaults_of(BUILT_IN), *(key for key in VALUES if key not in BUILT_IN)]


class Everything(gym.Env):
    """Random observations of several kinds, with an action mask."""

    metadata = {"render_modes": ["rgb_array"]}
    ACTIONS = {
        "discrete": spaces.Discrete(3),
        "continuous": spaces.Box(-np.inf, np.inf, (2,)),
        "mixed": spaces.Tuple([spaces.Discrete(3), spaces.Box(-np.inf, np.inf, (2,))]),
        "parts": spaces.MultiDiscrete([2, 3]),
    }

    def __init__(self, actions="mixed", reward=1.0, render_mode="rgb_array"):
        image, board = spaces.Box(0, 255, (16, 16, 1), np.uint8), spaces.Box(0, 2, (2, 2, 1), np.int64)
        self.observation_space = spaces.Dict(image=image, board=board, state=spaces.Box(-5, 5, (3,)))
        self.action_space, self.reward, self.render_mode = self.ACTIONS[actions], reward, render_mode
        self.info = {"action_mask": np.int8([1, 1, 0])} if actions in ("discrete", "mixed") else {}

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(0)
        return self.observation_space.sample(), self.info

    def step(self, action):
        received = spaces.flatten(self.action_space, action).sum()
        return self.observation_space.sample(), self.reward + received, False, False, self.info

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


class WithOffset(WorldModel):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.offset = tf.Variable(0.0)


class RssmWithOffset(Rssm):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.offset = tf.Variable(0.0)


def digest(arrays):
    return {name: hashlib.sha1(np.asarray(value).tobytes()).hexdigest() for name, value in arrays.items()}


def play(config):
    """The rows of an environment under random actions."""
    env, random = make_env(config.replace({"task": standard_task(config)}), 0), np.random.default_rng(0)
    with contextlib.closing(env):
        row = env.reset()
        yield env.spaces.shapes, [vars(shape) for shape in env.spaces.shapes.values()], env.spaces.action.layout
        for _ in range(30 if config.suite == "atari" else 3):
            mask = row["action_mask"][None] if env.spaces.masked else None
            row = env.step(env.spaces.action.random(random, 1, mask)[0])
            yield digest({key: value for key, value in row.items() if key != "info"})


def make_agent(config):
    with contextlib.closing(make_env(config, 0)) as env:
        return build.build_agent(config, env.spaces)


def any_batch(agent):
    random, batch = np.random.default_rng(0), {}
    for key, spec in agent.batch_signature().items():
        name, shape = key.removeprefix("demos/"), tuple(spec.shape)
        if name == "action":
            values = agent.spaces.action.random(random, shape[0] * shape[1]).reshape(shape)
        elif name == "action_mask" or name.startswith("is_"):
            values = np.full(shape, name == "action_mask")
        elif spec.dtype.is_integer:
            values = random.integers(256 if name == "image" else 3, size=shape)
        else:
            values = random.normal(size=shape) * (30 if name == "reward" else 1)
        batch[key] = values.astype(spec.dtype.as_numpy_dtype)
    return batch


def learn(config):
    """An agent's variables, the metrics of its updates, and its actions. What is cheap to see comes first."""
    agent = make_agent(config)
    yield digest(agent.variables())
    agent.set_step(10)
    agent.set_progress(0.5)
    batch = any_batch(agent)
    # Many copies, so that a change in the chance of an action shows in the samples.
    observation = {key: batch[key][:, 0].repeat(16, 0) for key in (*agent.spaces.shapes, "is_first")}
    for _ in range(2):
        yield digest({"metrics": agent.update(batch)[0], **agent.variables()})
        yield digest({mode: agent.policy(observation, None, mode)[0] for mode in ("train", "eval")})


def trace(config):
    """How a function is computed, for the settings that must not change its result."""
    agent = make_agent(config)
    function = agent.compile(agent.world_model.reward.predict, tf.TensorSpec((2, agent.world_model.size)))
    if isinstance(function, Compiled):
        graph = function.trace()
        yield graph.function_def.attr["_XlaMustCompile"].b, [op.type for op in graph.graph.get_operations()]


def run(config):
    """What a real run leaves in its folder, apart from times and from the settings themselves."""
    shutil.rmtree("work", ignore_errors=True)
    Path("work").mkdir()
    with contextlib.chdir("work"):
        agent, folder = launch_run(config), Path(config.logdir)
        lines = [{key: line[key] for key in line if not re.search("seconds|fps|_gb$", key)} for line in metrics(folder)]
        files = sorted(str(path) for path in Path().rglob("*.npz"))
        images = EventAccumulator(str(folder)).Reload().Tags()["images"]
        rows = [digest(stream) for stream in stored_rows(folder).values()]
    yield lines, files, images, rows, digest(agent.variables())


def ask_for_a_cluster(config):
    """The cluster that Ray would be asked for. None is started."""

    def stop(*request):
        raise InterruptedError(request)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InterruptedError) as stopped:
        patch.setattr(build, "connected", stop)
        build.build_ray_workers(config, 0, None, contextlib.ExitStack())
    yield stopped.value.args


TINY = {
    "task": "tests.test_every_setting:Everything",
    "action_bounds": (-1.0, 1.0),
    "precision": "float32",
    "jit": False,
    "dataset": {"batch": 2, "length": 4},
    "imag_horizon": 3,
}
SHORT_RUN = {
    "task": "tests.tasks:Memory",
    "logdir": "run",
    "prefill": 12,
    "steps": 20,
    "train_every": 4,
    "time_limit": 0,
}
SHORT_RUN |= {"eval_eps": 0, "log_keys_video": ()}
# It fills more than one episode file.
LONG_PREFILL = {
    "task": "tests.tasks:Clock",
    "env_kwargs.length": 500,
    "prefill": 4800,
    "steps": 4800,
    "log_every": 4800,
}


class Scene(NamedTuple):
    probe: Callable
    presets: str
    settings: dict

    def config(self, changes=None):
        tiny = {key: value for key, value in TINY.items() if self.probe is not play or self.presets == "defaults"}
        return load_config([*self.presets.split(), "debug"], tiny | self.settings | (changes or {}))


def acting(kind):
    return {"env_kwargs.actions": kind}


SCENES = {
    "gym": Scene(play, "defaults", {}),
    "action parts": Scene(play, "defaults", acting("parts")),
    "atari": Scene(play, "atari", {"task": "pong"}),
    "dm-control": Scene(play, "dmc_vision", {"task": "walker_walk"}),
    "dreamerv2": Scene(learn, "defaults", {"actor_grad": "both"}),
    "dreamerv3": Scene(learn, "dreamerv3", {f"{part}_opt.warmup": 0 for part in ("model", "actor", "critic")}),
    "saturated actor": Scene(learn, "defaults", {"actor.output_scale": 100.0}),
    "smoothed": Scene(learn, "defaults", {"smooth_images": 8}),
    "barlow": Scene(learn, "defaults", {"objective": "barlow"}),
    "plan2explore": Scene(learn, "plan2explore", {}),
    "mpo": Scene(learn, "real_mpo", {}),
    "qrdqn": Scene(learn, "real_qrdqn", acting("discrete") | {"learner.opt.lr": 0.1, "dataset.batch": 16}),
    "imagined qrdqn": Scene(learn, "qrdqn", acting("discrete")),
    "apex": Scene(learn, "real_apex", acting("discrete") | {"envs": 16, "dataset.batch": 16}),
    "ddpg": Scene(learn, "real_ddpg", acting("continuous") | {"ddpg.n_step": 3}),
    "qtopt": Scene(learn, "real_qtopt", acting("continuous") | {"qtopt.n_step": 3}),
    "ppo": Scene(learn, "real_ppo", {"envs": 2}),
    "trpo": Scene(learn, "real_trpo", {"envs": 2, "trpo.cg_steps": 2}),
    "gail": Scene(learn, "real_a2c gail", {"envs": 2, "discriminator.minibatches": 2}),
    "airl": Scene(learn, "real_a2c airl", {"envs": 2, "discriminator.minibatches": 2}),
    "recurrent": Scene(learn, "real_qrdqn recurrent", acting("discrete")),
    "planner": Scene(learn, "planner", {"mppi": {"horizon": 2, "samples": 20, "proposals": 4, "elites": 4}}),
    "search": Scene(learn, "search", acting("parts") | {"search.simulations": 6}),
    "intrinsic": Scene(learn, "real_qrdqn", acting("discrete") | {"intrinsic": "disagreement"}),
    "graph": Scene(trace, "defaults", {"jit": True, "xla": "false"}),
    "run": Scene(run, "real_apex", SHORT_RUN | {"target_episodes": 2, "train_steps": 2}),
    "evaluation": Scene(run, "real_apex", SHORT_RUN | {"eval_eps": 1}),
    "eviction": Scene(run, "real_apex", SHORT_RUN | LONG_PREFILL | {"replay.capacity": 400}),
    "frequent saves": Scene(run, "real_apex", SHORT_RUN | {"save_every": 1e-9, "prefill": 4, "steps": 4}),
    "target": Scene(run, "real_apex", SHORT_RUN | {"target_return": -10.0, "target_episodes": 2}),
    "model": Scene(run, "defaults", SHORT_RUN | {"steps": 16, "replay.pick": "rows"}),
    "episodes": Scene(run, "defaults", SHORT_RUN | {"steps": 16}),
    "sources": Scene(
        run, "defaults", SHORT_RUN | {"init_from": "../source1", "episodes_from": "../source1", "steps": 1}
    ),
    "demonstrations": Scene(run, "real_a2c gail", SHORT_RUN | {"demos": "../source1", "discriminator.minibatches": 1}),
    "ray": Scene(ask_for_a_cluster, "defaults", {"workers": "ray", "envs": 4, "ray.envs_per_worker": 2}),
}
RUN_GROUPS = BudgetSettings, FolderSettings, LogSettings, ScheduleSettings, DataSettings
LIKELY_PROBE = {key: run for group in RUN_GROUPS for key in group.declared()} | {"seed": learn}
LIKELY_PROBE = (
    dict.fromkeys(TaskSettings.declared(), play) | dict.fromkeys(("jit", "xla", "fast"), trace) | LIKELY_PROBE
)

# Only to save time: the scene to try first, where others would come before it in vain.
LIKELY_SCENE = {
    "run": "envs",
    "evaluation": "eval_every|eval_time_limit|log_keys_video",
    "eviction": r"replay\.(capacity|max_gb|keep_files)",
    "frequent saves": "keep_checkpoints",
    "model": r"replay\.(prioritize_rewards|states|fresh_first)",
    "sources": "init_from|freeze|episodes_from|offline",
    "demonstrations": "demos",
    "recurrent": "recurrent",
    "saturated actor": r"actor\.saturation_cost",
    "dm-control": "suite",
}


def other_values(key, field, value):
    """Valid values besides `value`. Small ones come first, since they make limits and periods bite in a tiny run."""
    if key in VALUES:
        guesses = VALUES[key]
    elif key in SLOTS:
        guesses = list(SLOTS[key].built_in)
    elif field.allowed.text.startswith("one of") and isinstance(value, str):
        guesses = field.allowed.text.removeprefix("one of ").split(", ")
    elif field.allowed is PATTERN:
        guesses = ["^$", ".*"]
    elif isinstance(value, tuple):
        guesses = [tuple(x / 2 if isinstance(x, float) else x // 8 for x in value if not isinstance(x, str))]
        guesses += [value[:-1], ("image",)]
    else:
        numbers = {bool: [False, True], int: [1, 2, 3, 16, 512], float: [1e-5, 0.9, 30.0]}
        guesses = numbers.get(type(value), [])

    def is_valid(guess):
        with contextlib.suppress(ValueError):
            return field.parse(guess) != value

    return list(filter(is_valid, guesses))[:3]


@functools.cache
def scene_config(name):
    return SCENES[name].config()


@functools.cache
def baseline(name):
    return list(SCENES[name].probe(scene_config(name)))


def differs(name, config, key):
    """Whether the scene goes otherwise under `config`. A run that stops and names the setting has read it."""
    expected = baseline(name)
    try:
        with contextlib.closing(SCENES[name].probe(config)) as found:
            return any(ours != theirs for ours, theirs in itertools.zip_longest(found, expected))
    except UserError as error:
        return key in str(error)


def where_it_acts(key, field):
    """The first scene in which another value of the setting changes something, or None."""
    likely = LIKELY_PROBE.get(key, LIKELY_PROBE.get(key.partition(".")[0], learn))
    first = [name for name, pattern in LIKELY_SCENE.items() if re.fullmatch(pattern, key)]
    for name in sorted(SCENES, key=lambda name: (name not in first, SCENES[name].probe is not likely)):
        config = scene_config(name)
        if not all(when.holds(config) for when in field.when):
            continue
        for value in other_values(key, field, config.get(key)):
            try:
                changed = SCENES[name].config({key: value})
            except UserError:  # The value contradicts another setting of this scene.
                continue
            if differs(name, changed, key):
                return name
    return None


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A working directory with two finished runs, for the settings that name one."""
    with contextlib.chdir(tmp_path_factory.mktemp("settings")), warnings.catch_warnings(action="ignore"):
        for seed in (1, 2):
            launch_run(SCENES["model"].config({"seed": seed, "logdir": f"source{seed}"}))
        yield


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("key", [key for key in KEYS if key not in TESTED_IN and not re.fullmatch(SHARED, key)])
def test_another_value_changes_the_outcome(key, workspace):
    assert where_it_acts(key, find_setting(key, BUILT_IN)), f"Nothing reads {key}, or it needs VALUES or a scene here."


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_setting_that_nothing_reads_is_found_out(workspace, monkeypatch):
    """This also shows that every scene repeats exactly. One that did not would let any setting pass."""
    monkeypatch.setitem(BUILT_IN, "unread", setting(False))
    scene_config.cache_clear()
    assert other_values("unread", BUILT_IN["unread"], scene_config("run").unread) == [True]
    assert where_it_acts("unread", BUILT_IN["unread"]) is None
    scene_config.cache_clear()


def test_no_setting_is_left_out():
    assert all(any(f"{key}.".startswith(f"{declared}.") for key in KEYS) for declared in BUILT_IN)
    for key, file in TESTED_IN.items():
        assert re.search(rf'("|--){key}"|\b{key}=', (ROOT / "tests" / file).read_text()), key


@pytest.mark.parametrize(
    ("presets", "key", "value", "reason"),
    [
        ("defaults", "mpo.epsilon", 0.5, "the learner mpo"),
        ("defaults", "atari_sticky", 0.1, "the atari suite"),
        ("defaults", "rssm.blocks", 4, "block_gru"),
        ("dreamerv3", "kl.balance", 0.6, "balanced"),
        ("dreamerv3", "train_every", 7, "train_ratio replaces it"),
        ("real_ppo", "rssm.deter", 8, "a world model"),
        ("real_ppo", "loss_scales.kl", 3.0, "a world model"),
    ],
)
def test_a_setting_that_this_run_does_not_read_gets_a_warning(presets, key, value, reason):
    with pytest.warns(UserWarning, match=f"{key} has no effect in this run: it is for .*{reason}"):
        resolve(presets.split(), {"task": "CartPole-v1", key: value}, None)


def test_a_setting_that_is_read_gets_no_warning():
    with warnings.catch_warnings(action="error", category=UserWarning):
        resolve(["dreamerv3", "mpo"], {"task": "CartPole-v1", "mpo.epsilon": 0.5, "rssm.blocks": 4}, None)


@pytest.mark.parametrize(
    ("presets", "key", "window", "length"),
    [("real_ddpg", "ddpg.n_step", "dataset.length", 41), ("qrdqn", "qrdqn.n_step", "imag_horizon", 40)],
)
def test_a_long_return_lengthens_the_window_or_is_refused_by_name(presets, key, window, length, capsys):
    assert load_config([presets], {"task": "Pendulum-v1", key: 40})[window] == length
    assert train.main(["--configs", presets, "--task", "Pendulum-v1", f"--{key}", "40", f"--{window}", "4"]) == 2
    assert f"{key} is 40, which needs {window} to be {length} or more" in capsys.readouterr().err
