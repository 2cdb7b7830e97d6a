import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence

from dreamer import UserError
from dreamer.envs.spaces import Spaces
from tests.envs.scripted import Scripted, opened

RGB = Box(0, 255, (16, 16, 3), np.uint8)


def stored(space, value, **overrides):
    env = opened(Scripted(space, first=value), **overrides)
    (key,) = env.spaces.shapes
    return env.reset()[key]


@pytest.mark.parametrize(
    ("space", "kind", "shape", "cnn", "ambiguous"),
    [
        (Box(0, 255, (42, 30, 3), np.uint8), "pixels", (42, 30, 3), True, False),
        (Box(0, 255, (84, 84), np.uint8), "pixels", (64, 64, 1), True, False),
        (Box(0, 255, (3, 64, 64), np.uint8), "pixels", (64, 64, 3), True, False),
        (Box(0, 255, (96, 96, 4), np.uint8), "pixels", (64, 64, 4), True, False),
        (Box(0, 1, (96, 96, 3)), "pixels", (64, 64, 3), True, False),
        (Box(0, 255, (4, 84, 84, 3), np.uint8), "pixels", (64, 64, 12), True, False),
        (Box(0, 255, (4, 64, 64, 1), np.uint8), "pixels", (64, 64, 4), True, False),
        (Box(0, 255, (2, 3, 48, 64), np.uint8), "pixels", (48, 64, 6), True, False),
        (Box(0, 255, (9, 64, 64), np.uint8), "pixels", (64, 64, 9), True, False),
        (Box(0, 65535, (240, 320, 1), np.uint16), "map", (64, 64, 1), True, False),
        (Box(0, np.inf, (5, 90, 90)), "map", (64, 64, 5), True, False),
        (Box(0, 1, (32, 32, 1)), "map", (32, 32, 1), True, True),
        (Box(0, 1, (90, 90)), "map", (90, 90, 1), True, True),
        (Box(0, 1, (100, 10)), "vector", (1000,), False, True),
        (Box(0, 1, (3, 100, 10)), "vector", (3000,), False, True),
        (Box(0, 255, (5, 5, 5), np.uint8), "vector", (125,), False, True),
        (Box(-1, 1, (4, 17)), "vector", (68,), False, False),
        (Box(-1, 1, (), np.float64), "vector", (1,), False, False),
        (Box(0, 5, (9, 9), np.uint8), "ids", (9, 9, 1), False, False),
        (Box(-1, 1, (3, 3), np.int8), "ids", (3, 3, 1), False, False),
        (Box(0, 9, (48, 48), np.int64), "ids", (48, 48, 1), True, False),
        (MultiDiscrete([500] * 4), "ids", (4,), False, False),
        (Box(0, 1, (10, 10, 10), bool), "binary", (10, 10, 10), False, False),
        (Box(0, 1, (12, 8, 8), np.int8), "binary", (8, 8, 12), False, False),
        (Box(0, 1, (80, 80, 3), bool), "binary", (80, 80, 3), True, False),
        (MultiBinary(5), "binary", (5,), False, False),
        (Discrete(3, start=1), "discrete", (3,), False, False),
        (MultiDiscrete([3, 2]), "discrete", (5,), False, False),
    ],
    ids=str,
)
def test_inferred_kinds(space, kind, shape, cnn, ambiguous):
    env = opened(Scripted(space))
    ((key, found),) = env.spaces.shapes.items()
    assert (found.kind, found, found.cnn, env.reset()[key].shape) == (kind, shape, cnn, shape)
    assert [f"--observation_kinds.{key} {kind}" in text for text in env.spaces.warnings] == [True] * ambiguous
    assert not opened(Scripted(space), observation_kinds={key: kind}).spaces.warnings


def test_values_keep_their_meaning():
    assert stored(Discrete(3, start=1), 3).tolist() == [0, 0, 1]
    assert stored(Box(-1, 1, (2, 2), np.int8), [[-1, 0], [1, 1]]).ravel().tolist() == [0, 1, 2, 2]
    planes = np.ones((3, 8, 8)) * np.array([0, 0.2, 1])[:, None, None]
    assert stored(Box(0, 1, (3, 8, 8)), planes)[4, 4].tolist() == [0, 51, 255]
    frames = np.broadcast_to(np.arange(100, 112, dtype=np.uint8).reshape(4, 1, 1, 3), (4, 90, 90, 3))
    assert stored(Box(0, 255, frames.shape, np.uint8), frames)[7, 9].tolist() == list(range(100, 112))
    depth = np.full((100, 130, 1), 40_001, np.uint16)
    np.testing.assert_allclose(stored(Box(0, 65535, depth.shape, np.uint16), depth), 40_001, atol=0.1)
    for shape in ((100, 10), (90, 90)):
        table = np.random.default_rng(0).random(shape, np.float32)
        assert np.array_equal(stored(Box(0, 1, shape), table).ravel(), table.ravel())


