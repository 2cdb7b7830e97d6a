"""Tiny tasks that are really learned, from imagination alone, under the plain `gym` preset."""

import numpy as np
import pytest

from dreamer import train_agent
from tests.helpers import stored_rows
from tests.tasks import Echo

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("presets", "task", "steps", "score"),
    [
        ("gym", "Memory", 5000, 0.9),
        ("gym", "Lopsided", 4000, 7.5),
        ("gym mpo", "Lopsided", 4000, 7.5),
        ("gym qrdqn", "Trap", 3000, 4.5),
    ],
)
def test_task_is_solved(tmp_path, presets, task, steps, score):
    agent = train_agent(f"tests.tasks:{task}", presets, logdir=tmp_path, steps=steps, eval_eps=0)
    assert np.mean(agent.evaluate(40)) >= score


def test_the_trained_prior_predicts_the_echo_of_each_action(tmp_path):
    agent = train_agent(Echo, "gym", logdir=tmp_path, steps=1100, pretrain=300, imag_horizon=2, eval_eps=0)
    for rows in stored_rows(tmp_path).values():
        assert np.array_equal(rows["state"][:, 0], rows["action"].argmax(1))
    actions = [2, 0, 1, 1, 0, 2]
    prediction = agent.imagine(agent.act(Echo().reset()[0])[1], actions)
    assert prediction.observations["state"][:, 0] == pytest.approx(actions, abs=0.3)
    assert prediction.rewards == pytest.approx(actions, abs=0.3)
