"""The optional suites, on their real packages."""

import sys

import crafter
import gymnasium as gym
import numpy as np
import pytest

from dreamer import UserError, load_config
from dreamer.envs.achievements import crafter_score, is_crafter, unlocked
from dreamer.envs.suites import make_env, standard_task
from tests.envs.scripted import opened, random_step


def named(task, seed=0, **overrides):
    config = load_config(["gym"], {"task": task, **overrides})
    return make_env(config.replace({"task": standard_task(config)}), seed)


def play(env, steps):
    rows, rng = [env.reset()], np.random.default_rng(0)
    for _ in range(steps):
        rows.append(env.reset() if rows[-1]["is_last"] else random_step(env, rows[-1], rng))
    return rows


@pytest.mark.parametrize(("task", "view"), [("MiniGrid-Empty-5x5", 7), ("MiniGrid-DoorKey-5x5-v0", 9)])
def test_minigrid_gives_ids(task, view):
    env = named(task, env_kwargs={"agent_view_size": view})
    shape = env.spaces.shapes["image"]
    assert (shape, shape.kind, shape.classes, shape.cnn) == ((view, view, 3), "ids", (11, 6, 3), False)
    assert np.array_equal(play(env, 30)[-1]["image"], env.env.unwrapped.gen_obs()["image"])
    assert not env.spaces.warnings


@pytest.mark.parametrize(
    ("task", "words"), [("MiniGrid-Empty-5x5", 6), ("MiniGrid-Fetch-5x5-N2", 6), ("BabyAI-GoToLocalS5N2", 32)]
)
def test_each_mission_has_its_own_input(task, words):
    env = named(task)
    assert f"mission: text of {words} words, read by the MLP" in env.spaces.describe()["Observations"]
    seen = {(env.reset()["mission"].tobytes(), env.env.unwrapped.mission) for _ in range(20)}
    assert len(seen) == len(dict(seen)) == len({mission for _, mission in seen})


def test_minigrid_under_wrappers():
    from minigrid import wrappers

    def shape(wrap):
        env = opened(wrap(gym.make("MiniGrid-Empty-5x5-v0")))
        play(env, 20)
        return next(shape for shape in env.spaces.shapes.values() if len(shape) == 3)

    assert shape(wrappers.FullyObsWrapper).classes == (11, 6, 4)
    assert (
        shape(lambda env: gym.wrappers.FrameStackObservation(wrappers.ImgObsWrapper(env), 2)).classes == (11, 6, 3) * 2
    )
    assert shape(wrappers.RGBImgPartialObsWrapper).kind == "pixels"
    assert shape(wrappers.OneHotPartialObsWrapper).kind == "binary"


@pytest.mark.parametrize("game", ["Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"])
def test_all_minatar_games_are_read_alike(game):
    env = named(f"MinAtar/{game}-v1")
    shape = env.spaces.shapes["image"]
    assert (shape[:2], shape.kind, shape.cnn) == ((10, 10), "binary", False)
    assert play(env, 20)[-1]["image"].max() == 1
    assert env.render().dtype == np.uint8 and env.render().max() > 50


def test_minatar_from_frames_of_floats():
    env = named("MinAtar/Breakout-v1", gym_pixels=True)
    assert np.array_equal(play(env, 3)[-1]["image"], env.render()) and env.render().max() > 50


@pytest.mark.slow
def test_crafter_repeats_itself_while_creatures_come_and_go_and_somebody_watches():
    def frames(watch):
        env = named("crafter", env_kwargs={"area": [24, 24], "size": [18, 18]})
        game, seen = env.env.unwrapped._game, []
        game._step = 160  # Night falls.
        for place in np.ndindex(12, 12):
            if game._world[place][1] is None:
                game._world.add(crafter.objects.Cow(game._world, place))
        for _ in range(100):
            game._player.health = 9
            seen.append(env.step(np.eye(17)[0])["image"])
            if watch and len(seen) == 50:
                env.render()
        return seen

    assert np.array_equal(frames(watch=False), frames(watch=True))


