"""Datasets from arrays, and on their way to Minari and back."""

import json

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium import spaces

from dreamer import Dataset, UserError
from dreamer.envs import batches
from dreamer.envs.reading import Reading
from dreamer.envs.spaces import Spaces


def episode(steps=4, start=0):
    time = start + np.arange(steps + 1.0)
    return {"observations": np.stack([time, -time], 1), "actions": 10 * time[:-1, None], "rewards": time[:-1] + 0.5}


def test_an_action_and_its_reward_are_stored_with_the_observation_that_they_led_to():
    dataset = Dataset.from_episodes([episode() | {"terminations": [0, 0, 0, 1]}, episode(2)])
    first, second = dataset.episodes()
    assert dataset.action_space == spaces.Box(0, 30, (1,)) and dataset.lengths.tolist() == [4, 2]
    assert first["state"][:, 0].tolist() == [0, 1, 2, 3, 4] and first["reward"].tolist() == [0, 0.5, 1.5, 2.5, 3.5]
    assert first["action"][:, 0] == pytest.approx([0, -1, -1 / 3, 1 / 3, 1])
    assert (
        first["is_terminal"].tolist() == [0, 0, 0, 0, 1] and second["is_last"][-1] and not second["is_terminal"].any()
    )


def test_a_generator_is_read_once_and_may_reuse_its_arrays():
    def episodes():
        shared = episode()
        for _ in range(3):
            shared["observations"] += 1
            yield shared

    dataset = Dataset.from_episodes(episodes())
    assert [[rows["state"][0, 0] for rows in dataset.episodes()] for _ in range(2)] == [[1, 2, 3]] * 2


def test_spaces_gaps_and_digits_are_inferred():
    far, gappy = 1e8 + np.arange(4.0), np.array([1, np.nan, 2, 3])
    seen = {"far": far, "gappy": gappy, "image": np.zeros((4, 8, 8, 3), np.uint8), "gear": np.array([1, 2, 3, 1])}
    dataset = Dataset.from_episodes([{"observations": seen, "actions": [2, 4, 3]}], known_ahead="far")
    shapes, (rows,) = dataset.spaces.shapes, dataset.episodes()
    assert {key: shape.kind for key, shape in shapes.items() if shape.kind != "vector"} == {
        "image": "pixels",
        "gear": "discrete",
    }
    assert (
        rows["far"][:, 0].tolist() == far.tolist() and np.isnan(rows["gappy"][1]) and np.isnan(rows["reward"][1:]).all()
    )
    assert dataset.action_space == spaces.Discrete(3, start=2) and not dataset.spaces.reading.rewarded
    again = Spaces.from_json(json.loads(json.dumps(dataset.spaces.to_json())))
    assert again.shapes["gappy"].gaps and not again.shapes["far"].gaps and list(again.known_ahead()) == ["far"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": np.zeros((4, 2))}, "Episode 1: It has 4 actions and 4 rows of observations.*one more"),
        ({"observations": np.zeros((5, 3))}, r"Episode 1: .*shape \(3,\), and in the first episode \(2,\)"),
        ({"observations": np.full((5, 2), np.inf)}, "observations hold inf in row 0"),
        ({"actions": [[0], [1], [np.nan], [0]]}, "actions hold nan in row 2"),
        ({"actions": np.full((4, 1), 99.0)}, "outside Box.*Clip them"),
        ({"rewards": np.zeros((4, 2))}, "one number for each action"),
        ({"terminations": [0, 1, 0, 0]}, "true in row 1, before its end"),
        ({"dones": [0, 0, 0, 1]}, "Did you mean terminations"),
    ],
)
def test_a_bad_episode_is_named(change, message):
    with pytest.raises(UserError, match=message):
        Dataset.from_episodes([episode(), episode() | change], action_space=spaces.Box(0, 40, (1,)))


@pytest.mark.parametrize(
    ("lengths", "trained", "held_out"),
    [([10] * 20, [10] * 18, [10, 10]), ([100], [90], [9]), ([2, 2, 96], [2, 2, 86], [9]), ([97, 1], [88], [8, 1])],
)
def test_whole_episodes_are_held_out_or_else_the_end(lengths, trained, held_out):
    dataset = Dataset.from_episodes(episode(steps, 1000 * number) for number, steps in enumerate(lengths))
    parts = [list(part.episodes()) for part in dataset.split()]
    assert [[len(rows) - 1 for rows in part] for part in parts] == [trained, held_out]
    times = [np.concatenate(part)["state"][:, 0] for part in parts]
    assert not np.intersect1d(*times).size and times[1][-1] > times[0][-1]
    assert all(rows["is_first"][0] and rows["reward"][0] == rows["action"][0] == 0 for rows in parts[1])


