"""Whole runs that go wrong, or that go on after a crash."""

import numpy as np
import pytest

from dreamer import UserError, load_agent, train_agent
from dreamer.cli import evaluate
from dreamer.storage import checkpoints
from tests.helpers import metrics, stored_rows
from tests.tasks import Clock, Faulty, Lopsided

pytestmark = pytest.mark.slow
QUICK = {"log_keys_video": [], "precision": "float32", "jit": False, "steps": 110}


class Paying(Clock):
    def __init__(self, pay):
        super().__init__()
        self.pay = pay

    def react(self, action):
        return self.pay, False


def test_the_best_checkpoint_stays_until_it_is_beaten_and_a_fall_from_it_is_told(tmp_path, monkeypatch):
    def train(pay, steps):
        train_agent(lambda: Paying(pay), "gym real_apex debug", QUICK, logdir=tmp_path, steps=steps, envs=1)
        return checkpoints.best_score(tmp_path).mean

    monkeypatch.setattr("dreamer.run.diagnosis.MIN_STEPS_TO_FALL", 100)
    assert train(100, 110) == 500
    for path in checkpoints.numbered(tmp_path):
        path.unlink()
    with pytest.warns(UserWarning, match=r"return of 20, far below its best evaluation of 500.*best\.npz"):
        assert train(4, 120) == 500
    assert train(101, 130) == 505


def test_a_diverged_agent_never_acts_and_replaces_no_checkpoint(tmp_path):
    settings = {**QUICK, "logdir": tmp_path, "eval_eps": 0, "keep_checkpoints": 1, "model_opt.lr": 1e30}
    train_agent(Lopsided, "gym debug", settings, steps=50)
    with pytest.raises(UserError, match=r"diverged|NaN"):
        train_agent(Lopsided, "gym debug", settings, steps=200)
    assert checkpoints.required(tmp_path).meta["agent_steps"] == 50
    streams = stored_rows(tmp_path).values()
    assert sum(len(rows["action"]) for rows in streams) > 100
    assert all(np.isfinite(rows["action"]).all() for rows in streams)


def test_an_env_that_cannot_exist_twice_is_refused_before_anything_is_written(tmp_path):
    made = []

    def only_one():
        if made:
            raise UserError("The simulator has a client.")
        made.append(Clock())
        return made[0]

    with pytest.raises(UserError, match=r"(?s)has a client.*--eval_eps 0"):
        train_agent(only_one, "gym debug", logdir=tmp_path / "run")
    for settings in ({"envs": 2, "eval_eps": 0}, {"envs": 1, "eval_eps": 1}):
        with pytest.raises(UserError, match=r"same .*object"):
            train_agent(lambda: made[0], "gym debug", settings, logdir=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_run_that_fails_at_its_first_step_leaves_nothing(tmp_path):
    with pytest.raises(UserError, match="nan"):
        train_agent(lambda: Faulty("reward", at=1), "gym real_apex debug", QUICK, logdir=tmp_path / "task" / "run")
    assert not list(tmp_path.iterdir())


def test_a_run_without_any_reward_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setattr("dreamer.run.diagnosis.MIN_STEPS_WITHOUT_REWARD", 10)
    settings = {**QUICK, "prefill": 20, "steps": 50, "eval_eps": 0}
    with pytest.warns(UserWarning, match="No reward has been seen") as caught:
        for pay in (0, 1):
            train_agent(lambda pay=pay: Paying(pay), "gym real_apex debug", settings, logdir=tmp_path / str(pay))
    assert sum("No reward" in str(warning.message) for warning in caught) == 1


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explored")
    return train_agent("tests.tasks:Lopsided", "gym debug plan2explore", QUICK, logdir=folder, expl_until=105).folder


def test_after_expl_until_a_loaded_agent_samples_from_the_tasks_behaviour(explored):
    agent = load_agent(explored)
    for weight in agent._agent.behaviors["explorer"].weights().values():
        weight.assign(np.nan * weight)
    assert np.isfinite(agent.act(np.zeros(2), sample=True)[0]).all()


def test_scores_are_printed_although_nothing_could_be_recorded(explored, tmp_path, capsys):
    assert evaluate.main([str(explored), "--episodes", "1", "--video", str(tmp_path / "a.gif")]) == 2
    output = capsys.readouterr()
    assert "Mean: " in output.out and "nothing to record" in output.err


@pytest.mark.parametrize(
    ("changes", "freeze"),
    [
        ({"discount": 0.5}, "world_model"),
        ({"clip_rewards": "sign"}, "world_model.reward"),
        ({"normalize_rewards": False}, "world_model"),
        ({"rssm.unimix": 0.1}, "world_model.rssm"),
        ({"encoder.act": "relu"}, []),
        ({"reward_head.act": "relu"}, []),
    ],
)
def test_a_transfer_that_changes_what_weights_mean_is_refused_by_name(explored, tmp_path, changes, freeze):
    settings = {**QUICK, **changes, "init_from": explored, "freeze": freeze}
    with pytest.raises(UserError, match=f"trained with {next(iter(changes))} "):
        train_agent(Lopsided, "gym debug", settings, logdir=tmp_path)


def test_a_part_that_goes_on_learning_may_get_another_target(explored, tmp_path):
    settings = {**QUICK, "init_from": explored, "freeze": "world_model.encoder", "discount": 0.5, "eval_eps": 0}
    train_agent(Lopsided, "gym debug", settings, logdir=tmp_path, steps=5)
    assert metrics(tmp_path)[-1]["agent_steps"] == 5
