import gymnasium as gym
import numpy as np
import pytest

from dreamer import UserError, load_config
from dreamer.envs import rows
from dreamer.envs.suites import make_env
from tests.envs.scripted import Scripted, opened, result

ACTION = np.eye(2)[0]


@pytest.fixture(autouse=True)
def no_open_envs():
    """The remedy for a failed constructor depends on whether envs are open, and other tests leave some."""
    rows._open.clear()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (result([1e30]), r"state holds 1e\+30.* step 2 "),
        (result([-1e300]), r"state holds 1e\+300"),
        (result([None]), "state is NaN, None or infinite"),
        (result(reward=1e39), r"reward is 1e\+39"),
        (result(reward=None), "reward is nan"),
        (result(reward=-1e9), "would drown them.*--clip_rewards tanh"),
        (result(reward=np.ones(2)), "must be one number"),
        (result(terminated=np.ones(2)), "must each be one bool"),
        (result(info=None), "info is None. It must be a dict"),
        (([0.0], 0.0, False, {}), "half ported"),
        (None, r"step\(\) must return"),
        (OSError("cable cut"), r"in step 2 of an episode, at .*scripted.py:\d+ in step: OSError: cable cut. Fix"),
        (SystemExit(0), r"called exit\(0\) in step 2"),
    ],
)
def test_a_bad_step_gives_one_message(bad, message):
    env = opened(Scripted(results=[result(reward=1), bad]), clip_rewards="identity")
    env.step(ACTION)
    with pytest.raises(UserError, match=message):
        env.step(ACTION)


def test_outliers_that_do_no_harm_only_warn():
    env = opened(Scripted(results=[result([3], 1), result([1e9], 1e9)]), clip_rewards="tanh")
    env.step(ACTION)
    with pytest.warns(UserWarning, match=r"state holds 1e\+09, over a million times"):
        assert env.step(ACTION)["reward"] == 1e9


@pytest.mark.filterwarnings("error")
def test_large_values_are_fine_where_they_are_usual():
    env = opened(Scripted(first=[4e9], results=[result([5e9], 1e4), result([0], 1e8)]), clip_rewards="identity")
    assert [env.step(ACTION)["reward"] for _ in range(2)] == [1e4, 1e8]


@pytest.mark.parametrize("method", ["__init__", "reset", "render", "close"])
def test_errors_elsewhere_give_their_place(method):
    def fail(*_, **__):
        raise KeyError("no licence")

    broken = type("Broken", (Scripted,), {method: fail, "render_mode": "rgb_array"})
    with pytest.raises(UserError, match=r"at .*test_failures.py:\d+ in fail: KeyError: 'no licence'. Fix"):
        env = make_env(load_config(["gym"], {"task": "test"}), 0, broken)
        getattr(env, method)()


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: gym.wrappers.TimeLimit(env, 5)])
def test_half_ported_envs_are_named(wrap):
    for reset in (lambda self: [0.0], lambda self, **_: np.zeros(2)):
        with pytest.raises(UserError, match=r"half ported from gym to Gymnasium: reset"):
            opened(wrap(type("Old", (Scripted,), {"reset": reset})()))
    with pytest.raises(UserError, match=r"half ported from gym to Gymnasium: step"):
        opened(wrap(Scripted(results=[([0.0], 0.0, False, {})]))).step(ACTION)


def test_one_env_cannot_serve_two_streams():
    env = Scripted()
    first = opened(env)
    with pytest.raises(UserError, match="same environment object twice"):
        opened(gym.Wrapper(env))
    first.close()
    opened(env).close()


def test_an_env_that_cannot_be_opened_twice_gets_the_remedy():
    def taken():
        raise ConnectionError("port in use")

    first = opened(Scripted())
    with pytest.raises(UserError, match=r"port in use. Another environment .* --envs 1 --eval_eps 0"):
        make_env(load_config(["gym"], {"task": "test"}), 0, taken)
    first.close()


def test_stateful_wrappers_are_named():
    env = gym.wrappers.TimeLimit(gym.wrappers.NormalizeReward(gym.wrappers.NormalizeObservation(Scripted())), 5)
    assert [text.split()[2] for text in opened(env).spaces.warnings] == ["NormalizeObservation", "NormalizeReward"]


def test_nested_info_is_flattened_and_a_key_called_info_is_kept():
    info = {"bag": {"wood": 2, "tools": {"axe": True}}, "name": "x"}
    row = opened(Scripted(gym.spaces.Dict(info=gym.spaces.Discrete(2)), first={"info": 1}, info=info)).reset()
    assert (row["info"], row["info_obs"].tolist()) == ({"bag/wood": 2, "bag/tools/axe": 1}, [0, 1])
