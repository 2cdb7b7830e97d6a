"""Callbacks of a training run."""

import numpy as np
import pytest

from dreamer import Callback, UserError, load_agent, train_agent
from tests.helpers import metrics

pytestmark = pytest.mark.slow


def train(folder, **settings):
    settings = {"jit": False, "prefill": 20, "steps": 40, "log_every": 10, "eval_every": 30, **settings}
    return train_agent("tests.tasks:Memory", "gym real_qrdqn debug", logdir=folder, **settings)


class Listener(Callback):
    def __init__(self):
        self.episodes, self.evaluations, self.checkpoints, self.tags = [], [], [], set()

    def on_episode(self, line):
        self.episodes.append(line)

    def on_evaluation(self, line):
        self.evaluations.append(line)

    def on_checkpoint(self, path):
        self.checkpoints.append((path.name, path.exists()))

    def on_image(self, step, tag, encoded):
        self.tags.add(tag)


def test_callbacks_hear_all_that_is_logged_and_saved(tmp_path):
    lines, listener = [], Listener()
    train(tmp_path, callbacks=[dict.clear, lines.append, len, listener])  # One cannot spoil the line for the next.
    assert lines == metrics(tmp_path) and lines[-1]["agent_steps"] == 40
    assert listener.episodes == metrics(tmp_path, "train_return") != []
    assert listener.evaluations == metrics(tmp_path, "eval_mean_return") != []
    assert set(listener.checkpoints) == {("best.npz", True), ("000000000040.npz", True)}
    assert listener.tags == {"eval_policy_image", "return_distribution"}


def test_a_callback_stops_the_run_and_the_same_call_goes_on(tmp_path):
    train(tmp_path, callbacks=[lambda line: np.int64(line["agent_steps"]) >= 24])
    assert metrics(tmp_path, "eval_mean_return")[-1]["agent_steps"] == 24
    train(tmp_path)
    assert metrics(tmp_path)[-1]["agent_steps"] == 40


def test_a_callbacks_error_reaches_the_caller_once_the_run_is_saved(tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(tmp_path, callbacks=[lambda line: 1 / (line["agent_steps"] < 24)])
    assert load_agent(tmp_path).config.steps == 40


@pytest.mark.parametrize("callbacks", [print, [Listener], ["print"]])
def test_what_is_no_callback_is_refused_before_anything_is_written(tmp_path, callbacks):
    with pytest.raises(UserError, match="callbacks must be a list"):
        train(tmp_path / "run", callbacks=callbacks)
    assert not (tmp_path / "run").exists()
