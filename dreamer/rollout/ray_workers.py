"""Ray actors that each act in their own environments, with their own copy of the policy, in rounds of `ray.steps`."""

import contextlib
import dataclasses
import math
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import ray

from dreamer.common.errors import DivergedError, UserError
from dreamer.config import Config
from dreamer.envs.spaces import Spaces
from dreamer.replay.archive import Archive
from dreamer.rollout.collector import Collector, stream_names
from dreamer.rollout.driver import Driver
from dreamer.rollout.ray_cluster import worker_environment
from dreamer.rollout.rounds import Acting, Fragment, Rounds

MAX_FAILURES = 3  # How often one worker may fail without delivering anything in between.
POLL_SECONDS = 1.0


class PolicyCopy(Acting, Protocol):
    def load_policy(self, weights: Any) -> None: ...


class Assignment(NamedTuple):
    """What one actor does. A replacement has the next `restart`, and with it new seeds and new streams."""

    launch: int
    envs: range
    restart: int


class Parts(NamedTuple):
    """How an actor builds what it needs."""

    driver: Callable[[Assignment, contextlib.ExitStack], Driver]
    policy: Callable[[Assignment, Spaces], PolicyCopy]
    seed: Callable[[Assignment], int]


@ray.remote
class RemoteCollector:
    """The Ray actor: a share of the environments, and a copy of the policy."""

    def __init__(self, config: Config, assignment: Assignment, parts: Parts) -> None:
        self._config, self._assignment, self._parts = config, assignment, parts
        self._stack = contextlib.ExitStack()

    def make_envs(self) -> Spaces:
        self._driver = self._parts.driver(self._assignment, self._stack)
        return self._driver.spaces

    def make_policy(self, spaces: Spaces) -> None:
        self._copy = self._parts.policy(self._assignment, spaces)
        streams, seed = stream_names(*self._assignment), self._parts.seed(self._assignment)
        self._rounds = Rounds(self._config, self._driver, self._copy, streams, seed)

    def collect(self, weights: Any) -> Fragment:
        """Without weights, actions are random."""
        if weights is not None:
            self._copy.load_policy(weights)
        self._rounds.collect(self._config.ray.steps, random=weights is None)
        return self._rounds.take()

    def close(self) -> None:
        self._stack.close()


@dataclasses.dataclass
class Handle:
    """What the learner knows of one actor."""

    assignment: Assignment
    actor: Any
    spaces: Any  # A reference to the environments' spaces.
    ready: Any  # A reference that resolves once the policy is built.
    failures: int = 0


