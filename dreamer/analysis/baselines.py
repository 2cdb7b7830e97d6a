"""What a forecast has to beat, and whether logged actions can teach anything. Values are standardised, or NaN."""

import numpy as np

PENALTIES = (1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # For each window.
MAX_PAST = 1200  # The regression reads as many of the context's last rows as fit into this many numbers.
SURPRISE = 0.1  # Of an action in [-1, 1], so a twentieth of its range.


def carried_forward(values: np.ndarray) -> np.ndarray:
    """In sequences [N, T, E], each NaN becomes the last value before it, if there is one."""
    known_at = np.where(np.isnan(values), 0, np.arange(values.shape[1])[:, None])
    return np.take_along_axis(values, np.maximum.accumulate(known_at, 1), 1)


def last_values(context: np.ndarray) -> np.ndarray:
    """[N, E] for contexts [N, C, E]. A signal that was never read is at its mean."""
    return np.nan_to_num(carried_forward(context)[:, -1])


class Ridge:
    """One regression for each step ahead: on the context, and on the inputs up to that step.

    Windows are `values` [N, C + H, E] and `inputs` [N, C + H, I], which are actions and signals that are known ahead.
    """

    def __init__(self, values: np.ndarray, inputs: np.ndarray, context: int, read: np.ndarray) -> None:
        """`read` [E] marks the values that it may see in the context."""
        self._context, self._read = context, read
        self._rows = int(np.clip(MAX_PAST // (read.sum() + inputs.shape[-1]), 1, context))
        features, horizon = self._features(values, inputs), values.shape[1] - context
        # All signals share one matrix, so a missing target is taken from its neighbours.
        neighbours = np.ma.masked_invalid([carried_forward(values), carried_forward(values[:, ::-1])[:, ::-1]])
        targets = neighbours.mean(0).filled(0)[:, context:]
        gram, penalty = features.T @ features, _best_penalty(features, targets[:, horizon // 2])
        moments = np.tensordot(features, targets, (0, 0))
        self._weights = np.zeros_like(moments)
        for step in range(horizon):
            used = features.shape[1] - (horizon - 1 - step) * inputs.shape[-1]
            self._weights[:used, step] = _solve(gram[:used, :used], moments[:used, step], penalty * len(features))
        residuals = np.ma.masked_invalid(values[:, context:] - np.tensordot(features, self._weights, 1))
        self.scale = np.sqrt((residuals**2).mean(0).filled(1))  # [H, E]

    def __call__(self, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The forecast [N, H, E]. It reads only the context of `values`."""
        return np.tensordot(self._features(values, inputs), self._weights, 1)

    def _features(self, values: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        first = self._context - self._rows
        past = carried_forward(values[:, : self._context, self._read])[:, first:]
        parts = [np.ones(len(values)), past, carried_forward(inputs)[:, first + 1 :]]
        return np.nan_to_num(np.concatenate([part.reshape(len(values), -1) for part in parts], 1, dtype=np.float64))


def unforeseen_share(readings: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """For each entry of `actions` [N, A], the share of steps at which the `readings` [N, E] do not give it away.

    The better of two guesses counts: a regression on random features, and the action of the most similar other step.
    """
    readings, half = readings.astype(np.float64), len(readings) // 2
    random = np.random.default_rng(0).normal(size=(readings.shape[1] + 1, 256))
    hidden = np.tanh(readings @ random[1:] / np.sqrt(max(1, readings.shape[1])) + random[0])
    features = np.concatenate([np.ones((len(readings), 1)), readings, hidden], 1)
    known, asked = features[:half], features[half:]
    regressed = asked @ _solve(known.T @ known, known.T @ actions[:half], 1e-4 * half)
    distances = (readings[:half] ** 2).sum(1) - 2 * readings[half:] @ readings[:half].T
    guesses = np.stack([np.clip(regressed, -1, 1), actions[distances.argmin(1)]])
    return (np.abs(guesses - actions[half:]) > SURPRISE).mean(1).min(0)


def _solve(gram: np.ndarray, moments: np.ndarray, penalty: float) -> np.ndarray:
    """The first feature is the constant, which is all but free."""
    return np.linalg.solve(gram + np.diag([1e-9, *[penalty + 1e-9] * (len(gram) - 1)]), moments)


def _best_penalty(features: np.ndarray, targets: np.ndarray) -> float:
    """That which does best on the last fifth of the windows, when it is fitted to the others."""
    cut = len(features) * 4 // 5
    gram, moments = features[:cut].T @ features[:cut], features[:cut].T @ targets[:cut]
    return min(PENALTIES, key=lambda p: np.mean((features[cut:] @ _solve(gram, moments, p * cut) - targets[cut:]) ** 2))
