"""Each setting that is kept from the authors' DreamerV2 does what it does there."""

import dataclasses
import itertools

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dreamer import load_config
from dreamer.behaviors.actor_critic import ActorCritic
from dreamer.cli import train
from dreamer.envs.suites import make_env
from dreamer.nets import Module
from dreamer.nets.layers import Activated
from dreamer.replay.store import Store
from dreamer.run.data import training_sampler
from dreamer.trajectory import Carry
from tests.helpers import CONTINUOUS, IMAGE, VECTOR, changed, make_agent, metrics, random_batch, snapshot, stored_rows
from tests.helpers import update as update_once


def dotted(sections, names):
    return " ".join(map(".".join, itertools.product(sections.split(), names.split())))


OPTIMISERS = dotted("model_opt actor_opt critic_opt", "opt lr eps clip wd")
LAYERS = dotted("rssm encoder decoder reward_head discount_head actor critic", "act norm")
NETWORKS = dotted("encoder decoder", "cnn_depth mlp_layers cnn_keys mlp_keys")
HEADS = dotted("reward_head discount_head actor critic", "layers units")
KEPT = f"""logdir seed task steps envs prefill pretrain train_every train_steps eval_every eval_eps log_every
action_repeat time_limit render_size atari_grayscale dmc_camera log_keys_video log_keys_sum log_keys_mean log_keys_max
replay.capacity replay.prioritize_ends dataset.batch dataset.length clip_rewards grad_heads pred_discount rssm.hidden
rssm.deter rssm.stoch rssm.discrete loss_scales.kl loss_scales.reward loss_scales.discount kl.free kl.balance discount
discount_lambda imag_horizon actor_grad actor_grad_mix actor_ent slow_target_update slow_target_fraction expl_until
precision jit actor.dist actor.min_std {OPTIMISERS} {NETWORKS} {HEADS} {LAYERS}"""
COVERED = set()


def covers(keys):
    COVERED.update(keys.split())
    return lambda test: test


def eager(overrides, **spaces_):
    return make_agent("debug", {"jit": False, **overrides}, **spaces_)


def tensors(agent):
    return {key: tf.constant(value) for key, value in random_batch(agent).items()}


def imagine(agent):
    start = agent.world_model.observe(tensors(agent), agent.context.noise).features[:, 0]
    return agent.world_model.imagine(agent.behaviors["task"]._imagined_policy, Carry(start), tf.zeros(4, tf.bool))


def test_no_kept_setting_is_left_out():
    assert set(KEPT.split()) == COVERED <= set(load_config(["defaults"]))


