"""Sending a run's settings, metrics and videos to Weights & Biases or MLflow. See docs/runs.md."""

import contextlib
import importlib.util
import itertools
import json
import math
import tempfile
import time
import warnings
import zlib
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Literal, Self

import filelock

from dreamer.common.background import Background
from dreamer.common.callbacks import Callback, Line
from dreamer.common.errors import UserError
from dreamer.common.files import atomic_write, partial_path
from dreamer.config import Config
from dreamer.config.sharing import shareable
from dreamer.storage.logger import METRICS

SEND_SECONDS, RETRY_SECONDS = 5.0, 120.0
CLOSE_SECONDS = 60.0  # How long the end of a run waits for a tracker that makes no progress.
LINES_AT_ONCE, MAX_NAME = 200, 120

Status = Literal["FINISHED", "FAILED", "KILLED"]


class Tracker(Callback):
    """Copies metrics.jsonl from the first line that the tracked run lacks, so no kill or outage leaves a gap.

    A line waits until a checkpoint holds its step, because a run that is killed before that takes the step again.
    The client sends on a thread of its own, so that a server that is slow or gone never holds up the run.
    """

    name: str  # Of its setting, its package and its extra.

    def __init__(self, config: Config) -> None:
        self.config, self.folder = shareable(config), Path(config.logdir).absolute()
        self.project: str = config[self.name]
        self.title = f"{self.config.task} {_shortened(self.config.label, MAX_NAME // 2)} seed {config.seed}"
        self._images: dict[str, tuple[int, bytes]] = {}  # The newest of each tag that has not been sent.
        self._held: int | None = None  # The time of the last line that the tracked run had when it was opened.
        self._offset, self._time = 0, -1  # Where the next line begins, and the time of the one before it.
        self._saved_steps = 0.0
        self._thread, self._due, self._warned = Background(), 0.0, False
        self._latest: Future | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        status: Status = "FINISHED" if error is None else "KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED"
        self._saved_steps = math.inf
        self._submit(status)
        offset = self._offset
        while not self._thread.done_within(CLOSE_SECONDS):
            if offset == (offset := self._offset):
                self._warn("it does not answer")
                return
        self._thread.close()
        self._thread.check()

    @classmethod
    def prepare(cls) -> None:
        """Do on the main thread what is not safe on another: imports, and questions to the user."""
        raise NotImplementedError

    def open(self, run_id: str | None) -> tuple[str, float | None]:
        """Continue the tracked run with this id, or begin one if there is none. Returns its id and last `seconds`."""
        raise NotImplementedError

    def send_lines(self, lines: list[Line]) -> None:
        raise NotImplementedError

    def send_image(self, step: int, tag: str, path: Path) -> None:
        raise NotImplementedError

    def finish(self, status: Status) -> None:
        raise NotImplementedError

    def on_metrics(self, line: Line) -> None:
        if time.monotonic() > self._due and (self._latest is None or self._latest.done()):
            self._submit()

    def on_checkpoint(self, path: Path) -> None:
        if path.stem.isdecimal():
            self._saved_steps = int(path.stem)

    def on_image(self, step: int, tag: str, encoded: bytes) -> None:
        self._images[tag] = step, encoded

    def _submit(self, status: Status | None = None) -> None:
        self._thread.check()
        self._latest = self._thread.submit(self._catch_up, status)

    def _catch_up(self, status: Status | None) -> None:
        """Nothing is opened before the first line, so a run that fails to start leaves no trace."""
        try:
            if (self.folder / METRICS).exists() and (self.folder / METRICS).stat().st_size:
                self._send_new_lines()
                self._send_images()
                if status:
                    self.finish(status)
            self._due = time.monotonic() + SEND_SECONDS
        except Exception as error:
            self._warn(f"{type(error).__name__}: {error}")
            self._due = time.monotonic() + RETRY_SECONDS

    def _open(self) -> int:
        path, ids = self.folder / f"{self.name}_run.json", {}
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
            ids = dict(json.loads(path.read_bytes()))
        ids[self.project], seconds = self.open(ids.get(self.project))
        with atomic_write(path) as file:
            file.write(json.dumps(ids).encode())
        return -1 if seconds is None else round(1000 * seconds)

    def _send_new_lines(self) -> None:
        if self._held is None:
            self._held = self._open()
        unread = self._unread_lines()
        while batch := list(itertools.islice(unread, LINES_AT_ONCE)):
            self.send_lines([line | {"seconds": at / 1000} for line, at, _ in batch if at > self._held])
            _, self._time, self._offset = batch[-1]

    def _unread_lines(self) -> Iterator[tuple[Line, int, int]]:
        """Each sound line, its time, and where it ends. Times are in milliseconds, moved on until each is unique."""
        at = self._time
        with (self.folder / METRICS).open("rb") as file:
            file.seek(self._offset)
            while (text := file.readline()).endswith(b"\n"):
                if line := _numbers(text):
                    if line.get("agent_steps", 0) > self._saved_steps:
                        return
                    at = max(at + 1, round(1000 * line["seconds"]))
                    yield line, at, file.tell()

    def _send_images(self) -> None:
        for tag in list(self._images):
            step, encoded = self._images.pop(tag)
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"{step:012d}.{'gif' if encoded.startswith(b'GIF') else 'png'}")
                path.write_bytes(encoded)
                self.send_image(step, tag, path)

    def _warn(self, reason: str) -> None:
        if not self._warned:
            remedy = "It catches up when it can, or when you run the same command again."
            warnings.warn(f"{self.name} has fallen behind ({reason}). {remedy}", stacklevel=2)
        self._warned = True


