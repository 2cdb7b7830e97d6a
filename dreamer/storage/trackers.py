"""Sending a run's settings, metrics and videos to Weights & Biases or MLflow."""

import importlib.util
import json
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from dreamer.common.background import Background
from dreamer.common.callbacks import Callback, Line
from dreamer.common.errors import UserError
from dreamer.common.files import atomic_write
from dreamer.config import Config

SEND_SECONDS, CLOSE_SECONDS = 5.0, 60.0
MAX_WAITING_LINES = 100_000


class Tracker(Callback):
    """The client works on a thread of its own, so that a server that is slow or gone never holds up the run."""

    name: str  # Of its setting, its package and its extra.

    def __init__(self, config: Config) -> None:
        self.config, self.folder = config, Path(config.logdir)
        self.title = f"{config.task} {config.label} seed {config.seed}"
        self._lines: list[Line] = []
        self._images: dict[str, tuple[int, bytes]] = {}  # The newest of each tag that has not been sent.
        self._failed, self._sent_at, self._thread = False, time.monotonic(), Background()
        self._latest: Future | None = (
            None  # Nothing is opened before the first line, so a failed start leaves no trace.
        )

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self, run_id: str | None) -> str:
        """Continue the tracked run with this id, or begin one. Returns its id."""
        raise NotImplementedError

    def send_lines(self, lines: list[Line]) -> None:
        raise NotImplementedError

    def send_image(self, step: int, tag: str, path: Path) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        raise NotImplementedError

    def on_metrics(self, line: Line) -> None:
        self._latest = self._latest or self._submit(self._open)
        if len(self._lines) == MAX_WAITING_LINES:
            self._give_up("it does not answer")
        if not self._failed:
            self._lines.append({key: value for key, value in line.items() if value is not None})
            if self._latest.done() and time.monotonic() - self._sent_at > SEND_SECONDS:
                self._flush()

    def on_image(self, step: int, tag: str, encoded: bytes) -> None:
        self._images[tag] = step, encoded

    def close(self) -> None:
        if self._latest:
            self._flush()
            self._submit(self.finish)
        if self._thread.done_within(CLOSE_SECONDS):
            self._thread.close()
        else:
            self._give_up("it does not answer")

    def _open(self) -> None:
        path = self.folder / f"{self.name}_run.json"
        stored = json.loads(path.read_bytes()) if path.exists() else {}
        project = self.config[self.name]
        stored[project] = self.open(stored.get(project))
        with atomic_write(path) as file:
            file.write(json.dumps(stored).encode())

    def _flush(self) -> None:
        lines, self._lines, images, self._images = self._lines, [], self._images, {}
        self._latest, self._sent_at = self._submit(self._send, lines, images), time.monotonic()

    def _send(self, lines: list[Line], images: dict[str, tuple[int, bytes]]) -> None:
        self.send_lines(lines)
        for tag, (step, encoded) in list(images.items()):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"{step:012d}.{'gif' if encoded.startswith(b'GIF') else 'png'}")
                path.write_bytes(encoded)
                self.send_image(step, tag, path)

    def _submit(self, function: Callable, *arguments: Any) -> Future:
        def guarded() -> None:
            try:
                if not self._failed:
                    function(*arguments)
            except Exception as error:
                self._give_up(f"{type(error).__name__}: {error}")

        self._thread.check()
        return self._thread.submit(guarded)

    def _give_up(self, reason: str) -> None:
        if not self._failed:
            warnings.warn(f"{self.name} gets no more of this launch ({reason}). The run goes on.", stacklevel=2)
        self._failed, self._lines = True, []


class WeightsAndBiases(Tracker):
    name = "wandb"

    def open(self, run_id: str | None) -> str:
        import wandb

        options: dict[str, Any] = {"id": run_id, "resume": "allow", "reinit": "create_new", "dir": self.folder}
        settings = wandb.Settings(console="off", silent=True)  # Its capture would break the progress line.
        names = {"project": self.config.wandb, "name": self.title, "group": self.config.label}
        self._run = wandb.init(**names, **options, settings=settings)
        self._run.config.update(dict(self.config), allow_val_change=True)
        self._run.define_metric("*", step_metric="step")  # Its own step cannot take several lines for one of ours.
        return self._run.id

    def send_lines(self, lines: list[Line]) -> None:
        for line in lines:
            self._run.log(line)

    def send_image(self, step: int, tag: str, path: Path) -> None:
        import wandb

        media = wandb.Video(str(path), format="gif") if path.suffix == ".gif" else wandb.Image(str(path))
        self._run.log({"step": step, tag: media})

    def finish(self) -> None:
        self._run.finish()


class Mlflow(Tracker):
    name = "mlflow"

    def open(self, run_id: str | None) -> str:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        self._client = client = MlflowClient()
        if run_id is None:
            found = client.get_experiment_by_name(self.config.mlflow)
            experiment = found.experiment_id if found else client.create_experiment(self.config.mlflow)
            run_id = client.create_run(experiment, run_name=self.title).info.run_id
        self._id: str = run_id
        client.update_run(run_id, "RUNNING")
        known = client.get_run(run_id).data.params  # MLflow lets no parameter change, so the first values stay.
        new = {_mlflow_name(key): str(value) for key, value in self.config.items()}
        client.log_batch(run_id, params=[Param(key, value) for key, value in new.items() if key not in known])
        return run_id

    def send_lines(self, lines: list[Line]) -> None:
        from mlflow.entities import Metric

        # Each line gets a time of its own, or MLflow would merge equal values at one step.
        times = enumerate(lines, int(1000 * time.time()))
        metrics = [Metric(_mlflow_name(key), line[key], at, line["step"]) for at, line in times for key in line]
        self._client.log_batch(self._id, metrics)

    def send_image(self, step: int, tag: str, path: Path) -> None:
        self._client.log_artifact(self._id, str(path), _mlflow_name(tag))

    def finish(self) -> None:
        self._client.set_terminated(self._id)


def _mlflow_name(key: str) -> str:
    """Names can come from a user's environment, and MLflow refuses most punctuation in them."""
    return "".join(letter if letter.isalnum() or letter in "_-." else "_" for letter in key)


def chosen_trackers(config: Config) -> list[type[Tracker]]:
    chosen: list[type[Tracker]] = [tracker for tracker in (WeightsAndBiases, Mlflow) if config[tracker.name]]
    for name in (tracker.name for tracker in chosen):
        if importlib.util.find_spec(name) is None:
            raise UserError(f"--{name} needs its client. In the project's folder, run: pip install '.[{name}]'")
    return chosen