def test_a_reward_function_sees_the_observation_in_which_the_action_was_taken():
    unrewarded = Dataset.from_episodes([episode(30) | {"rewards": None}])
    dataset = unrewarded.with_reward(lambda observation, action: observation[0] + action[0] / 1000)
    assert next(dataset.episodes())["reward"][:4] == pytest.approx([0, 0, 1.01, 2.02])
    assert next(dataset.split()[1].episodes())["reward"][-1] == pytest.approx(29.29)
    assert dataset.spaces.reading.rewarded and not dataset.spaces.reading.gaps


def test_batches_agree_with_single_steps_and_come_back():
    seen = spaces.Dict(
        camera=spaces.Box(0, 255, (3, 8, 12), np.uint8),
        board=spaces.Box(1, 4, (3, 3), np.int64),
        inner=spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(-1, 1, (2, 2)), spaces.MultiDiscrete([2, 3])]),
    )
    acts = spaces.Dict(gear=spaces.MultiDiscrete([2, 3], start=[1, -1]), force=spaces.Box(-2, 6, (2,)))
    both = Spaces(seen, acts, (64, 64), Reading(discrete_actions="joint"))
    many = [gymnasium.vector.utils.batch_space(space, 5) for space in (seen, acts)]
    observations, actions = (space.sample() for space in many)
    stored, encoded = batches.encode_observations(both, observations, 1), batches.encode_actions(both, actions, 1)
    first = [next(gymnasium.vector.utils.iterate(*pair)) for pair in zip(many, (observations, actions), strict=True)]
    np.testing.assert_equal({key: value[0] for key, value in stored.items()}, both.observation.encode(first[0]))
    np.testing.assert_equal(encoded[0], both.action.encode(first[1]))
    np.testing.assert_equal(batches.nested(both, batches.decode_observations(both, stored)), observations)
    for key, value in batches.decode_actions(both, encoded).items():
        np.testing.assert_allclose(value, actions[key], atol=1e-5)


def test_an_environment_is_read_in_the_order_and_the_range_of_the_data():
    box = spaces.Box(-4, 4, (1,))
    logged = Reading(keys=["b", "a"], action_parts=["x", "y"], action_range=[[0, -9], [2, 9]])
    read = Spaces(spaces.Dict(a=box, b=box), spaces.Dict(x=box, y=box), (64, 64), logged)
    assert list(read.shapes) == ["b", "a"] and read.action.decode(np.array([0.5, 1])) == {"x": 1.5, "y": 4}
    with pytest.raises(UserError, match="had the actions x, y, and this space has y, x"):
        Spaces(box, spaces.Dict([("y", box), ("x", box)]), (64, 64), logged)


@pytest.fixture
def minari_home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
def test_what_minari_has_collected_is_read_and_written_unchanged(minari_home):
    env = minari.DataCollector(gymnasium.make("CartPole-v1"))
    for seed in range(3):
        env.reset(seed=seed)
        while not env.step(seed % 2)[2]:
            pass
    recorded = env.create_dataset("poles/falling-v0")
    dataset = Dataset.open("poles/falling-v0")
    for theirs, ours, copied in zip(recorded, dataset.episodes(), dataset.to_minari("poles/copy-v0"), strict=True):
        assert np.array_equal(ours["state"], theirs.observations) and ours["is_terminal"][-1]
        assert np.array_equal(ours["action"][1:].argmax(1), theirs.actions)
        for key in ("observations", "actions", "rewards", "terminations", "truncations"):
            assert np.array_equal(getattr(copied, key), getattr(theirs, key))
    with pytest.raises(UserError, match="exists already"):
        dataset.to_minari("poles/copy-v0")
    with pytest.raises(UserError, match="Did you mean poles/falling-v0"):
        Dataset.from_minari("poles/faling-v0")


def test_images_reach_minari_without_loss_and_its_metadata_runs_no_code(minari_home):
    images = np.random.default_rng(0).integers(0, 256, (4, 80, 80, 3), np.uint8)
    Dataset.from_episodes([episode(3) | {"observations": {"camera": images}}]).to_minari("camera-v0")
    (written,) = minari.load_dataset("camera-v0")
    assert np.array_equal(written.observations["camera"], images) and written.truncations.tolist() == [0, 0, 1]
    path = minari_home / "camera-v0" / "data" / "metadata.json"
    path.write_text(path.read_text().replace('"action_space"', '"other"'))
    with pytest.raises(UserError, match="does not store its spaces"):
        Dataset.from_minari("camera-v0")