class WeightsAndBiases(Tracker):
    name = "wandb"

    @classmethod
    def prepare(cls) -> None:
        import wandb

        if wandb.setup().settings.mode not in ("offline", "dryrun", "disabled"):
            wandb.login(verify=False)  # It asks for a key if there is none, and raises if there is no terminal either.

    def open(self, run_id: str | None) -> tuple[str, float | None]:
        import wandb

        settings = wandb.Settings(
            console="off",  # Its capture would break the progress line.
            silent=True,
            init_timeout=CLOSE_SECONDS / 2,
            finish_timeout=CLOSE_SECONDS / 2,
            finish_timeout_raises=True,
            # By itself, the client would send the command line, the user's paths and their code.
            program="dreamer-train",
            x_disable_meta=True,
            disable_git=True,
            disable_code=True,
            save_code=False,
            x_save_requirements=False,
        )
        options: dict[str, Any] = {"resume": "allow", "reinit": "create_new", "dir": self.folder, "settings": settings}
        options |= {"project": self.project, "name": _shortened(self.title), "group": _shortened(self.config.label)}
        try:
            self._run = wandb.init(id=run_id, **options)
        except wandb.Error as error:
            if run_id is None or "deleted" not in str(error):  # The id of a deleted run cannot be used again.
                raise
            self._run = wandb.init(**options)
        self._run.config.update(dict(self.config), allow_val_change=True)
        self._run.define_metric("*", step_metric="step")  # Its own step cannot take several lines for one of ours.
        return self._run.id, self._run.summary.get("seconds")

    def send_lines(self, lines: list[Line]) -> None:
        for line in lines:
            self._run.log(line)

    def send_image(self, step: int, tag: str, path: Path) -> None:
        import wandb

        media = wandb.Video(str(path), format="gif") if path.suffix == ".gif" else wandb.Image(str(path))
        self._run.log({"step": step, tag: media})

    def finish(self, status: Status) -> None:
        self._run.finish(exit_code={"FINISHED": 0, "FAILED": 1, "KILLED": 255}[status])


