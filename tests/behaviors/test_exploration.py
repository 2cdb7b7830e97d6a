"""What keeps the actor exploring."""

import numpy as np
import pytest
import tensorflow as tf

from dreamer.behaviors.entropy import EntropyBonus
from dreamer.behaviors.policies import Categorical
from dreamer.nets import Context
from tests.helpers import CONTINUOUS, make_agent


@pytest.mark.parametrize("gap", [0.001, 0.1])
def test_the_bonus_holds_the_entropy_at_its_target_whatever_the_size_of_the_advantages(gap):
    context = Context(decay_to=0.0)
    bonus, logit = EntropyBonus(context, target=0.5, least=1e-6), tf.Variable(0.0)

    @tf.function
    def step():
        """The best policy for two actions has the logit gap / bonus. This one follows it slowly."""
        share = Categorical(tf.stack([logit, 0.0])).entropy() / np.log(2)
        logit.assign_add(0.02 * (gap / bonus.update(share) - logit))
        return share

    for factor in (1.0, 0.4):
        context.schedules.progress.assign(1 - factor)
        assert [step() for _ in range(1500)][-1].numpy() == pytest.approx(0.5 * factor, abs=0.01)


def test_the_log_barrier_still_pulls_on_a_vanished_choice_and_ignores_illegal_ones():
    logits = tf.constant([30.0, 0.0, 5.0])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        barrier = Categorical(logits, tf.constant([True, True, False])).log_barrier()
    assert tape.gradient(barrier, logits).numpy() == pytest.approx([-0.5, 0.5, 0])


def test_random_actions_come_when_collecting_alone_and_get_rarer_with_the_learning_rate():
    agent = make_agent("debug", {"actor.epsilon": 0.4, "steps": 100, "lr_decay_to": 0.5, "jit": False})
    agent.behaviors["task"].actor.output.bias.assign([100, 0, 0, 0])
    seen = {"state": np.zeros((10_000, 3), np.float32), "is_first": np.ones(10_000, bool)}
    for steps, mode, share in ((0, "train", 0.3), (100, "train", 0.15), (0, "eval", 0)):
        agent.set_progress(steps / 100)
        assert 1 - agent.policy(seen, None, mode)[0][:, 0].mean() == pytest.approx(share, abs=0.015)


def test_continuous_values_share_the_chance_of_a_random_one():
    actor = {"dist": "normal", "output_scale": 0.0, "min_std": 1e-4, "epsilon": 0.4}
    agent = make_agent("debug", {"actor": actor, "jit": False}, action=CONTINUOUS)
    agent.behaviors["task"].actor.output.bias.assign([0, 0, -100, -100])
    seen = {"state": np.zeros((10_000, 3), np.float32), "is_first": np.ones(10_000, bool)}
    values = agent.policy(seen, None, "train")[0]
    assert (values > 0.5).mean(0) == pytest.approx([0.05, 0.05], abs=0.01)
    assert (values < -0.5).mean(0) == pytest.approx([0.05, 0.05], abs=0.01)
    assert not agent.policy(seen, None, "eval")[0].any()


def test_the_temperature_sharpens_the_policy_in_evaluation_alone():
    agent = make_agent("debug", {"actor": {"eval_sample": "discrete", "eval_temperature": 0.5}, "jit": False})
    output = agent.behaviors["task"].actor.output
    output.kernel.assign(0 * output.kernel)
    output.bias.assign(np.log([3, 1, 1, 1], dtype=np.float32))
    seen = {"state": np.zeros((10_000, 3), np.float32), "is_first": np.ones(10_000, bool)}
    for mode, share in (("train", 3 / 6), ("eval", 9 / 12)):
        assert agent.policy(seen, None, mode)[0][:, 0].mean() == pytest.approx(share, abs=0.015)


def test_collected_noise_keeps_its_scale_and_lasts_within_an_episode_alone():
    actor = {"dist": "normal", "output_scale": 0.0, "noise_correlation": 0.8}
    agent = make_agent("debug", {"actor": actor, "steps": 100, "lr_decay_to": 0.5, "jit": False}, action=CONTINUOUS)
    agent.behaviors["task"].actor.output.bias.assign([0, 0, -100, -100])  # The scale is then min_std.
    seen = {"state": np.zeros((5000, 3), np.float32), "is_first": np.ones(5000, bool)}
    for steps, is_first, correlation in ((0, False, 0.8), (100, False, 0.4), (0, True, 0.0)):
        agent.set_progress(steps / 100)
        first, state, _ = agent.policy(seen, None, "train")
        later = seen | {"is_first": np.full(5000, is_first)}
        second = agent.policy(later, state, "train")[0]
        assert np.corrcoef(first.ravel(), second.ravel())[0, 1] == pytest.approx(correlation, abs=0.03)
        assert (first.std(), second.std()) == pytest.approx((0.1, 0.1), rel=0.03)
        assert not agent.policy(later, state, "eval")[0].any()
