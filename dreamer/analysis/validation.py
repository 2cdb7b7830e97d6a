"""Scoring sampled forecasts against what really happened, beside two baselines."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from dreamer.analysis import tables
from dreamer.analysis.baselines import Ridge, last_values, unforeseen_share
from dreamer.common.errors import some

METHODS = ("model", "last value", "ridge")
BAND, NORMAL_BAND = (0.05, 0.95), 1.6449
MARGIN = 0.98  # Of a baseline's error, below which the model counts as better.
NEGLIGIBLE = 0.01  # An error, in standard deviations.
MIN_COVERAGE, MIN_UNFORESEEN = 0.8, 0.1
EXAMPLES, MAX_STEPS_COMPARED = 3, 6000


class Signal(NamedTuple):
    name: str
    entries: slice  # Of the values. An image has several, and all others have one.
    role: str  # "reading", "reward", "known" if it is given ahead, or "other" if a band would mean nothing.


class Windows(NamedTuple):
    values: np.ndarray  # [N, C + H, E], in the user's units.
    actions: np.ndarray  # [N, C + H, A], as the agent stores them.


class Example(NamedTuple):
    """A few windows of one signal, in the user's units."""

    truth: np.ndarray  # [N, C + H]
    quantiles: np.ndarray  # [5, N, H]: at 5%, 25%, 50%, 75% and 95%.
    ridge: np.ndarray  # [N, H]


@dataclasses.dataclass(frozen=True)
class Validation:
    """Each array is [horizon, signals], and NaN where it does not apply. Errors are in standard deviations."""

    signals: list[str]
    rmse: dict[str, np.ndarray]  # Of the "model", the "last value" and the "ridge" regression.
    crps: dict[str, np.ndarray]  # Of the model, and of the regression with Gaussian residuals.
    coverage: dict[str, np.ndarray]  # The share of real values within their 90% bands.
    findings: list[str]  # Reasons not to trust the model. Empty if none was found.
    notes: list[str]  # How it was scored.
    examples: dict[str, Example] = dataclasses.field(repr=False)

    def tables(self) -> list[tables.Table]:
        def table(title: str, figures: dict[str, np.ndarray], form: str) -> tables.Table:
            rows = [
                [name, str(step), *("" if math.isnan(x) else format(x, form) for x in cells)]
                for index, name in enumerate(self.signals)
                for step in sorted({1, min(8, horizon), horizon})
                if not np.isnan(cells := [each[step - 1, index] for each in figures.values()]).all()
            ]
            return tables.Table(title, ["signal", "steps ahead", *figures], rows)

        horizon = len(self.rmse["model"])
        return [
            table("Root mean square error, in each signal's standard deviations", self.rmse, ".3f"),
            table("Real values within the 90% band", self.coverage, ".0%"),
            table("CRPS, in each signal's standard deviations", self.crps, ".3f"),
        ]

    def summary(self) -> str:
        errors = ", ".join(f"{method} {np.nanmean(self.rmse[method][-1]):.3f}" for method in METHODS)
        return f"Mean error {len(self.rmse['model'])} steps ahead, in standard deviations: {errors}."

    def __str__(self) -> str:
        shown = [tables.to_text(table) for table in self.tables() if table.rows]
        return "\n".join([*shown, *self.notes, self.summary(), *(f"Warning: {text}" for text in self.findings)])


