import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from dreamer import UserError
from dreamer.envs.actions import ActionCodec
from tests.envs.scripted import Scripted, opened, result


def test_both_ends_of_lopsided_bounds_are_reached():
    codec = ActionCodec(Box(np.float32([0, -5]), np.float32([800, 5])))
    assert [codec.decode(np.float32([x, x])).tolist() for x in (-1, 0, 1)] == [[0, -5], [400, 0], [800, 5]]


def test_one_hot_groups_come_before_continuous_values():
    codec = ActionCodec(Tuple([Box(0, 10, (1,)), Discrete(3, start=4), MultiBinary(1)]))
    assert (codec.layout, codec.discrete) == (((3, 2), 1), False)
    throttle, gear, horn = codec.decode(np.float32([0, 0, 1, 0, 1, -0.5]))
    assert (throttle.tolist(), gear, horn.tolist()) == ([2.5], 6, [1])


def test_a_joint_choice_reaches_every_combination():
    codec = ActionCodec(MultiDiscrete([3, 2]), "joint")
    assert {tuple(codec.decode(action)) for action in np.eye(6)} == {(a, b) for a in range(3) for b in range(2)}


@pytest.mark.parametrize(
    ("counts", "presets", "overrides", "choices"),
    [
        ([5] * 8, "gym", {}, (5,) * 8),
        ([3, 2], "gym real_ppo", {}, (3, 2)),
        ([3, 2], "gym qrdqn", {}, (3, 2)),
        ([3, 2], "gym", {"discrete_actions": "joint"}, (6,)),
        ([5] * 8, "gym qrdqn", {}, (5,) * 8),
    ],
)
def test_each_part_has_its_own_group_unless_a_setting_joins_them(counts, presets, overrides, choices):
    env = opened(Scripted(action_space=MultiDiscrete(counts)), presets, **overrides)
    assert env.spaces.action.layout.choices == choices


def test_a_setting_replaces_only_the_infinite_bounds():
    space = Box(np.float32([-np.inf, 0, -1]), np.float32([np.inf, np.inf, 1]))
    codec = opened(Scripted(action_space=space), action_bounds=[-3, 7]).spaces.action
    assert [codec.decode(np.full(3, x)).tolist() for x in (-1, 1)] == [[-3, 0, -1], [7, 7, 1]]
    assert "action_bounds has no effect" in opened(Scripted(), action_bounds=[-3, 7]).spaces.warnings[0]


@pytest.mark.parametrize(
    ("space", "parts", "message"),
    [
        (Dict(force=Box(-np.inf, np.inf, (1,))), "auto", "infinite bounds in action force.*--action_bounds"),
        (Box(0, np.inf, (1,), np.int64), "auto", "infinite bounds"),
        (Dict(say=Text(4)), "auto", "action say, which is a Text"),
        (MultiDiscrete([5] * 8), "joint", "the limit is 1,024. Use --discrete_actions separate"),
        (Dict(cell=MultiDiscrete([100] * 20)), "auto", "action cell; the limit is 1,024"),
    ],
)
def test_refusals(space, parts, message):
    with pytest.raises(UserError, match=message):
        ActionCodec(space, parts)


def test_stored_actions_are_checked_against_the_layout():
    codec = ActionCodec(Tuple([Discrete(2), Discrete(2), Box(-1, 1, (1,))]))
    codec.check(np.float32([[1, 0, 0, 1, -1]]))
    for action, message in (([1, 0, 1, 1, 0], "one-hot"), ([1, 0, 0, 1, 3], "scaled"), ([1, 0], "shape")):
        with pytest.raises(ValueError, match=message):
            codec.check(np.float32([action]))


FOUR = Discrete(4)


def masked(space, mask, results=(), **overrides):
    return opened(Scripted(action_space=space, info={"action_mask": mask}, results=results), **overrides)


