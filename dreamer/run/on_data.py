"""A run on a dataset alone. It copies the data into its folder, and from then on needs nothing else."""

import dataclasses
import hashlib
import json
import warnings
from pathlib import Path

import numpy as np

from dreamer.common.errors import UserError
from dreamer.config import Config
from dreamer.data import folders
from dreamer.data.dataset import Dataset
from dreamer.envs.spaces import Spaces
from dreamer.replay.archive import Archive
from dreamer.replay.episode_files import list_files
from dreamer.replay.rotation import Rotation
from dreamer.rollout.collector import Offline
from dreamer.run.build import derive_seed
from dreamer.run.counters import steps_per_round, updates_per_step
from dreamer.run.data import check_gaps
from dreamer.storage.run_folder import HELD_OUT

USES = 4  # How often a streamed row is trained on, on average, before the replay drops it.


@dataclasses.dataclass
class RunData:
    """`new` holds the part to train on and the part to hold out, unless the folder has them already."""

    folder: Path
    spaces: Spaces
    fingerprint: str
    new: tuple[Dataset, Dataset] | None = None

    @classmethod
    def of(cls, config: Config, dataset: Dataset | None) -> "RunData":
        """Read all of the `dataset`, so that whatever is wrong with it shows before anything is written."""
        folder = Path(config.logdir)
        if record := folders.read_record(folder):
            stored = cls(folder, _stored_spaces(folder), record["fingerprint"])
            if dataset is not None and not stored._holds(dataset):
                raise UserError(
                    f"The data have changed since {folder} began. To go on with the copy that it keeps, give "
                    f"--logdir alone. To go on with the new data, use --logdir NEW --init_from {folder}."
                )
            return stored
        if dataset is None:
            raise UserError("offline needs --episodes_from FOLDER, or a dataset, as in --data FILE.")
        spaces = _new_spaces(config, dataset)
        _check_learnable(config, dataset)
        return cls(folder, spaces, _fingerprint(dataset, spaces), dataset.split())

    def store(self) -> None:
        if self.new:
            folders.write_copy(
                self.folder, (part.blocks(self.spaces) for part in self.new), self.spaces, self.fingerprint
            )

    def held_out(self) -> Dataset:
        return Dataset(folders.Folder(self.folder / HELD_OUT, self.spaces))

    def describe(self) -> str:
        if not self.new:
            steps = [sum(file.steps for file in list_files(self.folder / part)) for part in folders.PARTS]
            return f"{steps[0]:,} steps to train on and {steps[1]:,} held out, from the run's folder"
        parts = [f"{part.steps:,} steps in {len(part):,} episode{'s' * (len(part) > 1)}" for part in self.new]
        lacking = "" if self.spaces.reading.rewarded else "\nThey have no rewards, so only the model learns."
        return f"{parts[0]} to train on, and {parts[1]} held out{lacking}"

    def _holds(self, dataset: Dataset) -> bool:
        try:
            return _fingerprint(dataset, self.spaces) == self.fingerprint
        except UserError:
            return False


class Streaming(Offline):
    """Where the replay cannot hold all of the data, other rows take the place of the oldest as the run goes on."""

    def __init__(self, config: Config, archive: Archive, spaces: Spaces, launch: int) -> None:
        super().__init__(archive, steps_per_round(config))
        store, folder, self._rotation = archive.store, Path(config.logdir, "episodes"), None
        updates = float(updates_per_step(config) * self._steps) if config.train_ratio else config.train_steps
        self._rows = updates * config.dataset.batch * config.dataset.length / USES
        if not store.steps:
            raise UserError(
                f"The episodes of {config.logdir} are gone. Delete its {folders.RECORD}, and give the data again."
            )
        if store.full or store.steps >= store.capacity:
            self._rotation = Rotation(store, folder, spaces.reading.gaps, derive_seed(config, "rotation", launch))
            self._rotation.advance(store.steps)

    def finish(self) -> list[dict[str, float]]:
        if self._rotation:
            self._rotation.advance(self._rows)
        return super().finish()


def _stored_spaces(run: Path) -> Spaces:
    if not (spaces := folders.stored_spaces(run)):
        raise UserError(f"{run} has no checkpoint yet.")
    return spaces


def _new_spaces(config: Config, dataset: Dataset) -> Spaces:
    """Weights that the run starts from decide the scale of its actions, and how its observations are stored."""
    start, own = Path(config.init_from).expanduser(), dataset.spaces.reading
    spaces = _stored_spaces(start) if config.init_from else dataset.source.spaces_for(config)
    names = ("signal_names", "action_names", "categories", "time_step", "columns")
    return spaces.with_reading(
        **{name: getattr(spaces.reading, name) or getattr(own, name) for name in names},
        known_ahead=own.known_ahead or spaces.reading.known_ahead,
        gaps=[key for key in spaces.reading.gaps if key != "reward"] + ["reward"] * ("reward" in own.gaps),
        wide=[key for key, shape in spaces.shapes.items() if shape.wide],
        keys=list(spaces.shapes),
        action_parts=spaces.action.parts,
        action_range=spaces.action.range.tolist(),
        rewarded=own.rewarded,
    )


def _check_learnable(config: Config, dataset: Dataset) -> None:
    reading, codec = dataset.spaces.reading, dataset.spaces.action
    if config.agent == "model_free" and "reward" in reading.gaps:
        raise UserError("A model-free learner needs the reward of every step, and these data lack some or all.")
    if config.objective == "none" and not reading.rewarded:
        raise UserError("With --objective none a model learns from rewards alone, and these data have none.")
    for name in np.array(codec.names)[codec.range[0] == codec.range[1]]:
        warnings.warn(f"The action {name} never changes, so the data cannot show what it does.", stacklevel=4)


def _fingerprint(dataset: Dataset, spaces: Spaces) -> str:
    reading = dataset.spaces.reading
    digest = hashlib.sha256(
        json.dumps([reading.known_ahead, reading.categories, dataset.spaces.action.counts]).encode()
    )
    for rows in dataset.blocks(spaces):
        check_gaps(rows, spaces, "The data")
        digest.update(rows.tobytes())
    return digest.hexdigest()
