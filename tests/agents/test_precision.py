import numpy as np
import pytest
import tensorflow as tf

from dreamer import UserError
from dreamer.backend.device import choose_precision, select_device
from dreamer.envs.suites import make_env
from dreamer.nets import Optimizer, distributions
from dreamer.rollout.workers import step_and_reset
from tests.helpers import CONTINUOUS, DISCRETE, IMAGE, make_agent, random_batch, update

SIZES = {
    "dataset": {"batch": 16, "length": 16},
    "rssm": {"hidden": 32, "deter": 32, "stoch": 8, "discrete": 8},
    "encoder.cnn_depth": 4,
    "decoder.cnn_depth": 4,
}


def test_auto_precision():
    assert choose_precision("auto", (7, 0), False) == "float16"
    assert choose_precision("auto", (9, 0), False) == "bfloat16"
    assert choose_precision("auto", None, True) == "bfloat16"
    assert choose_precision("auto", None, False) == "float32"
    assert choose_precision("float16", None, True) == "float16"


def gradients(precision, action, monkeypatch):
    agent = make_agent("atari debug", {**SIZES, "precision": precision, "task": "ms_pacman"}, IMAGE, action)
    # Rounding the weights alone moves a gradient that nearly cancels, as the reward's bias does, by 4%.
    for weight in agent.weights().values():
        weight.assign(tf.cast(tf.cast(weight, tf.bfloat16), tf.float32))
    batch, env = random_batch(agent), make_env(agent.config, 0)
    env.reset()
    frames = [step_and_reset(env, np.eye(9)[step // 7 % 9])[0]["image"] for step in range(256)]
    batch["image"] = np.reshape(frames, batch["image"].shape)
    found = {}

    def keep(optimizer, values):
        found.update({f"{optimizer.name}.{name}": value for name, value in values.items()})
        return {}

    def learn(batch):
        agent.learn(batch)
        return dict(found)

    monkeypatch.setattr(Optimizer, "apply", keep)
    # The same classes in every precision: they follow the noise alone.
    monkeypatch.setattr(distributions, "pick_class", lambda probs, u: tf.cast(u * probs.shape[-1], tf.int32))
    result = tf.function(learn, jit_compile=select_device(agent.config).xla, autograph=False)(batch)
    assert len(result) == len(agent.weights()) - len(agent.behaviors["task"].slow_critic.weights())
    return {name: value.numpy().ravel().astype(float) for name, value in result.items()}


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("action", [DISCRETE, CONTINUOUS], ids=["reinforce", "dynamics"])
def test_every_low_precision_gradient_agrees_with_float32_on_256_frames(action, monkeypatch):
    exact = gradients("float32", action, monkeypatch)
    for precision in ("bfloat16", "float16"):
        for name, low in gradients(precision, action, monkeypatch).items():
            norms = np.linalg.norm(low), np.linalg.norm(exact[name])
            assert low @ exact[name] / np.prod(norms) >= 0.99, (precision, name)
            assert norms[0] == pytest.approx(norms[1], rel=0.05), (precision, name)


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("presets", "action"),
    [("", DISCRETE), ("mpo plan2explore", CONTINUOUS), ("qrdqn robust", DISCRETE)],
    ids=["actor_critic", "mpo", "qrdqn"],
)
def test_float16_under_xla_learns_with_rewards_of_1000(presets, action):
    overrides = {"precision": "float16", "xla": True, "clip_rewards": "identity", "model_opt.lr": 3e-3}
    agent = make_agent(f"atari debug {presets}", overrides, IMAGE, action)
    batch = random_batch(agent)
    observation = {"image": batch["image"][:, 0], "is_first": batch["is_first"][:, 0]}
    assert len({agent.policy(observation, None)[1][0].numpy().tobytes() for _ in range(20)}) > 10
    batch["reward"][:], batch["image"][:] = 1000, 40
    history = [update(agent, batch) for _ in range(30)]
    assert all(np.isfinite(list(metrics.values())).all() for metrics in history)
    assert history[-1]["image_error"] < 0.9 * history[0]["image_error"]
    assert agent.update.trace().function_def.attr["_XlaMustCompile"].b


def test_many_bad_steps_in_a_row_stop_with_a_message():
    agent = make_agent("debug")
    batch = random_batch(agent)
    batch["state"][:] = np.nan
    for _ in range(49):
        agent.update(batch)
    agent.check_gradients()
    assert update(agent, batch)["model_skipped"] == 50
    with pytest.raises(UserError, match=r"last 50 updates of model_opt.*float32"):
        agent.check_gradients()