def score(
    signals: list[Signal], actions: list[str], fitted: Windows, real: Windows, samples: np.ndarray, notes: list[str]
) -> Validation | None:
    """Score `samples` [S, N, H, E] of the `real` windows. The baselines learn from the `fitted` ones.

    `actions` names their entries. There is no result if no signal varies.
    """
    context, roles = real.values.shape[1] - samples.shape[2], np.empty(samples.shape[-1], object)
    center, spread = np.ma.masked_invalid(fitted.values).mean((0, 1)).filled(0), np.ones(len(roles))
    varying = []
    for signal in signals:
        roles[signal.entries] = signal.role
        own = np.ma.masked_invalid(real.values[..., signal.entries])
        if np.ma.filled(own.max((0, 1)) > own.min((0, 1)), False).any():
            spread[signal.entries] = math.sqrt(own.var((0, 1)).mean())
            varying += [signal] if signal.role != "known" and own[:, context:].count() else []
    if not varying:
        return None

    def standardised(windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        values = (windows.values - center) / spread
        return values, np.concatenate([windows.actions, values[..., roles == "known"]], -1)

    ridge = Ridge(*standardised(fitted), context, read=roles != "reward")
    values, inputs = standardised(real)
    truth, regressed, drawn = values[:, context:], ridge(values, inputs), np.sort((samples - center) / spread, 0)

    def by_signal(each: np.ndarray, banded: bool = False) -> np.ndarray:
        """[N, H, E] -> [H, signals]"""
        mean = np.ma.array(each, float, mask=np.isnan(truth)).mean(0)
        columns = [mean[:, s.entries].mean(1).filled(np.nan) for s in varying]
        return np.where([banded and s.role == "other" for s in varying], np.nan, np.stack(columns, 1))

    # The mean of few samples is off by chance, which is taken out again.
    squares = {"model": (drawn.mean(0) - truth) ** 2 - drawn.var(0, ddof=1) / len(drawn)}
    squares |= {
        "last value": (last_values(values[:, :context])[:, None] - truth) ** 2,
        "ridge": (regressed - truth) ** 2,
    }
    rmse = {method: np.sqrt(np.maximum(0, by_signal(each))) for method, each in squares.items()}
    low, high = np.quantile(drawn, BAND, axis=0, method="weibull")  # This one covers 90% with any number of samples.
    within = {
        "model": (low <= truth) & (truth <= high),
        "ridge": np.abs(regressed - truth) <= NORMAL_BAND * ridge.scale,
    }
    crps = {"model": sample_crps(drawn, truth), "ridge": normal_crps(regressed, ridge.scale, truth)}
    coverage, crps = ({method: by_signal(x, banded=True) for method, x in each.items()} for each in (within, crps))

    names, shown = [signal.name for signal in varying], np.linspace(0, len(truth) - 1, EXAMPLES + 2).astype(int)[1:-1]
    examples = {
        s.name: Example(
            real.values[shown, :, entry],
            np.quantile(samples[..., entry][:, shown], [0.05, 0.25, 0.5, 0.75, 0.95], axis=0, method="weibull"),
            regressed[shown, :, entry] * spread[entry] + center[entry],
        )
        for s in varying
        if s.role != "other" and (entry := s.entries.start) is not None
    }
    findings = _error_findings(names, rmse) + _band_findings(names, coverage["model"])
    logged = standardised(fitted)[0][..., roles != "reward"]
    findings += _action_findings(actions, last_values(logged[:, :context]), fitted.actions[:, context])
    return Validation(names, rmse, crps, coverage, findings, notes, examples)


def sample_crps(ordered: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """E|X - y| - E|X - X'| / 2, without bias, from samples in rising order along the first axis."""
    count = len(ordered)
    weights = (2 * np.arange(count) - count + 1) / (count * (count - 1))
    return np.abs(ordered - truth).mean(0) - np.tensordot(weights, ordered, 1)


def normal_crps(mean: np.ndarray, scale: np.ndarray, truth: np.ndarray) -> np.ndarray:
    z = (truth - mean) / np.maximum(scale, 1e-12) / math.sqrt(2)
    return (truth - mean) * np.vectorize(math.erf)(z) + scale * (math.sqrt(2) * np.exp(-(z**2)) - 1) / math.sqrt(
        math.pi
    )


def _error_findings(names: list[str], rmse: dict[str, np.ndarray]) -> list[str]:
    findings, mean = [], {method: np.nanmean(errors, 0) for method, errors in rmse.items()}
    for method, text in (("last value", "repeating the last value"), ("ridge", "a ridge regression")):
        tied = (mean["model"] >= MARGIN * mean[method]) & (mean["model"] > NEGLIGIBLE)
        if mean["model"].mean() >= MARGIN * mean[method].mean():
            findings.append(f"The model is no better than {text}, on average over all signals and steps ahead.")
        elif beaten := [name for name, x in zip(names, tied, strict=True) if x]:
            findings.append(f"For {some(beaten)}, the model is no better than {text}.")
    return findings


def _band_findings(names: list[str], coverage: np.ndarray) -> list[str]:
    shares = np.ma.masked_invalid(coverage).mean(0).filled(1)
    narrow = [f"{name} ({share:.0%})" for name, share in zip(names, shares, strict=True) if share < MIN_COVERAGE]
    return [f"The 90% band is too narrow. It holds too few of the real values of {some(narrow)}."] if narrow else []


def _action_findings(names: list[str], readings: np.ndarray, actions: np.ndarray) -> list[str]:
    steps = slice(None, None, math.ceil(len(actions) / MAX_STEPS_COMPARED))
    shares = unforeseen_share(readings[steps], actions[steps]) if len(actions) > 1 else np.zeros(len(names))
    # The entries of a discrete action share its name.
    fixed = [name for name in dict.fromkeys(names) if shares[np.equal(names, name)].max() < MIN_UNFORESEEN]
    if not fixed:
        return []
    return [
        f"The logged actions vary too little to tell what an action does: {some(fixed)} is constant or follows from "
        f"the readings in over {1 - MIN_UNFORESEEN:.0%} of the steps. These scores hold only for actions like the "
        "logged ones. Log some steps with noise on the actions."
    ]
