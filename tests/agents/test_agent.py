import numpy as np
import psutil
import pytest
import tensorflow as tf

from dreamer import UserError
from dreamer.backend.compiled import Compiled
from dreamer.behaviors.actor_critic import ActorCritic
from dreamer.trajectory import Carry, Experience, Trajectory
from tests.helpers import CONTINUOUS, DISCRETE, IMAGE, VECTOR, changed, make_agent, random_batch, snapshot, update


class Marked(ActorCritic):
    def update(self, experience):
        metrics, errors = super().update(experience)
        return metrics | {"marked": tf.ones(())}, errors


OBSERVATION = {"state": np.zeros((2, 3), np.float32), "is_first": np.ones(2, bool)}


@pytest.mark.parametrize(
    ("presets", "overrides", "action"),
    [
        ("", {"actor_grad": "both", "rssm.discrete": 0, "rssm.layer_norm": False}, CONTINUOUS),
        ("robust", {"kl.free": 0}, CONTINUOUS),
        ("mpo plan2explore", {"explore_behavior": "qrdqn"}, DISCRETE),
        ("mpo", {}, CONTINUOUS),
        ("plan2explore", {"actor_grad": "dynamics", "intrinsic": "disagreement"}, DISCRETE),
    ],
)
def test_updates_move_every_weight_and_actions_are_valid(presets, overrides, action):
    agent = make_agent(f"gym debug {presets}", {**overrides, "jit": False, "mpo.policy_every": 2}, action=action)
    before, weights = snapshot(agent), set(agent.weights())
    for seed in range(2):
        assert np.isfinite(list(update(agent, random_batch(agent, seed)).values())).all()
    assert not weights - changed(before, snapshot(agent))
    for mode in ("train", "eval"):
        actions, _, _ = agent.policy(OBSERVATION, None, mode)
        assert np.abs(actions).max() <= 1
        assert action is CONTINUOUS or np.sort(actions).tolist() == [[0, 0, 0, 1]] * 2


def test_both_mixes_the_two_gradients():
    def loss(gradient):
        agent = make_agent("debug", {"actor_grad": gradient, "jit": False}, action=CONTINUOUS)
        return update(agent, random_batch(agent))["actor_loss"]

    assert loss("both") == pytest.approx(0.1 * loss("dynamics") + 0.9 * loss("reinforce"), rel=1e-4)


def test_a_behaviour_can_step_the_model_as_imagination_does():
    agents = [make_agent(action=CONTINUOUS) for _ in range(2)]
    start, action = tf.ones((2, agents[0].world_model.size)), tf.ones((2, 2))
    imagined = agents[0].world_model.imagine(lambda _: (action, {}), Carry(start), tf.zeros(2, tf.bool))
    assert np.array_equal(agents[1].behaviors["task"].setup.step(start, action), imagined.observation[1])


def test_saturation_cost_pulls_a_stuck_location_back():
    agent = make_agent(overrides={"jit": False, "actor_opt.lr": 0.5}, action=CONTINUOUS)
    bias = agent.behaviors["task"].actor.output.bias
    bias.assign([30, -30, 0, 0])
    update(agent, random_batch(agent))
    assert bias.numpy()[:2] == pytest.approx([29.5, -29.5], abs=0.01)


def test_compiled_calls_on_one_input_give_different_samples():
    agent = make_agent(action=CONTINUOUS)
    assert len({agent.policy(OBSERVATION, None)[0].tobytes() for _ in range(100)}) == 100


@pytest.mark.slow
def test_50_000_policy_calls_trace_once_and_memory_stays_level():
    agent, state, traces = make_agent(), None, []
    agent.act = lambda *inputs, act=agent.act: traces.append(1) or act(*inputs)
    for step in range(50_000):
        _, state, _ = agent.policy(OBSERVATION, state)
        if step == 5000:
            memory = psutil.Process().memory_info().rss
    assert psutil.Process().memory_info().rss - memory < 10e6
    assert len(traces) == 1
    for count in (1, 2, 1):  # Each batch size has a graph of its own.
        agent.policy({key: value[:count] for key, value in OBSERVATION.items()}, None)
    assert len(traces) == 2


