"""Model-free windows: uniform, prioritised and on-policy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dreamer.behaviors.apex import cached_errors
from dreamer.replay.priorities import FLOOR, Prioritized, SumTree
from dreamer.replay.store import Store
from dreamer.replay.transitions import Queue, TransitionSampler

ROW = np.dtype([("id", int), ("time", int), ("is_first", bool), ("is_last", bool)])


def episodes(lengths, first_id=0):
    rows = [(0, t, t == 0, t == length) for length in lengths for t in range(length + 1)]
    rows = np.array(rows, ROW)
    rows["id"] = first_id + np.arange(len(rows))
    return rows


def filled(lengths, capacity=1000):
    store = Store(ROW, capacity, 1e9)
    store.add("a", episodes(lengths))
    return store


@given(st.lists(st.integers(1, 90), min_size=1, max_size=6), st.integers(2, 12), st.integers(0, 4))
def test_a_window_has_all_the_history_of_its_episode_and_no_false_transition(lengths, length, history):
    sampler = TransitionSampler(filled(lengths), 50, length, history, seed=0)
    batch = sampler.decode(sampler.draw())
    inside = ~batch["is_first"][:, 1:]
    assert batch["id"].shape == (50, history + length)
    assert (np.diff(batch["id"])[inside] == 1).all() and (batch["is_last"][:, :-1] == ~inside).all()
    for times, firsts in zip(batch["time"], batch["is_first"], strict=True):
        visible = history - np.flatnonzero(firsts[: history + 1])[-1]
        assert visible == min(history, times[history])


@given(st.lists(st.lists(st.integers(1, 9), min_size=30, max_size=30), min_size=1, max_size=3), st.integers(2, 8))
def test_the_queue_gives_each_new_transition_once_and_holds_none_back(streams, length):
    store = filled([5])
    queue, seen, added = Queue(store, len(streams), length, 2, seed=0), [], []
    sources = [iter(episodes(lengths, 1000 * (index + 1))) for index, lengths in enumerate(streams)]
    for _ in range(30):
        for index, source in enumerate(sources):
            while (row := next(source))["is_first"]:
                store.add(str(index), row[None])
            store.add(str(index), row[None])
            added.append(row["id"])
        for _ in range(queue.due(0)):
            batch = queue.decode(queue.draw())
            seen += list(batch["id"][:, 3:][~batch["is_first"][:, 3:]])
        assert not seen or len(added) - len(seen) < length * len(streams)
    assert sorted(seen) == sorted(set(seen)) and set(seen) <= set(added) and len(seen) >= 30 - length


def test_the_sum_tree_inverts_the_cumulative_sum():
    values, uniform = (
        np.random.default_rng(0).exponential(size=37) * (np.arange(37) % 5 > 0),
        np.linspace(0, 0.999, 500),
    )
    tree = SumTree(37)
    tree[np.arange(37)] = values
    assert np.array_equal(tree.find(uniform), np.searchsorted(np.cumsum(values), uniform * values.sum(), "right"))
    assert (tree.total, tree.smallest) == pytest.approx((values.sum(), values[values > 0].min()))


def draw(sampler):
    plan = sampler.draw()
    batch = sampler.decode(plan)
    return plan, batch["id"][:, 1], batch["replay/weight"]


def test_frequencies_follow_the_errors_and_weights_undo_them():
    sampler = Prioritized(filled([2, 2]), 20_000, 2, 0, seed=0, alpha=0.5, beta=0.4)
    plan, ids, weight = draw(sampler)
    assert np.bincount(ids) / 20_000 == pytest.approx([0, 0.25, 0.25, 0, 0.25, 0.25], abs=0.01) and (weight == 1).all()
    sampler.write_back(plan, {"errors": np.array([0, 1, -4, 0, 9, 16.0])[ids][None]})
    _, ids, weight = draw(sampler)
    assert np.bincount(ids) / 20_000 == pytest.approx([0, 0.1, 0.2, 0, 0.3, 0.4], abs=0.01)
    # w = (M * P)^-beta over the largest such weight, for M = 4.
    expected = (4 * np.array([1, 0.1, 0.2, 1, 0.3, 0.4])) ** -0.4 / (4 * 0.1) ** -0.4
    assert weight == pytest.approx(expected[ids], rel=1e-4)


def test_new_rows_get_the_largest_priority_so_far():
    store = filled([20])
    sampler = Prioritized(store, 20_000, 2, 0, seed=0, alpha=1, beta=1)
    plan, ids, _ = draw(sampler)
    sampler.write_back(plan, {"errors": np.where(ids == 1, 5.0, 0.0)[None]})
    store.add("a", episodes([20], 100))
    _, ids, weight = draw(sampler)
    assert np.mean(ids == 1) == pytest.approx(1 / 20, abs=0.01) and weight == pytest.approx(FLOOR / 5, rel=1e-3)


def test_evicted_rows_are_never_drawn_and_late_feedback_spares_reused_slots():
    store = filled([63], capacity=200)
    sampler = Prioritized(store, 2000, 2, 0, seed=0, alpha=1, beta=1)
    early, _, _ = draw(sampler)
    store.add("a", episodes([63] * 9, 64))
    draw(sampler)
    sampler.write_back(early, {"errors": np.full((1, 2000), 1e6)})
    _, ids, weight = draw(sampler)
    assert ids.min() > store.streams["a"].start and (weight == 1).all()


def test_first_errors_come_from_the_cached_q_values():
    #          first  step    step    terminal first  step    limit   first  random
    q = np.array([[0, 0], [1, 2], [3, 4], [6, 5], [0, 0], [1, 1], [2, 2], [0, 0], [0, 0]], np.float32)
    rows = {
        "extras/q": q,
        "action": np.eye(2)[[0, 0, 1, 1, 0, 0, 0, 0, 0]],
        "is_first": np.isin(np.arange(9), [0, 4, 7]),
        "is_terminal": np.arange(9) == 3,
    }
    errors = cached_errors(rows, np.array([0, 10, 20, 40, 0, 1, 1, 0, 1.0]), steps=2, discount=0.5)
    assert errors[1:4] == pytest.approx([10 + 0.5 * 20 + 0.25 * 6 - 1, 20 + 0.5 * 40 - 4, 40 - 5])
    assert np.isnan(errors[[5, 6, 8]]).all()
