import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from dreamer import UserError, load_agent, load_config, train_agent
from dreamer.agents.model_free import stack_frames
from dreamer.backend.compiled import Compiled
from dreamer.storage import checkpoints
from tests.helpers import (
    CONTINUOUS,
    DISCRETE,
    IMAGE,
    VECTOR,
    changed,
    make_agent,
    metrics,
    random_batch,
    snapshot,
    stored_rows,
    update,
)

QUICK = {"eval_eps": 1, "log_keys_video": []}
KINDS = {"mpo": CONTINUOUS, "qrdqn": DISCRETE, "apex": DISCRETE, "ddpg": CONTINUOUS, "qtopt": CONTINUOUS}
KINDS |= {"a2c": DISCRETE, "ppo": CONTINUOUS, "trpo": DISCRETE}


def any_batch(agent):
    random = np.random.default_rng(0)
    batch = {key: random.uniform(0, 1, spec.shape) for key, spec in agent.batch_signature().items()}
    scaled = {"uint8": lambda x: 255 * x, "bool": lambda x: x < 0.1, "float32": lambda x: x}
    return {key: scaled[s.dtype.name](batch[key]).astype(s.dtype.name) for key, s in agent.batch_signature().items()}


def test_an_episode_starts_with_zeros_in_its_stack():
    frames = tf.constant([7, 8, 9, 1, 2, 3, 4], tf.uint8)[:, None, None]
    stacks = stack_frames(frames, frames[..., 0] == 1, 3)
    assert stacks.numpy()[:, 0].tolist() == [[7, 8, 9], [0, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 4]]


