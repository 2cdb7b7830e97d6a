"""Grids of any kind as pictures for the page."""

import base64
import io
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from dreamer.common.shapes import Shape
from dreamer.envs.fields import resize

MAX_RENDERING_SIDE = 400
# The first is the background, and the next seven are Okabe and Ito's, for the colour-blind.
HEX = "14171f e69f00 56b4e9 009e73 f0e442 0072b2 d55e00 cc79a7 ffffff 999999 882255 44aa99"
COLORS = np.frombuffer(bytes.fromhex(HEX), np.uint8).reshape(-1, 3)
DIFFERENCE, DOUBT = np.array([255, 107, 140]), np.array([190, 160, 255])


class Painter:
    """Draws one observation key. This one is for pixels and maps."""

    remark = "as observed"

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    def pictures(
        self, real: np.ndarray, seen: np.ndarray, dreams: Iterable[np.ndarray], heading: int
    ) -> dict[str, str]:
        """Reality, the first dream, their difference, and as doubt the mean difference between two of the `dreams`.

        The difference is from the grid as the model has `seen` it, since detail that is hidden from it is no error.
        """
        real, seen, *dreams = (self.cells(np.nan_to_num(grid), real, heading) for grid in (real, seen, *dreams))
        pictures = {"real": self.paint(real)}
        if dreams:
            pairs = list(itertools.combinations(dreams, 2)) or [(real, real)]
            pictures["dream"] = self.paint(dreams[0])
            pictures["difference"] = self.distance(seen, dreams[0])[..., None] * DIFFERENCE
            pictures["doubt"] = np.mean([self.distance(*pair) for pair in pairs], 0)[..., None] * DOUBT
        return {name: data_url(picture) for name, picture in pictures.items()}

    def cells(self, grid: np.ndarray, real: np.ndarray, heading: int) -> np.ndarray:
        """[H, W, C], the right way up. A map is scaled by the range of the `real` one, so that the two compare."""
        grid = grid.astype(np.float32)
        if self.shape.kind == "map":
            low, high = real.min((0, 1)), real.max((0, 1))
            grid = np.clip(255 * (grid - low) / np.where(high > low, high - low, 1), 0, 255)
        return grid[..., -1:] if self.shape[2] % 3 else grid[..., -3:]  # Of a stack, this is the newest frame.

    def paint(self, cells: np.ndarray) -> np.ndarray:
        """[H, W, 1 or 3] from 0 to 255, with any number of pixels to a cell."""
        return cells

    def distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """[H, W] from 0 to 1."""
        return np.minimum(np.abs(first - second).max(-1) / 64, 1)

    def legend(self) -> dict[str, Any]:
        """A sample picture for each name."""
        return {}


class Planes(Painter):
    """Each channel has its colour, which is as bright as the channel is likely."""

    def __init__(self, shape: Shape, names: Iterable[str] = ()) -> None:
        super().__init__(shape)
        self._names = list(names) or [f"channel {index}" for index in range(min(shape[2], len(COLORS)))]

    def cells(self, grid: np.ndarray, real: np.ndarray, heading: int) -> np.ndarray:
        return grid.astype(np.float32)

    def paint(self, cells: np.ndarray) -> np.ndarray:
        checks = np.indices(cells.shape[:2]).sum(0)[..., None] % 2  # They let the eye count cells.
        return np.maximum((cells[..., None] * self._colors()).max(2), COLORS[0] + 14 * checks)

    def distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.abs(first - second).max(-1)

    def legend(self) -> dict[str, Any]:
        return {name: color[None, None] for name, color in zip(self._names, self._colors(), strict=False)}

    def _colors(self) -> np.ndarray:
        return _palette(1 + self.shape[2])[1:]


class Board(Planes):
    """One category that stands for a square of a board, counted row by row."""

    remark = "the agent's square"

    def cells(self, grid: np.ndarray, real: np.ndarray, heading: int) -> np.ndarray:
        return grid.reshape(self.shape)

    def legend(self) -> dict[str, Any]:
        return {}

    def _colors(self) -> np.ndarray:
        return np.full((1, 3), 255)


class Ids(Painter):
    """Each id has its colour, and each of the last four channels a stripe in the cell."""

    def cells(self, grid: np.ndarray, real: np.ndarray, heading: int) -> np.ndarray:
        return grid.astype(int)

    def paint(self, cells: np.ndarray) -> np.ndarray:
        stripes = _palette(max(self.shape.classes))[cells[..., -4:]]
        return stripes.reshape(len(cells), -1, 3).repeat(stripes.shape[2], 0)

    def distance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first != second).any(-1)

    def legend(self) -> dict[str, Any]:
        return {f"id {index}": color[None, None] for index, color in enumerate(COLORS[: max(self.shape.classes)])}


def painter(shape: Shape, env: Any) -> Painter | None:
    """The one for an observation of the unwrapped `env`, unless the observation is no picture."""
    names = class_names(env)
    board = env.desc.shape if "FrozenLakeEnv" in names else env.shape if "CliffWalkingEnv" in names else None
    if board and shape.kind == "discrete" and shape.classes == (np.prod(board),):
        return Board(Shape((*board, 1), "binary"))
    if len(shape) != 3:
        return None
    if type(env).__module__.startswith("minatar.") and shape.kind == "binary":
        channels = env.game.env.channels
        return Planes(shape, sorted(channels, key=channels.get) if len(channels) == shape[2] else ())
    if "MiniGridEnv" in names:
        from dreamer.play.minigrid import MiniGrid

        if MiniGrid.fits(shape):
            return MiniGrid(shape)
    return {"ids": Ids, "binary": Planes}.get(shape.kind, Painter)(shape)


def class_names(env: Any) -> set[str]:
    """They tell a suite's environments without importing it."""
    return {cls.__name__ for cls in type(env).__mro__}


def rendering(frame: np.ndarray) -> str:
    scale = min(1, MAX_RENDERING_SIDE / max(frame.shape[:2]))
    frame = resize(frame, tuple(max(1, round(scale * side)) for side in frame.shape[:2]))
    times = max(1, 160 // max(frame.shape[:2]))  # A browser would blur a tiny picture as it enlarges it.
    frame = frame.repeat(times, 0).repeat(times, 1)
    return data_url(frame[..., :3] if frame.shape[2] >= 3 else frame[..., :1])


def data_url(picture: np.ndarray) -> str:
    output, picture = io.BytesIO(), picture.astype(np.uint8)
    Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture).save(output, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(output.getvalue()).decode()}"


def _palette(count: int) -> np.ndarray:
    """[count, 3]. Those beyond the chosen ones are random, but always the same."""
    return np.concatenate([COLORS, np.random.default_rng(0).integers(60, 256, (count, 3), np.uint8)])[:count]
