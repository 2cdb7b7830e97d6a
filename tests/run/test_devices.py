"""--devices N, on virtual CPUs."""

import numpy as np
import pytest
import tensorflow as tf

from dreamer import UserError, load_config, train_agent
from dreamer.behaviors.qrdqn import QrDqn
from dreamer.run.devices import SplitUpdate
from tests.helpers import CONTINUOUS, DISCRETE, changed, make_agent, metrics, snapshot

BATCH = 14  # No other size in these agents is a multiple of 7.
V3 = {"rssm.blocks": 2, "dataset": {"batch": BATCH, "length": 4}, "imag_horizon": 2}
V3 |= {f"{name}_opt": {"warmup": 0, "eps": 1e-5} for name in ("model", "actor", "critic")}


class SameForAllWindows:
    """Seeded noise that repeats along the batch's axis, so that a window gets the same numbers on any device."""

    def __init__(self, generator):
        self.state, self._generator = generator.state, generator

    def _draw(self, draw, shape):
        return tf.broadcast_to(draw(tf.where(tf.convert_to_tensor(shape) % 7 > 0, shape, 1)), shape)

    def uniform(self, shape):
        return self._draw(self._generator.uniform, shape)

    def normal(self, shape):
        return self._draw(self._generator.normal, shape)


def batches(agent):
    """Windows that differ in scale and in their endings, so that a statistic of half a batch is not that of all."""
    random = np.random.default_rng(1)
    while True:
        batch = {}
        for key, spec in agent.batch_signature().items():
            scale = np.linspace(0.2, 3, BATCH).reshape(-1, *[1] * (spec.shape.rank - 1))
            values = (
                scale * random.random(spec.shape) > 2 if spec.dtype == tf.bool else scale * random.random(spec.shape)
            )
            batch[key] = values.astype(spec.dtype.as_numpy_dtype)
        shape = batch["action"].shape
        batch["action"] = agent.spaces.action.random(random, shape[0] * shape[1]).reshape(shape)
        yield batch


def trained(presets, overrides, action, devices):
    overrides = {"dataset": {"batch": BATCH, "length": 5}, "envs": BATCH, "imag_horizon": 2, **overrides}
    agent = make_agent(presets, {**overrides, "devices": devices}, action=action)
    update = SplitUpdate(agent) if devices > 1 else agent.update
    for each in update.agents if devices > 1 else [agent]:
        each.context.noise.state.assign(agent.context.noise.state)
    for each in update.agents if devices > 1 else [agent]:
        each.context.noise = SameForAllWindows(each.context.noise)
    before = snapshot(agent)
    for _, batch in zip(range(10), batches(agent), strict=False):
        _, writes = update(batch)
    return before, snapshot(agent), writes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("presets", "overrides", "action"),
    [
        pytest.param("defaults debug", {"kl.free": 0.3, "vector_transform": "standardize"}, CONTINUOUS, id="V2"),
        pytest.param("gym dreamerv3 debug", V3 | {"actor_ent_target": 0.99}, DISCRETE, id="V3"),
        pytest.param(
            "gym r2dreamer debug qrdqn", V3 | {"qrdqn.n_step": 2, "replay_critic": 0.3}, DISCRETE, id="QR-DQN"
        ),
        pytest.param("gym real_mpo debug", {}, CONTINUOUS, id="MPO"),
        pytest.param("gym real_ppo debug", {}, CONTINUOUS, id="PPO"),
        pytest.param("gym real_ppo recurrent debug", {"on_policy.minibatches": 1}, DISCRETE, id="recurrent PPO"),
        pytest.param("gym real_apex debug", {"apex.n_step": 2}, DISCRETE, id="Ape-X"),
    ],
)
def test_two_devices_make_the_updates_of_one(presets, overrides, action):
    (before, one, writes), (_, two, split_writes) = (trained(presets, overrides, action, count) for count in (1, 2))
    assert sum(name.endswith("kernel") for name in changed(before, one)) > 3
    for name in one.keys() - {"noise.update"}:
        np.testing.assert_allclose(two[name], one[name], rtol=1e-5, atol=1e-5, err_msg=name)
    for key, values in writes.items():
        np.testing.assert_allclose(split_writes[key], values, atol=2e-3)  # States are stored in 16 bits.


@pytest.mark.slow
def test_a_run_on_two_devices_keeps_them_equal_and_resumes_on_one(tmp_path):
    settings = {"logdir": tmp_path, "eval_eps": 0, "lr_decay_to": 0.1, "train_every": 5}
    train_agent("CartPole-v1", "gym real_qrdqn debug", settings, devices=2)  # After 10 updates, it compares them.
    train_agent("CartPole-v1", "gym real_qrdqn debug", settings, devices=1, steps=250)
    assert [line["updates"] for line in metrics(tmp_path, "replay_steps")][-1] == 31


class Counting(QrDqn):
    def __init__(self, setup):
        super().__init__(setup)
        self.total = tf.Variable(0.0, trainable=False)

    def update(self, experience):
        self.total.assign_add(tf.reduce_sum(experience(None).reward))
        return super().update(experience)


def test_a_statistic_that_is_not_shared_is_named():
    with pytest.raises(UserError, match=r"behaviors\.task\.total differs between the devices"):
        trained("gym real_qrdqn debug", {"behavior": f"{__name__}:Counting"}, DISCRETE, 2)


def test_what_cannot_be_split_is_refused():
    with pytest.raises(UserError, match="trpo cannot be split"):
        SplitUpdate(make_agent("gym real_trpo debug", {"devices": 2, "envs": 2}))
    with pytest.raises(UserError, match="devices is 12, but there are 8"):
        SplitUpdate(make_agent("gym real_qrdqn debug", {"devices": 12, "dataset.batch": 12}))
    with pytest.raises(UserError, match=r"dataset\.batch \(20\) must be a multiple of devices"):
        load_config(["gym"], {"devices": 3})
