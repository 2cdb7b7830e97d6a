"""What is due when: updates, schedules, checkpoints and the end. The clock is the test's own."""

import itertools
import json
import types

import pytest

from dreamer import load_config
from dreamer.run import counters as counting
from dreamer.run.counters import Counters
from dreamer.run.saving import Cadence


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(counting, "time", clock)
    return clock


def start(before=None, lost_seconds=0, **settings):
    """The counters of a new run, or of one that resumes from a checkpoint of `before`."""
    config = load_config([], {"eval_eps": 0, **settings})
    if before is None:
        return Counters(config, {}, 0, 0)
    saved = json.loads(json.dumps(before.to_json()))
    return Counters(config, saved, saved["agent_steps"], saved["seconds"] + lost_seconds, progress=before.progress())


def test_the_schedule_honours_pretrain_and_train_steps():
    counters = Counters(load_config([], {"pretrain": 7, "train_every": 10, "train_steps": 3}), {}, 100, 0)
    assert counters.updates_due() == 7
    counters.agent_steps += 25
    assert counters.updates_due() == 7 + 6


@pytest.mark.parametrize(("ratio", "updates"), [(512, 5120), (0.1, 1), (2048, 20_480), (333.3, 3333), (0, 2048)])
def test_updates_add_up_exactly_over_launches_even_if_some_were_still_owed(ratio, updates):
    settings, counters = {"train_ratio": ratio, "dataset": {"batch": 16, "length": 64}, "pretrain": 0}, None
    for first, last in ((1000, 1007), (1007, 4444), (4444, 11_240)):
        counters = start(counters, **settings)
        for counters.agent_steps in range(first, last + 1):
            counters.updates += counters.updates_due() // 2
    assert counters.updates + counters.updates_due() == updates


@pytest.mark.parametrize(("steps", "seconds", "progress"), [(100, 45, 0.75), (900, 45, 0.9), (100, 70, 1)])
def test_progress_follows_the_budget_that_ends_first(clock, steps, seconds, progress):
    counters = start(steps=1000, max_minutes=1)
    counters.agent_steps, clock.now = steps, seconds
    assert counters.progress() == progress


@pytest.mark.parametrize(
    ("done", "budget", "later"),
    [(500, 1000, {750: 0.75}), (500, 2500, {1500: 0.75, 2500: 1}), (500, 600, {550: 0.75}), (1000, 2000, {1001: 1})],
)
def test_another_budget_goes_on_from_the_stored_progress_and_later_launches_keep_its_line(done, budget, later):
    counters = start(steps=1000)
    counters.agent_steps = done
    for steps, progress in {done: done / 1000, **later}.items():
        counters = start(counters, steps=budget)
        counters.agent_steps = steps
        assert counters.progress() == progress


def test_more_minutes_do_not_raise_the_rates_and_time_lost_in_a_crash_is_given_back(clock):
    counters = start(max_minutes=1)
    clock.now = 30
    counters = start(start(counters, lost_seconds=20, max_minutes=1), max_minutes=1)
    assert (counters.seconds, counters.seconds_left(), counters.progress()) == (50, 30, 0.5)
    counters = start(counters, max_minutes=2)
    clock.now += 45
    assert counters.progress() == 0.75


def test_training_ends_in_time_for_the_final_evaluation_and_progress_never_falls(clock):
    counters = start(max_minutes=1, eval_eps=5)
    counters.eval_seconds, clock.now = 10, 40
    assert (counters.progress(), counters.out_of_time()) == (0.8, False)
    counters.eval_seconds = 1
    assert counters.progress() == 0.8
    counters.eval_seconds, clock.now = 1000, 44  # It gets a quarter of the time at most.
    assert not counters.out_of_time()
    clock.now = 45
    assert (counters.progress(), counters.spent_budget()) == (1, "max_minutes (1)")


@pytest.mark.parametrize(
    ("settings", "cost", "longest"),
    [
        ({"steps": 1e6}, 0.1, 50),
        ({"steps": 1e6}, 4, 500),  # A large model.
        ({"steps": 20_000}, 4, 160),
        ({"steps": 1e6, "max_minutes": 5}, 0.1, 24),
        ({"steps": 1e6, "max_minutes": 0.1}, 0.1, 4),
        ({"steps": 1e6, "save_every": 7}, 4, 7),
    ],
)
def test_checkpoints_come_each_minute_if_they_are_cheap_and_in_every_tenth_of_a_run(settings, cost, longest):
    cadence, saves = Cadence(load_config([], settings), 0, 0), [0]
    for second in range(2000):  # The run takes 10 steps a second.
        if cadence.due(10 * second, second):
            cadence.restart(10 * second, second)
            cadence.took(100 if len(saves) == 3 else cost)  # The disk stalls once.
            saves.append(second)
    assert max(later - earlier for earlier, later in itertools.pairwise(saves)) == longest == saves[-1] - saves[-2]
