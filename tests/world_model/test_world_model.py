import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from dreamer import UserError
from dreamer.nets import distributions
from dreamer.world_model.latents import CategoricalLatents, GaussianLatents, kl_loss
from dreamer.world_model.open_loop import open_loop
from dreamer.world_model.settings import KlSettings, RssmSettings
from tests.helpers import IMAGE, VECTOR, make_agent, random_batch


@pytest.fixture
def agent(monkeypatch):
    monkeypatch.setattr(distributions, "pick_class", lambda probs, _: tf.argmax(probs, -1))
    return make_agent("debug", {"jit": False}, IMAGE)


def observe(agent, batch):
    return agent.world_model.observe(tf.nest.map_structure(tf.constant, batch), agent.context.noise).features.numpy()


def test_an_episode_after_another_has_the_latents_that_it_has_alone(agent):
    batch = random_batch(agent)
    before = observe(agent, batch)
    batch["is_first"][1, 4] = True
    after = observe(agent, batch)
    alone = observe(agent, {key: value[1:2, 4:] for key, value in batch.items()})
    assert after[1, 4:] == pytest.approx(alone[0], abs=1e-5)
    assert np.abs(after[1, 4:] - before[1, 4:]).max() > 1e-2
    assert np.array_equal(after[[0, 2, 3]], before[[0, 2, 3]])


def test_acting_and_training_see_the_same_latents(agent):
    batch, state, acted = random_batch(agent), None, []
    batch["is_first"][2, 5] = True
    for t in range(batch["action"].shape[1] - 1):
        action, state, _ = agent.policy({key: batch[key][:, t] for key in ("image", "is_first")}, state)
        batch["action"][:, t + 1] = action
        acted.append(state[0].numpy())
    assert np.stack(acted, 1) == pytest.approx(observe(agent, batch)[:, :-1], abs=1e-5)


def test_image_error_leaves_out_the_gaussian_constant(agent):
    batch = tf.nest.map_structure(tf.constant, random_batch(agent))
    _, observed, metrics = agent.world_model.loss(batch)
    difference = agent.world_model.decoder(observed.features)["image"].numpy() - (batch["image"].numpy() / 255 - 0.5)
    assert metrics["image_error"].numpy() == pytest.approx(0.5 * (difference**2).sum((2, 3, 4)).mean(), rel=1e-4)
    assert float(metrics["image_loss"] - metrics["image_error"]) == pytest.approx(3764, abs=0.1)


