"""metrics.jsonl and TensorBoard's event files."""

import contextlib
import io
import itertools
import json
import math
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from dreamer.common.callbacks import Callbacks

METRICS, LOST_METRICS = "metrics.jsonl", "metrics.lost.jsonl"
TAIL_BYTES = 1_000_000
PER_EPISODE = ("train_", "eval_", "sum_", "mean_", "max_", "value_")
TOTALS = ("eval_cut", "eval_episodes", "eval_mean_return", "train_crafter_score")  # The last of a step covers all.


def last_line(folder: Path) -> dict[str, Any]:
    """The newest sound line of metrics. A line that a crash cut short is removed, so that the next starts cleanly."""
    if not (folder / METRICS).exists():
        return {}
    with (folder / METRICS).open("r+b") as file:
        start = file.seek(max(0, file.seek(0, io.SEEK_END) - TAIL_BYTES))
        whole, newline, _ = file.read().rpartition(b"\n")
        file.truncate(start + len(whole) + len(newline))
    return next(filter(None, map(_parse, reversed(whole.splitlines()))), {})


def rewind(folder: Path, agent_steps: int) -> None:
    """Move the lines beyond this step to another file. Their steps are taken again, and no curve may run backwards."""
    with (folder / METRICS).open("r+b") as file, (folder / LOST_METRICS).open("ab") as lost:
        kept = sum(map(len, itertools.takewhile(lambda line: _parse(line).get("agent_steps", 0) <= agent_steps, file)))
        file.seek(kept)
        shutil.copyfileobj(file, lost)
        lost.flush()
        file.truncate(kept)


def _parse(line: bytes) -> dict[str, Any]:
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
        self._event(0, file_version="brain.Event:2")
        self._episodes: dict[str, tuple[float, int, float]] = {}  # For each name: the latest step, count and sum.

    def scalars(self, counters: Mapping[str, float], values: Mapping[str, float]) -> None:
        """One line. JSON has no NaN, so a value that is not finite becomes null."""
        line = {**counters, **{key: value if math.isfinite(value) else None for key, value in values.items()}}
        self._metrics.write(f"{json.dumps(line)}\n".encode())
        points = [self._point(counters["step"], name, value) for name, value in values.items()]
        self._event(counters["step"], summary=Summary(value=points))
        self._callbacks.line(line)

    def image(self, step: int, tag: str, encoded: bytes) -> None:
        """A PNG, or a GIF, which TensorBoard plays."""
        width, height = Image.open(io.BytesIO(encoded)).size
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=encoded)
        self._event(step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))
        self._callbacks.tell("on_image", step, tag, encoded)

    def forget_after(self, step: int) -> None:
        """Tell TensorBoard to drop what earlier launches have logged beyond this step."""
        self._event(step + 1, session_log=SessionLog(status=SessionLog.START))

    def close(self) -> None:
        self._metrics.close()
        self._events.close()

    def _point(self, step: float, name: str, value: float) -> Any:
        """TensorBoard groups charts by what precedes the slash, and shows only the last value of a step.

        So where several episodes end at one step, each gives the mean so far.
        """
        if not name.startswith(PER_EPISODE):
            return Summary.Value(tag=f"scalars/{name}", simple_value=value)
        if name not in TOTALS:
            latest, count, total = self._episodes.get(name, (step, 0, 0.0))
            count, total = (count + 1, total + value) if latest == step else (1, value)
            self._episodes[name], value = (step, count, total), total / count
        return Summary.Value(tag=f"episodes/{name}", simple_value=value)

    def _event(self, step: float, **content: Any) -> None:
        self._events.write(Event(wall_time=time.time(), step=int(step), **content).SerializeToString())
