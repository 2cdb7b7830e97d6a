"""Compare a run's ONNX and LiteRT policies with the agent itself, along real episodes.

python scripts/check_export.py record RUN FOLDER    exports the policy, and notes the agent's states, noise and actions
python scripts/check_export.py replay RUN FOLDER    runs the files, in a Python that needs no TensorFlow

The task's observation is an array or a flat dict of them, and its action is one array or number, without a mask.
"""

import argparse
import contextlib
import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dreamer.api.export.formats import FORMATS
from dreamer.common.errors import exit_status
from dreamer.common.files import new_folder, read_arrays
from dreamer.envs.suites import make_env
from dreamer.storage.stored_config import read_config

TOLERANCE = 1e-4


def named(observation: Any) -> dict[str, np.ndarray]:
    if isinstance(observation, Mapping):
        return {f"observation_{key}": np.array(value) for key, value in observation.items()}
    return {"observation": np.array(observation)}


def play(run: Path, seed: int, policy: Callable[[Any], Any]) -> float:
    """The return of one episode."""
    with contextlib.closing(make_env(read_config(run), seed)) as rows:
        (observation, _), total, ended = rows.env.reset(seed=seed), 0.0, [False]
        while not any(ended):
            observation, reward, *ended, _ = rows.env.step(policy(observation))
            total += float(reward)
    return total


def record(run: Path, folder: Path, episodes: int) -> None:
    from dreamer import load_agent

    agent = load_agent(run, seed=0)
    with new_folder(folder) as partial:
        for form in FORMATS.values():
            agent.export(partial / f"policy{form.suffix}")
        for seed in range(episodes):
            recorder = Recorder(agent)
            total = play(run, seed, recorder)
            np.savez(partial / f"{seed}.npz", total=total, **recorder.steps)


class Recorder:
    """Acts by `agent.act`. A twin of the agent's generator repeats its draws, which gives each step's noise."""

    def __init__(self, agent: Any) -> None:
        import tensorflow as tf

        from dreamer.api.export.examples import random_episode

        self._agent, self._state, self.steps = agent, None, defaultdict[str, Any](list)
        self._twin = tf.random.Generator.from_state(agent._agent.noise["eval"].state.numpy(), "philox")
        self._draws = random_episode(agent._agent, "policy", 1)[0].draws

    def __call__(self, observation: Any) -> Any:
        action, after = self._agent.act(observation, self._state)
        step = named(observation) | {"action": action, "next_state": np.concatenate(after)}
        step["state"] = 0 * step["next_state"] if self._state is None else np.concatenate(self._state)
        for name, like in self._draws:
            drawn = getattr(self._twin, name.removeprefix("noise_"))(like.shape)
            step[name] = np.append(step.get(name, np.zeros(0, np.float32)), drawn)
        for name, value in step.items():
            self.steps[name].append(value)
        self._state = after
        return action


def replay(run: Path, folder: Path) -> None:
    episodes = {int(path.stem): read_arrays(path) for path in folder.glob("*.npz")}
    for form in FORMATS.values():
        policy, errors = form.load((folder / f"policy{form.suffix}").read_bytes()), list[float]()
        for steps in episodes.values():
            for time in range(len(steps["state"])):
                step = {name: values[time] for name, values in steps.items() if values.ndim}
                errors.append(max(np.abs(value - step[name]).max() for name, value in policy(step).items()))
        returns = [play(run, seed, _on_its_own(policy, steps)) for seed, steps in episodes.items()]
        figures = {
            "format": form.title,
            "tensorflow": "tensorflow" in sys.modules,
            "steps": len(errors),
            "share_within_tolerance": np.mean(np.array(errors) <= TOLERANCE),
            "median_error": float(np.median(errors)),
            "mean_return": np.mean(returns),
            "agent_mean_return": np.mean([steps["total"] for steps in episodes.values()]),
        }
        print(json.dumps(figures))


def _on_its_own(policy: Any, steps: Mapping[str, np.ndarray]) -> Callable[[Any], Any]:
    """The file as a policy that carries its own state, and takes only the noise from the recorded `steps`."""
    state, times = steps["state"][0], itertools.cycle(range(len(steps["state"])))

    def act(observation: Any) -> Any:
        nonlocal state
        time = next(times)
        noise = {name: values[time] for name, values in steps.items() if name.startswith("noise_")}
        outputs = policy(named(observation) | noise | {"state": state})
        state = outputs["next_state"]
        return outputs["action"][()]

    return act


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["record", "replay"])
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, default=10, help="to record; default: 10")
    options = parser.parse_args()
    if options.command == "record":
        record(options.run, options.folder, options.episodes)
    else:
        replay(options.run, options.folder)


if __name__ == "__main__":
    sys.exit(exit_status(main))