def test_kinds_and_classes_can_be_set():
    board = Scripted(Box(0, 255, (9, 9, 2), np.uint8), first=np.full((9, 9, 2), 3, np.uint8))
    assert "nearly black" in opened(board).spaces.warnings[0]
    shape = opened(board, observation_classes={"image": [7, 4]}).spaces.shapes["image"]
    assert (shape.kind, shape.classes) == ("ids", (7, 4))
    cube = Scripted(Box(0, 255, (20, 20, 10), np.uint8))
    assert opened(cube, observation_kinds={"image": "stacked_pixels"}).spaces.shapes["image"] == (20, 10, 20)
    planes = Scripted(Box(0, 1, (10, 10, 4), bool))
    assert opened(planes, encoder={"mlp_keys": "$^"}, decoder={"mlp_keys": "$^"}).spaces.shapes["image"].cnn


@pytest.mark.parametrize(
    ("space", "value", "overrides", "message"),
    [
        (Discrete(3), -1, {}, "state is -1, outside its space"),
        (Box(0, 1, (3,)), np.zeros(2), {}, r"state has shape \(2,\)"),
        (Box(0, 1, (1,)), ["high"], {}, "state is not an array of real numbers"),
        (Box(0, 4, (3, 3), np.int64), np.full((3, 3), 5), {}, "state is read as ids, but holds 5"),
        (MultiBinary(2), [0, 2], {}, "state is read as binary, but holds 2"),
        (RGB, np.full(RGB.shape, 0.4), {}, "image has pixels from 0.4 to 0.4, but its space declares 0 to 255"),
        (Box(0, 255, RGB.shape), np.full(RGB.shape, 0.4), {}, "image has pixels"),
        (Box(0, 1, RGB.shape), np.full(RGB.shape, 30, np.uint8), {}, "image has pixels from 30 to 30"),
        (Box(0, 1, RGB.shape), np.full(RGB.shape, -0.5), {}, "image has pixels"),
        (Dict(a=RGB, huge=Discrete(10**9)), None, {}, "huge, .* the limit is 16,384"),
        (Dict(wide=Box(0, 255, (8, 5000, 1), np.uint8)), None, {}, "wide, .* limit of 4096 pixels"),
        (Dict({key: Box(0, 1, (16_000,)) for key in "abcde"}), None, {}, "a, b, c, d, e give a network 80,000"),
        (Sequence(Discrete(2)), None, {}, "holds no numbers"),
        (Dict(depth=RGB), None, {"observation_kinds.dept": "map"}, "Did you mean depth"),
        (Box(0, 1, (3,)), None, {"observation_kinds.state": "pixels"}, "state, .* cannot be read as pixels"),
        (RGB, None, {"observation_kinds.image": "ignore"}, "leave none of the keys: image"),
    ],
)
def test_refusals_name_the_key(space, value, overrides, message):
    with pytest.raises(UserError, match=message):
        opened(Scripted(space, first=value), **overrides)


def test_noise_just_beyond_the_bounds_is_clipped():
    assert stored(Box(0, 1, RGB.shape), np.full(RGB.shape, 1.02)).min() == 255


def test_a_key_that_no_network_reads_is_not_stored_but_can_be_logged():
    small = Box(0, 1, (2,))
    space = Dict(x=small, cloud=Box(0, 1, (50_000,)), cost=small, log_y=Discrete(2), note=Sequence(Discrete(2)))
    only_x = {"encoder.mlp_keys": "x", "decoder.mlp_keys": "x"}

    def keys(presets="gym", **overrides):
        return set(opened(Scripted(space), presets, **(only_x | overrides)).spaces.shapes)

    env = opened(Scripted(space), log_keys_mean="cost", **only_x)
    assert env.spaces.row_type().names[:2] == ("x", "log_y") and {"cost", "cloud"} & set(env.reset()) == {"cost"}
    assert env.spaces.describe()["Observations"].splitlines() == [
        "x: vector 2, read by the MLP",
        "log_y: vector 2, stored, read by no network",
        "cloud: ignored, since no network reads it",
        "cost: ignored, since no network reads it",
        "note: ignored, not numbers",
    ]
    assert keys(**{"decoder.mlp_keys": "cost"}) == {"x", "cost", "log_y"}
    assert keys("gym real_ppo", **{"decoder.mlp_keys": ".*"}) == {"x", "log_y"}
    assert keys(world_model="dreamer.world_model:WorldModel") == {"x", "cost", "log_y"}


def test_without_infer_kinds_everything_is_pixels_or_a_vector():
    observation = Dict(table=Box(0, 1, (100, 10)), grid=Box(0, 5, (5, 5), np.int64), action_mask=MultiBinary(5))
    env = Scripted(observation, MultiDiscrete([3, 2]))
    plain = opened(env, infer_kinds=False, discrete_actions="joint", action_mask="none").spaces
    assert plain.shapes == {"table": (64, 10, 1), "grid": (25,), "action_mask": (5,)}
    assert (plain.masked, plain.action.layout.choices) == (False, (6,))
    assert Spaces.from_json(json.loads(json.dumps(plain.to_json()))).matches(plain)
    assert not plain.matches(opened(env).spaces)
