"""Sessions that the tests of the server and of the page share, since each has a model to compile."""

import contextlib
import functools
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from dreamer import load_agent
from dreamer.play.__main__ import BOXING
from dreamer.play.session import Session
from tests.play.agents import from_logs, untrained

AGENTS = {
    "boxing": lambda: load_agent(BOXING),
    "cartpole": lambda: untrained("CartPole-v1"),
    "lake": lambda: untrained("FrozenLake-v1", env_kwargs={"is_slippery": False}, label="<img src=x>", seed=71),
    "minigrid": lambda: untrained("MiniGrid-LavaGapS7-v0"),
    "pendulum": lambda: untrained("Pendulum-v1"),
    "walker": lambda: untrained("walker_walk", "dmc_proprio"),
}


@pytest.fixture(scope="package")
def worker():
    with ThreadPoolExecutor(1) as worker:
        yield worker


@pytest.fixture(scope="package")
def fresh_session(worker, tmp_path_factory):
    """Gives the named agent's session, as it is when the command starts."""

    @functools.cache
    def shared(name):
        session = Session(from_logs(tmp_path_factory.mktemp("logs")) if name == "logs" else AGENTS[name](), 0)
        stack.callback(lambda: worker.submit(session.close).result())
        return session

    def fresh(name):
        session = shared(name)
        session.branches, session._seeds = [], itertools.count()
        session.restart()
        return session

    with contextlib.ExitStack() as stack:
        yield lambda name: worker.submit(fresh, name).result()
