import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dreamer.replay.archive import Archive, list_files
from dreamer.replay.rewarded import Rewarded
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store

ROW = np.dtype([("episode", int), ("time", int), ("is_first", bool), ("is_last", bool)])


def episodes(lengths, first=0):
    rows = [(first + n, t, t == 0, t == length) for n, length in enumerate(lengths) for t in range(length + 1)]
    return np.array(rows, ROW)


def contents(store):
    pieces = [piece for stream in store.streams.values() for piece in stream.pieces(stream.start, stream.stop)]
    return np.concatenate([piece.rows() for piece in pieces])


def sample(store, batch, length, pick="episodes", ends=False):
    sampler = Sampler(store, batch, length, pick, ends, seed=0)
    return sampler.decode(sampler.draw())


def assert_consistent(batch):
    inside = ~batch["is_first"][:, 1:]
    assert batch["is_first"][:, 0].all()
    assert (np.diff(batch["episode"])[inside] == 0).all()
    assert (np.diff(batch["time"])[inside] == 1).all()
    assert (batch["is_last"][:, :-1] == ~inside).all()


@given(
    st.lists(st.lists(st.integers(1, 150), min_size=1, max_size=8), min_size=1, max_size=3),
    st.integers(2, 60),
    st.sampled_from(["episodes", "rows", "recent"]),
    st.booleans(),
    st.integers(1, 1500),
)
def test_windows_never_cross_a_reset_and_leave_the_store_unchanged(streams, length, pick, ends, capacity):
    store = Store(ROW, capacity, 1e9)
    for index, lengths in enumerate(streams):
        store.add(str(index), episodes(lengths, 100 * index)[:-1])  # The last episode is still going on.
    before = contents(store).copy()
    assert_consistent(sample(store, 40, length, pick, ends))
    assert np.array_equal(contents(store), before)
    assert store.steps == np.count_nonzero(~before["is_first"])


@pytest.mark.parametrize("pick", ["episodes", "rows"])
def test_short_and_endless_episodes_are_all_sampled(pick):
    store = Store(ROW, 10**6, 1e9)
    store.add("short", episodes([1, 5, 10]))
    store.add("endless", episodes([200], first=3)[:-1])
    batch = sample(store, 1000, 50, pick)
    assert_consistent(batch)
    assert set(batch["episode"].flat) == {0, 1, 2, 3}


@pytest.mark.parametrize("capacity", [10**6, 6400])
def test_recent_rows_are_the_newest_of_all_streams(capacity):
    store = Store(ROW, capacity, 1e9)
    store.add("earlier launch", episodes([63] * 60))
    for number in range(60, 200):
        store.add(str(number % 2), episodes([63], number))
    kept, drawn = np.unique(contents(store)["episode"]), sample(store, 8000, 2, "recent")["episode"][:, 0]
    shares = np.histogram(drawn, np.linspace(kept[0], 200, 6))[0] / len(drawn)
    assert shares == pytest.approx([0.1, 0.1, 0.1, 0.1, 0.6], abs=0.025)


def test_what_is_uniform():
    store = Store(ROW, 10**6, 1e9)
    store.add("a", episodes([99, 899]))
    assert (sample(store, 4000, 10, "episodes")["episode"] == 0).mean() == pytest.approx(0.5, abs=0.03)
    assert (sample(store, 4000, 10, "rows")["episode"] == 0).mean() == pytest.approx(0.1, abs=0.02)


def test_prioritize_ends_draws_the_last_window_as_the_authors_do():
    store = Store(ROW, 10**6, 1e9)
    store.add("a", episodes([39]))
    assert sample(store, 4000, 20, ends=False)["is_last"][:, -1].mean() == pytest.approx(1 / 21, abs=0.015)
    assert sample(store, 4000, 20, ends=True)["is_last"][:, -1].mean() == pytest.approx(21 / 41, abs=0.03)


@pytest.mark.parametrize("lengths", [[20_000], [5] * 4000])
def test_capacity_holds_and_the_newest_rows_stay(lengths):
    store, rows = Store(ROW, 1000, 1e9), episodes(lengths)
    store.add("a", rows)
    assert 1000 - 64 <= store.steps <= 1000
    assert len(store.streams["a"].chunks) <= 20 and len(store.streams["a"].episode_starts) <= 201
    assert np.array_equal(contents(store), rows[-len(contents(store)) :])


def test_a_drawn_batch_survives_eviction():
    store = Store(ROW, 100, 1e9)
    store.add("a", episodes([90]))
    sampler = Sampler(store, 8, 20, "rows", False, seed=0)
    plan = sampler.draw()
    store.add("a", episodes([1000], first=1))
    assert (sampler.decode(plan)["episode"] == 0).all()


def test_the_byte_cap_holds_on_noise_and_says_so():
    rows = np.zeros(1000, [("image", np.uint8, (32, 32, 3)), ("is_first", bool)])
    rows["image"] = np.random.default_rng(0).integers(0, 256, rows["image"].shape)
    store = Store(rows.dtype, 10**6, 1e6)
    with pytest.warns(UserWarning, match="max_gb"):
        store.add("a", rows)
    assert 0.7e6 < store.bytes <= 1e6


