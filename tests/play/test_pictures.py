"""Pictures and labels must be true to the environment."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from minigrid import wrappers

from dreamer import load_config
from dreamer.common.shapes import Shape
from dreamer.envs.actions import ActionCodec
from dreamer.envs.rows import RowEnv
from dreamer.play.controls import describe_controls
from dreamer.play.pictures import painter

TILE = 32


def controls(env):
    return describe_controls(ActionCodec(env.action_space), env, load_config(["gym"], {"task": "any"}))


@pytest.mark.parametrize("kind", ["pixels", "map", "ids", "binary"])
@pytest.mark.parametrize("channels", [1, 4])
def test_a_change_in_any_kind_of_grid_shows_as_difference_or_doubt(kind, channels):
    real = np.zeros((8, 8, channels), np.uint8)
    real[0, 0] = 1
    wrong, draw = real[::-1], painter(Shape(real.shape, kind, [2] * channels), None).pictures
    same, other, unsure = (draw(real, real, dreams, 0) for dreams in ([real, real], [wrong, wrong], [real, wrong]))
    assert same["real"] == same["dream"] != other["dream"]
    assert same["difference"] == unsure["difference"] != other["difference"]
    assert same["doubt"] == other["doubt"] != unsure["doubt"]


@pytest.mark.parametrize("wrapper", [gymnasium.Wrapper, wrappers.OneHotPartialObsWrapper, wrappers.FullyObsWrapper])
def test_minigrid_is_drawn_as_it_draws_itself_whichever_way_the_agent_looks(wrapper):
    whole = wrapper is wrappers.FullyObsWrapper
    env = RowEnv(
        wrapper(gymnasium.make("MiniGrid-LavaGapS7-v0", render_mode="rgb_array", highlight=not whole)), 0, (64, 64)
    )
    game, draw = env.env.unwrapped, painter(env.spaces.shapes["image"], env.env.unwrapped)
    assert {"agent", "lava", "goal"} <= draw.legend().keys()
    for action in (2, 1, 1, 1):
        grid = env.step(np.eye(7)[action])["image"]
        cells = draw.cells(grid, grid, game.agent_dir)
        ours, theirs = draw.paint(cells).astype(np.uint8), env.render()
        shift = game.agent_pos[::-1] - np.argwhere(cells[..., 3] >= 0)[0]
        visible = np.argwhere(cells[..., 0] > 0)
        assert len(visible) > 3
        for cell in visible:
            (y, x), (top, left) = TILE * cell, TILE * (cell + shift)
            np.testing.assert_array_equal(
                ours[y : y + TILE, x : x + TILE], theirs[top : top + TILE, left : left + TILE]
            )
    env.close()


@pytest.mark.parametrize(
    ("task", "options", "place"),
    [
        ("FrozenLake-v1", {"is_slippery": False, "desc": ["FFFF", "FSFF", "FFFG"]}, lambda env: divmod(env.s, 4)),
        ("CliffWalking-v1", {}, lambda env: divmod(env.s, 12)),
        ("Taxi-v4", {}, lambda env: list(env.decode(env.s))[:2]),
    ],
)
def test_each_arrow_moves_the_agent_its_way(task, options, place):
    env = gymnasium.make(task, **options)
    moves = {"ArrowUp": [-1, 0], "ArrowDown": [1, 0], "ArrowLeft": [0, -1], "ArrowRight": [0, 1]}
    for action, choice in enumerate(controls(env)["groups"][0][:4]):
        env.reset(seed=0)
        env.unwrapped.s = {"CliffWalking-v1": 13, "Taxi-v4": 240}.get(task, env.unwrapped.s)
        before = place(env.unwrapped)
        env.step(action)
        assert np.subtract(place(env.unwrapped), before).tolist() == moves[choice["keys"][0]]


def test_unknown_or_rewired_choices_get_no_names_or_arrows():
    lake = gymnasium.make("FrozenLake-v1")
    rewired = gymnasium.wrappers.TransformAction(lake, lambda action: 3 - action, lake.action_space)
    assert controls(rewired)["groups"] == [[{"name": str(index), "keys": []} for index in range(4)]]


def test_controls_carry_the_environments_names_and_values():
    env = gymnasium.Env()
    env.action_space = spaces.Dict(gear=spaces.Discrete(2, start=-1), pedal=spaces.Box(0, 5, (1,)))
    assert [choice["name"] for choice in controls(env)["groups"][0]] == ["gear: -1", "gear: 0"]
    assert controls(env)["sliders"] == [{"name": "pedal", "low": 0, "high": 5}]
