"""Videos and pictures as bytes, without ffmpeg."""

import contextlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

FRAME_MILLISECONDS = 50
MIN_HEIGHT = 128  # Smaller videos are enlarged by a whole factor.
GIF_COMMENT = b"dreamer-tf"  # It marks the videos that we may replace.


def encode_gif(frames: Sequence[np.ndarray] | np.ndarray) -> bytes:
    """An endless loop of uint8 frames [H, W, C]. It shows the first three channels, or with fewer the first."""
    zoom = -(-MIN_HEIGHT // frames[0].shape[0])
    pictures = [Image.fromarray(frame[..., :3] if frame.shape[-1] >= 3 else frame[..., 0]) for frame in frames]
    pictures = [p.resize((zoom * p.width, zoom * p.height), Image.Resampling.NEAREST) for p in pictures]
    pictures = [p.quantize(method=Image.Quantize.FASTOCTREE) if p.mode == "RGB" else p for p in pictures]
    output = io.BytesIO()
    options = {"duration": FRAME_MILLISECONDS, "loop": 0, "comment": GIF_COMMENT}
    pictures[0].save(output, "GIF", save_all=True, append_images=pictures[1:], **options)
    return output.getvalue()


def is_our_gif(path: Path) -> bool:
    with contextlib.suppress(OSError, Image.DecompressionBombError), Image.open(path, formats=["GIF"]) as video:
        return video.info.get("comment") == GIF_COMMENT
    return False


def plot_quantiles(quantiles: np.ndarray) -> bytes:
    """A PNG of each action's cumulative return distribution, from `quantiles` [A, K]. The best 8 are drawn."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes = figure.subplots()
    levels = (np.arange(quantiles.shape[1]) + 0.5) / quantiles.shape[1]
    for action in sorted(np.argsort(-quantiles.mean(1))[:8]):
        axes.plot(np.sort(quantiles[action]), levels, ".-", label=f"action {action}")
    axes.set(xlabel="Discounted return at one replayed state", ylabel="Cumulative probability")
    axes.legend(fontsize="small")
    output = io.BytesIO()
    figure.savefig(output, format="png")
    return output.getvalue()
