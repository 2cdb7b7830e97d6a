from pathlib import Path

import numpy as np
import pytest

from dreamer import UserError, load_episodes
from dreamer.envs.spaces import Spaces
from dreamer.replay.archive import Archive
from dreamer.replay.episode_files import EpisodeFile, write_rows
from dreamer.replay.exchange import check_empty, save_episode
from dreamer.replay.store import Store
from dreamer.replay.stored_episodes import StoredActions
from dreamer.run.data import fill_store
from tests.helpers import CONTINUOUS, DISCRETE, IMAGE

SPACES = Spaces(IMAGE, DISCRETE, (64, 64))


def authors_episode(steps=5):
    """As the authors' DreamerV2 writes one on Atari."""
    time = np.arange(steps + 1)
    return {
        "image": time.astype(np.uint8)[:, None, None, None] * np.ones((64, 64, 1), np.uint8),
        "ram": np.zeros((steps + 1, 128), np.uint8),
        "reward": time.astype(np.float32),
        "is_first": time == 0,
        "is_last": time == steps,
        "is_terminal": time == steps,
        "action": (np.eye(4)[time % 4] * (time > 0)[:, None]).astype(np.float32),
    }


def load(folder, spaces=SPACES, capacity=1000, own_task=True):
    store = Store(spaces.row_type(), capacity, 1e9)
    fill_store(store, folder, spaces, own_task)
    return [np.concatenate([p.rows() for p in s.pieces(s.start, s.stop)]) for s in store.streams.values()]


def test_the_authors_files_load_and_their_extra_keys_are_not_even_read(tmp_path):
    np.savez_compressed(tmp_path / "20211001T120000-4f2a-6.npz", **authors_episode(), info=np.array([{}]))
    np.savez_compressed(tmp_path / "20211001T120001-9c1b-4.npz", **authors_episode(3))
    (rows,) = load(tmp_path)
    assert rows["image"][:, 0, 0, 0].tolist() == rows["reward"].tolist() == [0, 1, 2, 3, 4, 5, 0, 1, 2, 3]
    assert np.flatnonzero(rows["is_terminal"]).tolist() == [5, 9]
    assert np.isnan(load(tmp_path, own_task=False)[0]["reward"]).all()


def test_actions_are_known_as_stored_ones_until_they_are_changed(tmp_path):
    np.savez(tmp_path / "a.npz", **authors_episode())
    actions = next(load_episodes(tmp_path))["action"]
    assert {type(same) for same in (actions[1:], actions[[1, 2]], next(iter(actions)), actions.copy())} == {
        StoredActions
    }
    assert {type(new) for new in (2 * actions, -actions, actions.mean(0), actions.argmax(1), actions.clip(0, 0.5))} == {
        np.ndarray
    }
    assert type(actions.sum()) is np.float32
    np.savez(tmp_path / "b.npz", action=actions)
    assert np.array_equal(np.load(tmp_path / "b.npz")["action"], actions)


def test_a_runs_files_join_into_its_streams_except_across_a_gap(tmp_path):
    (tmp_path / "episodes").mkdir()
    archive = Archive(Store(SPACES.row_type(), 1000, 1e9), tmp_path / "episodes")
    rows = np.zeros(12, SPACES.row_type())
    rows["reward"], rows["action"][:, 0] = np.arange(12), 1
    for part in np.split(rows, 4):
        archive.extend("env0", part)
        archive.flush()
    sorted(tmp_path.rglob("*.npz"))[2].write_bytes(b"cut")
    with pytest.warns(UserWarning, match="damaged file.*0000000006"):
        (rows,) = load(tmp_path)
    assert rows["reward"].tolist() == [0, 1, 2, 3, 4, 5, 0, 10, 11]
    assert np.flatnonzero(rows["is_first"]).tolist() == [0, 6] and np.flatnonzero(rows["is_last"]).tolist() == [5, 8]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": np.zeros((6, 84, 84, 1), np.uint8)}, r"image has shape \(6, 84, 84, 1\)"),
        ({"image": np.zeros((6, 64, 64, 1))}, "not uint8"),
        ({"action": np.arange(6)}, r"action has shape \(6,\), not \(6, 4\)"),
        ({"action": np.full((6, 4), 0.25)}, "not one-hot"),
        ({"reward": np.full(6, np.nan)}, "reward holds something other than finite"),
        ({"reward": np.array(["1"] * 6)}, "reward holds something other than finite"),
        ({"is_last": np.ones(6, bool)}, "contradict"),
        ({"action": np.eye(4)[np.arange(6) % 4]}, "first action is not zero.*led to its observation"),
        ({"reward": np.ones(6)}, "first reward is not zero"),
        ({"is_first": None}, "lacks is_first"),
    ],
)
def test_a_bad_file_is_named(tmp_path, change, message):
    np.savez(tmp_path / "odd.npz", **{k: v for k, v in (authors_episode() | change).items() if v is not None})
    with pytest.raises(UserError, match=rf"odd\.npz does not fit.*{message}"):
        load(tmp_path)


def test_unscaled_actions_an_empty_folder_and_too_many_steps(tmp_path):
    with pytest.raises(UserError, match="holds no episodes"):
        load(tmp_path)
    np.savez(tmp_path / "a.npz", **authors_episode(200))
    with pytest.warns(UserWarning, match="Only the last 73 steps"):
        load(tmp_path, capacity=100)
    np.savez(tmp_path / "a.npz", **authors_episode() | {"action": np.full((6, 2), 2.0)})
    with pytest.raises(UserError, match=r"not scaled to \[-1, 1\]"):
        load(tmp_path, Spaces(IMAGE, CONTINUOUS, (64, 64)))


def test_saved_episodes_go_to_the_home_folder_and_come_back(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    episode = {key: value for key, value in authors_episode().items() if key != "ram"}
    save_episode(Path("~/demos"), SPACES, [{key: value[t] for key, value in episode.items()} for t in range(6)], 7)
    assert [path.name for path in tmp_path.glob("demos/*")] == ["episode000007-5.npz"]
    np.testing.assert_equal(list(load_episodes("~/demos")), [episode])
    with pytest.raises(UserError, match="holds episodes already"):
        check_empty(Path("~/demos"))


def test_rows_that_a_merged_file_holds_too_are_read_once(tmp_path):
    (tmp_path / "episodes").mkdir()
    (tmp_path / "config.yaml").touch()
    rows = np.zeros(4, SPACES.row_type())
    rows["reward"], rows["is_first"][0] = np.arange(4), True
    for stop in (2, 4):
        write_rows(tmp_path / "episodes" / EpisodeFile(stop, "env0", 0, stop, stop).name(), rows[:stop])
    for folder in (tmp_path, tmp_path / "episodes"):
        assert [episode["reward"].tolist() for episode in load_episodes(folder, partial=True)] == [[0, 1, 2, 3]]


def test_the_rows_of_an_episode_that_spans_files_are_copied_a_fixed_number_of_times(tmp_path, monkeypatch):
    rows = np.zeros(60, SPACES.row_type())
    rows["reward"], rows["is_first"][0], rows["is_last"][-1] = np.arange(60), True, True
    for start in range(0, 60, 2):
        write_rows(tmp_path / EpisodeFile(start, "env0", start, 2, 2).name(), rows[start : start + 2])
    copied, concatenate = [], np.concatenate
    monkeypatch.setattr(np, "concatenate", lambda parts: copied.append(sum(map(len, parts))) or concatenate(parts))
    (episode,) = load_episodes(tmp_path)
    assert episode["reward"].tolist() == list(range(60)) and sum(copied) <= 2 * 60 * len(episode)
