"""ONNX and LiteRT files against the agent that they came from. Each export also checks itself on random inputs."""

import json
import re
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.special
import tensorflow as tf
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Text, Tuple

from dreamer import Dataset, TrainedAgent, UserError, load_agent, train_agent
from dreamer.api.export import lowering, portable
from dreamer.api.export.examples import random_episode
from dreamer.api.export.formats import FORMATS
from dreamer.cli import evaluate
from tests.helpers import CONTINUOUS, DATA, ROOT, changed, make_agent, run_script, snapshot

RUNS = DATA / "release_2" / "runs"
SCRIPT = ROOT / "scripts" / "check_export.py"


@pytest.fixture(autouse=True)
def short_checks(monkeypatch):
    monkeypatch.setattr(portable, "CHECKED_STEPS", 8)


def load(path):
    return next(form for form in FORMATS.values() if form.suffix == path.suffix).load(path.read_bytes())


def far_agent(folder, middle, spread):
    """It has been trained on float64 readings around `middle`, and on a constant."""
    agent = make_agent("gym real_ppo debug", observation=Box(-np.inf, np.inf, (2,), np.float64), action=CONTINUOUS)
    agent.scaling.adapt({"state": tf.constant(np.random.default_rng(0).normal([21.3, middle], [0, spread], (99, 2)))})
    return TrainedAgent(agent, folder)


@pytest.mark.slow
def test_runtimes_without_tensorflow_repeat_real_episodes(tmp_path, monkeypatch):
    arguments = [str(RUNS / "vectors"), str(tmp_path / "check")]
    monkeypatch.setattr(sys, "argv", [str(SCRIPT), "record", *arguments, "--episodes", "1"])
    runpy.run_path(str(SCRIPT))["main"]()
    replayed = run_script(SCRIPT, "replay", *arguments)
    lines = [json.loads(line) for line in replayed.stdout.splitlines()]
    assert [(line["format"], line["tensorflow"]) for line in lines] == [("ONNX", False), ("LiteRT", False)], replayed
    for line in lines:
        assert line["steps"] > 10 and line["share_within_tolerance"] >= 0.99
        assert line["mean_return"] == pytest.approx(line["agent_mean_return"], rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("presets", "overrides", "action"),
    [
        ("gym debug", {"actor.dist": "trunc_normal", "actor.eval_sample": "all", "rssm.discrete": 0}, CONTINUOUS),
        ("gym qrdqn debug", {"precision": "bfloat16"}, Discrete(3, start=1)),
        ("gym real_mpo debug", {"frame_stack": 2}, Box(0, 500, (2, 1))),
        ("gym real_qtopt debug", {}, CONTINUOUS),
        ("gym real_ppo recurrent debug", {}, Discrete(3)),
    ],
)
def test_learners_convert_and_are_left_as_they_were(tmp_path, presets, overrides, action):
    agent = make_agent(presets, {"rssm.modes": 1, **overrides} if "real" not in presets else overrides, action=action)
    before = snapshot(agent), vars(agent.context.arithmetic).copy()
    for name in ("policy.onnx", "policy.tflite"):
        assert TrainedAgent(agent, tmp_path).export(tmp_path / name) == [tmp_path / name]
    assert changed(before[0], snapshot(agent)) <= {"behaviors.task._value_noise"}  # It only serves logged values.
    assert before[1] == vars(agent.context.arithmetic)