def test_the_video_stacks_truth_model_and_error_and_imagines_after_five_rows(agent):
    def video(batch):
        tensors = tf.nest.map_structure(tf.constant, batch)
        return open_loop(agent.world_model, tensors, agent.context.noise)[0]["image"].numpy().astype(int)

    batch = random_batch(agent)
    truth, model, error = np.split(video(batch), 3, 1)
    assert np.array_equal(truth[:, :, 64:128], batch["image"][1])
    assert np.array_equal(error, (model - truth + 255) // 2)
    batch["image"][:, 5:] = 0
    assert np.array_equal(np.split(video(batch), 3, 1)[1], model)


@pytest.mark.parametrize("heads", [["decoder"], ["reward"], ["discount"]])
def test_grad_heads_names_the_losses_that_reach_the_rssm(heads):
    agent = make_agent("debug", {"grad_heads": heads})
    model, batch = agent.world_model, tf.nest.map_structure(tf.constant, random_batch(agent))
    with tf.GradientTape(persistent=True) as tape:
        losses = model.losses(batch, model.observe(batch, agent.context.noise))
    reaching = [name for name, loss in losses.items() if tape.gradient(loss, model.rssm.core.gru.kernel) is not None]
    assert reaching == [heads[0].replace("decoder", "state")]


def test_a_scale_for_a_loss_that_does_not_exist_is_refused():
    with pytest.raises(UserError, match=r"loss_scales\.imgae scales nothing"):
        make_agent("debug", {"loss_scales.imgae": 2}).trace()


@pytest.mark.parametrize(
    ("balance", "per_step", "loss", "gradients"),
    [(0.8, False, 1.25, (0.2, 0.8)), (0.8, True, 1.5, (0.0, 0.0)), (0.5, False, 1.5, (0.0, 0.0))],
)
def test_kl_floor_and_balance(balance, per_step, loss, gradients):
    # Two rows of unit Gaussians whose means differ by 1 and 2: their KLs are 0.5 and 2, around a floor of 1.
    unit = 2 * np.log(0.45 / 0.55)
    posterior, prior = tf.constant([[1, unit], [2, unit]], tf.float32), tf.constant([[0, unit]] * 2, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch([posterior, prior])
        config = KlSettings(balance=balance, free=1.0, free_per_step=per_step)
        value, rows = kl_loss(GaussianLatents(None, RssmSettings(stoch=1)), posterior, prior, config)
    to_posterior, to_prior = (2 * g[:, 0].numpy() for g in tape.gradient(value, [posterior, prior]))
    assert (value.numpy(), *rows.numpy()) == pytest.approx((loss, 0.5, 2), rel=1e-5)
    assert (to_posterior[0], -to_prior[0]) == pytest.approx(gradients, rel=1e-5)
    assert (to_posterior[1], -to_prior[1]) == pytest.approx((2, 2) if balance == 0.5 else (0.4, 1.6), rel=1e-5)


def test_unimix_keeps_every_class_possible():
    distribution = CategoricalLatents(None, RssmSettings(stoch=1, discrete=2, unimix=0.01)).distribution(
        tf.constant([[100.0, 0.0]])
    )
    assert distribution.distribution.probs_parameter().numpy().ravel() == pytest.approx([0.995, 0.005], rel=1e-4)


@pytest.mark.parametrize("from_deter", [False, True])
def test_a_reward_from_deter_ignores_the_latent(from_deter):
    model = make_agent("debug", {"reward_from_deter": from_deter}).world_model
    features = tf.random.stateless_normal((5, model.size), (0, 0))
    with tf.GradientTape() as tape:
        tape.watch(features)
        reward = model.reward.predict(features)
    stoch, deter = tf.split(tape.gradient(reward, features), 2, -1)
    assert np.all(deter) and np.any(stoch) != from_deter


def test_errors_are_in_the_tasks_own_units_and_stop_at_a_reset():
    agent = make_agent(
        "debug", {"vector_transform": "standardize", "normalize_rewards": True, "clip_rewards": "identity"}
    )
    model, batch = agent.world_model, random_batch(agent)
    batch["state"], batch["reward"] = 1000 + 50 * np.sign(batch["state"]), 300 * np.sign(batch["reward"])
    model.adapt(batch)
    for output in (model.reward.output, model.decoder.mlp.output):  # They now predict a reward of 0, and the mean.
        output.kernel.assign(0 * output.kernel)
    assert model.loss(tf.nest.map_structure(tf.constant, batch))[2]["reward_error"].numpy() == pytest.approx(300)
    batch["is_first"][:, 8], batch["reward"][:, 8:], batch["state"][:, 8:] = True, 1e6, 1e6
    errors = open_loop(model, tf.nest.map_structure(tf.constant, batch), agent.context.noise)[1]
    assert errors["openl_reward_error"].numpy() == pytest.approx(300)
    assert errors["openl_state_error"].numpy() == pytest.approx(50, rel=0.1)


@pytest.mark.parametrize(
    ("setting", "observation", "reads_h"),
    [
        ("auto", spaces.Discrete(16), False),
        ("auto", spaces.MultiBinary(8), False),  # Four groups of four classes hold eight bits.
        ("auto", spaces.MultiBinary(9), True),
        ("auto", spaces.MultiDiscrete([16, 17]), True),
        ("auto", spaces.Dict(cell=spaces.Discrete(2), position=VECTOR), True),
        ("always", spaces.Discrete(16), True),
        ("never", VECTOR, False),
    ],
)
def test_the_posterior_leaves_out_h_when_z_can_hold_the_observation(setting, observation, reads_h):
    model = make_agent("gym debug", {"rssm.posterior_reads_h": setting}, observation).world_model
    embed = tf.ones((1, model.encoder.size))
    first, second = (model.rssm.posterior(tf.fill((1, model.rssm.core.size), h), embed) for h in (0.0, 1.0))
    assert np.array_equal(first, second) != reads_h


@pytest.mark.parametrize(
    ("observation", "weight"),
    [
        (spaces.Discrete(16), 12),
        (spaces.MultiDiscrete([3, 4, 5]), 4),
        (spaces.Dict(cell=spaces.Discrete(4), board=spaces.Box(0, 2, (2, 2, 1), np.int64)), 12 / 5),
        (spaces.Dict(cell=spaces.Discrete(4), board=spaces.Box(0, 2, (4, 4, 1), np.int64)), 1),
    ],
)
def test_an_observations_categories_share_their_weight(observation, weight):
    def losses(category_weight):
        agent = make_agent("gym debug", {"decoder.category_weight": category_weight}, observation)
        batch, model = tf.nest.map_structure(tf.constant, random_batch(agent)), agent.world_model
        batch |= {key: tf.ones_like(batch[key]) for key in model.shapes}
        return {key: loss for key, loss in model.loss(batch)[2].items() if key.removesuffix("_loss") in model.shapes}

    plain, weighted = losses(1), losses(12)
    assert plain
    for key, loss in plain.items():
        assert weighted[key].numpy() == pytest.approx(weight * loss.numpy(), rel=1e-5)


def test_a_windows_weight_multiplies_its_share_of_every_loss_and_unknown_rewards_have_none(agent):
    def losses(batch):
        found = agent.world_model.loss(tf.nest.map_structure(tf.constant, batch))[2]
        return {key: float(found[key]) for key in ("image_loss", "reward_loss", "discount_loss", "kl_loss")}

    batch = random_batch(agent)
    first = losses({key: value[:1] for key, value in batch.items()})
    assert losses(batch | {"replay/weight": np.float32([4, 0, 0, 0])}) == pytest.approx(first, rel=1e-4)
    expected = losses(batch) | {key: first[key] / 4 for key in ("reward_loss", "discount_loss")}
    batch["reward"][1:] = np.nan
    assert losses(batch) == pytest.approx(expected, rel=1e-4)
