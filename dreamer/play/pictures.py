"""Grids of any kind as pictures for the page."""

import base64
import io

import numpy as np
from PIL import Image

from dreamer.common.shapes import Shape
from dreamer.envs.fields import resize

MAX_RENDERING_SIDE = 400
# For planes. The first is the background, and the next seven are Okabe and Ito's, for the colour-blind.
HEX = "14171f e69f00 56b4e9 009e73 f0e442 0072b2 d55e00 cc79a7 ffffff 999999 882255 44aa99"
COLORS = np.frombuffer(bytes.fromhex(HEX), np.uint8).reshape(-1, 3).astype(np.float32)
DIFFERENCE = np.array([1.0, 0.42, 0.55])


def frames(shape: Shape, real: np.ndarray, dream: np.ndarray | None, seen: np.ndarray) -> dict[str, str]:
    """The pictures of one grid [H, W, C]: `real`, and if there is a dream of it, `dream` and `difference`.

    The difference is from the grid as the model has `seen` it, since detail that is hidden from it is no error.
    """
    pictures = {"real": _colored(shape, real, real)}
    if dream is not None:
        pictures["dream"] = _colored(shape, dream, real)
        distance = np.abs(_colored(shape, seen, real) - pictures["dream"]).max(-1, keepdims=True)
        pictures["difference"] = np.minimum(2 * distance, 255) * DIFFERENCE
    return {name: _data_url(picture.astype(np.uint8)) for name, picture in pictures.items()}


def rendering(frame: np.ndarray) -> str:
    scale = min(1, MAX_RENDERING_SIDE / max(frame.shape[:2]))
    frame = resize(frame, tuple(max(1, round(scale * side)) for side in frame.shape[:2]))
    return _data_url(frame[..., :3] if frame.shape[2] >= 3 else frame[..., :1])


def _colored(shape: Shape, grid: np.ndarray, real: np.ndarray) -> np.ndarray:
    """[H, W, 1 or 3] from 0 to 255. A map is scaled by the range of the `real` one, so that the two compare."""
    grid = np.nan_to_num(grid.astype(np.float32))
    if shape.kind == "ids":  # Each channel shifts the colour by its own amount, so a change in any one shows.
        shifts = np.random.default_rng(3).uniform(40, 215, (shape[2], 3))
        return (COLORS[0] + grid @ shifts) % 256
    if shape.kind == "binary":
        colors = COLORS[1 + np.arange(shape[2]) % (len(COLORS) - 1)]
        return np.maximum((grid[..., None] * colors).max(2), COLORS[0])
    if shape.kind == "map":
        low, high = real.min((0, 1)), real.max((0, 1))
        grid = np.clip(255 * (grid - low) / np.where(high > low, high - low, 1), 0, 255)
    return grid[..., -1:] if shape[2] % 3 else grid[..., -3:]  # Of a stack, this is the newest frame.


def _data_url(picture: np.ndarray) -> str:
    output = io.BytesIO()
    Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture).save(output, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(output.getvalue()).decode()}"