@pytest.mark.parametrize(
    ("space", "mask", "flags"),
    [
        (FOUR, np.int8([1, 0, 0, 1]), [1, 0, 0, 1]),
        (FOUR, [True, False, True, False], [1, 0, 1, 0]),
        (MultiDiscrete([3, 2]), (np.int8([0, 1, 1]), np.int8([1, 0])), [0, 1, 1, 1, 0]),
        (MultiDiscrete([3, 2]), np.float32([0, 1, 1, 1, 0]), [0, 1, 1, 1, 0]),
        (MultiBinary(3), np.int8([0, 1, 2]), [1, 0, 0, 1, 1, 1]),
        (MultiBinary(2), np.array([False, True]), [1, 0, 1, 1]),
        (Dict(a=Discrete(2), b=Box(0, 1), c=Discrete(2)), {"a": np.int8([0, 1]), "b": None}, [0, 1, 1, 1]),
        (Tuple([Box(0, 1), Discrete(2)]), (None, np.int8([0, 1])), [0, 1]),
    ],
)
def test_forms_of_masks(space, mask, flags):
    env = masked(space, mask)
    assert env.reset()["action_mask"].tolist() == flags
    drawn = env.spaces.action.random(np.random.default_rng(0), 200, np.tile(flags, (200, 1)))
    assert drawn[:, : len(flags)].any(0).tolist() == list(map(bool, flags))


def test_a_joint_choice_is_legal_where_all_of_its_parts_are():
    env = masked(MultiDiscrete([3, 2]), ([0, 1, 1], [1, 0]), discrete_actions="joint")
    legal = np.eye(6)[env.reset()["action_mask"] == 1]
    assert [env.spaces.action.decode(action).tolist() for action in legal] == [[1, 0], [2, 0]]


def test_a_mask_in_the_observation_is_found_by_its_name_or_by_the_setting():
    first = {"x": 0, "moves": {"legal": [0, 1, 0, 1]}}
    env = Scripted(Dict(x=Discrete(2), moves=Dict(legal=MultiBinary(4))), FOUR, first)
    assert not opened(env).spaces.masked
    named = opened(env, action_mask="legal")
    assert (list(named.spaces.shapes), named.reset()["action_mask"].tolist()) == (["x", "action_mask"], [0, 1, 0, 1])
    named.close()
    with pytest.raises(UserError, match="action_mask is legl, but neither"):
        opened(env, action_mask="legl")
    misfit = opened(Scripted(Dict(action_mask=MultiBinary(3)), FOUR)).spaces
    assert not misfit.masked and "3 entries for 4 choices" in misfit.warnings[0]


def test_illegal_and_nan_actions_never_reach_the_env():
    env = masked(FOUR, [1, 0, 0, 1])
    env.reset()
    with pytest.raises(UserError, match=r"chose 2, which .* forbids"):
        env.step(np.eye(4)[2])
    with pytest.raises(UserError, match="NaN"):
        env.step(np.full(4, np.nan))
    assert env.env.actions == []


def test_a_repeat_ends_when_its_action_becomes_illegal():
    results = [result(reward=1, info={"action_mask": mask}) for mask in ([1, 1, 0, 0], [0, 1, 0, 0], [1, 1, 1, 1])]
    env = masked(FOUR, [1, 1, 1, 1], results, action_repeat=3)
    env.reset()
    row = env.step(np.eye(4)[0])
    assert (env.env.actions, row["reward"], row["action_mask"].tolist()) == ([0, 0], 2, [0, 1, 0, 0])


@pytest.mark.parametrize(("info", "message"), [({}, "is missing"), ({"action_mask": [0] * 4}, "allows no action")])
def test_only_the_last_row_may_do_without_a_mask(info, message):
    env = masked(FOUR, [1, 0, 0, 0], [result(terminated=True, info=info), result(info=info)])
    assert env.step(np.eye(4)[0])["action_mask"].tolist() == [1, 1, 1, 1]
    env.reset()
    with pytest.raises(UserError, match=message):
        env.step(np.eye(4)[0])


def test_a_mask_that_reset_leaves_out_is_named():
    env = opened(Scripted(results=[result(info={"action_mask": [1, 0]})]))
    with pytest.warns(UserWarning, match=r"not used until reset\(\) gives it too"):
        env.step(np.eye(2)[0])
