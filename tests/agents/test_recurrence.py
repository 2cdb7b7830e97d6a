"""The preset recurrent. tests/test_learning.py shows that each learner remembers a cue."""

import numpy as np
import pytest
import tensorflow as tf

from dreamer import UserError, load_agent, load_config, train_agent
from dreamer.agents.recurrence import START
from dreamer.behaviors.ppo import Ppo
from tests.helpers import CONTINUOUS, IMAGE, make_agent, metrics, snapshot, update
from tests.tasks import Cue


def acted(agent, rows=12, ends=(4,)):
    """A batch in which the agent has acted on random observations. Episodes end at the rows `ends`."""
    random, signature, state = np.random.default_rng(0), agent.batch_signature(), None
    size = agent.config.dataset.batch
    batch = {key: np.zeros((size, rows, *spec.shape[2:]), spec.dtype.as_numpy_dtype) for key, spec in signature.items()}
    for key in agent.spaces.shapes:
        batch[key][:] = 5 * random.random(batch[key].shape)
    batch["is_last"][:, list(ends)] = batch["is_first"][:, [0, *(end + 1 for end in ends)]] = True
    for row in (row for row in range(rows - 1) if row not in ends):
        observation = {key: batch[key][:, row] for key in (*agent.spaces.shapes, "is_first")}
        batch["action"][:, row + 1], state, extras = agent.policy(observation, state)
        for name, values in extras.items():
            batch[f"extras/{name}"][:, row + 1] = values
    return batch


def window(agent, batch, start):
    """As the sampler serves it, which marks the first row of every window."""
    length = agent.batch_signature()["reward"].shape[1]
    cut = {key: value[:, start : start + length].copy() for key, value in batch.items()}
    cut["is_first"][:, 0] = True
    return cut


def test_the_ratio_of_ppo_is_1_before_its_first_step_across_episode_ends(tmp_path, monkeypatch):
    improve = Ppo.improve

    def measuring(ppo, samples):
        log_ratio = samples.log_ratio(ppo.log_prob(samples.observation, samples.action))
        return improve(ppo, samples) | {"largest_log_ratio": tf.reduce_max(tf.abs(log_ratio))}

    monkeypatch.setattr(Ppo, "improve", measuring)
    train_agent("CartPole-v1", "gym real_ppo recurrent", logdir=tmp_path, steps=5000, log_every=500, eval_eps=0)
    lines = metrics(tmp_path, "largest_log_ratio")
    assert len(lines) >= 4 and len(metrics(tmp_path, "train_return")) > 50
    assert max(line["largest_log_ratio"] for line in lines) < 1e-5 < min(line["ppo_kl"] for line in lines)


@pytest.mark.parametrize(("core", "options"), [("gru", {}), ("block_gru", {"observation": IMAGE})])
def test_a_window_from_the_middle_of_an_episode_repeats_the_values_that_chose_its_actions(core, options):
    settings = {"burn_in": 2, "dataset": {"batch": 2, "length": 6}, "rssm.core": core, "jit": False, "apex.n_step": 2}
    agent = make_agent("gym real_apex recurrent debug", {**settings, "replay.pick": "rows"}, **options)
    recurrence, batch = agent._recurrence, window(agent, acted(agent), start=1)
    trajectory = recurrence.burnt_in(agent.trajectory(agent.stacked(batch)))
    q, valid = recurrence.learner.network(trajectory.observation)[:-1], trajectory.weight[1:] > 0
    assert q.shape[0] == 5 and not valid.numpy().all()
    np.testing.assert_allclose(q[valid], trajectory.extras["q"][1:][valid], atol=1e-6)
    forgetful = {**trajectory.observation, START: 0 * trajectory.observation[START]}
    assert np.abs(recurrence.learner.network(forgetful)[0] - q[0]).max() > 1e-4


def test_the_target_network_has_a_burn_in_of_its_own():
    agent = make_agent("gym real_qrdqn recurrent debug", {"jit": False})
    recurrence, batch = agent._recurrence, window(agent, acted(agent, rows=16, ends=()), start=1)
    recurrence.learner.target.encoder.core.gru.bias.assign_add(np.linspace(0, 1, 48, dtype=np.float32))
    online, target = tf.unstack(
        recurrence.burnt_in(agent.trajectory(agent.stacked(batch))).observation[START][0], axis=1
    )
    np.testing.assert_allclose(online, batch["extras/memory"][:, 4], atol=1e-6)
    assert np.abs(online - target).max() > 1e-2


def test_a_priority_mixes_the_largest_and_the_mean_error_of_its_window(monkeypatch):
    agent = make_agent("gym real_apex recurrent debug", {"dataset.length": 4, "apex.n_step": 2})
    recurrence = agent._recurrence
    monkeypatch.setattr(recurrence.learner, "first_errors", lambda *_: np.array([1.0, -4.0, 1.0, np.nan, np.nan]))
    expected = [0.9 * 4 + 0.1 * 2, 0.9 * 4 + 0.1 * 2.5, 1, np.nan, np.nan]
    np.testing.assert_allclose(recurrence.first_errors({}, None), expected)


def test_a_finite_difference_gives_the_fisher_product_of_trpo():
    agent = make_agent("gym real_trpo debug", action=CONTINUOUS)
    trpo, random = agent.behaviors["task"], np.random.default_rng(0)
    observation = {"state": tf.constant(random.normal(size=(50, 3)), tf.float32)}
    old, before = trpo.actor(observation), snapshot(trpo)
    vector = tf.constant(random.normal(size=trpo.actor.count()), tf.float32)

    def kl():
        return tf.reduce_mean(old.kl(trpo.actor(observation)))

    exact = trpo.curvature(kl, vector)
    assert tf.norm(trpo.curvature_by_difference(kl, vector) - exact) < 0.01 * tf.norm(exact)
    np.testing.assert_equal(snapshot(trpo), before)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["real_ppo", "real_trpo"])
def test_it_compiles_as_on_a_gpu(learner):
    agent = make_agent(f"gym {learner} recurrent debug", {"xla": "true", "precision": "float16", "envs": 2})
    assert np.isfinite(list(update(agent, window(agent, acted(agent), start=1)).values())).all()


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "workers"), [("real_a2c", "process"), ("real_qrdqn", "thread")])
def test_a_loaded_agent_carries_its_memory(tmp_path, learner, workers):
    train_agent("tests.tasks:Cue", f"gym {learner} recurrent debug", logdir=tmp_path, workers=workers)
    agent, env = load_agent(tmp_path), Cue()
    first, later = env.reset(seed=0)[0], env.step(0)[0]
    states = [agent.act(later, agent.act(cue)[1])[1] for cue in (first, first, -first)]
    assert np.array_equal(states[0].memory, states[1].memory) and not np.allclose(states[0].memory, states[2].memory)


@pytest.mark.parametrize(
    ("presets", "settings", "message"),
    [
        ("gym recurrent", {}, "has a memory already"),
        ("gym real_ppo recurrent", {"burn_in": 3}, "Set burn_in to 0"),
        ("gym real_ppo gail", {"recurrent": True}, "cannot teach a recurrent learner"),
        ("gym real_ppo recurrent gail", {}, "recurrent and gail contradict each other"),
    ],
)
def test_a_contradiction_is_refused(presets, settings, message):
    with pytest.raises(UserError, match=message):
        load_config(presets.split(), settings)


def test_a_learner_that_cannot_be_recurrent_names_those_that_can():
    with pytest.raises(UserError, match=r"mpo cannot be recurrent.*real_qrdqn"):
        make_agent("gym real_mpo recurrent debug")
