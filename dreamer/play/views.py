"""A session as the page receives it. Wherever two sides are listed, reality comes first and the dream second."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dreamer.common.shapes import MASK
from dreamer.config.sharing import shareable
from dreamer.play import pictures
from dreamer.play.controls import write_action
from dreamer.play.session import MAX_STEPS, Moment, Session

MAX_GRIDS, MAX_ENTRIES = 4, 12


class Views:
    def __init__(self, session: Session) -> None:
        self._session, self._model = session, getattr(session.mind, "model", None)
        shapes = {key: shape for key, shape in session.spaces.shapes.items() if shape.kind != "mask"}
        self._grids = [key for key, shape in shapes.items() if len(shape) == 3]
        self._entries = [(key, index) for key, shape in shapes.items() if len(shape) == 1 for index in range(shape[0])]

    def everything(self) -> dict[str, Any]:
        """What a page needs when it loads, or when a branch has come or gone."""
        session, config = self._session, shareable(self._session.config)
        branches = [
            {"id": number, "fork": fork, "points": list(map(self.point, moments))}
            for number, (fork, moments) in session.branches.items()
        ]
        return {
            "task": config.task,
            "facts": [config.label or config.behavior, f"seed {config.seed}"],
            "dreams": self._model is not None,
            "ends": bool(self._model and self._model.discount),
            "clip": config.clip_rewards,
            "draws": session.mind.draws,
            "controls": session.controls,
            "entries": [f"{key}[{index}]" for key, index in self._entries[:MAX_ENTRIES]],
            "branches": branches,
            "current": session.current,
            "maxSteps": MAX_STEPS,
        }

    def point(self, moment: Moment) -> dict[str, Any]:
        """One step of each chart."""
        real, dream, surprise = moment.thoughts
        dreamt = (dream and dream.observation) or {}
        return {
            "age": moment.age,
            "score": moment.score,
            "last": moment.row["is_last"],
            "reward": [moment.reward, dream and dream.reward],
            "value": [real.value, dream and dream.value],
            "ending": [real.ending, dream and dream.ending],
            "surprise": [surprise, None],
            "entries": [
                [moment.row[key][index], dreamt[key][index] if key in dreamt else None]
                for key, index in self._entries[:MAX_ENTRIES]
            ],
        }

    def detail(self, moment: Moment) -> dict[str, Any]:
        """What is shown of the one step that the page stands at."""
        spaces, (real, dream, _) = self._session.spaces, moment.thoughts
        sides, dreamt = [real, dream] if dream else [real], (dream and dream.observation) or {}
        seen = moment.row | (real.seen or {})
        return {
            "grids": [
                {"key": key, **pictures.frames(spaces.shapes[key], moment.row[key], dreamt.get(key), seen[key])}
                for key in self._grids[:MAX_GRIDS]
            ],
            "rendering": moment.rendering,
            "taken": None if moment.row["is_first"] else write_action(spaces.action, moment.row["action"]),
            "legal": [moment.row[MASK][group] for group in spaces.action.groups] if spaces.masked else None,
            "policy": [side.policy for side in sides],
            "latents": [self._latents(side.latents) for side in sides if side.latents is not None],
            "recurrent": [side.recurrent.round(2) for side in sides if side.recurrent is not None],
            "notes": list(self._notes(dreamt)),
        }

    def _latents(self, distribution: np.ndarray) -> dict[str, Any]:
        """Rows of probabilities sum to 1, which means and standard deviations do not."""
        kind = "other"
        if distribution.ndim == 2:
            kind = "categorical" if np.allclose(distribution.sum(-1), 1, atol=1e-3) else "gaussian"
        return {"kind": kind, "values": distribution.round(3)}

    def _notes(self, dreamt: dict[str, np.ndarray]) -> Iterator[str]:
        """A word on each thing that this run cannot show."""
        session = self._session
        if self._model is None:
            yield "This agent is model-free: it has no dream, predicted reward, chance of ending, latents or surprise."
        elif self._model.decoder is None:
            yield "This model has no decoder, so its dream has rewards, values and latents, but no observations."
        elif undecoded := [key for key in session.spaces.shapes if key not in dreamt and key != MASK]:
            yield f"The decoder does not predict {', '.join(undecoded)}."
        if len(self._entries) > MAX_ENTRIES:
            yield f"The first {MAX_ENTRIES} of the observation's {len(self._entries):,} numbers are plotted."
        if len(self._grids) > MAX_GRIDS:
            yield f"The first {MAX_GRIDS} of the observation's {len(self._grids)} grids are shown."
        if session.rendering_failure:
            yield f"The environment's own picture is left out. {session.rendering_failure}"
        if not session.reality.repeats:
            yield "This environment does not repeat itself from its seed, so reality jumps where a branch begins."
