"""Validating an agent's forecasts: which windows are scored, and which signals they hold."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dreamer.analysis.output import check_writable, write_report
from dreamer.analysis.validation import Signal, Validation, Windows, score
from dreamer.analysis.validation_page import validation_files
from dreamer.api.forecasting import check_whole
from dreamer.common.errors import UserError
from dreamer.data.dataset import Dataset
from dreamer.envs.spaces import Spaces
from dreamer.forecast.futures import Futures
from dreamer.forecast.windows import as_arrays, some_of, window_starts, windows_at
from dreamer.replay.episode_files import named_files
from dreamer.replay.settings import on_data

CELLS = 8  # An image is scored by the means of this many cells a side.
SAMPLES, IMAGE_SAMPLES, IMAGE_SHARE = 64, 20, 1 / 16
FITTED_WINDOWS, FITTED_BYTES, SAMPLE_BYTES, MAX_LENGTH = 20_000, 100e6, 200e6, 2000


def validate(
    futures: Futures, run: Path, dataset: Dataset | None, out: str | Path | None, context: int, horizon: int, count: int
) -> Validation:
    """The arguments are those of `TrainedAgent.validate`."""
    check_whole(context=(context, 1), horizon=(horizon, 1), windows=(count, 1))
    if out is not None:
        check_writable(Path(out).expanduser())
    trained = own = own_episodes(run)
    if own is not None and on_data(futures.agent.config):
        trained, own = own.split()
    if (dataset := own if dataset is None else checked(dataset)) is None:
        raise UserError(f"{run} holds no episodes to validate on. Give a dataset.")
    validation = _scored(futures, dataset, trained, context, horizon, count)
    if out is not None:
        write_report(Path(out).expanduser(), validation_files(validation))
    return validation


def own_episodes(run: Path) -> Dataset | None:
    """A packed run has none."""
    return Dataset.from_run(run) if named_files(run / "episodes") else None


def checked(dataset: Any) -> Dataset:
    if not isinstance(dataset, Dataset):
        raise UserError(f"Pass a dreamer.Dataset, not a {type(dataset).__name__}. Its from_ methods make one.")
    return dataset


def _scored(
    futures: Futures, dataset: Dataset, trained: Dataset | None, context: int, horizon: int, count: int
) -> Validation:
    """`trained` are the episodes that the agent has learned from, if the run still has them."""
    agent, spaces = futures.agent, futures.agent.spaces
    if context + horizon > MAX_LENGTH:
        raise UserError(f"context and horizon may add up to {MAX_LENGTH:,} steps at most.")
    notes = [f"The forecasts are {'the forecaster' if agent.forecaster else 'the latent state'}'s."]
    warnings = []
    if trained is None:
        trained, dataset = dataset.split()
        notes.append("The run has no episodes, so the regression learns from the data, and a tenth of them is scored.")
    if (longest := int(min(each.lengths.max(initial=0) for each in (dataset, trained))) + 1) < 2:
        raise UserError("There are no steps to validate on.")
    if longest < context + horizon:
        horizon = min(horizon, max(longest // 2, longest - context))
        context = longest - horizon
        notes.append("The episodes are too short for the context and horizon that were asked for.")
    length, starts = context + horizon, window_starts(dataset, context + horizon)
    learned = _learned(dataset, trained, spaces, horizon)
    if not (new := starts[_sums(learned, horizon)[starts + context] == 0]).size:
        warnings.append("The agent was trained on these very steps, so the scores flatter it. Validate on other logs.")
    elif len(new) < len(starts):
        notes.append("Steps that the agent was trained on are left out.")

    rewarded = spaces.reading.rewarded and dataset.spaces.reading.rewarded and not agent.clips_forecasts
    keys = [key for key in agent.simulator.keys if spaces.shapes[key].kind not in ("ids", "mask")]
    keys += ["reward"] * rewarded
    if agent.clips_forecasts:
        notes.append(
            f"Rewards are not scored, since the model learned them after clip_rewards {agent.config.clip_rewards}."
        )
    signals = list(_signals(spaces, keys))
    if not signals:
        raise UserError("This model forecasts no readings and no rewards in their own units, so none can be scored.")

    def windows(records: np.ndarray) -> Windows:
        return Windows(_values(as_arrays(records), keys, 2), records["action"])

    samples, entries = IMAGE_SAMPLES if spaces.has_images else SAMPLES, signals[-1].entries.stop
    most = min(count * (IMAGE_SHARE if spaces.has_images else 1), SAMPLE_BYTES / (8 * samples * horizon * entries))
    real = windows_at(dataset, spaces, some_of(new if new.size else starts, most), length)
    ahead = {key: np.where(mask, real[key][:, context:], np.nan) for key, mask in spaces.known_ahead().items()}

    def values(outcome: Any) -> np.ndarray:
        return _values(outcome.observations | {"reward": outcome.reward}, keys, 1)

    drawn = futures.sample(real[:, :context], real["action"][:, context:], ahead, samples, 0, values)
    most = min(FITTED_WINDOWS, FITTED_BYTES / (length * max(spaces.row_type().itemsize, 8 * entries)))
    fitted = windows(windows_at(trained, spaces, some_of(window_starts(trained, length), most), length))
    notes.insert(
        0, f"{len(real):,} windows of {context} rows of context and {horizon} steps, with {samples} samples each."
    )
    if not (validation := score(signals, _action_names(spaces), fitted, windows(real), drawn, notes)):
        raise UserError("No signal varies in these data, so there is nothing to score.")
    validation.findings[:0] = warnings
    return validation


def _signals(spaces: Spaces, keys: list[str]) -> Iterator[Signal]:
    names, known, start = spaces.signal_names() | {"reward": ["reward"]}, spaces.known_ahead(), 0
    for key in keys:
        if key not in names:
            cells = int(np.minimum(spaces.shapes[key][:2], CELLS).prod())
            yield Signal(key, slice(start, start := start + cells), "other")
            continue
        role = "reward" if key == "reward" else "reading" if spaces.shapes[key].kind == "vector" else "other"
        for entry, name in enumerate(names[key]):
            yield Signal(
                name, slice(start, start := start + 1), "known" if key in known and known[key][entry] else role
            )


def _values(stored: Mapping[str, np.ndarray], keys: list[str], axes: int) -> np.ndarray:
    """[..., E], with that many leading `axes`."""
    parts = []
    for part in (stored[key] for key in keys):
        if part.ndim == axes + 3:
            for axis in (-3, -2):
                cells = np.array_split(part, min(CELLS, part.shape[axis]), axis)
                part = np.stack([cell.mean(axis, np.float32) for cell in cells], axis)
            part = part.mean(-1)
        parts.append(part.reshape(*part.shape[:axes], -1))
    return np.concatenate(parts, -1, dtype=np.float64)


def _action_names(spaces: Spaces) -> list[str]:
    """For each entry of a stored action."""
    choices, names = spaces.action.layout.choices, np.array(spaces.action_names())
    discrete = names[~spaces.action.continuous].tolist()
    groups = [" and ".join(discrete)] if spaces.action.joint else discrete
    repeated = [name for name, size in zip(groups, choices, strict=True) for _ in range(size)]
    return repeated + names[spaces.action.continuous].tolist()


def _learned(dataset: Dataset, trained: Dataset, spaces: Spaces, span: int) -> np.ndarray:
    """Which of the dataset's rows lie in a run of `span` observations that are all among the `trained` ones."""
    found = np.isin(_fingerprints(dataset, spaces), _fingerprints(trained, spaces))
    return _sums(np.pad(_sums(found, span) == span, span - 1), span) > 0


def _sums(flags: np.ndarray, span: int) -> np.ndarray:
    """Of each `span` flags in a row."""
    total = np.concatenate([[0], np.cumsum(flags, dtype=np.int32)])
    return total[span:] - total[:-span]


def _fingerprints(dataset: Dataset, spaces: Spaces) -> np.ndarray:
    """A number for each row's observation."""
    numbers = []
    for block in dataset.blocks(spaces):
        parts = [np.ascontiguousarray(block[key]).reshape(len(block), -1).view(np.uint8) for key in spaces.shapes]
        raw = np.concatenate(parts, 1)
        numbers.append(np.einsum("nb,b->n", raw, np.random.default_rng(0).integers(2**63, size=raw.shape[1])))
    return np.concatenate(numbers)
