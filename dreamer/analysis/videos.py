"""The videos that a run has logged, and one agent at several points of its training."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from PIL import Image, ImageDraw, ImageSequence
from tensorboard.compat.proto.event_pb2 import Event

from dreamer.storage.media import FRAME_MILLISECONDS, encode_gif

STAGES, MAX_FRAMES, CAPTION, GAP = 4, 300, 16, 4
DAMAGED = (OSError, EOFError, ValueError, IndexError, DecodeError, Image.DecompressionBombError)


def logged_videos(run: Path, prefix: str, count: int) -> dict[int, bytes]:
    """Up to `count` GIFs of the first tag that starts with `prefix`, by frame, spread evenly up to the last."""
    places = [place for path in sorted(run.glob("events.out.tfevents.*")) for place in _records(path, prefix.encode())]
    chosen = {round(index) for index in np.linspace(len(places) - 1, 0, count)} if places else set()
    videos = {}
    for path, start, size in (places[index] for index in sorted(chosen)):
        with path.open("rb") as file:
            file.seek(start)
            event = Event.FromString(file.read(size))
        videos[event.step] = event.summary.value[0].image.encoded_image_string
    return videos


def progression(run: Path) -> bytes | None:
    """Evaluation episodes side by side, from the first to the latest. One that ends early holds its last frame."""
    clips = {step: _frames(gif) for step, gif in logged_videos(run, "eval_policy_", STAGES).items()}
    if not clips:
        return None
    width, height = next(iter(clips.values()))[0].size
    frames = []
    for time in range(max(map(len, clips.values()))):
        canvas = Image.new("RGB", (len(clips) * (width + GAP) - GAP, CAPTION + height), "white")
        for index, (step, clip) in enumerate(clips.items()):
            canvas.paste(clip[min(time, len(clip) - 1)], (index * (width + GAP), CAPTION))
            ImageDraw.Draw(canvas).text((index * (width + GAP) + 2, 2), f"{step:,} frames", "black")
        frames.append(np.asarray(canvas))
    return encode_gif(frames)


def _records(path: Path, prefix: bytes) -> Iterator[tuple[Path, int, int]]:
    """Where an event file holds images. TensorBoard's own reader imports TensorFlow and reads every video whole."""
    total, tag = path.stat().st_size, None
    with path.open("rb") as file:
        while len(header := file.read(12)) == 12:
            start, (size, _) = file.tell(), struct.unpack("<QI", header)
            if start + size > total:  # A live run is writing it.
                return
            head = file.read(min(size, 300))
            if (at := head.find(prefix, 0, 60)) > 0 and b"GIF8" in head:
                name = head[at : at + head[at - 1]]
                if name == (tag := tag or name):
                    yield path, start, size
            file.seek(start + size + 4)


def _frames(gif: bytes) -> list[Image.Image]:
    """The frames of a GIF. Pillow stores a run of equal frames as one longer frame, so those are repeated."""
    frames: list[Image.Image] = []
    for frame in ImageSequence.Iterator(Image.open(io.BytesIO(gif))):
        frames += [frame.convert("RGB")] * max(1, frame.info.get("duration", 0) // FRAME_MILLISECONDS)
        if len(frames) >= MAX_FRAMES:
            break
    return frames[:MAX_FRAMES]
