"""Each of the paper's ablations changes what it names, and nothing else."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import IMAGE, make_agent, random_batch, update

LATENT_PATH = {"encoder", "rssm"}


def agent_with(preset="", **overrides):
    settings = {"jit": False, "render_size": [16, 16], "model_opt.lr": 0, "model_opt.wd": 0, **overrides}
    return make_agent(
        f"atari debug {preset}", settings | {f"{name}_opt.clip": 1e30 for name in ("model", "actor")}, IMAGE
    )


@functools.cache
def gradients(preset="", **overrides):
    """Of one whole update, read from Adam's first moments."""
    agent = agent_with(preset, **overrides)
    update(agent, random_batch(agent))
    behavior = agent.behaviors["task"]
    optimizers = {"": agent.model_opt, "actor.": behavior.actor_opt, "critic.": behavior.critic_opt}
    return {
        prefix + name: m.numpy() for prefix, optimizer in optimizers.items() for name, m in optimizer.rule.first.items()
    }


def differing(ours, theirs):
    return {name.split(".")[0] for name in ours if not np.allclose(ours[name], theirs[name], 1e-3, 1e-7)}


def shapes(agent):
    return {name: tuple(weight.shape) for name, weight in agent.weights().items()}


@pytest.mark.parametrize(
    ("preset", "loss", "head"),
    [("no_image_gradients", "image", "decoder"), ("no_reward_gradients", "reward", "reward")],
)
def test_a_head_still_learns_and_no_longer_shapes_the_state(preset, loss, head):
    assert differing(gradients(preset), gradients()) == LATENT_PATH
    assert differing(gradients(preset), gradients(**{f"loss_scales.{loss}": 0})) == {head}


def test_no_kl_balancing_is_the_plain_kl():
    assert differing(gradients("no_kl_balancing"), gradients()) == LATENT_PATH
    # The prior's own weights get 0.8 of the gradient with balancing, and all of it without.
    name = "rssm.prior_logits.kernel"
    np.testing.assert_allclose(0.8 * gradients("no_kl_balancing")[name], gradients()[name], 1e-3, 1e-8)


def test_no_reinforce_changes_the_actors_gradient_alone():
    assert differing(gradients("no_reinforce"), gradients()) == {"actor"}
    assert not differing(gradients("no_reinforce"), gradients(actor_grad="both", actor_grad_mix=1))


def test_no_layer_norm_removes_two_weights():
    full, ablated = shapes(agent_with()), shapes(agent_with("no_layer_norm"))
    assert {name for name, _ in full.items() ^ ablated.items()} == {
        "world_model.rssm.core.gru_norm.scale",
        "world_model.rssm.core.gru_norm.offset",
    }


def test_gaussian_latents_change_only_what_makes_or_reads_the_latent():
    agent = agent_with("gaussian_latents")
    resized = {name.rsplit(".", 1)[0] for name, _ in shapes(agent_with()).items() ^ shapes(agent).items()}
    heads = ["world_model.reward", "world_model.discount"]
    heads += [f"behaviors.task.{name}" for name in ("actor", "critic", "slow_critic")]
    layers = ("rssm.core.input", "rssm.prior_logits", "rssm.posterior_logits", "decoder.image_nets.0.input")
    assert resized == {f"{head}.hidden.0" for head in heads} | {f"world_model.{layer}" for layer in layers}
    normal = agent.world_model.rssm.latents.distribution(tf.constant([[0.3] * 4 + [2.0] * 4])).distribution
    np.testing.assert_allclose([normal.loc, normal.scale], [[[0.3] * 4], [[2 / (1 + np.exp(-1)) + 0.1] * 4]], 1e-6)