@covers("""logdir task steps envs prefill pretrain train_every train_steps eval_every eval_eps log_every action_repeat
time_limit render_size atari_grayscale log_keys_video log_keys_sum log_keys_mean log_keys_max replay.capacity""")
def test_a_command_of_theirs(tmp_path):
    flags = """--configs defaults atari debug --task atari_pong --steps 480 --envs 2 --prefill 400 --pretrain 3
    --train_every 20 --train_steps 2 --eval_every 440 --eval_eps 3 --log_every 120 --action_repeat 3 --time_limit 10
    --render_size 32 24 --atari_grayscale False --log_keys_video image --log_keys_sum is_last --log_keys_mean is_first
    --log_keys_max action --replay.capacity 200"""
    assert train.main([*flags.split(), "--logdir", str(tmp_path)]) == 0
    streams, logs = stored_rows(tmp_path), metrics(tmp_path, "replay_steps")
    assert [rows["image"].shape[1:] for rows in streams.values()] == [(32, 24, 3)] * 2
    assert [(line["agent_steps"], line["step"]) for line in logs[:4]] == [(n, 3 * n) for n in (120, 240, 360, 480)]
    assert (logs[2]["updates"], logs[-1]["updates"]) == (0, 3 + 2 * 80 // 20)
    assert 200 - 64 <= logs[-1]["replay_steps"] <= 200
    assert [line["agent_steps"] for line in metrics(tmp_path, "eval_return")][1:] == [440] * 3 + [480] * 3
    episode = metrics(tmp_path, "train_return")[0]
    assert (episode["train_length"], episode["sum_train_is_last"], episode["max_train_action"]) == (10, 1, 1)
    assert episode["mean_train_is_first"] == pytest.approx(1 / 11)
    assert "eval_policy_image" in EventAccumulator(str(tmp_path)).Reload().Tags()["images"]


@covers("seed")
def test_seed():
    first, again, other = (snapshot(eager({"seed": seed})) for seed in (1, 1, 2))
    assert not changed(first, again) and "world_model.rssm.core.gru.kernel" in changed(first, other)


@covers("dmc_camera")
def test_dmc_camera():
    def frame(camera):
        env = make_env(load_config(["dmc_vision"], {"task": "walker_walk", "dmc_camera": camera}), 0)
        image = env.reset()["image"]
        env.close()
        return image

    assert np.array_equal(frame(-1), frame(0)) and not np.array_equal(frame(0), frame(1))


@covers("dataset.batch dataset.length replay.prioritize_ends")
@pytest.mark.parametrize(("ends", "share"), [(False, 1 / 11), (True, 11 / 21)])
def test_windows(ends, share):
    agent = eager({"dataset": {"batch": 2000, "length": 10}, "replay.prioritize_ends": ends})
    store, rows = Store(agent.row_type, 100, 1e9), np.zeros(20, agent.row_type)
    rows["is_first"][0] = rows["is_last"][-1] = True
    store.add("a", rows)
    sampler = training_sampler(agent.config, agent, store, 0)
    last = sampler.decode(sampler.draw())["is_last"]
    assert last.shape == (2000, 10) and last[:, -1].mean() == pytest.approx(share, abs=0.03)


@covers(f"rssm.hidden rssm.deter rssm.stoch rssm.discrete {NETWORKS} {HEADS}")
def test_sizes():
    heads = {"reward_head": (1, 11), "discount_head": (2, 12), "actor": (3, 13), "critic": (4, 14)}
    overrides = {name: {"layers": layers, "units": units} for name, (layers, units) in heads.items()}
    overrides["rssm"] = {"hidden": 7, "deter": 9, "stoch": 3, "discrete": 5}
    overrides["encoder"] = {"cnn_depth": 3, "mlp_layers": [5, 6], "cnn_keys": "left", "mlp_keys": "spe"}
    overrides["decoder"] = {"cnn_depth": 5, "mlp_layers": [8], "cnn_keys": "right", "mlp_keys": "place"}
    seen = spaces.Dict(left=IMAGE, right=IMAGE, speed=VECTOR, place=VECTOR)
    agent = eager(overrides, observation=seen)
    model, behavior = agent.world_model, agent.behaviors["task"]

    def widths(mlp):
        return [layer.kernel.shape[1] for layer in mlp.hidden]

    found = [widths(mlp) for mlp in (model.reward, model.discount, behavior.actor, behavior.critic)]
    assert found == [[units] * layers for layers, units in heads.values()]
    assert (model.size, model.rssm.core.gru.kernel.shape) == (3 * 5 + 9, (7 + 9, 3 * 9))
    assert [conv.bias.shape[0] for conv in model.encoder.image_nets[0].conv] == [3, 6, 12, 24]
    assert [conv.bias.shape[0] for conv in model.decoder.image_nets[0].conv] == [20, 10, 5, 1]
    assert (widths(model.encoder.mlp), widths(model.decoder.mlp)) == ([5, 6], [8])
    assert [[*part.images, *part.vectors] for part in (model.encoder, model.decoder)] == [
        ["left", "speed"],
        ["right", "place"],
    ]


def hidden_layers(value):
    """Every layer with an activation inside a module or a list."""
    if isinstance(value, Activated):
        return [value]
    children = value if isinstance(value, list) else vars(value).values() if isinstance(value, Module) else ()
    return [layer for child in children for layer in hidden_layers(child)]


@covers(LAYERS)
@pytest.mark.parametrize("part", ["rssm", "encoder", "decoder", "reward_head", "discount_head", "actor", "critic"])
def test_act_and_norm_reach_every_hidden_layer_of_their_network_and_no_other(part):
    agent = eager({part: {"act": "tanh", "norm": "layer"}}, observation=spaces.Dict(image=IMAGE, state=VECTOR))
    model, behavior = agent.world_model, agent.behaviors["task"]
    networks = {"rssm": model.rssm, "encoder": model.encoder, "decoder": model.decoder, "reward_head": model.reward}
    networks |= {"discount_head": model.discount, "actor": behavior.actor, "critic": behavior.critic}
    for name, network in networks.items():
        layers = [layer for layer in hidden_layers(network) if layer is not model.decoder.image_nets[0].conv[-1]]
        assert len(layers) == {"rssm": 3, "encoder": 5, "decoder": 4}.get(name, 1)
        for layer in layers:
            x = np.linspace(-3, 1, layer.bias.shape[0], dtype=np.float32)
            normalised = np.tanh((x - x.mean()) / np.sqrt(x.var() + 1e-3))
            expected = normalised if name == part else np.where(x > 0, x, np.expm1(x))
            np.testing.assert_allclose(layer.activate(tf.constant(x)), expected, atol=1e-5)


@covers("actor.dist actor.min_std")
@pytest.mark.parametrize("name", ["auto", "trunc_normal"])
def test_the_continuous_actor(name):
    actor = eager({"actor": {"dist": name, "min_std": 0.3}}, action=CONTINUOUS).behaviors["task"].actor
    normal = actor.distribution(tf.constant([[0.5, -1.0, 0.0, 0.0]])).continuous.each()
    found = [np.broadcast_to(value, (1, 2))[0] for value in (normal.loc, normal.scale, normal.low, normal.high)]
    np.testing.assert_allclose(found, [np.tanh([0.5, -1.0]), [1.3, 1.3], [-1, -1], [1, 1]], 1e-6)


@covers("clip_rewards")
@pytest.mark.parametrize(("name", "function"), [("identity", np.array), ("tanh", np.tanh), ("sign", np.sign)])
def test_clip_rewards(name, function):
    assert eager({"clip_rewards": name}).scale_reward([-3, 0.5]) == pytest.approx(function([-3, 0.5]))


@covers("loss_scales.kl loss_scales.reward loss_scales.discount kl.free")
def test_loss_scales_and_free_nats():
    agent = eager({"loss_scales": {"kl": 2, "reward": 3, "discount": 5, "state": 7}, "kl.free": 100})
    total, _, found = agent.world_model.loss(tensors(agent))
    expected = 2 * 100 + 3 * found["reward_loss"] + 5 * found["discount_loss"] + 7 * found["state_loss"]
    assert float(total) == pytest.approx(float(expected))


@covers("grad_heads kl.balance")
@pytest.mark.parametrize(("heads", "balance", "reaches"), [([], 1, False), (["reward"], 1, True), ([], 0.8, True)])
def test_what_trains_the_encoder(heads, balance, reaches):
    # In a window's only step, the prior cannot pass a gradient on to an earlier posterior.
    agent = eager({"grad_heads": heads, "kl.balance": balance})
    with agent.model_opt.tape() as tape:
        loss, _, _ = agent.world_model.loss({key: value[:, :1] for key, value in tensors(agent).items()})
    assert np.any(agent.model_opt.gradients(tape, loss).get("encoder.mlp.hidden.0.kernel", 0)) == reaches


@covers("pred_discount discount imag_horizon discount_lambda")
def test_imagination():
    agent = eager({"pred_discount": False, "discount": 0.5, "imag_horizon": 2, "discount_lambda": 0.25})
    trajectory = imagine(agent)
    assert np.array_equal(trajectory.discount, np.full((3, 4), 0.5))
    assert np.ptp(imagine(eager({})).discount[1]) > 0
    reward, value = trajectory.reward.numpy(), np.float32([[1], [2], [4]]).repeat(4, 1)
    second = reward[1] + 0.5 * 4
    expected = [reward[0] + 0.5 * (0.75 * 2 + 0.25 * second), second]
    np.testing.assert_allclose(agent.behaviors["task"].returns(trajectory, value), expected, 1e-5)


@covers("actor_grad actor_grad_mix actor_ent")
def test_actor_loss():
    agent = eager({"pred_discount": False, "discount": 1.0}, action=CONTINUOUS)
    trajectory, setup = imagine(agent), agent.behaviors["task"].setup
    value, returns = tf.ones((4, 4)), tf.fill((3, 4), 3.0)
    policy = agent.behaviors["task"].actor.distribution(trajectory.extras["stats"][1:-1])
    reinforce, entropy = 2 * np.mean(policy.log_prob(trajectory.action[1:-1])), np.mean(policy.entropy())
    for gradient, objective in {
        "auto": 3,
        "dynamics": 3,
        "reinforce": reinforce,
        "both": 0.9 + 0.7 * reinforce,
    }.items():
        config = agent.config.replace({"actor_grad": gradient, "actor_grad_mix": 0.3, "actor_ent": 0.5})
        loss, _ = ActorCritic(dataclasses.replace(setup, config=config)).actor_loss(trajectory, value, returns)
        assert float(loss) == pytest.approx(-objective - 0.5 * entropy, abs=1e-4)


@covers(OPTIMISERS)
def test_optimisers():
    settings = {
        name: {"opt": "adam", "lr": 0.01 * n, "eps": 1e-7 * n, "clip": 1e-4 * n, "wd": 0.1 * n}
        for n, name in enumerate(("model_opt", "actor_opt", "critic_opt"), 1)
    }
    agent = eager(settings)
    behavior = agent.behaviors["task"]
    parts = [(agent.world_model, agent.model_opt), (behavior.actor, behavior.actor_opt)]
    parts += [(behavior.critic, behavior.critic_opt)]
    before = [snapshot(module) for module, _ in parts]
    update_once(agent, random_batch(agent))
    for (module, optimizer), old, config in zip(parts, before, settings.values(), strict=True):
        gradients = {name: moment.numpy() / 0.1 for name, moment in optimizer.rule.first.items()}
        assert float(tf.linalg.global_norm(list(gradients.values()))) == pytest.approx(config["clip"], rel=1e-3)
        for name, gradient in gradients.items():
            step = config["lr"] * gradient / (np.abs(gradient) + config["eps"] / np.sqrt(0.001))
            np.testing.assert_allclose(module.weights()[name], (1 - config["wd"]) * old[name] - step, atol=1e-5)


@covers("slow_target_update slow_target_fraction")
def test_slow_target():
    agent = eager({"slow_target_update": 2, "slow_target_fraction": 0.25, "critic_opt.lr": 0.1})
    behavior, fast, slow = agent.behaviors["task"], [], []
    for _ in range(3):
        update_once(agent, random_batch(agent))
        fast.append(float(behavior.critic.output.bias[0]))
        slow.append(float(behavior.slow_critic.output.bias[0]))
    assert slow == pytest.approx([fast[0], fast[0], 0.75 * fast[0] + 0.25 * fast[2]])


@covers("expl_until")
def test_expl_until_counts_frames():
    agent = eager({"explore": "disagreement", "expl_until": 100, "action_repeat": 4})
    exploring = [agent.set_step(steps) or agent.policy_weights()[0] for steps in (24, 25)]
    assert exploring == [True, False]


@covers("precision jit")
def test_precision_and_jit():
    assert [eager({"precision": bits}).context.dtype for bits in (16, 32)] == [tf.float16, tf.float32]
    modes = [make_agent("debug", {"jit": jit}).compile(lambda: tf.executing_eagerly())() for jit in (False, True)]
    assert [bool(mode) for mode in modes] == [True, False]