def test_acting_and_training_see_the_same_stacks():
    seen = spaces.Dict(image=spaces.Box(0, 255, (16, 16, 3), np.uint8), state=VECTOR)
    agent = make_agent("gym real_apex debug", {"frame_stack": 3, "jit": False}, seen)
    batch = any_batch(agent)
    rows = agent.stacked({key: tf.constant(value) for key, value in batch.items()})
    agent.scaling.adapt(rows)
    state, acted = None, []
    for t in range(batch["reward"].shape[1]):
        _, state, extras = agent.policy({key: batch[key][:, t] for key in ("image", "state", "is_first")}, state)
        acted.append(extras["q"])
    trained = agent.behaviors["task"].network(agent.trajectory(rows).observation)
    assert batch["is_first"].any()
    np.testing.assert_allclose(acted[2:], trained, rtol=1e-4, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_every_learner_moves_all_its_weights_on_pixels_in_float16_and_suits_xla(name):
    """One learner of each family is compiled by XLA. The others are lowered to its language, and run as graphs."""
    precision = "float32" if name == "trpo" else "float16"
    settings = {"precision": precision, "xla": True, "frame_stack": 2, "render_size": [16, 16]}
    agent = make_agent(f"atari real_{name} debug", settings, IMAGE, KINDS[name])
    if name not in ("qrdqn", "qtopt", "ppo"):
        assert "stablehlo.convolution" in agent.update.stablehlo()
        agent.update = Compiled(agent.plain_update, (agent.batch_signature(),))
    behavior, batch = agent.behaviors["task"], any_batch(agent)
    before = snapshot(behavior)
    found = [agent.update(batch)[0].numpy() for _ in range(8)]
    trained = {key for key in behavior.weights() if "target" not in key and "lagged" not in key}
    assert np.isfinite(found).all() and trained <= changed(before, snapshot(behavior))
    action, _, _ = agent.policy({key: batch[key][:, 0] for key in ("image", "is_first")}, None)
    assert all(KINDS[name].contains(agent.spaces.action.decode(row)) for row in action)


@pytest.mark.parametrize("name", ["apex", "qtopt", "ppo"])
def test_the_same_classes_run_in_imagination(name):
    agent = make_agent("gym debug", {"behavior": name, "jit": False}, action=KINDS[name])
    assert update(agent, random_batch(agent))[f"{name}_grad_norm"] > 0


@pytest.mark.parametrize("workers", ["inline", "process"])
def test_an_on_policy_update_sees_only_actions_of_its_own_policy(tmp_path, workers):
    settings = {"on_policy": {"epochs": 1, "minibatches": 1}, "learner.opt.lr": 0.05}
    train_agent("CartPole-v1", "gym real_ppo debug", QUICK | settings, envs=2, workers=workers, logdir=tmp_path)
    lines = metrics(tmp_path, "ppo_kl")
    assert lines[-1]["updates"] >= 10 and max(line["ppo_kl"] for line in lines) < 1e-7


@pytest.mark.slow
def test_a_prioritised_run_repeats_resumes_and_loads(tmp_path):
    def run(name, steps=200):
        train_agent("CartPole-v1", "gym real_apex debug", QUICK, frame_stack=2, steps=steps, logdir=tmp_path / name)
        return checkpoints.required(tmp_path / name).arrays

    assert not changed(run("a"), run("b"))
    assert run("a", 300)["behaviors.task.opt.steps"] == 21
    first, _ = stored_rows(tmp_path / "a").values()
    assert not first["extras/q"][:100].any() and first["extras/q"][120:][~first["is_first"][120:]].all()
    agent = load_agent(tmp_path / "a")
    action, state = agent.act(np.ones(4))
    assert agent.act(np.full(4, 2), state)[1].features.tolist() == [1] * 4 + [2] * 4
    with pytest.raises(UserError, match="model-free"):
        agent.imagine(state, [action])


@pytest.mark.parametrize(
    ("presets", "task", "settings", "message"),
    [
        ("real_ddpg", "CartPole-v1", {}, "ddpg cannot learn the discrete.*These can: real_mpo, real_qrdqn, real_apex"),
        ("real_qrdqn", "Pendulum-v1", {}, "These can: real_mpo, real_ddpg, real_qtopt"),
        ("model_free", "CartPole-v1", {}, "actor_critic needs a world model"),
        ("real_mpo", "CartPole-v1", {"behavior": "ppo"}, "current policy alone"),
        ("real_mpo gail", "CartPole-v1", {"demos": "tests/data"}, "gail cannot teach mpo"),
        ("real_mpo plan2explore", "CartPole-v1", {}, "needs a world model"),
        ("real_ppo", "CartPole-v1", {"workers": "ray"}, "older weights"),
        ("real_ppo", "CartPole-v1", {"episodes_from": "tests/data"}, "cannot learn from old episodes"),
        ("real_ppo", "CartPole-v1", {"init_from": "tests/data/run_format_1"}, "no world model to start from"),
        ("real_ppo", "CartPole-v1", {"demos": "tests/data"}, "demos is for the gail and airl presets"),
        ("airl", "CartPole-v1", {}, "airl needs --demos"),
        ("airl", "CartPole-v1", {"demos": "nowhere"}, "nowhere is not a folder"),
        ("airl", "Pendulum-v1", {"demos": "tests/data/run_format_1"}, r"npz does not fit this task: state has shape"),
        ("", "CartPole-v1", {"offline": True}, "offline needs --episodes_from"),
        ("", "CartPole-v1", {"frame_stack": 4}, "are for model-free presets"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(tmp_path, presets, task, settings, message):
    with pytest.raises(UserError, match=message):
        train_agent(task, f"gym {presets} debug", settings, logdir=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_setting_that_the_queue_overrules_is_pointed_out():
    with pytest.warns(UserWarning, match="prefill is 0 in this on-policy or offline run, not 5"):
        assert load_config(["gym", "real_ppo"], {"prefill": 5}).prefill == 0


def test_imitation_takes_ppo_unless_another_learner_is_named():
    stacks = ("defaults gym gail", "gym real_trpo airl", "gym airl real_trpo")
    assert [load_config(stack.split()).behavior for stack in stacks] == ["ppo", "trpo", "trpo"]
