"""Hard kills and changed budgets. A copy of a folder, made while its run trains, is what a kill would leave."""

import json
import shutil
import time

import numpy as np
import pytest

from dreamer import Callback, train_agent
from dreamer.storage import checkpoints
from tests.helpers import metrics, stored_rows
from tests.tasks import Clock

pytestmark = pytest.mark.slow
STEPS, KILLED_AT = 1500, 1050
SETTINGS = {"steps": STEPS, "log_every": 30, "eval_every": 1e6, "lr_decay_to": 0.1, "log_keys_video": []}


def train(folder, learner="real_qrdqn", **changes):
    return train_agent(Clock, f"gym {learner} debug", SETTINGS, logdir=folder, **changes)


class Copying(Callback):
    def __init__(self, folder, copy):
        self.folder, self.copy, self.saved = folder, copy, [0]

    def on_metrics(self, line):
        if line["agent_steps"] >= KILLED_AT and not self.copy.exists():
            shutil.copytree(self.folder, self.copy)

    def on_checkpoint(self, path):
        self.saved += [int(path.stem)] if path.stem.isdecimal() else []


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    copying = Copying(folder / "whole", folder / "killed")
    train(copying.folder, callbacks=[copying])
    return copying


def test_a_kill_never_costs_a_tenth_of_the_budget(runs):
    assert runs.saved[-1] == STEPS and max(np.diff(runs.saved)) < STEPS / 10
    assert (
        len(list(runs.folder.glob("checkpoints/*"))) == 4 and metrics(runs.folder, "save_seconds")[-1]["save_seconds"]
    )


@pytest.mark.parametrize(
    ("gone", "weights", "rows"),
    [
        ([], 960, 960),
        (["checkpoints/0*"], 101, 960),  # The first look has left a best.npz.
        (["checkpoints/*"], 0, 960),
        (["checkpoints/*", "episodes/*"], 0, 0),
    ],
)
def test_a_killed_run_ends_with_the_steps_updates_and_rates_of_a_whole_one(runs, tmp_path, gone, weights, rows):
    run = shutil.copytree(runs.copy, tmp_path / "run")
    for path in (path for pattern in gone for path in run.glob(pattern)):
        path.unlink()
    before = metrics(run)
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 20')
    train(run, eval_eps=0)

    lines, (redone,) = metrics(run), metrics(run, "redone_steps")
    assert (redone["agent_steps"], redone["redone_steps"]) == (rows, KILLED_AT - weights)
    lost = [json.loads(line) for line in (run / "metrics.lost.jsonl").read_text().splitlines()]
    assert lines[: lines.index(redone)] + lost == before
    for clock in ("step", "seconds", "cpu_seconds"):
        assert [line[clock] for line in lines] == sorted(line[clock] for line in lines)
    assert sum(np.count_nonzero(~each["is_first"]) for each in stored_rows(run).values()) == STEPS
    whole, resumed = (checkpoints.required(folder).arrays for folder in (runs.folder, run))
    (made,) = (name for name in whole if name.endswith("opt.steps"))
    assert resumed[made] == whole[made] == 141

    ours = [line["progress"] for line in lines[lines.index(redone) :] if "progress" in line]
    assert ours[-5:] == [line["progress"] for line in metrics(runs.folder, "progress")][-5:]
    assert ours[0] < 0.7 * rows / STEPS or weights == rows  # Updates that are made up get the rates of their steps.


def test_an_on_policy_run_goes_back_to_its_weights_and_is_warned_once_its_rate_is_spent(tmp_path):
    copying = Copying(tmp_path / "whole", run := tmp_path / "killed")
    settings = {"eval_eps": 0, "lr_decay_to": 0.0, "steps": 1200}
    train(copying.folder, "real_a2c", callbacks=[copying], **settings)
    checkpoints.numbered(run)[-1].unlink()
    saved = checkpoints.required(run).meta["agent_steps"]
    train(run, "real_a2c", **settings)
    assert metrics(run, "redone_steps")[0]["agent_steps"] == saved
    assert abs(metrics(run)[-1]["updates"] - metrics(copying.folder)[-1]["updates"]) <= 1
    with pytest.warns(UserWarning, match="learn next to nothing.*--init_from"):
        train(run, "real_a2c", **settings | {"steps": 1210})


def test_a_larger_budget_keeps_the_rates_down_and_a_new_run_on_the_weights_starts_afresh(runs, tmp_path):
    run = shutil.copytree(runs.folder, tmp_path / "run")
    spent = time.process_time()
    train(run, steps=STEPS + 60, eval_eps=0)
    spent = time.process_time() - spent
    assert [line["progress"] for line in metrics(run, "progress") if line["agent_steps"] > STEPS] == [1, 1]
    # The launch counts its building and compiling, which are most of its time, but none of this process's earlier work.
    assert 0.7 * spent < metrics(run)[-1]["cpu_seconds"] - metrics(runs.folder)[-1]["cpu_seconds"] < spent + 0.2
    train(tmp_path / "new", init_from=run, init_parts="agent", episodes_from=run, steps=100, eval_eps=0)
    assert metrics(tmp_path / "new", "progress")[0]["progress"] < 0.3
