"""MPPI, in a model whose best plan is known, and on a stored run."""

import functools
import types

import numpy as np
import pytest
import tensorflow as tf

from dreamer import UserError, load_agent, load_config, train_agent
from dreamer.acting.mppi import Mppi, Plan
from dreamer.behaviors import Behavior, Setup
from dreamer.behaviors.base import Identity
from dreamer.cli import evaluate
from dreamer.common.shapes import ActionLayout
from dreamer.nets import Context
from dreamer.trajectory import Carry
from tests.helpers import make_agent
from tests.tasks import Slide


class Idle(Behavior):
    """Proposes one fixed action, and values every state at 10."""

    def act(self, observation, mode, noise):
        return tf.one_hot(tf.zeros(observation.shape[0], tf.int32), self.setup.actions), {}

    def value(self, observation):
        return tf.fill(observation.shape[:1], 10.0)


def planner(step, layout, legal=lambda _: None, arrival=False, **settings):
    def on_carry(carry, action, noise):
        features, *rest = step(carry.features, action, noise)
        return Carry(features), *rest

    config, model = load_config(["planner"], {"mppi": settings}), types.SimpleNamespace(step=on_carry)
    setup = Setup(Context(), config, functools.partial(Identity, 1), layout, legal=legal, model=model)
    inner = Idle(setup)
    inner.counts_arrival_reward = arrival
    return Mppi(setup, inner)


def act(planner, places, memory=None):
    memory = tf.zeros((len(places), planner.memory_size)) if memory is None else memory
    features = tf.constant(places, tf.float32)[:, None]
    return planner.act(Carry(features), memory, "eval", tf.random.Generator.from_seed(0))[:2]


def towards_0(place, action, noise):
    place += action
    return place, -10 * place[:, 0] ** 2, tf.ones(place.shape[0])


def on_a_line(place, action, noise):
    """The actions go left, stay and go right. Only the place 3 pays."""
    place += action @ tf.constant([[-1.0], [0.0], [1.0]])
    return place, 10 * tf.cast(place[:, 0] == 3, tf.float32), tf.ones(place.shape[0])


def test_each_environment_gets_its_own_plan_and_keeps_the_rest_of_it():
    action, memory = act(planner(towards_0, ActionLayout(dims=1), horizon=2, rounds=6, samples=200), [0.5, -1.6])
    np.testing.assert_allclose(np.hstack([action, memory]), [[-0.5, 0], [1, 0.6]], atol=0.1)


def test_the_search_starts_from_the_last_plan():
    narrow = planner(towards_0, ActionLayout(dims=1), horizon=2, rounds=1, proposals=0, max_std=0.05)
    action, _ = act(narrow, [0.7, 0.7], tf.constant([[-0.7], [0.0]]))
    np.testing.assert_allclose(action[:, 0], [-0.7, -0.05], atol=0.05)


def test_discrete_plans_reach_a_delayed_reward_by_legal_actions():
    settings = {"horizon": 3, "samples": 200, "elites": 4}
    assert np.argmax(act(planner(on_a_line, ActionLayout((3,)), **settings), [0, 3, 6])[0], -1).tolist() == [2, 1, 0]

    def never_right(features):
        return tf.broadcast_to([True, True, False], (*features.shape[:-1], 3))

    assert not act(planner(on_a_line, ActionLayout((3,)), never_right, **settings), [2, 2])[0][:, 2].numpy().any()


@pytest.mark.parametrize(("arrival", "score"), [(False, 1 + 0.5 * (2 + 0.5 * 10)), (True, 1 + 0.5 * 10)])
def test_a_score_counts_the_last_reward_once(arrival, score):
    def counting(time, action, noise):
        return time + 1, time[:, 0] + 1, tf.fill(time.shape[:1], 0.5)

    search = planner(counting, ActionLayout(dims=1), arrival=arrival, horizon=2)
    plan = Plan(tf.zeros((2, 1, 1)), tf.zeros((2, 1, 1)))
    actions, scores = search.candidates(plan, Carry(tf.zeros((1, 1))), tf.random.Generator.from_seed(0))
    np.testing.assert_allclose(scores, score)
    assert actions[0, 0, :, 0].numpy().tolist() == [1] * 16 + [0] * 48  # The policy's proposals come first.


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["planner gaussian_latents", "search"])
def test_it_acts_with_other_latents_and_as_on_a_gpu(preset):
    agent = make_agent(f"gym {preset} debug", {"xla": "true", "precision": "float16"})
    action = agent.policy({"state": np.ones((2, 3), np.float32), "is_first": np.ones(2, bool)}, None)[0]
    np.testing.assert_allclose(action.sum(-1), 1, atol=1e-5)


@pytest.mark.slow
def test_a_stored_run_plans_for_its_own_reward_and_for_a_new_one(tmp_path, capsys):
    # The actor learns nothing here, so all skill comes from planning.
    settings = {"actor_opt.lr": 0.0, "steps": 1004, "pretrain": 400, "imag_horizon": 2, "eval_eps": 0}
    settings["lr_decay_to"] = 1.0  # All updates come at the budget's end, where the rate would have fallen to a tenth.
    agent = train_agent("tests.tasks:Slide", "gym", settings, logdir=tmp_path)
    assert np.mean(agent.evaluate(12)) < 3
    assert evaluate.main([str(tmp_path), "--episodes", "12", "--plan", "horizon=7"]) == 0
    assert float(capsys.readouterr().out.split()[-1]) > 6.5
    assert np.mean(agent.with_search(simulations=48).evaluate(12)) > 4.5

    to_2 = load_agent(tmp_path).with_planner(lambda seen, _: -np.abs(seen["state"][:, 0] - 2), horizon=4)
    env, state = Slide(), None
    observation, _ = env.reset(seed=0)
    for _ in range(env.length):
        action, state = to_2.act(observation, state)
        observation = env.step(action)[0]
    assert env.place == 2

    with pytest.raises(UserError, match="SavedModel cannot hold"):
        to_2.export(tmp_path / "policy")
    with pytest.raises(UserError, match="one number for each"):
        agent.with_planner(lambda seen, _: seen["state"])
    assert evaluate.main([str(tmp_path), "--plan", "horizn=7"]) == 2
    assert "Did you mean mppi.horizon?" in capsys.readouterr().err