def test_crafter_is_seeded_and_gives_its_achievements():
    env = named("crafter", env_kwargs={"length": 5, "area": [16, 16]})
    *_, last = rows = play(env, 5)
    assert (last["is_last"], last["is_terminal"], last["info"]["inventory/health"]) == (True, False, 9)
    assert is_crafter(unlocked(last["info"])) and env.render().shape == (256, 256, 3)
    firsts = [named("crafter:Env", seed, env_kwargs={"area": [16, 16]}).reset()["image"] for seed in (0, 1)]
    assert [np.array_equal(first, rows[0]["image"]) for first in firsts] == [True, False]


def test_crafters_score_is_a_geometric_mean():
    assert crafter_score([0.03, 0.15]) == pytest.approx(7)  # The root of (1 + 3) * (1 + 15), less 1.


def test_point_maze_is_found_by_its_id():
    assert play(named("PointMaze_UMaze"), 3)[-1]["desired_goal"].shape == (2,)


def test_taxi_takes_only_legal_actions():
    rows = play(named("Taxi"), 150)
    assert rows[0]["action_mask"].min() == 0
    assert min(row["reward"] for row in rows) == -1  # An illegal pick-up or drop-off costs 10.


@pytest.mark.parametrize(("task", "values"), [("Hopper-v5", 11), ("LunarLander", 8)])
def test_mujoco_and_box2d(task, values):
    assert play(named(task), 5)[-1]["state"].shape == (values,)


@pytest.mark.parametrize(
    ("task", "module", "command"),
    [
        ("MiniGrid-Empty-5x5", "minigrid", "'.[minigrid]'"),
        ("MinAtar/Breakout-v1", "minatar", "'.[minatar]'"),
        ("merge", "highway_env", "'.[highway]'"),
        ("AntMaze_UMaze", "gymnasium_robotics", "'.[robotics]'"),
        ("crafter", "crafter", "'.[crafter]'"),
        ("Hopper-v5", "mujoco", "'.[mujoco]'"),
        ("LunarLander-v3", "Box2D", "'.[box2d]'"),
        ("dmc_walker_walk", "dm_control", "--no-deps dm-control"),
    ],
)
def test_a_missing_package_gives_its_install_command(task, module, command, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError) as error:
        named(task, suite="dmc_proprio" if module == "dm_control" else "gym")
    assert str(error.value).endswith(f"pip install {command}")


OLD = """
import gym, numpy as np

class Before26(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Discrete(2)

    def reset(self):
        self.time = 0
        return np.zeros(1)

    def step(self, action):
        self.time += 1
        return np.full(1, self.time), 1.0, self.time == 3, {}

class Since26(Before26):
    def reset(self, *, seed=None, options=None):
        return super().reset(), {}

    def step(self, action):
        return *super().step(action)[:3], False, {}

class Keywords(Since26):
    def reset(self, **kwargs):
        return super().reset()

class OldKeywords(Before26):
    def reset(self, **kwargs):
        return super().reset()

def made(id):
    return gym.make(id)

gym.register("Short-v0", "old_envs:Before26", max_episode_steps=2)
"""


def test_old_gym_envs_work_through_shimmy(tmp_path, monkeypatch):
    (tmp_path / "old_envs.py").write_text(OLD)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("Before26", "Since26", "Keywords", "OldKeywords", "Short-v0"):
        length, terminal = (2, False) if name == "Short-v0" else (3, True)
        last = play(named(f"old_envs:{name}"), length)[-1]
        assert (last["state"].tolist(), last["is_last"], last["is_terminal"]) == ([length], True, terminal)
    for task in ("CartPole-v1", "Acrobot-v1"):
        rows = play(named("old_envs:made", env_kwargs={"id": task}), 3)
        assert abs(rows[-1]["reward"]) == 1