class RayWorkers:
    """Keeps one actor for each of the `shares` of the environments."""

    def __init__(self, config: Config, launch: int, shares: list[range], parts: Parts) -> None:
        self._config, self._parts = config, parts
        self.all = [self._create(Assignment(launch, envs, 0)) for envs in shares]

    @property
    def spaces(self) -> Spaces:
        while True:
            waiting = {worker.spaces: worker for worker in self.all}
            done, _ = ray.wait(list(waiting), timeout=self._config.worker_timeout)
            if not done:
                raise self.no_worker_error()
            with self.watching(waiting[done[0]]):
                return ray.get(done[0])

    def ready(self, timeout: float) -> list[Handle]:
        """Those that have started. Others may be waiting for a node, and join a later round."""
        waiting, found = {worker.ready: worker for worker in self.all}, []
        ray.wait(list(waiting), timeout=timeout)
        for done in ray.wait(list(waiting), num_returns=len(waiting), timeout=0)[0]:
            with self.watching(waiting[done]):
                ray.get(done)
                found.append(waiting[done])
        return found

    @contextlib.contextmanager
    def watching(self, worker: Handle) -> Iterator[None]:
        """An environment's own error ends the run. A worker that has died is replaced."""
        try:
            yield
        except ray.exceptions.RayTaskError as error:
            cause = error.cause
            if isinstance(cause, UserError):
                raise (DivergedError if isinstance(cause, DivergedError) else UserError)(*cause.args) from None
            if not isinstance(cause, ray.exceptions.RayError):
                raise UserError(f"An environment failed in its worker:\n{error}") from None
            self.replace(worker, "died")
        except ray.exceptions.RayError:
            self.replace(worker, "died")

    def replace(self, worker: Handle, what: str) -> None:
        text = f"The Ray worker of environment {worker.assignment.envs[0]} {what}"
        if worker.failures + 1 >= MAX_FAILURES:
            raise UserError(f"{text}, {MAX_FAILURES} times in a row. Try its environment with --workers inline.")
        warnings.warn(f"{text}. Starting replacement {worker.assignment.restart + 1}.", stacklevel=2)
        ray.kill(worker.actor)
        new = self._create(worker.assignment._replace(restart=worker.assignment.restart + 1))
        new.failures = worker.failures + 1
        self.all[self.all.index(worker)] = new

    def no_worker_error(self) -> UserError:
        return UserError(
            f"No Ray worker has been ready for {self._config.worker_timeout:g} s. "
            "Check that the cluster has free CPUs, or raise worker_timeout."
        )

    def close(self) -> None:
        with contextlib.suppress(ray.exceptions.RayError):
            ray.wait([worker.actor.close.remote() for worker in self.all], num_returns=len(self.all), timeout=2)
            for worker in self.all:
                ray.kill(worker.actor)

    def _create(self, assignment: Assignment) -> Handle:
        options = {"num_cpus": self._config.ray.cpus, "runtime_env": worker_environment()}
        actor = RemoteCollector.options(**options).remote(self._config, assignment, self._parts)  # type: ignore[attr-defined]
        spaces = actor.make_envs.remote()
        return Handle(assignment, actor, spaces, actor.make_policy.remote(spaces))


class RayCollector(Collector):
    """`weights()` gives what a policy copy loads, and `updates()` counts the learner's updates."""

    def __init__(
        self, config: Config, workers: RayWorkers, archive: Archive, weights: Callable, updates: Callable[[], int]
    ) -> None:
        self._timeout, self._workers, self._archive = config.worker_timeout, workers, archive
        self._weights, self._updates = weights, updates
        self._round: dict[Any, Handle] = {}
        self._waited = 0.0  # Seconds in which the learner had nothing to do, in this round.
        self._version = self._lag = self._active = 0
        self._open_streams: set[str] = set()

    def start(self, random: bool, wanted: float = math.inf) -> None:
        if self._round:
            return
        began = time.monotonic()
        if ready := self._workers.ready(POLL_SECONDS):
            weights = None if random else ray.put(self._weights())
            self._round = {worker.actor.collect.remote(weights): worker for worker in ready}
            self._version, self._waited = self._updates(), 0.0
        self._active = len(ready)
        self._waited += time.monotonic() - began
        if self._waited > self._timeout:
            raise self._workers.no_worker_error()

    def finish(self) -> list[dict[str, float]]:
        """Returns within POLL_SECONDS, so that the loop can answer a signal while a round goes on."""
        if not self._round:
            return []
        done, late = ray.wait(list(self._round), num_returns=len(self._round), timeout=POLL_SECONDS)
        if late and self._waited + POLL_SECONDS < self._timeout:
            self._waited += POLL_SECONDS
            return []
        episodes = []
        for reference in done:
            with self._workers.watching(self._round[reference]):
                fragment = ray.get(reference)
                fragment.store(self._archive)
                self._open_streams.update(fragment.rows)
                episodes += fragment.episodes
                self._round[reference].failures = 0
        for reference in late:
            self._workers.replace(self._round[reference], f"gave no answer for {self._timeout:g} s")
        self._close_dead_streams()
        self._round, self._waited, self._lag = {}, 0.0, max(self._lag, self._updates() - self._version)
        return episodes

    def metrics(self) -> dict[str, float]:
        """`ray_lag` is the most updates that lay between weights going out and their rows arriving."""
        lag, self._lag = self._lag, 0
        return {"ray_lag": lag, "ray_workers": self._active}

    def _close_dead_streams(self) -> None:
        alive = {name for worker in self._workers.all for name in stream_names(*worker.assignment)}
        for stream in self._open_streams - alive:
            self._archive.store.close(stream)
        self._open_streams &= alive
