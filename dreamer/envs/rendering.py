"""Getting pictures from environments, also on a machine without a screen."""

import ctypes.util
import functools
import importlib
import os
import subprocess
import sys
import warnings
from typing import Any

import gymnasium
import numpy as np

from dreamer.backend import nvidia
from dreamer.common.errors import UserError
from dreamer.envs.failures import guarded

EGL_PROBE = "import mujoco; mujoco.GLContext(1, 1).make_current()"
EGL_REMEDY = "Install it with: sudo apt-get install libegl1 libopengl0, and NVIDIA's graphics driver."


def picture(env: gymnasium.Env) -> np.ndarray:
    """What the env draws, as uint8."""
    frame = np.array(guarded("in render()", env.render))
    if frame.ndim not in (2, 3) or frame.dtype.kind not in "biuf":
        raise UserError("The environment's render() must return a picture [H, W, 3] in the mode rgb_array.")
    if frame.dtype.kind in "fb" and frame.max() <= 1:
        frame = frame * 255
    return frame if frame.dtype == np.uint8 else np.clip(frame, 0, 255).astype(np.uint8)


def observe_frames(env: gymnasium.Env) -> gymnasium.Env:
    """Replace the observation by what render() draws."""
    if env.render_mode != "rgb_array":
        raise UserError("gym_pixels needs an env whose render_mode is 'rgb_array', listed in metadata['render_modes'].")
    guarded("in reset()", env.reset)
    space = gymnasium.spaces.Box(0, 255, picture(env).shape, np.uint8)
    return gymnasium.wrappers.TransformObservation(env, lambda _: picture(env), space)


class _BeforeMujoco:
    """An import hook, since any task may turn out to use MuJoCo, and the others should not wait for a test of EGL."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in ("mujoco", "dm_control"):
            choose_gl()


def prepare_rendering() -> None:
    """Call this before a task's code is imported. Variables that the user has set stay."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # Otherwise pygame complains.
        os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")  # Under "dummy", some viewers draw nothing.
    if _BeforeMujoco not in sys.meta_path:
        sys.meta_path.insert(0, _BeforeMujoco)
    if sys.modules.get("mujoco") and not os.environ.get("MUJOCO_GL"):  # The user's program has imported it already.
        choose_gl()
        for name in [name for name in sys.modules if name.startswith("mujoco.") and name.endswith(".gl_context")]:
            importlib.reload(sys.modules[name])


def separate_viewers() -> None:
    """Call this once an env is made. Gymnasium's MuJoCo viewers use whichever OpenGL context is current.

    So closing one environment, as `agent.evaluate` does, would leave the others in its process with broken frames.
    """
    if module := sys.modules.get("gymnasium.envs.mujoco.mujoco_rendering"):
        _keep_to_own_context(module.OffScreenViewer)


@functools.cache
def _keep_to_own_context(viewer: Any) -> None:
    plain_render, plain_close = viewer.render, viewer.close

    def render(self: Any, *arguments: Any, **keywords: Any) -> Any:
        self.make_context_current()
        return plain_render(self, *arguments, **keywords)

    def close(self: Any) -> None:
        self.make_context_current()
        self.con.free()
        plain_close(self)

    viewer.render, viewer.close = render, close


def choose_gl() -> None:
    """EGL on an NVIDIA card where it works, and else software. Workers inherit the choice.

    MuJoCo reads it once, at import, and tries no other.
    """
    if os.environ.get("MUJOCO_GL") or sys.platform != "linux":
        return
    if nvidia.CONTROL_DEVICE.exists() and (egl := _working_egl()):
        os.environ.update(egl)
    elif ctypes.util.find_library("OSMesa"):
        os.environ["MUJOCO_GL"] = "osmesa"
        os.environ["DISABLE_RENDER_THREAD_OFFLOADING"] = "1"  # Avoids a traceback at exit.
    else:
        os.environ["MUJOCO_GL"] = "glfw" if os.environ.get("DISPLAY") else "off"


def no_gl_advice() -> str:
    if os.environ.get("MUJOCO_GL") == "egl":
        return f"EGL does not work here. {EGL_REMEDY} Or unset MUJOCO_GL."
    return "This task needs OpenGL and none works here. Install it with: sudo apt-get install libosmesa6"


def _working_egl() -> dict[str, str] | None:
    """The variables under which a subprocess could render. EGL itself ignores CUDA_VISIBLE_DEVICES."""
    choices = [{"MUJOCO_GL": "egl"}]
    if "MUJOCO_EGL_DEVICE_ID" not in os.environ and (index := nvidia.chosen_index()):
        choices.insert(0, {"MUJOCO_GL": "egl", "MUJOCO_EGL_DEVICE_ID": str(index)})
    for choice in choices:
        probe = subprocess.run(
            [sys.executable, "-c", EGL_PROBE], env=os.environ | choice, capture_output=True, text=True
        )
        if not probe.returncode:
            return choice
    errors = [line for line in probe.stderr.splitlines() if "Error: " in line and not line.startswith(" ")]
    cause = errors[0] if errors else f"status {probe.returncode}"
    warnings.warn(f"EGL failed ({cause}), so the GPU does not render. {EGL_REMEDY}", stacklevel=3)
    return None
