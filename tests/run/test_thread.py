"""--workers thread: acting, evaluating and writing beside the learner."""

import errno
import threading

import numpy as np
import pytest
from tensorflow.python.eager.context import context

from dreamer import UserError, load_config, train_agent
from dreamer.agents.base import Agent
from dreamer.backend.compiled import Compiled
from dreamer.replay import archive
from dreamer.replay.store import Store
from dreamer.rollout import env_thread
from dreamer.run import copies
from dreamer.run.pipeline import Batches
from dreamer.storage import checkpoints
from tests.helpers import changed, make_agent, metrics, snapshot, stored_rows
from tests.tasks import Clock, Faulty

QUICK = {"workers": "thread", "log_keys_video": [], "envs": 2, "eval_eps": 0, "dataset.batch": 4}


def train(env, folder, **settings):
    return train_agent(env, "gym real_qrdqn debug", QUICK | settings, logdir=folder)


def stored_steps(folder):
    return sum(np.count_nonzero(~rows["is_first"]) for rows in stored_rows(folder).values())


@pytest.fixture
def updates(monkeypatch):
    """Counts the learner's batches. `updates.wait(n)` returns whether n more came in good time."""

    class Updates:
        count, changed = 0, threading.Condition()

        def wait(self, more):
            goal = self.count + more
            with self.changed:
                return self.changed.wait_for(lambda: self.count >= goal, 60)

    def counted(batches):
        with found.changed:
            found.count += 1
            found.changed.notify_all()
        return take(batches)

    found, take = Updates(), Batches.next
    monkeypatch.setattr(Batches, "next", counted)
    return found


