"""The real moments that simulated episodes start from."""

import numpy as np

from dreamer.common.errors import UserError
from dreamer.data.dataset import Dataset
from dreamer.envs.spaces import Spaces
from dreamer.forecast.windows import episode_starts, rows_at, some_of, window_starts

CONTEXT, MAX_STEPS = 17, 1000
MAX_STARTS, MAX_BYTES = 1024, 100e6


class Starts:
    """The first row of each episode. One of more than `steps` may be joined anywhere that leaves as many."""

    def __init__(self, dataset: Dataset, spaces: Spaces, steps: int | None = None) -> None:
        if not dataset.steps:
            raise UserError("There are no episodes to start from. Pass a dataset.")
        self.steps = steps or min(MAX_STEPS, int(dataset.lengths.max()))
        self._known, row_type = spaces.known_ahead(), spaces.row_type()
        followed = min(self.steps, int(dataset.lengths.max()))
        size = CONTEXT * row_type.itemsize + followed * (32 + sum(row_type[key].itemsize for key in self._known))
        rows = some_of(window_starts(dataset, self.steps + 1, at_least=1), min(MAX_STARTS, MAX_BYTES / size))[:, None]
        episode = np.searchsorted(episode_starts(dataset), rows, "right") - 1
        first, last = episode_starts(dataset)[episode], (episode_starts(dataset) + dataset.lengths)[episode]

        self.context = rows_at(dataset, spaces, np.maximum(first, rows + np.arange(1 - CONTEXT, 1)))
        self.context["is_first"][:, 0] = True
        if not (self.context["is_first"][:, :-1] & ~self.context["is_first"][:, 1:]).any():
            self.context = self.context[:, -1:]
        numbers = rows + np.arange(1, followed + 1)
        self.logged = rows_at(dataset, spaces, np.minimum(numbers, last), [*self._known, "reward", "is_terminal"])
        self.lengths = (numbers <= last).sum(1)  # Of what is `logged` after each start.

    def __len__(self) -> int:
        return len(self.context)

    def ahead(self, starts: np.ndarray, steps: np.ndarray) -> dict[str, np.ndarray]:
        """What the logs hold of the signals that are known ahead, for the step after so many `steps`."""
        rows, within = self.logged[starts, np.minimum(steps, self.lengths[starts] - 1)], steps < self.lengths[starts]
        return {key: np.where(within[:, None] & mask, rows[key], np.nan) for key, mask in self._known.items()}
