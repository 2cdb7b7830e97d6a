"""Which episodes are played whole, which are cut, and which scores may be compared."""

import contextlib
import itertools

import gymnasium
import numpy as np
import pytest

from dreamer import load_config, train_agent
from dreamer.envs.rows import RowEnv
from dreamer.rollout import evaluation
from dreamer.rollout.driver import Driver
from dreamer.rollout.workers import InlineWorker
from dreamer.storage.checkpoints import Score
from tests.helpers import metrics
from tests.tasks import Clock

pytestmark = pytest.mark.filterwarnings("ignore:An evaluation episode was cut")


def played(envs, episodes, settings=None, **options):
    """The length of each episode, and whether it was cut."""

    def policy(observation, state):
        return np.eye(2)[[0] * len(envs)], None, {"value": np.zeros(len(envs))}

    with contextlib.ExitStack() as stack:
        workers = [InlineWorker(lambda env=env: RowEnv(env, 0, (64, 64))) for env in envs]
        driver = Driver([stack.enter_context(contextlib.closing(worker)) for worker in workers])
        found = evaluation.play(driver, policy, load_config(["gym"], settings or {}), episodes, **options)
    assert all(episode.figures["eval_return"] == episode.figures["eval_length"] for episode in found)
    return sorted((episode.figures["eval_length"], episode.figures["eval_cut"]) for episode in found)


def test_only_an_episode_that_seems_endless_is_cut(monkeypatch):
    monkeypatch.setattr(evaluation, "ENDLESS_STEPS", 20)
    declared = gymnasium.wrappers.OrderEnforcing(gymnasium.wrappers.TimeLimit(Clock(0), 50))
    assert played([declared], 1) == [(50, 0)]
    assert played([Clock(50)], 1, longest=30) == [(50, 0)]
    assert played([Clock(20)], 1) == [(20, 0)]
    assert played([Clock(0), Clock(15)], 5) == [(15, 0)] * 2 + [(20, 1)] * 3
    assert played([declared], 2, {"eval_time_limit": 9}) == [(9, 1)] * 2


@pytest.mark.parametrize(
    ("steps", "episodes"), [(3, [(3, 1)] * 2), (7, [(4, 0), (7, 1)]), (25, [(4, 0)] * 2 + [(10, 0)] * 2)]
)
def test_when_time_is_up_short_episodes_are_not_favoured(steps, episodes):
    calls = itertools.count(1)
    assert played([Clock(4), Clock(10)], 20, late=lambda: next(calls) >= steps) == episodes


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (Score(5, 10), Score(4, 500)),
        (Score(-10, 10), Score(-7, 7, cut=1)),  # Being cut has spared it the rest of its costs.
        (Score(100, 100, cut=3), Score(30, 30)),
        (Score(9, 100, cut=3), Score(8, 100, cut=1)),
        (Score(-200, 200, cut=1), Score(-100, 100, cut=1)),
    ],
)
def test_a_score_that_was_cut_is_compared_only_with_those_that_went_no_further(better, worse):
    assert better.beats(worse) and not worse.beats(better)


@pytest.mark.slow
def test_evaluations_fit_into_max_minutes_and_the_schedules_reach_their_end(tmp_path, monkeypatch):
    """Each step moves the run's clock by 50 ms, and nothing else does. An episode takes 10 s, and the budget is 6."""
    steps = []

    class Slow(Clock):
        def react(self, action):
            steps.append(action)
            return super().react(action)

    class Time:
        def monotonic():
            return 0.05 * len(steps)

    for module in ("counters", "evaluator"):
        monkeypatch.setattr(f"dreamer.run.{module}.time", Time)
    settings = {"time_limit": 0, "prefill": 20, "steps": 1e5, "max_minutes": 0.1, "train_every": 2, "log_every": 2}
    for _ in range(2):  # The second call finds the run finished.
        train_agent(lambda: Slow(200), "gym real_qrdqn debug", settings, logdir=tmp_path, log_keys_video=[])
    assert 6 <= Time.monotonic() <= 8.2 and metrics(tmp_path)[-1]["updates"] > 25
    assert [line["eval_cut"] for line in metrics(tmp_path, "eval_mean_return")] == [1, 1]
    assert metrics(tmp_path, "progress")[-1]["progress"] > 0.95
