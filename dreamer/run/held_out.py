"""What a run on data makes of its held-out episodes, and the return that it expects in the end."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.data.dataset import Dataset
from dreamer.forecast.expectation import Expectation, expectation
from dreamer.forecast.futures import Futures
from dreamer.forecast.windows import as_arrays, some_of, window_starts, windows_at
from dreamer.run.build import build_agent
from dreamer.storage import checkpoints, weights
from dreamer.world_model.simulator import LatentSimulator

CONTEXT, HORIZON, SAMPLES = 8, 16, 8  # Short episodes get shorter windows in the same proportion.
MIN_WINDOWS, MAX_WINDOWS, MAX_BYTES = 4, 128, 2e6
CALIBRATE_EVERY, CALIBRATION_ROWS = 100, 5000  # The first is in updates.


class HeldOut:
    """Fixed windows and fixed noise, so that two scores differ only by the weights."""

    def __init__(self, agent: Any, dataset: Dataset) -> None:
        self._agent, spaces, usual = agent, agent.spaces, int(np.median(dataset.lengths)) + 1
        length = min(CONTEXT + HORIZON, usual)
        count = np.clip(MAX_BYTES / (length * spaces.row_type().itemsize), MIN_WINDOWS, MAX_WINDOWS)
        windows = windows_at(dataset, spaces, some_of(window_starts(dataset, length), count), length)
        self._context, self._truth = np.split(windows, [max(1, length * CONTEXT // (CONTEXT + HORIZON))], 1)
        self._latent = Futures(agent, LatentSimulator(agent.world_model))
        if agent.forecaster:
            length, self._futures = min(agent.config.dataset.length, usual), Futures(agent)
            starts = some_of(window_starts(dataset, length)[:: length - 1], CALIBRATION_ROWS / length)
            self._batch = as_arrays(windows_at(dataset, spaces, starts, length))
            signature = {key: tf.TensorSpec(value.shape, value.dtype) for key, value in self._batch.items()}
            self._one_step_errors = agent.compile(agent.forecaster.errors, signature)

    def calibrate(self, updates: int = 0) -> None:
        """Have the forecaster keep its best weights, if that is due. It can learn a few rows by heart in seconds."""
        if self._agent.forecaster and not updates % CALIBRATE_EVERY:
            self._agent.forecaster.calibrate(self._one_step_errors(self._batch))

    def errors(self) -> dict[str, float]:
        """The error of the mean forecast for each key, and as `held_out_error` the mean over all signals.

        It is the root mean square in the signal's standard deviations, so always forecasting its mean gives 1.
        The policy relies on the latent state, so with a forecaster, the error is the mean of both theirs.
        """
        rewards = self._truth["reward"]
        clipped = np.where(np.isnan(rewards), np.nan, self._agent.reward_scaling.clip(rewards))
        parts = {"latent": self._errors(self._latent, clipped)}
        if self._agent.forecaster:
            self.calibrate()
            parts["forecaster"] = self._errors(self._futures, rewards)
        if not (first := parts["latent"]):
            return {}
        errors = {f"held_out_{key}_error": np.mean([part[key] for part in parts.values()]) for key in first}
        totals = {f"held_out_{name}_error": np.concatenate([*part.values()]).mean() for name, part in parts.items()}
        errors |= (totals if len(totals) > 1 else {}) | {"held_out_error": np.mean([*totals.values()])}
        return {name: float(error) for name, error in errors.items()}

    def expectation(self) -> Expectation | None:
        """For the checkpoint that `load_agent` gives, if that has a policy and observations to show it."""
        config, spaces, folder = self._agent.config, self._agent.spaces, Path(self._agent.config.logdir)
        if not (spaces.reading.rewarded and self._agent.simulator.keys):
            return None
        weights.restore(best := build_agent(config, spaces), checkpoints.required(folder), folder)
        return expectation(best, Dataset.from_run(folder))

    def _errors(self, futures: Futures, rewards: np.ndarray) -> dict[str, np.ndarray]:
        """By key, that of each signal which varies."""
        outcome, errors = futures.sample(self._context, self._truth["action"], {}, SAMPLES, seed=0), {}
        for key, samples in (outcome.observations | {"reward": outcome.reward}).items():
            truth, shape = rewards if key == "reward" else self._truth[key], self._agent.spaces.shapes.get(key)
            if shape and shape.kind == "ids":  # They have no order, so this is the share that is wrong.
                errors[key] = np.array([np.mean(samples != truth)])
            else:  # A grid counts as one signal.
                signals = truth.shape[2] if truth.ndim == 3 else 1
                errors[key] = _relative(samples.mean(0, np.float64).reshape(-1, signals), truth.reshape(-1, signals))
        return {key: each for key, each in errors.items() if len(each)}


def _relative(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For values [N, D], the error of each signal that varies. Missing readings are left out."""
    truth = truth.astype(np.float64)
    varies = np.fmax.reduce(truth) > np.fmin.reduce(truth)
    return np.sqrt(np.nanmean((predicted - truth)[:, varies] ** 2, 0)) / np.nanstd(truth[:, varies], 0)
