"""Actions with several parts, action masks, and what a behaviour carries from step to step."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special, stats

from dreamer import UserError
from dreamer.acting import Acting
from dreamer.behaviors.policies import ActionDistribution, Normal, epsilon_greedy, made_legal
from dreamer.common.shapes import ActionLayout
from dreamer.nets import Context
from dreamer.trajectory import Carry, Trajectory
from tests.helpers import VECTOR, changed, make_agent, snapshot, update

LAYOUT = ActionLayout((3, 4), 2)
GROUPS = slice(0, 3), slice(3, 7)
LEGAL = np.array([1, 0, 1, 0, 1, 1, 0], bool)
MIXED = spaces.Tuple([spaces.Discrete(3), spaces.Discrete(4), spaces.Box(-1, 1, (2,))])
ONE_PART = spaces.Discrete(7)
MASKED = spaces.Dict(state=VECTOR, action_mask=spaces.MultiBinary(7))


def distribution(numbers, legal):
    def normal(rest):
        return Normal(rest[..., :2], tf.exp(rest[..., 2:]))

    legal = None if legal is None else tf.broadcast_to(legal, (len(numbers), 7))
    return ActionDistribution(LAYOUT, tf.constant(numbers, tf.float32), legal, normal)


def masked_agent(presets, overrides=None, action=MIXED):
    settings = {"jit": False, "envs": 4, "dataset": {"batch": 4, "length": 5}, **(overrides or {})}
    return make_agent(f"{presets} debug", settings, MASKED, action)


def masked_batch(agent):
    random, batch = np.random.default_rng(0), {}
    for key, spec in agent.batch_signature().items():
        batch[key] = (random.normal(size=spec.shape) * spec.dtype.is_floating).astype(spec.dtype.as_numpy_dtype)
    batch["action_mask"][:] = LEGAL
    legal = batch["action_mask"].reshape(-1, 7)
    batch["action"] = agent.spaces.action.random(random, len(legal), legal).reshape(batch["action"].shape)
    return batch


def observation(is_first):
    count = len(is_first)
    state = np.random.default_rng(0).normal(size=(count, 3)).astype(np.float32)
    return {"state": state, "action_mask": np.tile(LEGAL, (count, 1)).astype(np.uint8), "is_first": np.array(is_first)}


@pytest.mark.parametrize("legal", [None, LEGAL], ids=["unmasked", "masked"])
def test_log_probability_entropy_and_kl_add_up_over_the_parts(legal):
    ours, theirs = np.random.default_rng(0).normal(size=(2, 5, 11))
    action = np.tile(np.float32([0, 0, 1, 0, 1, 0, 0, 0.3, -1.4]), (5, 1))
    (mean, scale), (other_mean, other_scale) = ((x[:, 7:9], np.exp(x[:, 9:])) for x in (ours, theirs))
    log_prob = stats.norm.logpdf(action[:, 7:], mean, scale).sum(1)
    entropy = stats.norm.entropy(mean, scale).sum(1)
    kl = (np.log(other_scale / scale) + (scale**2 + (mean - other_mean) ** 2) / (2 * other_scale**2) - 0.5).sum(1)
    for group in GROUPS:
        allowed = np.arange(7)[group] if legal is None else np.arange(7)[group][legal[group]]
        p, q = (special.softmax(x[:, allowed], 1) for x in (ours, theirs))
        log_prob += (action[:, allowed] * np.log(p)).sum(1)
        entropy += stats.entropy(p, axis=1)
        kl += stats.entropy(p, q, axis=1)

    policy = distribution(ours, legal)
    found = policy.log_prob(action), policy.entropy(), policy.kl(distribution(theirs, legal))
    np.testing.assert_allclose(found, [log_prob, entropy, kl], rtol=1e-4)


def test_samples_have_the_probabilities_of_the_legal_choices_and_are_independent():
    logits = np.float32([0, 9, 1, 9, 2, 1, 9])  # The illegal choices have the highest.
    policy = distribution(np.tile([*logits, 0, 0, 0, 0], (20_000, 1)), LEGAL)
    samples = policy.sample(Context().noise).numpy()[:, :7]
    first, second = (special.softmax(np.where(LEGAL, logits, -np.inf)[group]) for group in GROUPS)
    assert not samples[:, ~LEGAL].any()
    np.testing.assert_allclose(samples[:, :3].T @ samples[:, 3:] / 20_000, np.outer(first, second), atol=0.015)
    assert policy.mode().numpy()[0, :7].tolist() == [0, 0, 1, 0, 1, 0, 0]


def test_epsilon_greedy_explores_among_the_legal_actions():
    scores = tf.tile([[0.0, 9.0, 1.0, 9.0, 2.0, 1.0, 9.0]], (20_000, 1))
    shares = np.mean(epsilon_greedy(scores, tf.constant(LEGAL), 0.4, Context().noise), 0)
    assert shares == pytest.approx([0.1, 0, 0.1, 0, 0.7, 0.1, 0], abs=0.015) and not shares[~LEGAL].any()


def test_made_legal_replaces_only_the_illegal_choices():
    action = tf.tile([[0, 0, 1, 1, 0, 0, 0, 0.3, -0.5]], (2000, 1))
    found = made_legal(action, tf.tile(LEGAL[None], (2000, 1)), LAYOUT, Context().noise).numpy()
    assert found.mean(0) == pytest.approx([0, 0, 1, 0, 0.5, 0.5, 0, 0.3, -0.5], abs=0.05)
    assert np.array_equal(found[:, [0, 1, 2, 3, 6, 7, 8]], np.tile(np.float32([0, 0, 1, 0, 0, 0.3, -0.5]), (2000, 1)))


@pytest.mark.parametrize("presets", ["defaults", "mpo", "real_mpo", "real_a2c", "real_ppo", "real_trpo"])
def test_a_learner_updates_on_mixed_actions_and_acts_legally(presets):
    agent = masked_agent(presets, {"trpo.cg_steps": 3} if "trpo" in presets else {})
    actor = agent.behaviors["task"].actor
    before, found = snapshot(actor), update(agent, masked_batch(agent))
    assert np.isfinite(list(found.values())).all() and not any(found[key] for key in found if "skipped" in key)
    bias = next(name for name in before if name.endswith("output.bias"))
    moved = snapshot(actor)[bias] != before[bias]
    assert moved[:7][LEGAL].all() and moved[7:].all()

    # The behaviour is asked directly, since the agent would mend an illegal choice.
    seen = observation([True] * 200)
    inputs = agent.policy(seen, None)[1][0] if agent.config.agent == "dreamer" else agent.scaling(seen)
    for mode in ("train", "eval"):
        action = agent.behaviors["task"].act(inputs, mode, agent.noise[mode])[0].numpy()
        agent.spaces.action.check(action)
        assert not action[:, :7][:, ~LEGAL].any()


@pytest.mark.parametrize("name", ["qrdqn", "apex"])
def test_q_targets_maximise_over_the_legal_actions(name):
    options = {"n_step": 1}
    if name == "qrdqn":
        options |= {"dueling": False, "quantiles": 1, "advantage_learning": 0.0}
    agent = masked_agent(f"real_{name}", {name: options, "learner": {"opt.lr": 0.0, "reward_scale": 1.0}}, ONE_PART)
    learner, q = agent.behaviors["task"], np.float32([0, 9, 1, 9, 2, 1, 9])
    for network in (learner.network, learner.target):
        for weight in network.weights().values():
            weight.assign(tf.zeros_like(weight))
        (network.mlp if name == "qrdqn" else network.advantage).output.bias.assign(q)
    q -= q.mean() if name == "apex" else 0

    seen = {key: tf.stack([value] * 2) for key, value in agent.scaling(observation([False])).items()}
    ones = tf.ones((2, 1))
    trajectory = Trajectory(seen, tf.one_hot([[0], [2]], 7), {}, ones, 0.5 * ones, ones < 0, ones)
    _, errors = learner.update(lambda policy: trajectory)
    assert errors.numpy().item() == pytest.approx(1 + 0.5 * q[4] - q[2], abs=1e-5)
    assert learner.value(agent.scaling(observation([False]))).numpy() == pytest.approx(q[4], abs=1e-5)


@pytest.mark.parametrize(("presets", "action"), [("defaults", MIXED), ("mpo", MIXED), ("qrdqn", ONE_PART)])
def test_imagination_obeys_the_true_mask_at_its_start_and_the_predicted_one_after(presets, action):
    agent = masked_agent(presets, {"qrdqn.epsilon_imagined": 1.0} if presets == "qrdqn" else {}, action)
    model, predicted = agent.world_model, np.array([0, 1, 0, 1, 0, 0, 1], bool)
    model.mask_head.mlp.output.bias.assign(np.where(predicted, 50.0, -50.0))
    batch, imagined = tf.nest.map_structure(tf.constant, masked_batch(agent)), []
    start = model.observe(batch, agent.context.noise).features

    def experience(policy):
        imagined.append(model.imagine(policy, Carry(tf.reshape(start, (20, -1))), tf.zeros(20, tf.bool)))
        return imagined[-1]

    agent.behaviors["task"].update(experience)
    chosen = imagined[0].action.numpy()[..., :7] > 0.5
    assert np.array_equal(chosen[1].any(0), LEGAL) and np.array_equal(chosen[2:].any((0, 1)), predicted)


def test_a_predicted_mask_leaves_each_part_a_choice():
    head = masked_agent("defaults").world_model.mask_head
    head.mlp.output.bias.assign([-3.0, -1.0, -2.0, 1.0, -1.0, 2.0, -1.0])
    assert head.predict(tf.zeros((1, 32))).numpy().tolist() == [[0, 1, 0, 1, 0, 1, 0]]


class Counter(Acting):
    """It knows no masks, always takes action 1, counts its steps, and looks ahead if it has a model."""

    memory_size = 2

    def act(self, carry, memory, mode, noise):
        action = tf.one_hot(tf.ones(memory.shape[0], tf.int32), self.setup.actions)
        extras = {"count": memory[:, 0]}
        if self.setup.model:
            extras["ahead"] = self.setup.step(carry.features, action)
        return action, memory + tf.constant([1.0, 10.0]), extras


COUNTER = {"acting": "tests.behaviors.test_policies:Counter"}


@pytest.mark.parametrize("presets", ["defaults", "real_qrdqn"])
def test_a_way_of_acting_that_knows_no_masks_acts_legally(presets):
    agent = masked_agent(presets, COUNTER, ONE_PART)
    for mode in ("train", "eval"):
        action = agent.policy(observation([True] * 100), None, mode)[0]
        assert np.array_equal(action.any(0), LEGAL) and np.all(action.sum(1) == 1)


@pytest.mark.parametrize("presets", ["defaults", "real_qrdqn"])
def test_memory_is_carried_and_starts_anew_with_each_episode(presets):
    agent, state, counts = masked_agent(presets, COUNTER | {"jit": True}, ONE_PART), None, []
    for is_first in ([True, True], [False, False], [False, True], [False, False]):
        _, state, extras = agent.policy(observation(is_first), state)
        counts.append(extras["count"].tolist())
    assert counts == [[0, 0], [1, 1], [2, 0], [3, 1]]
    assert state[2].numpy().tolist() == [[4, 40], [2, 20]]


def test_looking_ahead_while_acting_leaves_the_random_stream_of_the_updates_alone():
    agent = masked_agent("defaults", COUNTER, ONE_PART)
    for mode in ("train", "eval"):
        before = snapshot(agent)
        assert "ahead" in agent.policy(observation([True]), None, mode)[2]
        assert changed(before, snapshot(agent)) == {f"noise.{mode}"}
    assert agent.context.noise is agent.noise["update"]


@pytest.mark.parametrize(
    ("updates", "refused"), [("good bad bad", True), ("good good bad", False), ("bad bad good", False)]
)
def test_a_run_whose_updates_were_mostly_skipped_fails_its_final_check(updates, refused):
    agent = masked_agent("defaults")
    name, weight = next(iter(agent.world_model.weights().items()))
    for kind in updates.split():
        agent.model_opt.apply({name: tf.fill(weight.shape, 1.0 if kind == "good" else np.nan)})
    agent.check_gradients()
    if refused:
        with pytest.raises(UserError, match="2 of 3 updates of model_opt had NaN"):
            agent.check_gradients(final=True)
    else:
        agent.check_gradients(final=True)
