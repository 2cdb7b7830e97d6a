"""Any nested space is either read, with every action inside its space, or refused by the name of a key."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from dreamer import UserError, load_config, train_agent
from dreamer.envs.reading import Reading
from dreamer.envs.rows import RowEnv
from dreamer.envs.spaces import Spaces
from dreamer.envs.suites import make_env, standard_task
from tests.helpers import metrics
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
    st.builds(MultiDiscrete, st.lists(st.integers(1, 4), min_size=1, max_size=3)),
    st.builds(MultiDiscrete, st.just([[2, 3], [1, 2]])),
    st.builds(MultiBinary, st.integers(1, 2) | st.just([2, 2])),
)
RANGES = [(0, 255, np.uint8), (0, 1, bool), (-2, 4, np.int64), (0, 1, np.float32), (0, 9999, np.uint16), (-3, 3, float)]
grids = st.builds(
    lambda values, front, height, width, back: Box(*values[:2], (*front, height, width, *back), values[2]),
    st.sampled_from(RANGES),
    st.lists(st.integers(1, 5), max_size=1),
    st.sampled_from([3, 8, 11, 70]),
    st.sampled_from([5, 8, 13, 66]),
    st.lists(st.integers(1, 6), max_size=1),
)
TOO_LARGE = Box(0, 1, (20_000,))
names = st.sampled_from(["a", "a/b", "a_b", "b", "reward", "action", "is_first", "file", "info", "log_x"])


def nested(leaves):
    def containers(children):
        tuples = st.lists(children, min_size=1, max_size=2).map(Tuple)
        return tuples | st.dictionaries(names, children, min_size=1, max_size=3).map(Dict)

    return st.recursive(leaves, containers, max_leaves=4)


observations = st.builds(
    lambda rest: Dict(first=Discrete(2), rest=rest), nested(boxes | choices | grids | st.just(Text(3)))
)
actions = nested(boxes | choices)


@settings(max_examples=200, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(observations, actions, st.sampled_from(["separate", "joint"]))
@example(Dict(rest=TOO_LARGE), Discrete(2), "joint")
def test_random_spaces_give_valid_rows_and_actions_and_survive_json(observation_space, action_space, parts):
    try:
        env = RowEnv(Sampled(observation_space, action_space), 0, SIZE, reading=Reading(discrete_actions=parts))
    except UserError as error:
        assert "rest" in str(error) and "the limit" in str(error)
        return
    loaded = Spaces.from_json(json.loads(json.dumps(env.spaces.to_json())))
    assert loaded.matches(env.spaces) and loaded.action_space == action_space
    env.reset()
    drawn, row_type = env.spaces.action.random(np.random.default_rng(0), 3), loaded.row_type()
    loaded.action.check(drawn)
    for action in drawn:
        row = env.step(action)  # Sampled insists that the action lies in its space.
        for key in loaded.shapes:
            assert (row[key].shape, row[key].dtype) == (row_type[key].shape, row_type[key].base)
        loaded.check({key: row[key][None] for key in loaded.shapes})
        decoded = loaded.action.decode(action)
        again = loaded.action.decode(loaded.action.encode(decoded))
        assert np.allclose(*(gym.spaces.flatten(action_space, x) for x in (decoded, again)), atol=1e-3)


EVERY_KIND = Dict(
    rgb=Box(0, 255, (2, 12, 12, 3), np.uint8),
    depth=Box(0, 9999, (9, 20, 1), np.uint16),
    tiles=Box(0, 40, (21, 21), np.int64),
    planes=Box(0, 1, (5, 5, 2), bool),
    mission=Text(9),
    more=Tuple([Discrete(3), MultiBinary(2), Box(-1, 1, (2, 2))]),
)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Observation .* is ambiguous")
@settings(max_examples=2, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(observations, actions)
@example(EVERY_KIND, Dict(keys=MultiBinary(2), move=MultiDiscrete([3, 2]), turn=Box(-2, 5, (2,))))
def test_random_spaces_train(tmp_path_factory, observation_space, action_space):
    run = tmp_path_factory.mktemp("spaces") / "run"
    short = {"steps": 16, "prefill": 8, "pretrain": 1, "train_every": 8, "envs": 1, "eval_eps": 1, "time_limit": 4}
    tiny = {"jit": False, "dataset.batch": 2, "dataset.length": 3, "imag_horizon": 2, "log_keys_video": []}
    try:
        agent = train_agent(lambda: Sampled(observation_space, action_space), "gym debug", short | tiny, logdir=run)
    except UserError as error:
        assert "rest" in str(error) and "the limit" in str(error)
        return
    assert metrics(run, "updates")[-1]["updates"] >= 1
    assert action_space.contains(agent.act(observation_space.sample())[0])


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
