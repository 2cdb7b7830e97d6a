"""Stored latent states, fresh windows, and stores with many streams."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dreamer import train_agent
from dreamer.replay.archive import Archive
from dreamer.replay.priorities import Prioritized
from dreamer.replay.rewarded import Rewarded
from dreamer.replay.sampler import Sampler
from dreamer.replay.store import Store
from dreamer.replay.sweep import Sweep

ROW = np.dtype([("id", int), ("reward", np.float32), ("is_first", bool), ("is_last", bool)])


def rows(start, stop, episode=10**6):
    ids = np.arange(start, stop)
    return np.array([(n, 1, n % episode == 0, n % episode == episode - 1) for n in ids], ROW)


def states_of(ids):
    """The state before row n is [n, -n]."""
    return np.stack([ids, -ids], -1).astype(np.float16)


def sample(store, batch=300, length=5, **options):
    sampler = Sampler(store, batch, length, "rows", False, 0, **options)
    return sampler.decode(sampler.draw())


@given(st.integers(1, 150), st.integers(2, 90), st.integers(0, 100), st.integers(70, 400))
def test_a_window_starts_in_the_state_before_its_first_row(block, episode, prefill, capacity):
    store = Store(ROW, capacity, 1e9, state_size=2)
    store.add("a", rows(0, prefill, episode))
    for start in range(prefill, 300, block):
        new = rows(start, min(start + block, 300), episode)
        store.add("a", new, states_of(new["id"]))
    batch = sample(store)
    first = batch["id"][:, 0]
    continues = (first >= prefill) & (first > store.streams["a"].start) & (first % episode > 0)
    assert np.array_equal(batch["is_first"][:, 0], ~continues)
    assert np.array_equal(batch["replay/state"], states_of(first * continues))
    assert batch["replay/state"].dtype == np.float16
    assert batch["is_first"][:, 1:][np.diff(batch["id"]) != 1].all()


def test_written_states_go_to_the_following_row_and_leave_a_drawn_batch_as_it_was():
    store = Store(ROW, 1000, 1e9, state_size=2)
    store.add("a", rows(0, 100))
    sampler = Sampler(store, 6, 9, "rows", False, 3)
    plan, ahead = sampler.draw(), sampler.draw()
    seen = sampler.decode(plan)["id"]
    written = states_of(seen + 1)
    written[seen == seen[0, 3]] = np.inf  # An overflow of float16 must not start a window.
    sampler.write_back(plan, {"states": written})
    assert sampler.decode(ahead)["is_first"][:, 0].all()

    batch = sample(store, 2000)
    known = ~batch["is_first"][:, 0]
    assert set(batch["id"][known, 0]) == set((seen + 1).flat) - {seen[0, 3] + 1, 100}
    assert np.array_equal(batch["replay/state"], states_of(batch["id"][:, 0] * known))


def test_states_count_towards_the_cap_and_the_oldest_go_before_any_row():
    store = Store(ROW, 10**6, 300_000, state_size=1000)  # A chunk's states take 128,000 bytes.
    with pytest.warns(UserWarning, match="oldest latent states"):
        store.add("a", rows(0, 640), np.ones((640, 1000), np.float16))
    assert (store.steps, store.full, 256_000 < store.bytes <= 300_000) == (639, False, True)
    sampler = Sampler(store, 500, 2, "rows", False, 0)
    sampler.write_back(sampler.draw(), {"states": np.ones((500, 2, 1000), np.float16)})
    batch = sample(store, 2000)
    assert np.array_equal(batch["is_first"][:, 0], batch["id"][:, 0] <= 512) and store.bytes <= 300_000


def test_states_stay_out_of_episode_files_and_survive_rows_sent_twice(tmp_path):
    archive = Archive(Store(ROW, 1000, 1e9, state_size=2), tmp_path)
    for start, stop in ((0, 10), (5, 20)):
        archive.extend("a", rows(start, stop), start, states_of(np.arange(start, stop)))
    archive.add("a", {"id": 20, "extras/state": np.float16([20, -20])})
    batch = sample(archive.store)
    assert np.array_equal(batch["replay/state"], states_of(batch["id"][:, 0])) and 20 in batch["id"][:, 0]
    archive.flush()
    assert set(np.load(next(tmp_path.iterdir()))) == set(ROW.names)
    resumed = Archive(Store(ROW, 1000, 1e9, state_size=2), tmp_path)
    resumed.load()
    batch = sample(resumed.store)
    assert batch["is_first"][:, 0].all() and not batch["replay/state"].any()


@pytest.mark.parametrize("kind", [Sampler, lambda *args, **options: Rewarded(*args, share=0.5, **options)])
def test_fresh_windows_come_first_once_each_and_do_not_overlap(kind):
    store = Store(ROW, 10**6, 1e9)
    store.add("old", rows(10_000, 20_000))
    sampler = kind(store, 4, 10, "rows", False, 0, fresh_first=True)

    def fresh_starts():
        return [start for start in sampler.decode(sampler.draw())["id"][:, 0] if start < 10_000]

    store.add("a", rows(0, 35))
    store.add("b", rows(100, 129))
    assert [fresh_starts(), fresh_starts(), fresh_starts()] == [[0, 10, 20, 100], [110], []]
    store.add("a", rows(35, 41))
    assert fresh_starts() == [30]


def test_fresh_windows_that_are_evicted_while_they_wait_are_skipped():
    store = Store(ROW, 200, 1e9)
    sampler = Sampler(store, 1, 4, "rows", False, 0, fresh_first=True)
    for start in range(0, 2000, 100):
        store.add("a", rows(start, start + 100))
        assert sampler.decode(sampler.draw())["id"].min() >= store.streams["a"].start


@pytest.mark.parametrize("told", [1, 64])
def test_priorities_work_with_more_streams_than_the_capacity_has_chunks(told):
    store = Store(ROW, 2000, 1e9, envs=told)
    sampler, held = Prioritized(store, 16, 4, 0, seed=0, alpha=0.6, beta=0.4), []
    for time in range(200):
        for env in range(64):
            store.add(str(env), rows(time, time + 1))
        if time > 1:
            ids = sampler.decode(sampler.draw())["id"]
            assert ids.min() >= time - 130 and all(stream.stop == time + 1 for stream in store.streams.values())
        held.append(store.steps)
    assert told == 1 or 1500 < min(held[50:]) <= max(held) <= 2000


@pytest.mark.parametrize("lengths", [(150, 77), (3,), (40, 2, 9)])
def test_a_sweep_gives_every_row_a_state_and_starts_blind_only_once_in_each_place(lengths):
    row_type = np.dtype([("row", np.float32), ("is_first", bool), ("is_last", bool)])
    store, blind = Store(row_type, 1000, 1e9, state_size=1), 0
    for name, length in enumerate(lengths):
        store.add(str(name), np.array([(row, row == 0, False) for row in range(length)], row_type))
    sweep = Sweep(store, 4, 5)
    for plan in sweep.plans():
        batch = sweep.decode(plan)
        blind += np.sum(batch["is_first"][:, 0] & (batch["row"][:, 0] > 0))
        sweep.write_back(plan, {"states": batch["row"][..., None]})
    for stream in store.streams.values():
        assert [store.state_before(stream, row + 1)[0] for row in range(stream.stop)] == list(range(stream.stop))
    assert blind < 4


def test_a_resumed_run_trains_on_no_window_without_its_state(tmp_path, monkeypatch):
    settings = {"logdir": tmp_path, "eval_eps": 0, "log_keys_video": [], "jit": False, "train_every": 50}
    train_agent("Pendulum-v1", "gym debug", settings)
    plans, write_back = [], Sampler.write_back
    monkeypatch.setattr(Sampler, "write_back", lambda *given: plans.append(given[:2]) or write_back(*given))
    train_agent("Pendulum-v1", "gym debug", settings, steps=300)
    states = np.concatenate([plan.states for sampler, plan in plans if not isinstance(sampler, Sweep)])
    assert len(states) == 8 and np.isfinite(states).all()
