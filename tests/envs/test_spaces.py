import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from hypothesis import given
from hypothesis import strategies as st

from dreamer import UserError, load_config
from dreamer.envs.actions import ActionCodec
from dreamer.envs.observations import ObservationCodec
from dreamer.envs.rows import RowEnv
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import make_env, standard_task
from dreamer.rollout.driver import random_policy
from tests.tasks import Clock, Echo, Faulty, Sampled

SIZE = (64, 64)
shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)
boxes = st.builds(
    lambda low, width, shape, dtype: Box(low, low + width, shape, dtype),
    st.integers(-800, 800),
    st.integers(1, 800),
    shapes,
    st.sampled_from([np.float32, np.float64, np.int32]),
)
choices = st.one_of(
    st.builds(Discrete, st.integers(1, 3), start=st.integers(-2, 2)),
    st.builds(MultiDiscrete, st.lists(st.integers(1, 2), min_size=1, max_size=2)),
    st.builds(MultiBinary, st.integers(1, 2)),
)
images = st.builds(
    lambda *shape: Box(0, 255, shape, np.uint8), st.integers(8, 90), st.integers(8, 90), st.integers(1, 4)
)
names = st.sampled_from(["a", "a/b", "a_b", "b", "reward", "action", "is_first", "file"])


def nested(leaves):
    def containers(children):
        return st.lists(children, min_size=1, max_size=2).map(Tuple) | st.dictionaries(names, children, min_size=1).map(
            Dict
        )

    return st.recursive(leaves, containers, max_leaves=4)


@given(nested(boxes | choices | images), nested(boxes) | nested(choices))
def test_random_spaces_give_valid_rows_and_actions_and_survive_json(observation_space, action_space):
    env = RowEnv(Sampled(observation_space, action_space), 0, SIZE)
    loaded = Spaces.from_json(json.loads(json.dumps(env.spaces.to_json())))
    assert (loaded.observation_space, loaded.action_space) == (observation_space, action_space)
    env.reset()
    for action in random_policy(env.spaces, 0)({"is_first": np.zeros(3)}, None)[0]:
        row, row_type = env.step(action), loaded.row_type()
        assert all(
            row[key].shape == row_type[key].shape and row[key].dtype == row_type[key].base for key in loaded.shapes
        )
        assert (row["reward"], row["action"] is action) == (1.0, True)
        decoded = loaded.action.decode(action)
        again = loaded.action.decode(loaded.action.encode(decoded))
        assert np.allclose(*(gym.spaces.flatten(action_space, x) for x in (decoded, again)), atol=1e-3)


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (Box(0, 255, (42, 30, 3), np.uint8), (42, 30, 3)),
        (Box(0, 255, (84, 84, 1), np.uint8), (64, 64, 1)),
        (Box(0, 255, (84, 84), np.uint8), (64, 64, 1)),
        (Box(0, 255, (3, 64, 64), np.uint8), (64, 64, 3)),
        (Box(0, 255, (96, 96, 4), np.uint8), (64, 64, 4)),
        (Box(0, 1, (96, 96, 3), np.float32), (64, 64, 3)),
        (Box(0, 255, (5, 5, 5), np.uint8), (125,)),
        (Box(-1, 1, (), np.float64), (1,)),
        (Discrete(3, start=1), (3,)),
    ],
)
def test_shapes(space, shape):
    (value,) = ObservationCodec(space, SIZE).encode(space.sample()).values()
    assert value.shape == shape


def test_values():
    def encode(space, value):
        return next(iter(ObservationCodec(space, SIZE).encode(value).values()))

    assert encode(Discrete(3, start=1), 3).tolist() == [0, 0, 1]
    planes = np.ones((3, 8, 8)) * np.array([0, 0.2, 1])[:, None, None]
    assert encode(Box(0, 1, (3, 8, 8)), planes)[4, 4].tolist() == [0, 51, 255]
    with pytest.raises(UserError, match="outside its space"):
        encode(Discrete(3), -1)
    with pytest.raises(UserError, match=r"has shape \(2,\)"):
        encode(Box(0, 1, (3,)), np.zeros(2))