@pytest.mark.slow
@pytest.mark.parametrize("run", ["v2", "v3", "images"])
def test_image_policies_convert(tmp_path, run):
    for name in ("policy.onnx", "policy.tflite"):
        assert evaluate.main([str(RUNS / run), "--export", str(tmp_path / name)]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_nested_spaces_and_a_mask_give_the_agents_actions(tmp_path, suffix):
    arm = Tuple([Discrete(3, start=-1), Box(-1, 1, (2,), np.float64)])
    space = Dict({"camera": Box(0, 255, (3, 128, 128), np.uint8), "Arm x": arm, "action_mask": MultiBinary(4)}, seed=0)
    actions = Dict(gear=Discrete(4, start=1), turn=Box(-2, 5, (2,)))
    agent = TrainedAgent(make_agent("gym real_ppo debug", observation=space, action=actions), tmp_path)
    policy, state = load(*agent.export(tmp_path / f"policy{suffix}")), None
    for step in range(4):
        seen = space.sample() | {"action_mask": np.roll(np.int8([1, 0, 0, 0]), step)}
        expected, after = agent.act(seen, state)
        inputs = {f"observation_Arm_20x_{index}": value for index, value in enumerate(seen["Arm x"])}
        inputs |= {"observation_camera": seen["camera"], "action_mask": np.float32(seen["action_mask"])}
        inputs["state"] = np.concatenate(state) if state else 0 * np.concatenate(after)
        outputs, state = policy(inputs | {"noise_uniform": np.zeros(4, np.float32)}), after
        assert outputs["action_gear"] == expected["gear"] == step + 1
        np.testing.assert_allclose(outputs["action_turn"], expected["turn"], atol=1e-4)
        np.testing.assert_allclose(outputs["next_state"], np.concatenate(after), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "middle"), [("policy.onnx", 1e9), ("policy.tflite", 300.0)])
def test_float64_readings_keep_their_digits(tmp_path, name, middle):
    agent = far_agent(tmp_path, middle, 1.0)
    policy, readings = load(*agent.export(tmp_path / name)), np.array([[21.3, middle - 0.7], [21.3, middle + 0.6]])
    expected, zeros = [agent.act(each)[0] for each in readings], 0 * np.concatenate(agent.act(readings[0])[1])
    actions = [policy({"observation": each, "state": zeros})["action"] for each in readings]
    np.testing.assert_allclose(actions, expected, atol=1e-3 * np.ptp(expected, axis=0).max())


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    """The level follows the pump and the rain, which is known ahead. Some levels were not read."""
    random = np.random.default_rng(0)
    pump, rain, mode = random.uniform(10, 20, 600), random.normal(size=600), random.choice(["day", "night"], 600)
    level = np.where(random.random(600) < 0.1, np.nan, 300 + np.roll(pump, 1) + 3 * rain + random.normal(size=600))
    frame = pd.DataFrame({"level": level, "rain": rain, "mode": mode, "pump": pump, "gain": -pump})
    dataset = Dataset.from_frame(frame, ["level", "mode"], "pump", "gain", known_ahead="rain")
    return train_agent(dataset, "gym debug", logdir=tmp_path_factory.mktemp("plant"), steps=600, xla="false")


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_the_model_of_a_table_draws_the_agents_forecasts(plant, tmp_path, name):
    written = plant.export(tmp_path / "out", name)
    assert [path.stem for path in written] == ["policy", "observe", "predict"]
    observe, predict = map(load, written[1:])
    readings, modes, pumps = np.array([[314, 0.5], [np.nan, -1], [318, 1]]), [0, 1, 1], np.array([[12.0], [19], [11]])
    given = {"state": readings[None], "mode": [modes]}
    expected = plant.forecast(given, pumps[None], 2000, known_ahead={"rain": [[2.0]]})
    like = {step: random_episode(plant._agent, step, 1)[0].inputs for step in ("observe", "predict")}
    first, steps, random = like["observe"], [], np.random.default_rng(0)

    def inputs(step, action, state):
        draws = {"noise_uniform": random.random, "noise_normal": random.standard_normal}
        noise = {key: draw(like[step][key].shape, np.float32) for key, draw in draws.items() if key in like[step]}
        return noise | {"action": action.astype(plant.action_space.dtype), "state": state}

    for _ in range(300):
        state = first["state"]
        for reading, mode, pump in zip(readings, modes, np.roll(pumps, 1), strict=True):
            seen = {"observation_state": reading.astype(first["observation_state"].dtype), "observation_mode": mode}
            state = observe(inputs("observe", pump, state) | seen)["next_state"]
        ahead = np.array([0, 2], first["observation_state"].dtype)  # The level is not known ahead, so its 0 is ignored.
        steps.append(predict(inputs("predict", pumps[-1], state) | {"ahead_state": ahead}))
    forecasts = {f"observation_{key}": x for key, x in expected.observations.items()} | {"reward": expected.rewards}
    for key, ours in forecasts.items():
        ours, theirs = ours[:, 0, 0], np.array([step[key] for step in steps])
        assert np.all(np.abs(theirs.mean(0) - ours.mean(0)) <= 0.25 * ours.std(0) + 1e-4), key
        np.testing.assert_allclose(theirs.std(0), ours.std(0), rtol=0.25, atol=1e-4, err_msg=key)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model predicts rewards after clip_rewards")
