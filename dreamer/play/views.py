"""A session as the page receives it. Wherever two sides are listed, reality comes first and the dream second."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dreamer.common.shapes import MASK, Shape
from dreamer.config.sharing import shareable
from dreamer.envs.text import is_text
from dreamer.play.controls import write_action
from dreamer.play.pictures import data_url
from dreamer.play.session import Moment, Session

MAX_GRIDS, MAX_ENTRIES = 4, 12


class Entry(NamedTuple):
    """One number or category of the observation, which gets a plot."""

    key: str
    name: str
    place: int | slice  # A slice is a one-hot group.
    classes: int = 0

    def read(self, values: np.ndarray) -> np.ndarray:
        """[..., D] -> [...], with the likeliest class of a category, or NaN where logs lack it."""
        own = values[..., self.place]
        return np.where(own.any(-1), own.argmax(-1), np.nan)[()] if isinstance(self.place, slice) else own


class Views:
    def __init__(self, session: Session) -> None:
        self._session, self._model = session, session.mind.model
        self._grids = [(key, painter) for key, painter in session.painters.items() if painter]
        fields, columns = session.spaces.observation.fields, session.spaces.reading.signal_names
        by_key = [_entries(key, f.shape, columns.get(key, ())) for key, f in fields.items() if not is_text(f.space)]
        # Keys take turns, so that a long one does not crowd out the rest.
        plotted = [entry for turn in itertools.zip_longest(*by_key) for entry in turn if entry][:MAX_ENTRIES]
        self._entries = [entry for entries in by_key for entry in entries if entry in plotted]
        self._entry_count = sum(map(len, by_key))

    def everything(self) -> dict[str, Any]:
        """What a page needs when it loads. Each branch brings only the points that its parent lacks."""
        session, config = self._session, shareable(self._session.config)
        branches = [
            {"seed": seed, "parent": parent, "fork": fork, "points": list(map(self.point, moments[start:]))}
            for seed, parent, fork, moments in session.branches
            for start in [0 if parent is None else fork + 1]
        ]
        grids, kinds = self._grids[:MAX_GRIDS], {shape.kind for shape in session.spaces.shapes.values()}
        is_fast = kinds & {"pixels", "map", "vector"} or session.controls["idle"] is not None  # Unlike a board game.
        return {
            "task": config.task,
            "facts": [config.label or config.behavior, f"trained with seed {config.seed}"],
            "logged": session.is_logged,
            "dreams": session.mind.dreams,
            "decodes": bool(self._model and self._model.decoder),
            "ends": bool(self._model and self._model.discount),
            "clip": config.clip_rewards,
            "draws": session.mind.draws,
            "controls": session.controls,
            "rate": 15 if is_fast else 3,
            "entries": [{"name": entry.name, "classes": entry.classes} for entry in self._entries],
            "grids": [{"key": key, "remark": painter.remark} for key, painter in grids],
            "legend": {name: data_url(sample) for _, painter in grids for name, sample in painter.legend().items()},
            "branches": branches,
            "current": session.current,
            "revision": session.revision,
        }

    def point(self, moment: Moment) -> dict[str, Any]:
        """One step of each chart: the two sides, and then the lowest and highest of all the dreams."""
        real, dream, surprise = moment.thoughts
        dreamt = (dream and dream.observation) or {}
        return {
            "age": moment.age,
            "score": moment.score,
            "last": moment.row["is_last"],
            "player": moment.player,
            "action": write_action(self._session.spaces.action, moment.row["action"]),
            "reward": [moment.reward, *_spanned(dream and dream.reward)],
            "value": [real.value, dream and dream.value],
            "ending": [_spanned(real.ending)[0], *_spanned(dream and dream.ending)],
            "error": [_spanned(real.error)[0], *_spanned(dream and dream.error)],
            "doubt": [None, dream and dream.doubt],
            "surprise": [surprise, None],
            "entries": [
                [entry.read(moment.row[key]), *_spanned(entry.read(dreamt[key]) if key in dreamt else None)]
                for entry in self._entries
                for key in [entry.key]
            ],
        }

    def detail(self, moment: Moment) -> dict[str, Any]:
        """What is shown of the one step that the page stands at."""
        session, row, (real, dream, _) = self._session, moment.row, moment.thoughts
        sides, dreamt = [real, dream] if dream else [real], (dream and dream.observation) or {}
        codec, seen = session.spaces.action, row | (real.seen or {})
        return {
            "grids": [
                painter.pictures(row[key], seen[key], dreamt.get(key, ()), moment.scene.heading)
                for key, painter in self._grids[:MAX_GRIDS]
            ],
            "rendering": moment.scene.rendering,
            "mission": moment.scene.mission,
            "chosen": {
                "agent": write_action(codec, session.action(moment, "agent")),
                "dreamer": write_action(codec, session.action(moment, "dreamer")),
            },
            "legal": [row[MASK][group] for group in codec.groups] if session.spaces.masked else None,
            "policy": [side.policy for side in sides],
            "latents": [_latents(side.latents) for side in sides if side.latents is not None],
            "recurrent": [side.recurrent.round(2) for side in sides if side.recurrent is not None],
            "notes": list(self._notes(dreamt)),
        }

    def _notes(self, dreamt: dict[str, np.ndarray]) -> Iterator[str]:
        """A word on each thing that this run cannot show."""
        session = self._session
        if self._model and self._model.decoder is None:
            yield "This model has no decoder, so its dream has rewards, values and latents, but no observations."
        elif self._model and (undecoded := [key for key in session.spaces.shapes if key not in (*dreamt, MASK)]):
            yield f"The decoder does not predict {', '.join(undecoded)}."
        if session.is_logged and getattr(session.mind.agent, "forecaster", None):
            yield "This is the dream that the policy learns in. The run's forecasts are more exact."
        if self._entry_count > MAX_ENTRIES:
            yield f"{MAX_ENTRIES} of the observation's {self._entry_count:,} numbers are plotted."
        if len(self._grids) > MAX_GRIDS:
            yield f"The first {MAX_GRIDS} of the observation's {len(self._grids)} grids are shown."
        if session.reality.rendering_failure:
            yield f"The environment's own picture is left out. {session.reality.rendering_failure}"
        if not session.reality.repeats:
            yield "This environment does not repeat itself from its seed, so reality jumps where a branch begins."


def _entries(key: str, shape: Shape, columns: Sequence[str]) -> list[Entry]:
    if len(shape) != 1:
        return []
    places: list[int | slice] = list(range(shape[0]))
    if shape.kind == "discrete":
        places = [slice(*edges) for edges in itertools.pairwise(itertools.accumulate(shape.classes, initial=0))]
    names = columns or ([f"{key}[{index}]" for index in range(len(places))] if len(places) > 1 else [key])
    return [Entry(key, *fields) for fields in zip(names, places, shape.classes or itertools.repeat(0), strict=False)]


def _spanned(values: np.ndarray | None) -> list[Any]:
    return [None] if values is None else [values[0], values.min(), values.max()]


def _latents(distribution: np.ndarray) -> dict[str, Any]:
    """Rows of probabilities sum to 1, which means and standard deviations do not."""
    kind = "other"
    if distribution.ndim == 2:
        kind = "categorical" if np.allclose(distribution.sum(-1), 1, atol=1e-3) else "gaussian"
    return {"kind": kind, "values": distribution.round(3)}