class Mlflow(Tracker):
    name = "mlflow"

    @classmethod
    def prepare(cls) -> None:
        import mlflow

        if (uri := mlflow.get_tracking_uri()).startswith("sqlite:///"):
            _create_store(Path(uri.removeprefix("sqlite:///")))
        mlflow.MlflowClient()  # It imports the modules of its kind of store.

    def open(self, run_id: str | None) -> tuple[str, float | None]:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        self._client = client = MlflowClient()
        run = self._find(run_id) or client.create_run(self._experiment(), run_name=self.title)
        self._id, self._started = run.info.run_id, run.info.start_time
        client.update_run(self._id, "RUNNING")
        # MLflow lets no parameter change, so the first values stay.
        values = {_mlflow_name(key): str(value) for key, value in self.config.items()}
        client.log_batch(self._id, params=[Param(*pair) for pair in values.items() if pair[0] not in run.data.params])
        return self._id, run.data.metrics.get("seconds")

    def send_lines(self, lines: list[Line]) -> None:
        from mlflow.entities import Metric

        # MLflow drops a value that it has at the same step and time, so a line that is sent twice counts once. Its
        # `seconds` go last, since they mark it as whole.
        metrics = [
            Metric(_mlflow_name(key), line[key], self._started + round(1000 * line["seconds"]), line["step"])
            for line in lines
            for key in sorted(line, key=lambda key: key == "seconds")
        ]
        self._client.log_batch(self._id, metrics)

    def send_image(self, step: int, tag: str, path: Path) -> None:
        self._client.log_artifact(self._id, str(path), _mlflow_name(tag))

    def finish(self, status: Status) -> None:
        self._client.set_terminated(self._id, status)

    def _find(self, run_id: str | None) -> Any:
        """None for a run that was deleted, or that is in another store."""
        with _ignoring("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            if run_id and (run := self._client.get_run(run_id)).info.lifecycle_stage == "active":
                return run
        return None

    def _experiment(self) -> str:
        if not self._client.get_experiment_by_name(self.project):
            with _ignoring("RESOURCE_ALREADY_EXISTS"):  # Another run was quicker.
                self._client.create_experiment(self.project)
        found: Any = self._client.get_experiment_by_name(self.project)
        return found.experiment_id


def chosen_trackers(config: Config) -> list[type[Tracker]]:
    """Those that the config names, ready for use. One that cannot be used is left out with a warning."""
    chosen: list[type[Tracker]] = []
    for tracker in (tracker for tracker in (WeightsAndBiases, Mlflow) if config[tracker.name]):
        if importlib.util.find_spec(name := tracker.name) is None:
            raise UserError(f"--{name} needs its client. In the project's folder, run: pip install '.[{name}]'")
        try:
            tracker.prepare()
            chosen.append(tracker)
        except Exception as error:
            remedy = "Once that is mended, the same command sends all that it has missed."
            warnings.warn(f"{name} gets nothing of this launch ({error}). {remedy}", stacklevel=2)
    return chosen


def _numbers(text: bytes) -> Line:
    """The finite numbers of a line, or nothing if it is damaged."""
    try:
        line = {key: x for key, x in json.loads(text).items() if isinstance(x, int | float) and math.isfinite(x)}
    except (ValueError, AttributeError):
        return {}
    return line if {"step", "seconds"} <= line.keys() else {}


def _shortened(name: str, longest: int = MAX_NAME) -> str:
    """W&B refuses names of more than 128 characters. The checksum keeps long ones apart."""
    return name if len(name) <= longest else f"{name[: longest - 9]}-{zlib.crc32(name.encode(errors='replace')):08x}"


def _create_store(path: Path) -> None:
    """MLflow makes its tables one by one, and a store is unusable if two runs do so at once or one is killed."""
    from mlflow import MlflowClient

    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(lock := Path(f"{path}.lock")), partial_path(path) as partial:
            if not path.exists():
                MlflowClient(f"sqlite:///{partial}").search_experiments()
                partial.replace(path)
        lock.unlink(missing_ok=True)


@contextlib.contextmanager
def _ignoring(*codes: str) -> Iterator[None]:
    from mlflow import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise


def _mlflow_name(key: str) -> str:
    """Names can come from a user's environment, and MLflow refuses most punctuation in them."""
    return "".join(letter if letter.isalnum() or letter in "_-." else "_" for letter in key)
