"""The agent's own update, against numbers that the authors' DreamerV3 computed. See data/README.md."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from dreamer.behaviors.returns import percentiles
from dreamer.nets import Context, Module, Optimizer, distributions
from tests.helpers import DATA, make_agent

FILES = sorted(DATA.glob("dreamerv3_*.npz"))
FORMS = ["fast", "plain", pytest.param("xla", marks=[pytest.mark.slow, pytest.mark.gpu])]
RENAMED = [
    (r"^(encoder|decoder)\.hidden(\d)", r"\1.mlp.hidden.\2"),
    (r"^encoder\.conv(\d)", r"encoder.conv.\1"),
    (r"^decoder\.conv(\d)", lambda match: f"decoder.conv.{2 - int(match[1])}"),
    (r"^decoder\.image_output", "decoder.conv.3"),
    (r"^decoder\.vectors", "decoder.mlp.output"),
    (r"(prior|posterior)_hidden0", r"\1_hidden"),
    (r"prior_hidden1", "prior_deeper.0"),
    (r"\.hidden(\d)", r".hidden.\1"),
    (r"^(encoder|decoder)\.(?!mlp)", r"\1.image_nets.0."),
    (r"^rssm\.(?!prior|posterior)", "rssm.core."),
    (r"^(?=actor|critic|slow_critic)", "behaviors.task."),
    (r"^(?!behaviors)", "world_model."),
]


def agent_for(file, settings, forms):
    batch, length, actions = file["batch/action"].shape
    units = settings["units"]
    overrides = {
        "xla": forms == "xla",
        "fast": forms != "plain",
        "dataset": {"batch": batch, "length": length},
        "rssm": {key: settings[key] for key in ("deter", "hidden", "blocks")},
        "rssm.stoch": settings["groups"],
        "rssm.discrete": settings["classes"],
        **{part: {"cnn_depth": settings["cnn_depth"], "mlp_layers": [units] * 3} for part in ("encoder", "decoder")},
        **{f"{part}.units": units for part in ("decoder", "reward_head", "discount_head", "actor", "critic")},
        "imag_horizon": settings["horizon"],
        "actor_ent": settings["entropy_scale"],
        "kl.free": settings["free_nats"],
        "render_size": [256, 256],
    }
    boxes = {
        key: spaces.Box(0, 255, shape, np.uint8) if len(shape) == 3 else spaces.Box(-np.inf, np.inf, shape)
        for key, shape in sorted((key, tuple(shape)) for key, shape in settings["observation"].items())
    }
    action = spaces.Discrete(actions) if settings["actions"] == "discrete" else spaces.Box(-1, 1, (actions,))
    return make_agent("dmc_vision dreamerv3", overrides, spaces.Dict(boxes), action)


def by_our_names(file, group, model):
    """The file's weights or gradients. Our features are [z, h] and our embedding [images, vectors], theirs the reverse.

    Our output layers also join what theirs keep apart: location and scale, and the vector keys.
    """
    arrays = {key.removeprefix(f"{group}/"): file[key] for key in file if key.startswith(f"{group}/")}
    for kind in ("kernel", "bias"):
        if f"actor.output_std.{kind}" in arrays:
            both = arrays[f"actor.output.{kind}"], arrays.pop(f"actor.output_std.{kind}")
            arrays[f"actor.output.{kind}"] = np.concatenate(both, -1)
        if outputs := [arrays.pop(f"decoder.{key}_output.{kind}") for key in model.decoder.vectors]:
            arrays[f"decoder.vectors.{kind}"] = np.concatenate(outputs, -1)
    deter = model.rssm.core.size
    for name in arrays.keys() & {
        f"{head}.hidden0.kernel" for head in ["reward", "discount", "actor", "critic", "slow_critic"]
    }:
        arrays[name] = np.roll(arrays[name], -deter, 0)
    of_deter, of_embed = np.split(arrays["rssm.posterior_hidden0.kernel"], [deter])
    arrays["rssm.posterior_hidden0.kernel"] = np.concatenate([of_deter, np.roll(of_embed, -vector_size(model), 0)])

    def ours(name):
        for pattern, replacement in RENAMED:
            name = re.sub(pattern, replacement, name)
        return name

    return {ours(name): array for name, array in arrays.items()}


def vector_size(model):
    return model.encoder.mlp.size if model.encoder.vectors else 0


def spy(monkeypatch, owner, method, results):
    """Keep the arguments and the result of the method's first call."""
    original = getattr(owner, method)

    def recording(*arguments):
        result = original(*arguments)
        results.setdefault(method, (arguments, result))
        return result

    monkeypatch.setattr(owner, method, recording)


def test_there_are_reference_files():
    assert len(FILES) >= 2


