import contextlib
import json
import random

import cv2
import gymnasium as gym
import numpy as np
import psutil
import pytest

from dreamer import UserError, load_config
from dreamer.envs.area_average import exact_shrinker
from dreamer.envs.fields import resize
from dreamer.rollout.driver import random_policy
from dreamer.rollout.episodes import Achievements, EpisodeStats
from dreamer.rollout.evaluation import MAX_FRAMES, Episode, Recorder, play, value_check
from dreamer.run.build import build_driver
from tests.envs.scripted import Scripted, opened, result
from tests.tasks import Clock, Faulty


@contextlib.contextmanager
def driver_for(task, count, factory=None, launch=0, **overrides):
    config = load_config(["gym"], {"task": task, **overrides})
    with contextlib.ExitStack() as stack:
        yield build_driver(config, "train", range(count), launch, factory, stack)


def collect(driver, steps):
    policy, rows = random_policy(driver.spaces, 0), []
    for _ in range(steps):
        driver.start(policy)
        rows += driver.finish()
    return rows


def first_action(observation, state):
    count = len(observation["is_first"])
    return np.eye(2)[[0] * count], None, {"value": np.zeros(count)}


def dice():
    """The class is made here, so that a worker gets it by value and need not import this module."""

    class Dice(gym.Env):
        def __init__(self):
            self.observation_space, self.action_space = gym.spaces.Box(-9, 9, (5,)), gym.spaces.Discrete(2)
            self.observation_space.describe = lambda: "A space may hold a lambda."
            self.made_with = np.random.random() + random.random()
            np.random.seed(0)

        def reset(self, *, seed=None, options=None):
            drawn = np.random.normal(), random.random(), self.np_random.random(), self.observation_space.sample()[0]
            return np.array([self.made_with, *drawn]), {}

        def step(self, action):
            return self.reset()[0], 0.0, random.random() < 0.2, False, {}

    return Dice


def test_a_seed_fixes_every_generator_in_any_worker_whatever_else_draws():
    def states(between=lambda: None, **options):
        with driver_for("x", 2, dice(), **options) as driver:
            rows = collect(driver, 10)
            between()
            return np.array([row["state"] for _, row in rows + collect(driver, 10)])

    def draws():
        return np.random.random(), random.random()

    def program(between):
        np.random.seed(1)
        random.seed(1)
        return between(), draws()

    inline, drawn = program(states)
    assert drawn == program(lambda: None)[1]
    firsts = np.concatenate([inline[:2], states(launch=1)[:2], states(seed=1)[:2]])
    assert len(np.unique(firsts)) == firsts.size and len(np.unique(inline[:, 1:])) == inline[:, 1:].size
    assert np.array_equal(inline, states(between=lambda: (draws(), states(seed=2))))
    assert np.array_equal(inline, states(workers="process"))


@pytest.mark.parametrize("repeat", [1, 4, 5])
def test_the_figures_of_an_episode_count_skipped_frames_and_arrays_of_one_entry(repeat):
    def frame(t):
        info = {"log_cost": np.ones(1), "success": np.array(t == 5), "speed": t, "reward": 7, "log_many": np.ones(2)}
        return result({"x": [0], "log_fuel": [t]}, 1.0, t == 12, info)

    space = gym.spaces.Dict(x=gym.spaces.Box(0, 1, (1,)), log_fuel=gym.spaces.Box(0, 12, (1,)))
    keys = {"log_keys_sum": "log_|reward", "log_keys_mean": "speed"}
    env = opened(
        Scripted(space, first={"x": [0], "log_fuel": [0]}, results=map(frame, range(1, 13))),
        action_repeat=repeat,
        **keys,
    )
    stats = EpisodeStats(load_config(["gym"], keys), "train")
    figures = stats.add(env.reset())
    while not figures:
        figures = stats.add(env.step(np.eye(2)[0]))
    sums = {"sum_train_log_cost": 12, "sum_train_log_fuel": 78, "sum_train_reward": 12, "train_return": 12}
    assert figures == {**sums, "mean_train_speed": 6.5, "max_train_success": 1, "train_length": -(-12 // repeat)}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"(?s)tasks\.py.*ZeroDivisionError: the simulator broke"),
        ("exit", "exited with status 7"),
        ("reward", "The reward is nan"),
        pytest.param("hang", "no answer for 8 s", marks=pytest.mark.slow),
    ],
)
def test_a_failing_worker_is_reported_and_leaves_no_child(fault, message):
    before = psutil.Process().children()
    options = {"workers": "process", "worker_timeout": 8}
    with pytest.raises(UserError, match=message), driver_for("x", 2, lambda: Faulty(fault), **options) as driver:
        collect(driver, 5)
    assert psutil.Process().children() == before


