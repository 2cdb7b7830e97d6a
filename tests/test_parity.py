"""The agent's own update, against numbers that the authors' DreamerV2 computed. See data/README.md."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from dreamer.backend import fast_convolutions, memory
from dreamer.nets import Optimizer, distributions
from tests.helpers import DATA, IMAGE, changed, make_agent, random_batch, snapshot, update

FILES = sorted(DATA.glob("dreamerv2_*.npz"))


def agent_for(file, xla, fast):
    settings = json.loads(file["settings"].item())
    batch, length, actions = file["batch/action"].shape
    head = {"layers": settings["layers"], "units": settings["units"]}
    coder = {"cnn_depth": settings["cnn_depth"], "mlp_layers": [settings["units"]] * settings["layers"]}
    overrides = {
        "xla": xla,
        "fast": fast,
        "dataset": {"batch": batch, "length": length},
        "rssm": {"deter": settings["deter"], "hidden": settings["hidden"]},
        "rssm.stoch": settings["groups"],
        "rssm.discrete": settings["classes"],
        **dict.fromkeys(("encoder", "decoder"), coder),
        **dict.fromkeys(("reward_head", "discount_head", "actor", "critic"), head),
        "actor.min_std": settings["min_std"],
        "imag_horizon": settings["horizon"],
        "discount": settings["discount"],
        "discount_lambda": settings["lambda"],
        "actor_ent": settings["entropy_scale"],
        "actor_grad": settings["actor_gradient"],
        "loss_scales": {"kl": settings["kl_scale"], "discount": settings["discount_scale"]},
        "kl": {"balance": settings["kl_balance"], "free": settings["free_nats"]},
        "pred_discount": settings["discount_head"],
        "clip_rewards": settings["reward_transform"],
    }
    observed = {key: file[f"batch/{key}"] for key in ("image", "state") if f"batch/{key}" in file}
    observation = spaces.Dict({key: spaces.Box(0, 255, x.shape[2:], x.dtype) for key, x in observed.items()})
    action = spaces.Discrete(actions) if settings["actions"] == "discrete" else spaces.Box(-1, 1, (actions,))
    return make_agent("defaults", overrides, observation, action), list(observed)


def by_our_names(file, group):
    """The file's weights or gradients. Our actor has one output layer for location and scale."""
    arrays = {key.removeprefix(f"{group}/"): file[key] for key in file if key.startswith(f"{group}/")}
    for name in [name for name in arrays if "output_std" in name]:
        joined = name.replace("output_std", "output")
        arrays[joined] = np.concatenate([arrays[joined], arrays.pop(name)], -1)

    def ours(name):
        name = re.sub(r"^(encoder|decoder)\.(hidden|output)", r"\1.mlp.\2", name)
        name = re.sub(r"^(encoder|decoder)\.(?!mlp)", r"\1.image_nets.0.", name)
        name = re.sub(r"^rssm\.(?!prior|posterior)", "rssm.core.", name)
        owner = "behaviors.task" if re.match("actor|critic|slow_critic", name) else "world_model"
        return f"{owner}.{re.sub(r'(hidden|conv)([0-9]+)', lambda m: f'{m[1]}.{m[2]}', name)}"

    return {ours(name): array for name, array in arrays.items()}


def spy(monkeypatch, owner, method, results):
    original = getattr(owner, method)

    def recording(*arguments):
        results[method] = original(*arguments)
        return results[method]

    monkeypatch.setattr(owner, method, recording)


def test_there_are_reference_files():
    assert len(FILES) >= 3


@pytest.mark.parametrize(
    "forms", ["full_size", "plain", pytest.param("xla", marks=[pytest.mark.slow, pytest.mark.gpu])]
)
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_update_matches_the_authors(path, forms, monkeypatch):
    xla = forms == "xla"
    # The files are small. These make a CPU treat them as it does a full-size batch.
    monkeypatch.setattr(fast_convolutions, "suits_winograd", lambda _: True)
    monkeypatch.setattr(memory, "MAX_WHOLE_BYTES", 0)
    monkeypatch.setattr(memory, "PART_BYTES", 5e4)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    file = dict(np.load(path))
    agent, observation_keys = agent_for(file, xla, forms != "plain")
    model, behavior, variables = agent.world_model, agent.behaviors["task"], agent.variables()
    weights = by_our_names(file, "weights")
    assert weights.keys() == agent.weights().keys()
    for name, value in weights.items():
        variables[name].assign(value)

    # The files replace each random draw by its most likely value, and take no optimiser step.
    monkeypatch.setattr(distributions, "pick_class", lambda probs, _: tf.argmax(probs, -1))
    monkeypatch.setattr(distributions, "standard_truncated", lambda low, high, _: tf.zeros_like(low))
    gradients, seen = {}, {}

    def keep_gradients(optimizer, found):
        owner = "world_model" if optimizer.name == "model" else f"behaviors.task.{optimizer.name}"
        gradients.update({f"{owner}.{name}": value for name, value in found.items()})
        return {}

    monkeypatch.setattr(Optimizer, "apply", keep_gradients)
    for owner, method in ((model, "loss"), (model, "imagine"), (behavior, "returns")):
        spy(monkeypatch, owner, method, seen)

    def learn(batch):
        metrics, _ = agent.learn(batch)
        observed, imagined, latents = seen["loss"][1], seen["imagine"], model.rssm.latents
        posterior, prior = latents.distribution(observed.posterior), latents.distribution(observed.prior)
        tensors = {
            **{name: metrics[name] for name in metrics if name.endswith("_loss")},
            "observation_loss": sum(metrics[f"{key}_loss"] for key in observation_keys),
            "actor_entropy": metrics["actor_ent"],
            "embed": observed.embed,
            "deter": observed.features[..., latents.size :],
            "posterior_logits": posterior.distribution.logits,
            "prior_logits": prior.distribution.logits,
            "kl": posterior.kl_divergence(prior),
            "imagined_features": imagined.observation,
            **{f"imagined_{name}": getattr(imagined, name) for name in ("action", "reward", "discount", "weight")},
            "returns": seen["returns"],
        }
        return tensors, dict(gradients)

    batch = {key: tf.constant(file[f"batch/{key}"]) for key in agent.batch_signature()}
    tensors, found = tf.function(learn, jit_compile=xla, autograph=False)(batch)

    expected = {key.removeprefix("expected/"): file[key] for key in file if key.startswith("expected/")}
    assert found.keys() == by_our_names(file, "gradients").keys()
    for name, theirs in (expected | by_our_names(file, "gradients")).items():
        ours = (tensors | found)[name].numpy()
        assert ours.shape == theirs.shape, name
        assert np.linalg.norm(ours - theirs) <= 1e-4 * np.linalg.norm(theirs) + 1e-6, name


def test_atari_parameter_counts_are_the_authors():
    counts = make_agent("atari", observation=IMAGE).parameter_counts()
    assert counts == {"world model": 19_966_979, "actor": 1_132_804, "critic": 1_131_601}


def test_slow_critic_is_copied_after_the_first_update_and_then_on_schedule():
    agent = make_agent("debug", {"slow_target_update": 3, "jit": False})
    behavior, copied = agent.behaviors["task"], []
    for _ in range(5):
        update(agent, random_batch(agent))
        copied.append(not changed(snapshot(behavior.critic), snapshot(behavior.slow_critic)))
    assert copied == [True, False, False, True, False]