@pytest.mark.parametrize("forms", FORMS)
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_update_matches_the_authors(path, forms, monkeypatch):
    tf.config.experimental.enable_tensor_float_32_execution(False)
    file = dict(np.load(path))
    settings = json.loads(file["settings"].item())
    agent = agent_for(file, settings, forms)
    model, behavior, variables = agent.world_model, agent.behaviors["task"], agent.variables()
    weights = by_our_names(file, "weights", model)
    assert weights.keys() == agent.weights().keys()
    for name, value in weights.items():
        variables[name].assign(value)
    low, high = settings["return_range"]
    behavior.return_range.range.assign(high - low)

    # The files replace each random draw by a fixed value, and take no optimiser step.
    monkeypatch.setattr(distributions, "pick_class", lambda probs, _: tf.argmax(probs, -1))
    monkeypatch.setattr(distributions, "standard_normal", lambda _, shape: tf.fill(shape, 0.7))
    gradients, seen = {}, {}

    def keep_gradients(optimizer, found):
        owner = "world_model" if optimizer.name == "model" else f"behaviors.task.{optimizer.name}"
        gradients.update({f"{owner}.{name}": value for name, value in found.items()})
        return {}

    monkeypatch.setattr(Optimizer, "apply", keep_gradients)
    for owner, method in ((model, "loss"), (behavior, "actor_loss"), (behavior, "replay_returns")):
        spy(monkeypatch, owner, method, seen)

    def learn(batch):
        metrics, _ = agent.learn(batch)
        (_, observed, _), (imagined, value, returns) = seen["loss"][1], seen["actor_loss"][0]
        latents, grouped = model.rssm.latents, (*file["batch/reward"].shape, settings["groups"], settings["classes"])
        kl = latents.distribution(observed.posterior).kl_divergence(latents.distribution(observed.prior))
        floored = tf.reduce_mean(tf.maximum(kl, settings["free_nats"]))
        behavior_loss = metrics["actor_loss"] + metrics["critic_loss"] + 0.3 * metrics["replay_critic_loss"]
        tensors = {
            **{name: metrics[name] for name in metrics if name.endswith("_loss")},
            **dict.fromkeys(("dynamics_loss", "representation_loss"), floored),
            "total_loss": metrics["model_loss"] + behavior_loss,
            "actor_entropy": metrics["actor_ent"],
            "embed": tf.roll(observed.embed, vector_size(model), -1),
            "deter": observed.features[..., latents.size :],
            "posterior_logits": tf.reshape(observed.posterior, grouped),
            "prior_logits": tf.reshape(observed.prior, grouped),
            **{f"imagined_{name}": getattr(imagined, name) for name in ("action", "reward", "discount")},
            "imagined_value": value,
            "returns": returns,
            "replay_returns": tf.transpose(seen["replay_returns"][1]),
            "return_range": 0.99 * np.float32([low, high]) + 0.01 * tf.stack(percentiles(returns, 0.05, 0.95)),
        }
        return tensors, dict(gradients)

    batch = {key: tf.constant(file[f"batch/{key}"]) for key in agent.row_type.names}
    batch["replay/state"] = np.concatenate(
        [file["start/stoch"].reshape(len(file["start/deter"]), -1), file["start/deter"]], 1
    )
    tensors, found = tf.function(learn, jit_compile=forms == "xla", autograph=False)(batch)

    expected = {key.removeprefix("expected/"): file[key] for key in file if key.startswith("expected/")}
    assert found.keys() == by_our_names(file, "gradients", model).keys()
    for name, theirs in (expected | by_our_names(file, "gradients", model)).items():
        ours = (tensors | found)[name].numpy()
        assert ours.shape == theirs.shape, name
        assert np.linalg.norm(ours - theirs) <= 1e-4 * np.linalg.norm(theirs) + 1e-6, name
    # We keep only the range's width, since nothing else is read.
    assert behavior.return_range.range.numpy() == pytest.approx(np.diff(expected["return_range"])[0], rel=1e-4)


def test_the_optimiser_matches_the_authors():
    file, module = json.loads((DATA / "laprop.json").read_text()), Module()
    vars(module).update({name: tf.Variable(value) for name, value in file["start"].items()})
    preset = make_agent("dmc_proprio dreamerv3 debug").config.model_opt
    optimizer = Optimizer(Context(), "test", module, preset.replace({key: file[key] for key in ("lr", "warmup")}))
    for step in file["steps"]:
        optimizer.apply({name: tf.constant(value) for name, value in step["gradients"].items()})
        for name, theirs in step["weights"].items():
            assert np.linalg.norm(vars(module)[name] - theirs) <= 1e-4 * np.linalg.norm(theirs) + 1e-6
