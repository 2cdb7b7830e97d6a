"""The real clients of both trackers: MLflow on a local store, and W&B against a small server on the loopback."""

import contextlib
import gzip
import http.server
import json
import os
import re
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from dreamer import Interrupted, UserError, load_config, train_agent
from dreamer.common.callbacks import Callbacks
from dreamer.storage import trackers
from dreamer.storage.logger import Logger
from dreamer.storage.media import encode_gif
from dreamer.storage.trackers import Mlflow, WeightsAndBiases, chosen_trackers
from tests.helpers import ROOT, metrics

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:.*(fallen behind|gets nothing)")]
PRIVATE = {"env_kwargs": {"api_key": "HUSH-1", "rig": {"names": ["HUSH-2"]}}, "init_from": "/home/HUSH/model"}
OPEN_A_STORE = """
import sys
from dreamer import load_config
from dreamer.storage.trackers import chosen_trackers

config = load_config(["gym"], {"task": "CartPole-v1", "logdir": sys.argv[1], "mlflow": "study"})
(tracker,) = chosen_trackers(config)
with tracker(config):
    pass
"""


def configure(folder, **settings):
    folder.mkdir(exist_ok=True)
    label = "gym-env_kwargs.api_key=HUSH-1"
    return load_config(["gym"], {"task": "CartPole-v1", "logdir": folder, "label": label, **PRIVATE, **settings})


