"""Gumbel search, against mctx's results on tabular models. See data/README.md."""

import json

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from dreamer import UserError
from dreamer.acting.gumbel import Node, gumbel_search, halving_schedule
from tests.helpers import CONTINUOUS, DATA, make_agent

CASES = json.loads((DATA / "gumbel_search.json").read_text())["cases"]


def test_the_schedule_halves_the_candidates():
    assert halving_schedule(4, 16) == [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_the_search_matches_mctx(case):
    following = tf.constant(case["model"]["next"])
    table = {key: tf.constant(value, tf.float64) for key, value in case["model"].items()}

    def node(state):
        return Node(state, tf.gather(table["logits"], state), tf.gather(table["value"], state))

    def expand(state, action):
        edge = tf.stack([state, action], -1)
        return *(tf.gather_nd(table[key], edge) for key in ("reward", "discount")), node(tf.gather_nd(following, edge))

    @tf.function(autograph=False)
    def search():
        given = tf.constant(case["gumbel"], tf.float64), ~tf.constant(case["invalid"])
        sizes = case["simulations"], case["considered"]
        return gumbel_search(node(tf.constant(case["roots"])), expand, *given, *sizes, max_depth=case["max_depth"])

    found = search()
    assert found.action.numpy().tolist() == case["action"] and found.visits.numpy().tolist() == case["visits"]
    np.testing.assert_allclose(found.policy, case["weights"], atol=1e-6)
    np.testing.assert_allclose(found.value, case["value"], atol=1e-6)


@pytest.mark.parametrize("presets", ["defaults", "gym qrdqn"])
def test_it_sits_on_any_learner_and_chooses_each_part_of_an_action(presets):
    agent = make_agent(f"{presets} search debug", {"search.simulations": 3}, action=spaces.MultiDiscrete([2, 3]))
    action = agent.policy({"state": np.ones((64, 3), np.float32), "is_first": np.ones(64, bool)}, None)[0]
    agent.spaces.action.check(action)
    assert action.any(0).all()


def test_continuous_actions_are_refused():
    with pytest.raises(UserError, match="needs discrete actions"):
        make_agent("gym search debug", action=CONTINUOUS)