def test_each_env_plays_its_share_so_short_episodes_are_not_favoured():
    lengths = iter([2, 20])
    with driver_for("x", 2, lambda: Clock(next(lengths))) as driver:
        played = play(driver, first_action, load_config(["gym"]), 5)
        assert [episode.figures["eval_length"] for episode in played] == [2, 2, 2, 20, 20]
        assert play(driver, first_action, load_config(["gym"]), 5, stop=lambda: True) is None


def test_a_video_is_capped_and_a_broken_render_only_warns():
    class Broken(Clock):
        render_mode = "rgb_array"

        def render(self):
            raise RuntimeError("no display")

    recorder = Recorder(["state"], render=True)
    with driver_for("x", 1, lambda: Broken(MAX_FRAMES + 100)) as driver, pytest.warns(UserWarning, match="no display"):
        (episode,) = play(driver, first_action, load_config(["gym"]), 1, recorder)
    assert episode.figures["eval_return"] == MAX_FRAMES + 100
    assert {key: len(frames) for key, frames in recorder.videos.items()} == {"state": MAX_FRAMES}


@pytest.mark.parametrize(("seconds", "frames"), [(0, 1), (3600, 20)])
def test_a_video_ends_when_its_time_for_drawing_is_spent(seconds, frames):
    class Drawing(Clock):
        render_mode = "rgb_array"

        def render(self):
            return np.zeros((8, 8, 3), np.uint8)

    with driver_for("x", 1, lambda: Drawing(20)) as driver:
        (episode,) = play(driver, first_action, load_config(["gym"]), 1, recorder := Recorder([], True, seconds))
    assert episode.figures["eval_return"] == 20 and len(recorder.videos["render"]) == frames


def test_crafters_score_covers_the_episodes_of_earlier_launches():
    names, saved = ["collect_diamond", *map(str, range(21))], None
    for reached in (names[:11], []):
        stats, achievements = EpisodeStats(load_config(["gym"]), "train"), Achievements("train", saved)
        info = {f"achievements/{name}": 3.0 * (name in reached) for name in names}
        achievements.add(stats.add({"reward": 0, "is_first": True, "is_last": True, "info": info}))
        saved = json.loads(json.dumps(achievements.to_json()))
    assert achievements.score() == {"train_crafter_score": pytest.approx(51**0.5 - 1)}


@pytest.mark.parametrize(
    ("terminal", "arrival", "values", "earned"),
    [
        (True, False, [3, 4, 4], (3 + 4 + 4) / 3),
        (True, True, [1.5, 3, 4], (1.5 + 3 + 4) / 3),
        (False, False, [6, 10, 16], (2 + 2) / 2),
        (False, True, [4.5, 9, 16], (0.5 + 1) / 2),
    ],
)
def test_a_perfect_prediction_equals_what_is_earned(terminal, arrival, values, earned):
    episode = Episode({}, np.array([1.0, 2.0, 4.0]), np.array(values), terminal)
    assert value_check(episode, 0.5, arrival) == pytest.approx({"value_predicted": earned, "value_earned": earned})


def test_an_atari_frame_is_shrunk_to_exactly_opencvs_pixels():
    assert exact_shrinker((210, 160), (64, 64)) and not exact_shrinker((210, 160), (80, 80))
    for frame in np.random.default_rng(0).integers(0, 256, (50, 210, 160), np.uint8):
        expected = cv2.resize(frame, (64, 64), interpolation=cv2.INTER_AREA)
        assert np.array_equal(resize(frame, (64, 64))[..., 0], expected)