def test_the_latent_model_of_a_planner_or_of_images_converts(tmp_path):
    for run, name in (("planner", "onnx"), ("images", "litert")):
        assert evaluate.main([str(RUNS / run), "--export", str(tmp_path / run), "--format", name, "--model_only"]) == 0
        assert {path.stem for path in (tmp_path / run).iterdir()} == {"observe", "predict"}


@pytest.mark.slow
def test_the_programs_of_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text, name in re.findall(r"```python\n(# (\S+)\n.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL):
        (tmp_path / name).write_text(text)
    for path, program in (("policy", "deploy.py"), ("policy.onnx", "control.py")):
        assert evaluate.main([str(RUNS / "vectors"), "--export", path]) == 0
        assert runpy.run_path(program)["truncated"]


def test_a_wrong_conversion_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(lowering.SUBSTITUTES, "Tanh", tf.sigmoid)
    with pytest.raises(UserError, match=r"nothing was written: .* differs from the agent's in \d+ of 8 steps"):
        load_agent(RUNS / "ddpg").export(tmp_path / "out", "litert")
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_exported_is_refused(tmp_path, monkeypatch):
    def agent(**spaces):
        return TrainedAgent(make_agent("gym real_ppo debug", **spaces), tmp_path)

    (tmp_path / "mine.onnx").write_text("mine")
    plain, looping = agent(), agent()
    looping._agent.scaling["state"] = lambda x: tf.map_fn(tf.tanh, x)
    looping._agent.scaling["state"].invert = tf.identity
    for exported, arguments, message in [
        (load_agent(RUNS / "planner"), ["a.onnx"], "a planner cannot be exported"),
        (agent(observation=Dict(x=CONTINUOUS, mission=Text(5))), ["a.onnx"], "mission is text"),
        (agent(observation=Dict(a=Dict(b=CONTINUOUS), a_b=CONTINUOUS)), ["a.onnx"], "named observation_a_b"),
        (far_agent(tmp_path, 1e9, 1.0), ["a.tflite"], r"Entry 1 of observation state reads 1e\+09 .* Export to ONNX"),
        (looping, ["a.onnx"], "cannot hold loops"),
        (plain, ["mine.onnx"], "exists"),
        (plain, ["missing/a.onnx"], "Cannot write"),
        (plain, ["a.onnx", "litert"], "but the format is litert"),
        (plain, ["a", "torch"], "and not torch"),
    ]:
        with pytest.raises(UserError, match=message):
            exported.export(tmp_path / arguments[0], *arguments[1:])
    monkeypatch.setattr(lowering, "memory_limit", lambda: 1000)
    with pytest.raises(UserError, match="limit on this machine"):
        plain.export(tmp_path / "a.onnx")
    with pytest.raises(UserError, match="model-free"):
        plain.export(tmp_path / "a", "onnx", model_only=True)
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    with pytest.raises(UserError, match=r"needs tf2onnx.*pip install '\.\[onnx\]'"):
        plain.export(tmp_path / "a.onnx")
    assert evaluate.main([str(RUNS / "ddpg"), "--format", "onnx"]) == 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("mine.onnx", "mine")]


def test_substitutes_have_the_precision_of_float32():
    x, p = np.linspace(-6, 6, 999, dtype=np.float32), scipy.special.expit(np.linspace(-13, 13, 999, dtype=np.float32))
    np.testing.assert_allclose(lowering.erfc(tf.constant(x)), scipy.special.erfc(np.float64(x)), rtol=1e-5)
    np.testing.assert_allclose(lowering.ndtri(tf.constant(p)), scipy.special.ndtri(np.float64(p)), atol=2e-6)