@pytest.mark.parametrize(("thread_steps", "lag"), [(3, 2), (12, 8)])
def test_the_ratio_is_inlines_and_the_lag_is_one_round(tmp_path, thread_steps, lag):
    train(Clock, tmp_path, thread_steps=thread_steps, prefill=51, steps=205, train_every=3, pretrain=2)
    # Two environments pass the prefill at 52 steps and the budget at 206, as they do inline.
    assert [metrics(tmp_path)[-1][key] for key in ("agent_steps", "updates")] == [206, 2 + (206 - 52) // 3]
    assert max(line["thread_lag"] for line in metrics(tmp_path, "thread_lag")) == lag
    assert stored_steps(tmp_path) == 206
    for rows in stored_rows(tmp_path).values():  # A row that is doubled or lost would show in the clock.
        assert np.array_equal(rows["state"][:, 1], np.arange(len(rows["state"])) % 6)


def test_each_env_stays_on_one_thread_and_the_learner_waits_for_no_evaluation_or_file(tmp_path, updates, monkeypatch):
    envs, overlapped, compressors = [], {}, set()

    def holding_up(name, function):
        def call(*arguments):
            if name not in overlapped:
                overlapped[name] = updates.wait(3)
            return function(*arguments)

        return call

    class Watched(Clock):
        def __init__(self):
            super().__init__()
            self.threads = {threading.get_ident()}
            if len(envs) == 2:
                self.react = holding_up("evaluation", self.react)
            envs.append(self)

        def observe(self):
            self.threads.add(threading.get_ident())
            return super().observe()

        def close(self):
            self.closed_on = threading.get_ident()

    compress = Store._compress
    monkeypatch.setattr(Store, "_compress", lambda *args: compressors.add(threading.get_ident()) or compress(*args))
    monkeypatch.setattr(checkpoints, "write", holding_up("checkpoint", checkpoints.write))
    monkeypatch.setattr(archive, "write_rows", holding_up("episodes", archive.write_rows))
    train(Watched, tmp_path, eval_eps=1, prefill=10, steps=600, thread_steps=5, save_every=1e-9)

    assert overlapped == {"evaluation": True, "checkpoint": True, "episodes": True}
    assert all(env.threads == {env.closed_on} for env in envs)
    assert len({threading.get_ident(), *compressors, *(env.closed_on for env in envs)}) == 4
    lines, evaluations = metrics(tmp_path), metrics(tmp_path, "eval_lag")
    assert [line["step"] for line in lines] == sorted(line["step"] for line in lines)
    assert evaluations[0]["eval_lag"] > 0 and (evaluations[-1]["agent_steps"], evaluations[-1]["eval_lag"]) == (600, 0)
    best = checkpoints.required(tmp_path, best=True)  # All returns are equal, so the first evaluation is the best.
    (made,) = (value for name, value in best.arrays.items() if name.endswith("opt.steps"))
    assert made == best.meta["updates"] < evaluations[0]["updates"] - 1
    assert checkpoints.required(tmp_path).meta["agent_steps"] == stored_steps(tmp_path) == 600


def test_the_copy_that_acts_gets_new_weights_in_each_round(tmp_path, monkeypatch):
    players, make = [], copies.acting_copy
    monkeypatch.setattr(copies, "acting_copy", lambda *arguments: players.append(make(*arguments)) or players[-1])
    seen, policy = [], Agent.policy
    monkeypatch.setattr(Agent, "policy", lambda self, *rest: seen.append((self, snapshot(self))) or policy(self, *rest))
    train(Clock, tmp_path, prefill=10, steps=100, thread_steps=5)
    assert {agent for agent, _ in seen} == {players[0].agent}
    kernels = [name for name in players[0].agent.policy_weights()[1] if name.endswith("kernel")]
    assert len({b"".join(values[name].tobytes() for name in kernels) for _, values in seen}) >= 8


def test_copies_and_snapshots_stand_still_while_the_learner_moves():
    learner, other = (make_agent("gym debug") for _ in range(2))
    copy, weights = copies.acting_copy(learner, other, seed=1), learner.policy_weights()[1].keys()
    held, before = copies.snapshot(learner), snapshot(learner)
    for variable in learner.weights().values():
        variable.assign_add(np.ones(variable.shape, np.float32))
    assert changed(before, snapshot(other)) == {"noise.train"} and not changed(before, held)
    learner.set_progress(0.75)
    copy.refresh(0)
    assert float(other.progress) == 0.75
    assert not changed(learner.policy_weights()[1], snapshot(other)) and changed(before, snapshot(other)) & weights


def test_an_environments_error_ends_the_run_and_the_rows_before_it_are_kept(tmp_path):
    with pytest.raises(UserError, match=r"tasks\.py.*ZeroDivisionError: the simulator broke"):
        train(lambda: Faulty("raise", at=150), tmp_path, envs=1)
    assert checkpoints.required(tmp_path).meta["agent_steps"] == stored_steps(tmp_path) == 149


def test_an_error_in_an_evaluation_ends_the_run(tmp_path):
    envs = [Faulty("raise"), Clock()]
    with pytest.raises(UserError, match="the simulator broke"):
        train(envs.pop, tmp_path, envs=1, eval_eps=1, steps=1e9)


def test_an_environment_that_hangs_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(env_thread, "CLOSE_SECONDS", 0.1)
    with pytest.raises(UserError, match="no answer for 1 s"):
        train(lambda: Faulty("hang", at=40), tmp_path, envs=1, worker_timeout=1, jit=False)
    assert stored_steps(tmp_path) == 32


def test_a_full_disk_on_the_writing_thread_ends_the_run(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(checkpoints, "write", fail)
    with pytest.raises(UserError, match="free some space"):
        train(Clock, tmp_path, steps=1e9, prefill=1e9, save_every=0.01, jit=False)


def test_on_policy_learners_are_refused_by_name():
    with pytest.raises(UserError, match="on-policy learner ppo"):
        load_config(["gym", "real_ppo"], {"workers": "thread"})


def test_a_graphs_call_options_do_not_reach_other_threads():
    seen = []

    def look():
        seen.append(context().function_call_options.executor_type)

    with Compiled(lambda: None, (), in_order=True)._with_options():
        look()
        (thread := threading.Thread(target=look)).start()
        thread.join()
    assert seen == ["SINGLE_THREADED_EXECUTOR", None]
