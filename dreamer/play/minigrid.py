"""MiniGrid's observations, drawn with its own tiles and turned to lie as its own picture does."""

from typing import Any

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj

from dreamer.common.shapes import Shape
from dreamer.play.pictures import Ids

CLASSES = (len(OBJECT_TO_IDX), len(COLOR_TO_IDX), len(STATE_TO_IDX))  # Of a cell's object, colour and state.
NOBODY = -1


class MiniGrid(Ids):
    """Its cells hold the object, colour and state, and then the direction of the agent if that stands there."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._is_whole = shape.kind == "ids" and shape.classes[-1] == 4  # Only then can a state be a direction.
        self.remark = "the whole grid" if self._is_whole else "the agent's view"

    @staticmethod
    def fits(shape: Shape) -> bool:
        return shape.classes[-3:-1] == CLASSES[:2] or (shape.kind == "binary" and shape[2] % sum(CLASSES) == 0)

    def cells(self, grid: np.ndarray, real: np.ndarray, heading: int) -> np.ndarray:
        if self.shape.kind == "binary":
            groups = np.split(grid[..., -sum(CLASSES) :], np.cumsum(CLASSES)[:-1], -1)
            grid = np.stack([group.argmax(-1) for group in groups], -1)
        ids = grid[..., -3:].astype(int).swapaxes(0, 1)  # MiniGrid's arrays are [x, y].
        cells = np.dstack([ids, np.where(ids[..., 0] == OBJECT_TO_IDX["agent"], ids[..., 2], NOBODY)])
        if self._is_whole:
            return cells
        # In its own view, the agent stands in the middle of the last row and looks up. Heading 0 is to the right.
        cells[..., 3] = NOBODY
        cells[-1, cells.shape[1] // 2, 3] = heading
        return np.rot90(cells, -1 - heading)

    def paint(self, cells: np.ndarray) -> np.ndarray:
        return np.vstack([np.hstack([self._tile(*cell) for cell in row]) for row in cells.tolist()])

    def legend(self) -> dict[str, Any]:
        colors = {"wall": "grey", "goal": "green", "lava": "red", "floor": "blue", "empty": "red", "unseen": "red"}
        return {
            name: self._tile(index, COLOR_TO_IDX[colors.get(name, "yellow")], 1, 0 if name == "agent" else NOBODY)
            for name, index in reversed(OBJECT_TO_IDX.items())
        }

    def _tile(self, kind: int, color: int, state: int, agent: int) -> np.ndarray:
        is_lit = not self._is_whole and kind != OBJECT_TO_IDX["unseen"]
        return Grid.render_tile(WorldObj.decode(kind, color, state), None if agent == NOBODY else agent, is_lit)
