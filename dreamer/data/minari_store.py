"""Reading and writing Minari's datasets, through that library."""

import contextlib
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any

from dreamer.common.errors import UserError, suggest
from dreamer.data.episodes import KEYS, Episodes, checked
from dreamer.envs.spaces import Spaces

ID = re.compile(r"([-\w]+/)*[-\w]+-v\d+")


def read(dataset: Any, download: bool, known_ahead: str | Sequence[str]) -> Episodes:
    """`dataset` is an id, or a dataset that Minari has loaded."""
    if isinstance(dataset, str):
        with _explained(f"read {dataset}"):
            dataset = _load(dataset, download)
    elif not hasattr(dataset, "iterate_episodes"):
        raise UserError(f"from_minari takes an id or a MinariDataset, and not a {type(dataset).__name__}.")

    def episodes() -> Iterator[dict[str, Any]]:
        with _explained(f"read {dataset.id}"):
            for episode in dataset.iterate_episodes():
                yield {key: getattr(episode, key) for key in KEYS}

    spaces = dataset.observation_space, dataset.action_space
    return Episodes(lambda: checked(episodes(), *spaces), *spaces, known_ahead, clip=True)


def write(dataset_id: str, episodes: Iterable[dict[str, Any]], spaces: Spaces, metadata: dict[str, Any]) -> Any:
    minari, place = _library(), _place(dataset_id)
    if place.exists():
        raise UserError(f"The Minari dataset {dataset_id} exists already, in {place}. Choose another id.")
    buffers = (minari.data_collector.EpisodeBuffer(**episode, infos={}) for episode in episodes)
    both = {"observation_space": spaces.observation_space, "action_space": spaces.action_space}
    try:
        with _explained(f"write {dataset_id}"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="minari")  # It warns of each optional entry of its metadata.
            return minari.create_dataset_from_buffers(
                dataset_id, buffers, **both, **{"jpeg_encoding": False} | metadata
            )
    except BaseException:  # Half a dataset would load as if it were whole.
        shutil.rmtree(place, ignore_errors=True)
        raise


def _load(dataset_id: str, download: bool) -> Any:
    minari, place = _library(), _place(dataset_id) / "data"
    if not place.exists():
        if not download:
            hint = suggest(dataset_id, minari.list_local_datasets()) or f" Get it with `minari download {dataset_id}`."
            raise UserError(f"There is no Minari dataset {dataset_id} in {minari.storage.get_dataset_path()}.{hint}")
        minari.download_dataset(dataset_id)
    if not minari.dataset.minari_storage.MinariStorage.read_raw_metadata(place).keys() >= {
        "observation_space",
        "action_space",
    }:
        raise UserError(
            f"{dataset_id} does not store its spaces, so Minari would run the code that it names. If you trust it, "
            "pass minari.load_dataset(id) to Dataset.from_minari."
        )
    return minari.load_dataset(dataset_id)


def _place(dataset_id: str) -> Any:
    if not ID.fullmatch(dataset_id):
        raise UserError(f"{dataset_id} is no Minari id. One looks like plant/logs-v0.")
    return _library().storage.get_dataset_path(dataset_id)


def _library() -> ModuleType:
    try:
        import minari
    except ImportError:
        raise UserError("Minari is not installed. Run: pip install 'minari[create,hdf5]'") from None
    return minari


@contextlib.contextmanager
def _explained(purpose: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, ImportError, AssertionError, TypeError) as error:
        raise UserError(f"Minari cannot {purpose}: {error!r}") from error
