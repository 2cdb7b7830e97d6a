"""metrics.jsonl and TensorBoard's event files."""

import contextlib
import io
import json
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from dreamer.common.callbacks import Callbacks

METRICS = "metrics.jsonl"
TAIL_BYTES = 1_000_000


def last_line(folder: Path) -> dict[str, Any]:
    """The newest sound line of metrics. A line that a crash cut short is removed, so that the next starts cleanly."""
    if not (folder / METRICS).exists():
        return {}
    with (folder / METRICS).open("r+b") as file:
        start = file.seek(max(0, file.seek(0, io.SEEK_END) - TAIL_BYTES))
        whole, newline, _ = file.read().rpartition(b"\n")
        file.truncate(start + len(whole) + len(newline))
    for line in reversed(whole.splitlines()):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            found = json.loads(line)
            if isinstance(found["agent_steps"], int) and math.isfinite(found["seconds"] + found.get("cpu_seconds", 0)):
                return found
    return {}


class Logger:
    """Writes at once and unbuffered, so that a killed run loses nothing that it has logged."""

    def __init__(self, folder: Path, launch: int, callbacks: Callbacks | None = None) -> None:
        self._callbacks = callbacks or Callbacks()
        self._metrics = (folder / METRICS).open("ab", buffering=0)
        name = f"events.out.tfevents.{int(time.time())}.launch{launch:04d}"
        self._events = RecordWriter((folder / name).open("wb", buffering=0))
        self._events.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())

    def scalars(self, counters: Mapping[str, float], values: Mapping[str, float]) -> None:
        """One line. JSON has no NaN, so a value that is not finite becomes null."""
        line = {**counters, **{key: value if math.isfinite(value) else None for key, value in values.items()}}
        self._metrics.write(f"{json.dumps(line)}\n".encode())
        self._event(counters["step"], [Summary.Value(tag=_tag(key), simple_value=v) for key, v in values.items()])
        self._callbacks.line(line)

    def image(self, step: int, tag: str, encoded: bytes) -> None:
        """A PNG, or a GIF, which TensorBoard plays."""
        width, height = Image.open(io.BytesIO(encoded)).size
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=encoded)
        self._event(step, [Summary.Value(tag=tag, image=image)])
        self._callbacks.tell("on_image", step, tag, encoded)

    def close(self) -> None:
        self._metrics.close()
        self._events.close()

    def _event(self, step: float, values: list) -> None:
        event = Event(wall_time=time.time(), step=int(step), summary=Summary(value=values))
        self._events.write(event.SerializeToString())


def _tag(name: str) -> str:
    """TensorBoard groups its charts by what precedes the slash."""
    per_episode = name.startswith(("train_", "eval_", "sum_", "mean_", "max_", "value_"))
    return f"{'episodes' if per_episode else 'scalars'}/{name}"