def log(folder, values, tracker=None):
    """Without a tracker, this is a launch that was killed before it had sent anything."""
    with contextlib.closing(Logger(folder, 0, Callbacks([tracker] if tracker else []))) as logger:
        for value in values:
            counters = dict.fromkeys(("step", "agent_steps", "seconds"), value // 2)
            logger.scalars(counters, {"train_return": value, "odd key!": 1, "loss": np.nan})
        logger.image(7, "eval_policy_image", encode_gif(np.zeros((2, 8, 8, 3), np.uint8)))


def launch(config, values, error=None):
    (kind,) = chosen_trackers(config)
    with contextlib.suppress(UserError, Interrupted), kind(config) as tracker:
        log(tracker.folder, values, tracker)
        if error:
            raise error


@pytest.fixture(scope="module")
def new_store(tmp_path_factory):
    """The store that two runs have made by starting together."""
    folder = tmp_path_factory.mktemp("store")
    variables = {"MLFLOW_TRACKING_URI": "", "MLFLOW_DISABLE_TELEMETRY": "true", "PYTHONPATH": str(ROOT)}
    processes = []
    for name in "ab":
        (folder / name).mkdir()
        log(folder / name, [1])
        command = [sys.executable, "-c", OPEN_A_STORE, name]
        processes.append(subprocess.Popen(command, cwd=folder, env=os.environ | variables))
    assert [process.wait() for process in processes] == [0, 0]
    return folder / "mlflow.db"


@pytest.fixture
def client(new_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(new_store, tmp_path)}")
    from mlflow import MlflowClient

    return MlflowClient()


def runs_of(client, experiment="mine"):
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def history(client, run):
    return sorted(point.value for point in client.get_metric_history(run.info.run_id, "train_return"))


def test_runs_that_start_together_on_a_new_store_are_all_tracked(client):
    assert [history(client, run) for run in runs_of(client, "study")] == [[1]] * 2


def test_mlflow_gets_each_line_once_and_nothing_private(client, tmp_path):
    config = configure(tmp_path / "run", mlflow="mine")
    for values, error, status in (([0, 1], UserError(), "FAILED"), ([2], Interrupted(15, ""), "KILLED")):
        launch(config, values, error)
        assert [run.info.status for run in runs_of(client)] == [status]
    log(tmp_path / "run", range(3, 250))
    with (tmp_path / "run" / "metrics.jsonl").open("a") as file:
        file.write('{"step": 3, "train_ret\n[]\n')
    launch(config, [250])
    (run,) = runs_of(client)
    assert history(client, run) == list(range(251)) and run.info.status == "FINISHED"
    assert run.data.params["rssm.deter"] == str(config.rssm.deter) and run.data.metrics["odd_key_"] == 1
    assert client.list_artifacts(run.info.run_id, "eval_policy_image")[0].path.endswith("7.gif")
    assert not any(b"HUSH" in path.read_bytes() for path in tmp_path.glob("ml*/**/*.*"))
    assert b"HUSH" not in (tmp_path / "mlflow.db").read_bytes()


@pytest.mark.parametrize("stored", ['{"mine": "0123456789abcdef0123456789abcdef"}', "cut", "deleted"])
def test_an_unknown_id_begins_a_new_tracked_run_with_all_lines(client, tmp_path, stored):
    launch(config := configure(tmp_path / "run", mlflow="mine"), [0])
    first = runs_of(client)[0].info.run_id
    client.delete_run(first) if stored == "deleted" else (tmp_path / "run" / "mlflow_run.json").write_text(stored)
    launch(config, [1])
    assert [history(client, run) for run in runs_of(client) if run.info.run_id != first] == [[0, 1]]


def test_lines_wait_for_their_checkpoint_so_that_none_is_sent_which_a_kill_takes_back(client, tmp_path):
    with Mlflow(configure(tmp_path / "run", mlflow="mine")) as tracker:
        log(tracker.folder, range(6))
        tracker.on_checkpoint(tracker.folder / "000000000001.npz")
        tracker.on_metrics({})
        tracker._thread.join()
        assert history(client, *runs_of(client)) == [0, 1, 2, 3]
    assert history(client, *runs_of(client)) == [0, 1, 2, 3, 4, 5]


def test_a_tracker_that_failed_catches_up_within_the_launch(client, tmp_path):
    with Mlflow(configure(tmp_path / "run", mlflow="mine")) as tracker:
        client.delete_experiment(experiment := client.create_experiment("mine"))
        with pytest.warns(UserWarning, match="mlflow has fallen behind"):
            log(tmp_path / "run", [0, 1], tracker)
            tracker._thread.join()
        client.restore_experiment(experiment)
    assert history(client, *runs_of(client)) == [0, 1]


def test_a_tracker_that_cannot_be_used_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nowhere://store")
    with pytest.warns(UserWarning, match="mlflow gets nothing of this launch"):
        assert chosen_trackers(configure(tmp_path, mlflow="mine")) == []


def test_a_run_that_raises_is_tracked_to_its_last_line_and_has_failed(client, tmp_path):
    settings = {"jit": False, "prefill": 100, "steps": 40, "eval_eps": 0, "mlflow": "mine", "logdir": tmp_path / "run"}
    with pytest.raises(ZeroDivisionError):
        train_agent("tests.tasks:Memory", "gym real_qrdqn debug", settings, callbacks=[lambda x: 1 / (x["step"] < 20)])
    (run,) = runs_of(client)
    returns = sorted(line["train_return"] for line in metrics(tmp_path / "run", "train_return"))
    assert history(client, run) == returns != [] and run.info.status == "FAILED"


class Server(http.server.ThreadingHTTPServer):
    """Answers as much of W&B's protocol as its client needs for one run, and keeps all that it is sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.broken = f"http://127.0.0.1:{self.server_port}", False
        self.received, self.rows, self.summary, self.exit_codes, self.runs = b"", [], "{}", [], []

    def answer(self, request):
        files, query, variables = (request.get(key) or {} for key in ("files", "query", "variables"))
        self.rows += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", ()))
        self.summary = files.get("wandb-summary.json", {}).get("content", [self.summary])[-1]
        self.exit_codes += [request["exitcode"]] if "exitcode" in request else []
        project = {"name": "mine", "entity": {"name": "me"}}
        if "upsertBucket" in query:
            self.runs.append(variables)
            return {"data": {"upsertBucket": {"bucket": {"id": "1", "name": variables["name"], "project": project}}}}
        if "historyTail" in query and self.rows:
            counts = {f"{name}LineCount": len(self.rows) for name in ("history", "events", "log")}
            tails = {"historyTail": json.dumps([json.dumps(self.rows[-1])]), "eventsTail": "[]"}
            run = {"summaryMetrics": self.summary, "config": "{}", "wandbConfig": '{"t": 1}', **counts, **tails}
            return {"data": {"model": project | {"bucket": run}}}
        if "createRunFiles" in query:
            urls = [{"name": name, "uploadUrl": f"{self.url}/{name}"} for name in variables["files"]]
            return {"data": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": urls}}}
        return {"data": {}}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        self.server.received += self.path.encode() + body
        refused = self.server.broken and "file_stream" in self.path
        answer = self.server.answer(json.loads(body)) if self.command == "POST" and not refused else {}
        self.send_response(503 if refused else 200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_PUT = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with Server() as server:
        variables = {f"WANDB_{name}_DIR": str(tmp_path / "home") for name in ("CONFIG", "CACHE", "DATA")}
        variables |= {"WANDB_BASE_URL": server.url, "WANDB_API_KEY": 40 * "a", "WANDB_MODE": "online"}
        for name, value in (variables | {"WANDB_ERROR_REPORTING": "false", "NETRC": str(tmp_path / "netrc")}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(sys, "argv", ["/home/HUSH/train.py", "--env_kwargs.api_key", "HUSH-1"])
        import wandb

        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        wandb.teardown()
        server.shutdown()


def test_wandb_gets_each_line_once_and_nothing_private(server, tmp_path):
    config = configure(tmp_path / "run", wandb="mine")
    config = config.replace({"label": f"{200 * 'long'}-{config.label}"})
    launch(config, [0, 1], UserError())
    log(tmp_path / "run", [2, 3])
    launch(config, [4])
    assert [row["train_return"] for row in server.rows if "train_return" in row] == [0, 1, 2, 3, 4]
    assert server.exit_codes == [1, 0] and len({run["name"] for run in server.runs}) == 1
    assert all(0 < len(server.runs[0][key]) <= 128 for key in ("groupName", "displayName"))
    assert b"rssm.deter" in server.received and b"GIF8" in server.received
    assert not re.findall(f".{{,60}}(?:HUSH|{tmp_path}|{ROOT}|{sys.prefix})".encode(), server.received)


def test_an_upload_that_cannot_finish_does_not_hold_up_the_exit(server, tmp_path, monkeypatch):
    server.broken = True
    monkeypatch.setattr(trackers, "CLOSE_SECONDS", 6.0)
    with pytest.warns(UserWarning, match="wandb has fallen behind"):
        launch(configure(tmp_path / "run", wandb="mine"), [0])


def test_wandb_asks_for_its_key_at_the_start_unless_it_is_offline(server, tmp_path, monkeypatch):
    import wandb

    monkeypatch.delenv("WANDB_API_KEY")
    config = configure(tmp_path / "run", wandb="mine")
    with pytest.warns(UserWarning, match="wandb gets nothing of this launch.*key"):
        assert chosen_trackers(config) == []
    wandb.teardown()
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert chosen_trackers(config) == [WeightsAndBiases]
    launch(config, [0])
    (records,) = tmp_path.glob("run/wandb/offline-run-*/*.wandb")
    assert b"train_return" in records.read_bytes() and b"HUSH" not in records.read_bytes() and not server.received
