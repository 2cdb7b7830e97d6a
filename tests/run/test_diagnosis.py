import warnings

import pytest

from dreamer import load_config
from dreamer.run.diagnosis import Diagnosis
from dreamer.storage.checkpoints import Score

HEALTHY = {"agent_steps": 10_000, "updates": 2000, "model_kl": 13.0, "actor_ent_share": 0.2}


def said(tell, times=10):
    diagnosis = Diagnosis(load_config(["gym"]))
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(times):
            tell(diagnosis)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("changes", "rewarded", "remedy"),
    [
        ({}, False, "plan2explore"),
        ({"model_kl": 30.0}, True, "--loss_scales.kl"),
        ({"actor_ent_share": 0.001}, True, "--actor_ent_target"),
    ],
)
def test_each_fault_is_told_once_with_its_remedy_and_not_too_early(changes, rewarded, remedy):
    (message,) = said(lambda diagnosis: diagnosis.training(HEALTHY | changes, rewarded))
    assert remedy in message
    early = HEALTHY | changes | {"agent_steps": 2000, "updates": 200}
    assert not said(lambda diagnosis: diagnosis.training(early, rewarded))


def test_a_healthy_run_and_a_passing_spike_get_no_warning():
    assert not said(lambda diagnosis: diagnosis.training(HEALTHY, True))
    assert not said(lambda diagnosis: [diagnosis.training(HEALTHY | {"model_kl": kl}, True) for kl in (99, 99, 1)])


@pytest.mark.parametrize(("predicted", "earned", "warns"), [(50, 10, 1), (5, -20, 1), (55, 50, 0), (0.5, 0, 0)])
def test_a_value_far_above_what_is_earned(predicted, earned, warns):
    checks = [{"value_predicted": predicted, "value_earned": earned}, {}]
    assert len(said(lambda diagnosis: diagnosis.evaluation(2000, checks))) == warns


@pytest.mark.parametrize(
    ("final", "best", "worst", "warns"),
    [
        (Score(164), Score(9000), 50, 1),
        (Score(-900), Score(-150), -1200, 1),
        (Score(-220), Score(-150), -1200, 0),
        (Score(470), Score(500), 470, 0),
        (Score(40, length=40, cut=1), Score(500, length=500), 9, 0),
    ],
)
def test_an_end_far_below_the_best_evaluation(final, best, worst, warns):
    assert len(said(lambda diagnosis: diagnosis.ending(50_000, final, best, worst))) == warns
