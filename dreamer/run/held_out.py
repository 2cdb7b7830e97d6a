"""How well the model forecasts the episodes that a run on data has held out."""

from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.data.dataset import Dataset
from dreamer.trajectory import Tensors

CONTEXT, HORIZON, SAMPLES = 8, 16, 4  # Short episodes get shorter windows in the same proportion.
MIN_WINDOWS, MAX_WINDOWS, MAX_BYTES = 4, 128, 4e6


class HeldOut:
    """Fixed windows and fixed noise, so that two scores differ only by the weights."""

    def __init__(self, agent: Any, dataset: Dataset) -> None:
        self._agent, self._noise = agent, tf.random.Generator.from_seed(0)
        windows = _windows(dataset, agent.spaces)
        self._seen = max(1, windows.shape[1] * CONTEXT // (CONTEXT + HORIZON))
        self._truth = windows[:, self._seen :]
        self._batch = {key: np.concatenate([windows[key]] * SAMPLES) for key in windows.dtype.names or ()}
        signature = {key: tf.TensorSpec(value.shape, value.dtype) for key, value in self._batch.items()}
        self._forecast = agent.compile(self._sample, signature)

    def errors(self) -> dict[str, float]:
        """The error of the mean forecast for each key, and as `held_out_error` the mean over all signals.

        It is the root mean square in the signal's standard deviations, so always forecasting its mean gives 1.
        """
        self._noise.reset_from_seed(0)
        sampled, rewards = self._forecast(self._batch)
        errors = {}
        for key, samples in sampled.items():
            truth = np.where(np.isnan(self._truth[key]), np.nan, rewards) if key == "reward" else self._truth[key]
            shape, samples = self._agent.spaces.shapes.get(key), samples.numpy().reshape(SAMPLES, *truth.shape)
            if shape and shape.kind == "ids":  # They have no order, so this is the share that is wrong.
                errors[key] = np.array([np.mean(samples != truth)])
            else:  # A grid counts as one signal.
                signals = truth.shape[2] if truth.ndim == 3 else 1
                errors[key] = _relative(samples.mean(0, np.float64).reshape(-1, signals), truth.reshape(-1, signals))
        errors = {f"held_out_{key}_error": each for key, each in errors.items() if len(each)}
        errors |= {"held_out_error": np.concatenate(list(errors.values()))} if errors else {}
        return {name: float(each.mean()) for name, each in errors.items()}

    def _sample(self, batch: Tensors) -> tuple[Tensors, tf.Tensor]:
        """The forecast of each key and of the reward, and the true rewards as the model is taught them."""
        model, seen = self._agent.world_model, self._seen
        with self._agent.acting_precision(), self._agent.context.drawing_from(self._noise):
            observed = model.observe({key: value[:, :seen] for key, value in batch.items()}, self._noise)
            last = tf.nest.map_structure(lambda x: x[:, -1], observed.carry())
            features = model.predict(last, batch["action"][:, seen:], self._noise).features
            sampled = {"reward": model.reward_scaling.invert(model.reward.predict(features))}
            sampled |= model.decode(features) if model.decoder else {}
        return sampled, model.reward_scaling.clip(batch["reward"][: len(self._truth), seen:])


def _windows(dataset: Dataset, spaces: Any) -> np.ndarray:
    """Records [B, T], spread evenly over all windows that lie within an episode."""
    length = min(CONTEXT + HORIZON, int(np.median(dataset.lengths)) + 1)
    starts = np.maximum(0, dataset.lengths + 2 - length)
    count = int(np.clip(MAX_BYTES / (length * spaces.row_type().itemsize), MIN_WINDOWS, MAX_WINDOWS))
    chosen, windows = np.unique(np.linspace(0, starts.sum() - 1, count).astype(int)), []
    for episode, first, own in zip(dataset.episodes(spaces), np.cumsum(starts) - starts, starts, strict=True):
        within = chosen[(first <= chosen) & (chosen < first + own)] - first
        windows += [episode[start : start + length].copy() for start in within]
    stacked = np.stack(windows)
    stacked["is_first"][:, 0] = True
    return stacked


def _relative(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For values [N, D], the error of each signal that varies. Missing readings are left out."""
    truth = truth.astype(np.float64)
    varies = np.fmax.reduce(truth) > np.fmin.reduce(truth)
    return np.sqrt(np.nanmean((predicted - truth)[:, varies] ** 2, 0)) / np.nanstd(truth[:, varies], 0)
