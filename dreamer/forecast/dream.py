"""An agent's simulator as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from dreamer.common.errors import UserError
from dreamer.common.shapes import MASK
from dreamer.envs.batches import decode_observations, encode_actions
from dreamer.envs.nesting import assembled, leaves
from dreamer.forecast.futures import Futures
from dreamer.forecast.starts import Starts


class DreamVectorEnv(VectorEnv):
    """An episode that has ended is reset by the next step, as in Gymnasium's own vector environments.

    If the model leaves some of the observation out, such as a text, the rest is given as a dict by key.
    """

    def __init__(self, agent: Any, starts: Starts, num_envs: int) -> None:
        self._spaces, self._futures, self._starts, self.num_envs = agent.spaces, Futures(agent), starts, num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self._first = {key: _without_gaps(starts.context[key]) for key in agent.simulator.keys}
        space, fields, mask = (
            self._spaces.observation_space,
            self._spaces.observation.fields,
            self._spaces.observation.mask,
        )
        paths = {key: fields[key].path for key in self._decoded(self._first) if key in fields}
        if mask and not mask.in_info:
            paths[MASK] = mask.path
        if set(paths.values()) != {path for path, _ in leaves(space)}:
            space = gymnasium.spaces.Dict({key: fields[key].space for key in paths if key in fields})
            paths = {key: (key,) for key in space}
        self._leaves = {key: (path, dict(leaves(space))[path]) for key, path in paths.items()}
        self.single_observation_space, self.single_action_space = space, self._spaces.action_space
        self.observation_space = batch_space(space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._state: Any = None
        self._origin, self._steps = np.zeros((2, num_envs), int)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._futures.seed(self.np_random)
        self._ended = np.ones(self.num_envs, bool)
        self._state = self._started()
        self._ended[:] = False
        return self._shown({key: first[self._origin] for key, first in self._first.items()})

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        actions = np.clip(encode_actions(self._spaces, actions, 1), -1, 1)
        if len(actions) != self.num_envs:
            raise UserError(f"step takes one action for each of {self.num_envs} environments, not {len(actions)}.")
        ahead, goes_on = self._starts.ahead(self._origin, self._steps), ~self._ended
        self._state, (observations, reward, continues) = self._futures.step(self._state, actions, ahead)
        self._steps += 1
        if self._ended.any():
            self._state = tf.nest.map_structure(self._restarted, self._started(), self._state)
            observations = {key: self._restarted(x[self._origin], observations[key]) for key, x in self._first.items()}
        terminated = goes_on & (self.np_random.random(self.num_envs) >= continues)
        truncated = self._steps >= self._starts.steps
        self._ended = terminated | truncated
        observations, info = self._shown(observations)
        reward = np.where(goes_on & self._spaces.reading.rewarded, reward, 0).astype(np.float64)
        return observations, reward, terminated, truncated, info

    def _started(self) -> Any:
        """Give the episodes that have ended new starts. Returns the state of all environments at theirs."""
        self._origin[self._ended] = self.np_random.integers(len(self._starts), size=self._ended.sum())
        self._steps[self._ended] = 0
        return self._futures.start(self._starts.context[self._origin])

    def _restarted(self, new: Any, old: Any) -> np.ndarray:
        return np.where(self._ended.reshape(-1, *[1] * (len(new.shape) - 1)), new, old)

    def _decoded(self, stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return decode_observations(self._spaces, stored)

    def _shown(self, stored: dict[str, np.ndarray]) -> tuple[Any, dict[str, Any]]:
        """The observations in their space, and the info, which holds any action mask."""
        decoded, everywhere = self._decoded(stored), np.ones(self.num_envs, bool)
        parts = {
            path: np.array(decoded[key], leaf.dtype).reshape(self.num_envs, *leaf.shape)
            for key, (path, leaf) in self._leaves.items()
        }
        mask = self._spaces.observation.mask
        name = mask.path[0] if mask and mask.in_info else MASK
        info = {name: decoded[MASK], f"_{name}": everywhere} if mask else {}
        return assembled(self.single_observation_space, parts), info


class DreamEnv(gymnasium.Env):
    """One such environment."""

    def __init__(self, agent: Any, starts: Starts) -> None:
        self._batch, self._codec = DreamVectorEnv(agent, starts, 1), agent.spaces.action
        self.observation_space, self.action_space = self._batch.single_observation_space, agent.spaces.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._batch.np_random = self.np_random
        return self._single(*self._batch.reset())

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = self._codec.entries(action)[None]
        observations, reward, terminated, truncated, infos = self._batch.step(actions)
        observation, info = self._single(observations, infos)
        return observation, float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def _single(self, observations: Any, infos: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        info = {name: value[0] for name, value in infos.items() if not name.startswith("_")}
        return next(iterate(self._batch.observation_space, observations)), info


def _without_gaps(context: np.ndarray) -> np.ndarray:
    """The last row [N, ...] of each context [N, C, ...]. A reading that it lacks is an earlier one, or their mean."""
    last = context[:, -1]
    if context.dtype.kind != "f" or not np.isnan(last).any():
        return last
    for earlier in (*context.swapaxes(0, 1)[::-1], np.ma.masked_invalid(context).mean((0, 1)).filled(0)):
        last = np.where(np.isnan(last), earlier, last)
    return last.astype(context.dtype)
