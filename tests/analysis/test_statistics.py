import numpy as np
import pytest
from scipy import stats

from dreamer.analysis import statistics


def scores(*tasks):
    return [np.array(task, float) for task in tasks]


def test_aggregates_worked_out_by_hand():
    assert statistics.iqm(scores([1, 8, 2, 7], [3, 6, 4, 5])) == pytest.approx(4.5)
    assert statistics.iqm(scores([0, 1, 2, 6, 100])) == pytest.approx(3)
    ragged = scores([0, 2], [4], [10, 10, 40])
    assert (statistics.median(ragged), statistics.mean(ragged)) == (4, pytest.approx(25 / 3))
    assert statistics.optimality_gap(scores([0, 0.5], [1, 2])) == 0.375
    assert statistics.optimality_gap(scores([-1, 5])) == 1
    assert statistics.profile(scores([0, 0.5], [1, 2]), np.array([0, 1, 2])).tolist() == [0.75, 0.25, 0]
    assert statistics.probability_of_improvement(scores([1, 2], [5]), scores([2, 0], [1, 2, 3])) == (0.625 + 1) / 2


@pytest.mark.parametrize(
    "statistic", [statistics.iqm, statistics.optimality_gap, lambda x: statistics.profile(x, np.array([0.3, 0.7]))]
)
def test_a_task_gains_no_weight_from_more_seeds(statistic):
    even = scores([0, 0.2], [0.4, 0.5], [0.6, 0.9], [0.8, 3])
    assert statistic([np.tile(even[0], 5), *even[1:]]) == pytest.approx(statistic(even))


def test_the_interval_agrees_with_scipys():
    tasks = list(np.random.default_rng(0).exponential(size=(3, 12)))

    def pooled(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis), 0.25, axis)

    theirs = stats.bootstrap(tasks, pooled, method="percentile", n_resamples=20_000, rng=1).confidence_interval
    assert statistics.bootstrap(statistics.iqm, tasks) == pytest.approx((pooled(*tasks, axis=0), *theirs), abs=0.015)


def test_tasks_stay_fixed_and_the_two_sides_are_redrawn_apart():
    assert statistics.bootstrap(statistics.mean, scores([0, 0], [10, 10])) == (5, 5, 5)
    same = scores([1, 2])
    assert statistics.bootstrap(statistics.probability_of_improvement, same, same) == (0.5, 0, 1)
