"""What a dataset reads from, and what the sources in the user's own units share."""

import dataclasses
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces as gym

from dreamer.common.errors import UserError, suggest
from dreamer.config import Config
from dreamer.envs.batches import encode_observations
from dreamer.envs.nesting import assembled
from dreamer.envs.reading import Logged, Reading
from dreamer.envs.spaces import FLAGS, Spaces

# Consecutive rows: `action`, `reward` and the flags as in envs/rows.py, and the observations. Episodes follow one
# another, and may go on in the next block.
Block = dict[Any, np.ndarray]
MAX_CHOICES = 64  # Of a column or an array of whole numbers that is taken for categories.


class Source:
    """Episodes in the user's units. A block has each observation under its path, and an action as flat entries."""

    spaces: Spaces
    lengths: np.ndarray  # The rows of each episode.
    held_out = 0  # How many of the last episodes a run has held out, if these are a run's data.

    def blocks(self, spaces: Spaces) -> Iterator[Block]:
        """All rows, for an agent with these `spaces`."""
        raise NotImplementedError

    def spaces_for(self, config: Config) -> Spaces:
        """Those of a new run."""
        logged = {field.name: getattr(self.spaces.reading, field.name) for field in dataclasses.fields(Logged)}
        reading = dataclasses.replace(Reading.of(config), **logged)
        return Spaces(self.spaces.observation_space, self.spaces.action_space, config.render_size, reading)

    def stored(self, block: Block, spaces: Spaces) -> Block:
        """A block's observations and actions as the replay stores them."""
        observations = encode_observations(spaces, assembled(self.spaces.observation_space, block), 1)
        return {**observations, "action": spaces.action.encode(block["action"], 1)}

    def in_units(self, block: Block) -> tuple[Any, Any]:
        """A block's observations and actions in the form of their spaces."""
        return assembled(self.spaces.observation_space, block), self.spaces.action.shaped(block["action"])

    def rows(self, block: Block, spaces: Spaces) -> np.ndarray:
        rows = np.zeros(len(block["is_first"]), spaces.row_type())
        for key, value in (self.stored(block, spaces) | {key: block[key] for key in ("reward", *FLAGS)}).items():
            rows[key] = value
        rows["action"][rows["is_first"]] = rows["reward"][rows["is_first"]] = 0
        return rows


def float_type(low: np.ndarray, high: np.ndarray) -> Any:
    """float32, unless it would cost a signal the digits in which it varies, as at 1e8 plus or minus 1."""
    far = np.maximum(np.abs(low), np.abs(high)) > 1e3 * (high - low)
    return np.float64 if np.any(far & (high > low)) else np.float32


def observed_box(low: np.ndarray, high: np.ndarray) -> gym.Box:
    """A space that ends where the values do."""
    dtype = float_type(low, high)
    return gym.Box(np.asarray(low, dtype), np.asarray(high, dtype), dtype=dtype)


def with_known_ahead(spaces: Spaces, known_ahead: str | Sequence[str]) -> Spaces:
    wanted = [known_ahead] if isinstance(known_ahead, str) else list(known_ahead)
    names = spaces.signal_names()
    known = [*names, *(name for each in names.values() for name in each)]
    if unknown := [name for name in wanted if name not in known]:
        raise UserError(f"known_ahead names {unknown[0]}, which is no signal.{suggest(str(unknown[0]), known)}")
    return spaces.with_reading(known_ahead=wanted)


class Spooled(NamedTuple):
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]


class Spool:
    """Arrays in a temporary file, which has no name and so cannot be left behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, array: np.ndarray) -> Spooled:
        offset = self._file.seek(0, 2)
        self._file.write(array.tobytes())
        return Spooled(offset, array.dtype, array.shape)

    def read(self, spooled: Spooled) -> np.ndarray:
        array = np.empty(spooled.shape, spooled.dtype)
        self._file.seek(spooled.offset)
        self._file.readinto(array.reshape(-1).view(np.uint8).data)
        return array

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Values of a spool that holds float64 alone. Only their pages enter memory, and not for long."""
        self._file.flush()
        return np.asarray(np.memmap(self._file, np.float64, "r")[indices])