def test_the_explorer_acts_until_expl_until_frames_and_never_in_evaluation():
    agent = make_agent("gym debug plan2explore", {"expl_until": 400, "action_repeat": 4, "jit": False})
    for name, choice in (("task", 0), ("explorer", 3)):
        agent.behaviors[name].actor.output.bias.assign(100 * np.eye(4)[choice])

    def chosen(agent_steps, mode):
        agent.set_step(agent_steps)
        return agent.policy(OBSERVATION, None, mode)[0][0].argmax()

    assert [chosen(99, "train"), chosen(99, "eval"), chosen(100, "train")] == [3, 0, 0]


def test_curiosity_rewards_the_action_that_was_never_tried():
    agent = make_agent("gym debug plan2explore", {"disagreement": {"models": 4, "opt.lr": 0.02}})
    features, tried = tf.ones((5, 2, agent.world_model.size)), tf.one_hot(tf.zeros((5, 2), tf.int32), 4)
    learn = tf.function(
        lambda: agent.curiosity.update(Trajectory(features, tried, {}, None, None, None, tf.ones((5, 2))))
    )
    for _ in range(300):
        learn()
    imagined = Trajectory(features[:2], tf.one_hot([[0, 0], [0, 1]], 4), {}, tf.fill((2, 2), 9.0), None, None, None)
    curious = agent.curiosity.added_to(Experience(lambda policy: imagined), 2.0)
    assert curious(None).reward.numpy() == pytest.approx(np.array([[9, 9], [7, 11]]), abs=1e-2)


def test_a_subclass_of_the_actor_critic_has_its_update_called_and_keeps_the_loss_on_replay():
    agent = make_agent(overrides={"behavior": "tests.agents.test_agent:Marked", "jit": False})
    assert update(agent, random_batch(agent)).keys() >= {"marked", "replay_critic_loss"}


def test_a_method_that_would_never_be_called_is_refused():
    with pytest.raises(UserError, match=r"Mine\.act_with_memory would never be called"):
        type("Mine", (ActorCritic,), {"act_with_memory": lambda *_: None})


def test_a_copy_of_the_policy_gets_the_schedules_with_the_weights():
    agent, copy = make_agent(), make_agent()
    agent.set_progress(0.75)
    copy.load_policy(agent.policy_weights())
    assert copy.context.schedules.metrics()["actor_epsilon"].numpy() == pytest.approx(0.2 * (1 - 0.75 * 0.9))


def test_learning_rates_fall_linearly():
    agent = make_agent(overrides={"steps": 100, "lr_decay_to": 0.2})
    agent.set_progress(0.5)
    assert agent.context.schedules.metrics()["model_lr"].numpy() == pytest.approx(0.6 * agent.config.model_opt.lr)


def test_a_graph_run_in_order_may_hold_large_sums():
    def total(x):
        return tf.reduce_sum(tf.add_n([tf.sin(tf.fill((6000, 4000), x) + index) for index in range(4)])[0, 0])

    assert Compiled(total, (tf.TensorSpec(()),), in_order=True)(0.0).numpy() == pytest.approx(np.sin(range(4)).sum())


@pytest.mark.parametrize(
    ("overrides", "observation", "compiled"),
    [
        ({"steps": 1e5}, VECTOR, True),
        ({"steps": 1000}, VECTOR, False),
        ({"steps": 1e5}, IMAGE, False),
        ({"steps": 1e5, "xla": False}, VECTOR, False),
        ({"steps": 1e5, "fast": False}, VECTOR, False),
    ],
)
@pytest.mark.skipif(bool(tf.config.list_logical_devices("GPU")), reason="a GPU always gets XLA")
def test_a_cpu_gets_xla_only_where_it_repays(overrides, observation, compiled):
    assert make_agent("debug", overrides, observation).update.xla == compiled
