"""From what a user names and types to the entries of a config, in the order in which they apply."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dreamer.common.errors import UserError
from dreamer.config import presets
from dreamer.config.arguments import as_typed, is_argument
from dreamer.config.entries import peek
from dreamer.config.parts import BEHAVIORS
from dreamer.config.presets import DIRECTIVES, STACKING, Presets
from dreamer.config.values import flatten
from dreamer.config.yaml_files import Entry
from dreamer.envs.settings import SUITES

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the file inside the package, a checkout beside it.
CONFIGS = next(path for path in (PACKAGE / "configs.yaml", PACKAGE.parent / "configs.yaml") if path.exists())
IMAGES, DATA = "images", "data"  # As in `for images:`. A run on a dataset alone has `for data:` too.


class Request(NamedTuple):
    """What a user asks for."""

    names: tuple[str, ...]
    own_presets: Presets
    flags: tuple[Entry, ...]
    stored: Mapping[str, Any] | None = None  # A stored config, which takes the place of the built-in presets.

    @classmethod
    def of(
        cls, configs: str | Sequence[str], overrides: Mapping[str, Any] | None, file: str | Path | None
    ) -> "Request":
        own = presets.read_presets(Path(file).expanduser()) if file else {}
        own = {name: list(map(_as_typed, entries)) for name, entries in own.items()}
        names = configs.replace(",", " ").split() if isinstance(configs, str) else configs
        return cls(tuple(names), own, ()).with_flags(overrides or {})

    def with_flags(self, overrides: Mapping[str, Any]) -> "Request":
        return self._replace(flags=(*self.flags, *(Entry(key, value, "") for key, value in flatten(overrides).items())))

    def built_in_names(self) -> list[str]:
        """The built-in presets that are named, or that a named one is based on."""
        return presets.in_order(presets.with_bases(self.names, built_in(), self.own_presets), built_in())

    def canonical_names(self) -> list[str]:
        """The names in one order for every way of typing them, with that of the task's preset first."""
        known = presets.in_order(self.names, built_in())
        known.sort(key=lambda name: presets.kind_of(name, built_in()) not in ("suite", "protocol"))
        return [*known, *(name for name in dict.fromkeys(self.names) if name not in built_in())]


class Stacked(NamedTuple):
    entries: list[Entry]  # In order: a later one overrides an earlier one.
    defaults: list[Entry]  # Those that may declare new settings.
    chosen: set[str]  # The keys whose values the user has given, as opposed to a built-in preset.
    by_preset: dict[str, list[Entry]]  # Those of each built-in preset that applies.


@functools.cache
def built_in() -> Presets:
    return presets.read_presets(CONFIGS)


def stack(request: Request, without: str | None = None) -> Stacked:
    """The defaults, the built-in presets by kind, the user's presets as named, and the flags.

    `without` leaves out the settings of one preset, to show what it changes.
    """
    own, named = request.own_presets, request.built_in_names()
    known = {*built_in(), *own, IMAGES, DATA, *(f"behavior={name}" for name in BEHAVIORS.built_in)}
    stored = [Entry(key, value, "") for key, value in (request.stored or {}).items()]

    def stacked(suite: str, *blocks: str) -> Stacked:
        applied = presets.with_defaults(named, suite, built_in())
        used = presets.with_bases([*applied, *request.names], built_in(), own)
        # A suite's name always means the suite, although there is a preset of that name too.
        active = {suite, *blocks, *(name for name in used if name not in SUITES)}

        def opened(entries: Iterable[Entry]) -> list[Entry]:
            return [entry for entry in presets.open_blocks(entries, active, known) if entry.key not in DIRECTIVES]

        by_preset = {name: opened(built_in()[name]) for name in applied if name != without}
        defaults = opened(own.get("defaults", ()))
        last = opened([*(entry for name in used if name != "defaults" for entry in own.get(name, ())), *request.flags])
        given = [entry for entries in by_preset.values() for entry in entries]
        covered = {entry.key for entry in given}
        last = [*(entry for entry in defaults if entry.key not in covered), *last]
        first = stored or [*opened(built_in()["defaults"]), *given]
        return Stacked([*first, *last], [*defaults, *stored], {entry.key for entry in last}, by_preset)

    suite = _suite(stacked("").entries)
    entries = stacked(suite).entries
    # A Gymnasium task stays at auto, and so without images, until a run has made its environments.
    has_images = peek(entries, "has_images")
    with_images = suite in ("atari", "dmc_vision") if has_images == "auto" else has_images == "true"
    on_data = peek(entries, "offline") and not peek(entries, "episodes_from")
    result = stacked(suite, f"behavior={peek(entries, 'behavior')}", *[IMAGES] * with_images, *[DATA] * on_data)
    if "presets" in result.chosen:
        raise UserError("presets records what --configs has named, and cannot be set.")
    record = [] if stored else [Entry("presets", tuple(named), "")]
    return result._replace(entries=[*result.entries, Entry("suite", suite, ""), *record])


def check_presets(request: Request, stacked: Stacked) -> None:
    """Refuse presets that contradict each other."""
    presets.check_alternatives(request.built_in_names(), built_in())
    for kind in STACKING:
        alike = [name for name in stacked.by_preset if presets.kind_of(name, built_in()) == kind]
        presets.check_agreement({name: stacked.by_preset[name] for name in alike})


def _suite(entries: Sequence[Entry]) -> str:
    """Without a suite's preset, the task's prefix decides, as it does in the authors' code."""
    if (suite := peek(entries, "suite")) != "auto":
        return suite
    return {"atari": "atari", "dmc": "dmc_vision"}.get(peek(entries, "task").split("_")[0], "gym")


def _as_typed(entry: Entry) -> Entry:
    return entry._replace(value=as_typed(entry.value)) if is_argument(entry.key) else entry