def test_100_000_short_episodes_make_few_files_and_load_again(tmp_path):
    archive, rows = Archive(Store(ROW, 10**6, 1e9), tmp_path), episodes([5] * 100_000)
    for block in np.array_split(rows, 2000):
        archive.extend("a", block)
    archive.flush()
    assert 100 < len(list(tmp_path.iterdir())) < 300
    again = Archive(Store(ROW, 10**6, 1e9), tmp_path)
    again.load()
    assert again.total == again.store.steps == 500_000
    assert np.array_equal(contents(again.store), rows)


def write_in_parts(folder, rows, parts, capacity=10**6, **options):
    archive = Archive(Store(ROW, capacity, 1e9), folder, **options)
    for block in np.array_split(rows, parts):
        archive.extend("a", block)
        archive.flush()
    return sorted(folder.iterdir())


@pytest.mark.parametrize("kept_bytes", [0, 300])
def test_a_damaged_file_is_named_and_no_window_crosses_its_gap(tmp_path, kept_bytes):
    damaged = write_in_parts(tmp_path, episodes([299]), 3)[1]
    damaged.write_bytes(damaged.read_bytes()[:kept_bytes])
    archive = Archive(Store(ROW, 10**6, 1e9), tmp_path)
    with pytest.warns(UserWarning, match=damaged.name):
        archive.load()
    assert contents(archive.store)["time"].tolist() == [*range(100), *range(200, 300)]
    assert_consistent(sample(archive.store, 200, 30, "rows"))


def test_a_file_with_a_pickle_is_skipped_unread(tmp_path):
    (path,) = write_in_parts(tmp_path, episodes([3]), 1)
    np.savez(path, episode=np.array([{}], object))
    with pytest.warns(UserWarning, match="allow_pickle"):
        Archive(Store(ROW, 100, 1e9), tmp_path).load()


def test_loading_takes_the_newest_rows(tmp_path):
    write_in_parts(tmp_path, episodes([999]), 10)
    archive = Archive(Store(ROW, 250, 1e9), tmp_path)
    archive.load()
    times = contents(archive.store)["time"]
    assert (times[-1], archive.total, 186 <= len(times) <= 250) == (999, 999, True)


def test_files_are_deleted_only_on_request(tmp_path):
    for name, keep, count in (("kept", True, 10), ("pruned", False, 3)):
        (tmp_path / name).mkdir()
        write_in_parts(tmp_path / name, episodes([999]), 10, capacity=290, keep_files=keep)
        assert len(list_files(tmp_path / name)) == count


def test_rows_sent_twice_are_kept_once(tmp_path):
    archive, rows = Archive(Store(ROW, 100, 1e9), tmp_path), episodes([19])
    for start, stop in ((0, 10), (0, 10), (5, 20)):
        archive.extend("a", rows[start:stop], start)
    assert np.array_equal(contents(archive.store), rows)
    assert archive.total == 19


def rewarded_store(rewards, rows, capacity=10**6):
    row_type = np.dtype([("time", int), ("reward", np.float32), ("is_first", bool), ("is_last", bool)])
    store, records = Store(row_type, capacity, 1e9), np.zeros(rows, row_type)
    records["time"], records["reward"][rewards] = np.arange(rows), -1
    return store, records


@pytest.mark.parametrize(("share", "rewards", "expected"), [(0.9, 50, 0.9), (0.5, 50, 0.51), (0.9, 4, 0.1)])
def test_a_share_of_the_windows_holds_a_reward_after_its_first_row(share, rewards, expected):
    store, records = rewarded_store(np.arange(rewards) * 200 + 99, 10_000)
    sampler = Rewarded(store, 4, 5, "rows", False, 0, share=share)
    for part in np.array_split(records, 7):
        store.add("a", part)
        sampler.draw()
    batches = [sampler.decode(sampler.draw()) for _ in range(500)]
    reward, time = (np.concatenate([batch[key] for batch in batches]) for key in ("reward", "time"))
    assert reward[:, 1:].any(1).mean() == pytest.approx(expected, abs=0.03)
    assert set(time[reward != 0]) == set(np.flatnonzero(records["reward"])) and reward[:, 1:].any(0).all()


def test_evicted_rewards_are_forgotten():
    store, records = rewarded_store(np.arange(0, 1000, 3), 5000, capacity=300)
    sampler = Rewarded(store, 4, 5, "rows", False, 0, share=0.9)
    for part in np.array_split(records, 50):
        store.add("a", part)
        assert sampler.decode(sampler.draw())["time"].min() >= store.streams["a"].start
    assert not sampler._rewarded["a"]


@pytest.mark.parametrize(("pick", "rate"), [("rows", 0.005), ("recent", 0.0025)])
def test_weights_undo_the_preference_for_rewards(pick, rate):
    store, records = rewarded_store(np.random.default_rng(0).choice(15_000, 100, replace=False), 20_000)
    store.add("a", records)
    sampler = Rewarded(store, 8, 12, pick, False, 0, share=0.25)
    batches = [sampler.decode(sampler.draw()) for _ in range(1500)]
    reward, weight = (np.concatenate([batch[key] for batch in batches]) for key in ("reward", "replay/weight"))
    assert (reward != 0).mean() > 4 * 0.005 and weight.mean() == pytest.approx(1, abs=0.02)
    assert np.mean(weight[:, None] * (reward != 0)) == pytest.approx(rate, rel=0.1)
