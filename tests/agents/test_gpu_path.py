"""What keeps a GPU busy. XLA and float16 are forced on, so these checks run on a CPU too."""

import re

import pytest
import tensorflow as tf
from tensorflow.python.framework.ops import EagerTensor

from dreamer import load_config, train_agent
from dreamer.agents.model_based import Dreamer
from dreamer.backend.device import select_device
from dreamer.run import loop
from dreamer.run.pipeline import Batches
from dreamer.run.saving import Saver
from tests.helpers import IMAGE, make_agent, metrics

pytestmark = [pytest.mark.gpu, pytest.mark.slow]
FORCED = {"xla": True, "precision": "float16"}
GPUS = tf.config.list_logical_devices("GPU")


@pytest.mark.skipif(not GPUS, reason="TensorFlow finds no GPU, so the other tests marked gpu use the CPU")
def test_a_gpu_gets_xla_and_16_bits_by_default():
    device = select_device(load_config(["atari"]))
    assert device.gpu and device.xla and device.precision in ("float16", "bfloat16")


@pytest.mark.parametrize(("precision", "kind"), [("float16", "xf16>"), ("bfloat16", "xbf16>")])
def test_the_update_is_one_program_that_never_calls_the_host(precision, kind):
    program = make_agent("atari debug", {"xla": True, "precision": precision}, IMAGE).update.stablehlo()
    assert "tensor<4x10x64x64x1xui8>" in re.search(r"@main\(.*", program)[0]
    assert not re.search(r"stablehlo\.(infeed|outfeed|send|recv|custom_call|case|if)\b", program)
    convolutions = re.findall(r"stablehlo\.convolution.*", program)
    assert len(convolutions) == 20 and all(line.count(kind) == 3 for line in convolutions)


@pytest.mark.parametrize("presets", ["defaults", "dreamerv3", "mpo", "qrdqn"])
def test_xla_knows_how_often_every_loop_runs(presets):
    """Otherwise a GPU waits for the host at each step of that loop."""
    agent = make_agent(f"{presets} debug", {"xla": True, "imag_horizon": 2, "qrdqn.n_step": 2})
    # Most of the time to compile goes into the optimisers, which have no loop. So only a few weights are trained.
    trained = r"posterior_logits\.bias|behaviors.*\.bias"
    agent.context.frozen |= {weight.ref() for name, weight in agent.weights().items() if not re.search(trained, name)}
    loops = re.findall(r".* while\(.*", agent.update.program("optimized_hlo"))
    assert any("while_grad" in loop for loop in loops)
    assert all('"known_trip_count":{"n":' in loop for loop in loops)


def test_between_logs_only_actions_leave_the_device_and_nothing_is_traced_again(tmp_path, monkeypatch):
    events, numpy, learn, act, next_batch = [], EagerTensor._numpy, Dreamer.learn, Dreamer.act, Batches.next

    def batch(self):
        found = next_batch(self)
        assert found["image"].dtype == tf.uint8 and ("GPU" in found["image"].backing_device) == bool(GPUS)
        events.append("update")
        return found

    monkeypatch.setattr(loop, "LOG_SECONDS", 1e9)
    monkeypatch.setattr(Saver, "save_if_due", lambda _: None)  # Like a log, a checkpoint has to read the device.
    monkeypatch.setattr(Batches, "next", batch)
    monkeypatch.setattr(EagerTensor, "_numpy", lambda self: events.append(tuple(self.shape)) or numpy(self))
    monkeypatch.setattr(Dreamer, "learn", lambda *arguments: events.append("trace") or learn(*arguments))
    monkeypatch.setattr(Dreamer, "act", lambda *arguments: events.append("trace") or act(*arguments))
    settings = {"steps": 320, "train_every": 2, "log_every": 1e6, "eval_every": 1e6, "eval_eps": 0}
    train_agent("Breakout", "atari debug", logdir=tmp_path, **settings, **FORCED)
    updates = [index for index, event in enumerate(events) if event == "update"]
    assert len(updates) > 100 and events.count("trace") == 2
    assert set(events[updates[3] : updates[-1]]) == {"update", (1, 4)}


def test_a_task_is_learned(tmp_path):
    settings = {"steps": 4000, "eval_every": 500, "eval_eps": 40, "log_keys_video": [], **FORCED}

    def solved(line):
        return line["agent_steps"] >= 1500 and line.get("eval_mean_return", 0) >= 8

    train_agent("tests.tasks:Lopsided", "gym", settings, logdir=tmp_path, callbacks=[solved])
    assert any(map(solved, metrics(tmp_path)))
