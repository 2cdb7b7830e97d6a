"""The example of a sequence model with a cache."""

import numpy as np
import pytest
import tensorflow as tf

from dreamer import State, UserError, load_agent, load_episodes, train_agent
from dreamer.nets import distributions
from tests.helpers import ROOT, make_agent, random_batch

OWN = {"sequence_model": "transformer:Transformer"}


@pytest.fixture(autouse=True)
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "examples")


def test_the_cache_gives_what_a_whole_window_gives_and_enters_no_head(monkeypatch):
    monkeypatch.setattr(distributions, "pick_class", lambda probs, _: tf.argmax(probs, -1))
    agent = make_agent("gym debug", OWN | {"jit": False, "rssm.context": 4})
    batch, state, acted, model = random_batch(agent), None, [], agent.world_model
    batch["is_first"][2, 5] = True
    for t in range(9):
        batch["action"][:, t + 1], state, _ = agent.policy(
            {key: batch[key][:, t] for key in ("state", "is_first")}, state
        )
        acted.append(state[0].numpy())
    with model.rssm.latents.softened():  # As when acting.
        whole = model.observe(tf.nest.map_structure(tf.constant, batch), agent.context.noise).features
    np.testing.assert_allclose(np.stack(acted, 1), whole[:, :-1], atol=1e-5)

    heads = model.reward, model.discount, model.decoder.mlp, agent.behaviors["task"].actor
    assert {head.hidden[0].kernel.shape[0] for head in heads} == {16 + 16} and state[2].shape[1] == 4 * (2 * 32 + 1)
    with pytest.raises(UserError, match="has a cache"):
        agent.behaviors["task"].setup.step(state[0], state[1])


@pytest.mark.slow
def test_it_remembers_a_cue_when_it_acts_plans_imagines_and_observes(tmp_path):
    settings = {
        "env_kwargs.delay": 3,
        "rssm": {"deter": 32, "depth": 1, "context": 5},
        "imag_horizon": 4,
        "train_every": 3,
        "eval_eps": 0,
    }
    agent = train_agent("tests.tasks:Cue", "gym", OWN | settings, steps=3500, logdir=tmp_path)
    assert np.mean(agent.evaluate(40)) >= 0.9  # Without memory it is 0.5.
    assert np.mean(agent.with_search().evaluate(20)) >= 0.9

    agent, state = load_agent(tmp_path), None
    for seen in ([1, 0], [0, 0], [0, 0], [0, 1]):
        _, state = agent.act(np.float32(seen), state and State(*state))
    assert [agent.imagine(state, [action]).rewards[0] for action in (0, 1)] == pytest.approx([0, 1], abs=0.3)
    episode = next(load_episodes(tmp_path))
    assert agent.observe(episode).rewards == pytest.approx(episode["reward"], abs=0.3)
