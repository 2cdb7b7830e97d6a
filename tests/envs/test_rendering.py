"""Pictures on a machine without a screen."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box

from dreamer import UserError
from tests.envs.scripted import Scripted, opened, result
from tests.helpers import run_script

SCRIPT = """
import gc, os, sys
for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM", "SDL_VIDEODRIVER"):
    os.environ.pop(name, None)
import gymnasium as gym
import numpy as np
from dreamer import load_config
from dreamer.envs.suites import make_env

def make(task, factory=None, **overrides):
    return make_env(load_config(["gym"], {"task": task, **overrides}), 0, factory)

def wrapped():
    return gym.Wrapper(gym.make("InvertedPendulum-v5", render_mode="rgb_array", width=32, height=32))

if sys.argv[1] == "imported before":
    import mujoco
else:
    gray = {"type": "GrayscaleObservation", "observation_shape": (32, 32), "stack_size": 1, "weights": [0.3, 0.6, 0.1]}
    road = make("highway-fast-v0", env_kwargs={"config": {"observation": gray, "vehicles_count": 1}})
    assert np.ptp(road.reset()["image"]) and "MUJOCO_GL" not in os.environ

first, second = (make("x", wrapped) for _ in range(2))
frame = first.render()
assert np.ptp(frame) and np.array_equal(second.render(), frame)
import mujoco
with mujoco.Renderer(first.env.unwrapped.model, 32, 32) as renderer:
    renderer.update_scene(first.env.unwrapped.data)
    assert np.ptp(renderer.render())
second.close()
assert np.array_equal(first.render(), frame)
del second
gc.collect()
assert np.array_equal(first.render(), frame)
first.close()
"""


@pytest.mark.slow
@pytest.mark.parametrize("mujoco", ["imported by the task", "imported before"])
def test_pygame_and_any_mujoco_task_draw(tmp_path, mujoco):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = run_script(tmp_path / "script.py", mujoco)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_render_that_failed_is_not_called_again():
    env = opened(type("Blind", (Scripted,), {"render": lambda _: 1 / 0, "render_mode": "rgb_array"})())
    with pytest.raises(UserError, match="ZeroDivisionError"):
        env.render()
    assert env.render() is None


BLACK, STRIPES = np.zeros((8, 8, 1), np.uint8), np.eye(8, dtype=np.uint8)[..., None] * 200


@pytest.mark.parametrize(
    ("first", "later", "length", "actions", "named"),
    [
        (BLACK, BLACK, 0, 2, True),
        (STRIPES, STRIPES, 10, 2, True),
        (STRIPES, STRIPES, 0, 2, False),  # It may be the goal of this episode.
        (STRIPES, BLACK, 10, 2, False),  # A cue to remember.
        (STRIPES, STRIPES, 10, 1, False),
    ],
)
def test_frames_that_never_change_are_named(first, later, length, actions, named, recwarn):
    camera = gym.spaces.Dict(camera=Box(0, 255, BLACK.shape, np.uint8))
    env = opened(
        Scripted(camera, first={"camera": first}, results=[result({"camera": later})] * 150), time_limit=length
    )
    for step in range(150):
        if env.step(np.eye(2)[step % actions])["is_last"]:
            env.reset()
    assert ["camera has shown the same picture" in str(warning.message) for warning in recwarn] == [True] * named
