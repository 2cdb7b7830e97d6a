"""The dm-control suite, from pixels or from state."""

import importlib.util
import os
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from dreamer.common.errors import UserError, suggest
from dreamer.envs.rendering import choose_gl, no_gl_advice


def _suite() -> ModuleType:
    if importlib.util.find_spec("dm_control") is None:
        raise UserError("dm-control is not installed. From Python 3.13 on, run: pip install --no-deps dm-control")
    choose_gl()
    try:
        from dm_control import suite
    except (ImportError, AttributeError) as error:  # PyOpenGL raises AttributeError for a missing library.
        raise UserError(f"MUJOCO_GL={os.environ.get('MUJOCO_GL')} failed ({error}). {no_gl_advice()}") from None
    return suite


def _tasks() -> dict[str, tuple[str, str]]:
    return {f"{domain}_{task}".lower(): (domain, task) for domain, task in _suite().ALL_TASKS}


def task_id(task: str) -> str:
    """The standard name for walker_walk, dmc_walker_walk, walker-walk or cup_catch."""
    name = task.lower().replace("-", "_").replace("/", "_").removeprefix("dmc_")
    name = f"ball_in_{name}" if name.startswith("cup_") else name
    if name not in _tasks():
        raise UserError(f"Unknown dm-control task {task}.{suggest(name, _tasks()) or ' Try walker_walk.'}")
    return name


class Control(gymnasium.Env):
    """Repeats actions itself, so that only the frames that the agent sees are rendered."""

    def __init__(
        self, task: str, seed: int, size: tuple[int, ...], repeat: int, camera: int, pixels: bool, shadow_size: int = 0
    ) -> None:
        domain, name = _tasks()[task]
        self._env = _suite().load(domain, name, task_kwargs={"random": seed})
        if shadow_size:
            self._env.physics.model.vis.quality.shadowsize = shadow_size
        self._camera = camera if camera >= 0 else 2 if domain == "quadruped" else 0
        self._size, self._repeat, self._pixels = size, repeat, pixels
        has_gl = os.environ.get("MUJOCO_GL") not in ("off", "disable")
        self.render_mode = "rgb_array" if has_gl else None
        if not has_gl and (pixels or task == "quadruped_escape"):  # That task uploads its terrain at reset.
            raise UserError(no_gl_advice())
        if pixels and self._camera >= (cameras := self._env.physics.model.ncam):
            raise UserError(f"dmc_camera is {self._camera}, but {task} has {cameras} cameras, counted from 0.")

        box, action = gymnasium.spaces.Box, self._env.action_spec()
        states = {key: box(-np.inf, np.inf, spec.shape) for key, spec in self._env.observation_spec().items()}
        self._keys = [key for key, space in states.items() if 0 not in space.shape]
        fields = {"image": box(0, 255, (*size, 3), np.uint8)} if pixels else {key: states[key] for key in self._keys}
        self.observation_space = gymnasium.spaces.Dict(dict(fields))
        # The lqr tasks declare bounds of 1e10 for unbounded actions. They get [-1, 1] instead.
        bounds = [np.broadcast_to(bound, action.shape) for bound in (action.minimum, action.maximum)]
        low, high = (np.where(np.abs(bound) < 1e9, bound, np.sign(bound)) for bound in bounds)
        self.action_space = box(low, high, dtype=np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        return self._observe(self._env.reset()), {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        reward = 0.0
        for _ in range(self._repeat):
            step = self._env.step(action)
            reward += step.reward
            if step.last():
                break
        terminal = step.discount == 0
        return self._observe(step), reward, terminal, step.last() and not terminal, {}

    def render(self) -> Any:
        return self._env.physics.render(160, 160, self._camera)

    def close(self) -> None:
        self._env.physics.free()

    def _observe(self, step: Any) -> dict[str, np.ndarray]:
        if self._pixels:
            return {"image": self._env.physics.render(*self._size, self._camera)}
        return {key: step.observation[key] for key in self._keys}
