"""An exported policy or model against the agent that it came from."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple, unflatten

from dreamer import TrainedAgent, UserError, load_agent
from dreamer.api.export.codecs import decode_action, encode_action, encode_field
from dreamer.cli import evaluate
from dreamer.envs.actions import ActionCodec
from dreamer.envs.reading import Reading
from dreamer.envs.spaces import Spaces
from tests.helpers import DATA, make_agent

RUNS = DATA / "release_1" / "runs"
ACTIONS = Dict(turn=Box(-2, 5, (2,)), gear=Discrete(3, start=-1), tools=Tuple([MultiBinary(2), Box(0, 9, (), int)]))

# It runs where the package cannot be imported.
ALONE = """
import sys
import numpy as np
import tensorflow as tf

sys.modules["dreamer"] = sys.modules["tensorflow_probability"] = None
for name in sys.argv[1:]:
    policy, actions = tf.saved_model.load(name), []
    state = policy.initial_state()
    for observation in np.load(f"{name}-observations.npy"):
        action, state = policy.act(observation, state)
        actions.append(action.numpy())
    np.save(f"{name}-actions.npy", actions)
"""


def assert_same(ours, theirs):
    for one, other in zip(tf.nest.flatten(ours), tf.nest.flatten(theirs), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


@pytest.mark.slow
def test_tensorflow_alone_gives_the_same_actions(tmp_path):
    expected = {}
    for name in ("pixels", "vectors", "apex"):
        assert evaluate.main([str(RUNS / name), "--export", str(tmp_path / name), "--seed", "3"]) == 0
        agent, state, expected[name] = load_agent(RUNS / name, seed=3), None, []
        observations = [unflatten(agent.observation_space, x) for x in np.load(RUNS / f"{name}.npz")["observations"]]
        np.save(tmp_path / f"{name}-observations.npy", observations)
        for observation in observations:
            action, state = agent.act(observation, state)
            expected[name].append(action)
    subprocess.run([sys.executable, "-I", "-c", ALONE, *expected], cwd=tmp_path, check=True)
    for name, actions in expected.items():
        np.testing.assert_allclose(np.load(tmp_path / f"{name}-actions.npy"), actions, atol=1e-4, err_msg=name)
    assert len(np.unique(expected["vectors"])) > 1


def test_nested_spaces_and_a_mask_go_through_act_and_the_serving_signature(tmp_path):
    camera, actions = Box(0, 255, (3, 128, 128), np.uint8), Dict(gear=Discrete(4), turn=Box(-2, 5, (2,)))
    observations = Dict(camera=camera, arm=Tuple([Discrete(3), Box(-1, 1, (2,))]), action_mask=MultiBinary(4))
    space = Dict({**observations, "mission": Text(5)}, seed=0)
    agent = TrainedAgent(make_agent(observation=space, action=actions), tmp_path)
    agent.export(tmp_path / "policy")
    policy, served = (tf.saved_model.load(tmp_path / "policy") for _ in range(2))
    state, carried = None, policy.initial_state()
    for step in range(6):
        seen = space.sample() | {"action_mask": np.roll(np.int8([1, 1, 0, 0]), step)}
        seen["mission"] = ["", "go", " go \tleft ", "a b c", "öffne die  rote Tür da", "x" * 40][step]
        expected, state = agent.act(seen, state)
        names = ("action_mask", "arm_0", "arm_1", "camera", "mission")
        flat = {f"observation_{name}": tf.constant(x) for name, x in zip(names, tf.nest.flatten(seen), strict=True)}
        mask = tf.constant(seen["action_mask"], tf.float32)
        outputs = served.signatures["serving_default"](**flat, state=carried, action_mask=mask)
        action, carried = policy.act(seen, carried, seen["action_mask"])
        assert_same(action, expected)
        assert_same([outputs["action_gear"], outputs["action_turn"], outputs["state"]], [expected, carried])
        assert_same(carried, np.concatenate(state))
    assert sum(weight.numpy().size for weight in policy.weights) < 1.1 * agent._agent.count()  # No optimiser's.


def test_keys_that_are_no_names_of_tensors_are_exported(tmp_path):
    space = Dict({key: Box(-1, 1, (2,)) for key in ("Arm speed", "Arm-speed", "größe", "0.5 (m/s)")}, seed=0)
    agent = TrainedAgent(make_agent(observation=space, action=Dict({"left wheel": Box(-1, 1, (1,))})), tmp_path)
    agent.export(tmp_path / "policy")
    policy, served = (tf.saved_model.load(tmp_path / "policy") for _ in range(2))
    seen, state, serve = space.sample(), policy.initial_state(), served.signatures["serving_default"]
    expected = agent.act(seen)[0]
    assert_same(policy.act(seen, state)[0], expected)
    names = {
        "Arm speed": "Arm_20speed",
        "Arm-speed": "Arm_2dspeed",
        "größe": "gr_f6_dfe",
        "0.5 (m/s)": "0_2e5_20_28m_s_29",
    }
    flat = {f"observation_{names[key]}": tf.constant(value) for key, value in seen.items()}
    assert_same(serve(**flat, state=state)["action_left_20wheel"], expected["left wheel"])


@pytest.mark.parametrize(
    ("space", "kind", "tolerance"),
    [
        (Box(0, 255, (128, 128, 3), np.uint8), "auto", 0),
        (Box(0, 255, (210, 160, 3), np.uint8), "auto", 1),
        (Box(0, 255, (4, 96, 96, 3), np.uint8), "auto", 1),
        (Box(0, 255, (5, 84, 84), np.uint8), "stacked_pixels", 1),
        (Box(0, 255, (20, 100), np.uint8), "auto", 1),  # It is enlarged in height, to match the other camera.
        (Box(0, 1, (3, 40, 40)), "auto", 0),
        (Box(-5, 5, (80, 70, 2)), "map", 1e-5),
        (Box(2, 7, (2, 5, 5), int), "ids", 0),
        (MultiBinary((10, 10, 4)), "auto", 0),
        (MultiDiscrete([3, 2, 4], start=[1, 0, -2]), "auto", 0),
        (Discrete(4, start=2), "auto", 0),
        (Box(-1, 1, (2, 3), np.float64), "auto", 0),
    ],
)
def test_observations_are_encoded_as_in_training(space, kind, tolerance):
    both = Dict(x=space, other=Box(0, 255, (40, 40, 3), np.uint8), seed=0)
    field = Spaces(both, Discrete(2), (64, 64), Reading(observation_kinds={"x": kind})).observation.fields["x"]
    observation = both.sample()
    ours, theirs = encode_field(field, {"x": tf.constant(observation["x"])}).numpy(), field.encode(observation)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    difference = np.abs(ours.astype(float) - theirs)
    assert difference.max() <= tolerance and difference.mean() < 0.2


@pytest.mark.parametrize("parts", ["separate", "joint"])
@pytest.mark.parametrize("space", [ACTIONS, Discrete(3, start=2), Box(-1, 3, (2, 2)), MultiDiscrete([3, 2])])
def test_actions_are_decoded_and_encoded_as_in_training(space, parts):
    codec = ActionCodec(space, parts)
    for action in codec.random(np.random.default_rng(0), 5):
        assert_same(decode_action(codec, tf.constant(action)), codec.decode(action))
        assert_same(encode_action(codec, codec.decode(action)), codec.encode(codec.decode(action)))


def test_a_folder_with_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    agent = load_agent(RUNS / "ppo")
    for place in (tmp_path, tmp_path / "notes.txt", tmp_path / "notes.txt" / "policy"):
        with pytest.raises(UserError, match=r"not an empty folder|Cannot write"):
            agent.export(place)
    assert evaluate.main([str(RUNS / "ppo"), "--export", str(tmp_path / "new"), "--json"]) == 2
    assert "plays no episodes" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