def test_text_is_named_and_ignored():
    codec = ObservationCodec(Dict(mission=Text(5), x=Discrete(2)), SIZE)
    assert (codec.ignored, list(codec.encode({"mission": "go", "x": 1}))) == (["mission"], ["x"])


def test_both_ends_of_lopsided_bounds_are_reached():
    codec = ActionCodec(Box(np.float32([0, -5]), np.float32([800, 5])))
    assert [codec.decode(np.float32([x, x])).tolist() for x in (-1, 0, 1)] == [[0, -5], [400, 0], [800, 5]]


def test_every_discrete_combination_is_reached():
    codec = ActionCodec(MultiDiscrete([3, 2]))
    assert {tuple(codec.decode(action)) for action in np.eye(6)} == {(a, b) for a in range(3) for b in range(2)}


@pytest.mark.parametrize(
    ("observation", "action", "message"),
    [
        (Discrete(2), Box(-np.inf, np.inf, (1,)), "infinite bounds. Give its Box"),
        (Discrete(2), Tuple([Discrete(2), Box(0, 1)]), "all discrete or all Box"),
        (Discrete(2), MultiDiscrete([100] * 20), "the limit is 1,024"),
        (Discrete(10**9), Discrete(2), "the limit is 16,384"),
        (Box(0, 255, (8, 5000, 1), np.uint8), Discrete(2), "limit of 4096 pixels"),
        (Text(5), Discrete(2), "holds no numbers"),
    ],
)
def test_refusals(observation, action, message):
    with pytest.raises(UserError, match=message):
        Spaces(observation, action, SIZE)


def test_a_row_holds_the_action_that_led_to_it():
    env = RowEnv(Echo(), 0, SIZE)
    first = env.reset()
    assert (first["is_first"], first["reward"], first["action"].any()) == (True, 0, False)
    for choice in (2, 0, 1):
        row = env.step(np.eye(3)[choice])
        assert row["state"][0] == row["reward"] == row["action"].argmax() == choice


@pytest.mark.parametrize(("terminates", "truncates"), [(False, True), (True, False), (True, True)])
def test_only_termination_is_terminal_and_the_final_observation_is_kept(terminates, truncates):
    env = RowEnv(Clock(5, terminates, truncates), 0, SIZE, repeat=2)
    env.reset()
    rows = [env.step(np.eye(2)[0]) for _ in range(3)]
    assert [(row["reward"], row["is_last"]) for row in rows] == [(2, False), (2, False), (1, True)]
    assert (rows[-1]["is_terminal"], rows[-1]["state"].tolist()) == (terminates, [0, 5])


@pytest.mark.parametrize(("fault", "key"), [("observation", "state"), ("reward", "reward")])
def test_nan_is_refused_with_key_and_step(fault, key):
    env = RowEnv(Faulty(fault, at=2), 0, SIZE)
    env.reset()
    env.step(np.eye(2)[0])
    with pytest.raises(UserError, match=rf"{key} is (NaN|nan).* step 2 "):
        env.step(np.eye(2)[0])


def test_registered_envs_take_arguments_and_give_pixels():
    config = load_config(["gym"], {"task": "Pendulum", "env_kwargs.g": 1.5, "gym_pixels": True})
    assert standard_task(config) == "Pendulum-v1"
    env = make_env(config, 0)
    assert env.env.unwrapped.g == 1.5
    assert env.spaces.shapes == {"image": (64, 64, 3)}
    assert env.reset()["image"].std() > 0
    for task, message in (("Cartpole-v1", "Did you mean CartPole-v1"), ("no_such_module:X-v0", "Cannot import")):
        with pytest.raises(UserError, match=message):
            standard_task(config.replace({"task": task}))
    with pytest.raises(UserError, match="gravity"):
        make_env(config.replace({"env_kwargs.gravity": 1}), 0)
