"""One episode as a tree of steps: each branch shares the steps before its fork with the branch that it left."""

import itertools
from typing import Literal, NamedTuple

import numpy as np

from dreamer.api.trained import TrainedAgent
from dreamer.common.errors import UserError
from dreamer.envs.spaces import Row
from dreamer.envs.suites import FACTORY_TASK, standard_task
from dreamer.play import pictures
from dreamer.play.controls import describe_controls
from dreamer.play.errors import RefusedError, for_page
from dreamer.play.minds import DreamingMind, Mind, Thoughts
from dreamer.play.reality import Reality

MAX_BRANCHES, MAX_STEPS = 6, 5000  # They bound the memory that a page left playing can take.

Player = np.ndarray | Literal["agent", "dreamer"]  # A person's action, or the agent as it sees reality or the dream.


class Moment(NamedTuple):
    row: Row
    thoughts: Thoughts
    reward: float  # The row's, after `clip_rewards`.
    score: float  # The sum of the raw rewards so far.
    age: int  # The steps since the dream was last put on reality.
    rendering: str | None  # The environment's own picture.


class Branch(NamedTuple):
    fork: int  # The last step that it shares with the branch that it left.
    moments: list[Moment]


class Session:
    def __init__(self, agent: TrainedAgent, seed: int, task: str | None = None) -> None:
        config = agent.config
        if task:
            config = config.replace({"task": standard_task(config.replace({"task": task}))})
        elif config.task == FACTORY_TASK:
            raise UserError("This run was trained on a function. Name it with --task module:function.")
        self.config, self.spaces, self.folder = config, agent._agent.spaces, agent.folder
        self.mind = (DreamingMind if config.agent == "dreamer" else Mind)(agent._agent)
        self.reality = Reality(config, self.spaces)
        self.rendering_failure: str | None = None
        # Atari's frames are shrunk beyond recognition. Other cameras show what a rendering would.
        self._renders = config.suite == "atari" or all(shape.kind != "pixels" for shape in self.spaces.shapes.values())
        self._seeds = itertools.count(seed)
        try:
            self.restart()
        except BaseException:
            self.close()
            raise
        assert self.reality.env
        self.controls = describe_controls(self.spaces.action, self.reality.env.env, config)

    def restart(self) -> None:
        """Begin another episode, with the next seed."""
        row = self.reality.start(next(self._seeds))
        first = Moment(row, self.mind.think(row, None), 0.0, 0.0, 0, self._render())
        self.branches, self.current = {1: Branch(0, [first])}, 1

    def moment(self, branch: int, step: int) -> Moment:
        if branch not in self.branches or not 0 <= step < len(self.branches[branch].moments):
            raise RefusedError(f"There is no step {step} on branch {branch}.")
        return self.branches[branch].moments[step]

    def step(self, branch: int, step: int, player: Player, longest_dream: int = 0) -> None:
        """Act at a step, in reality and in the dream. A dream of `longest_dream` steps goes on from reality."""
        now = self.moment(branch, step)
        if now.row["is_last"] or step >= MAX_STEPS:
            raise RefusedError("This episode is over. Start a new one, or go back and branch.")
        if 0 < longest_dream <= now.age:
            now = _awake(now)
        history = self.branches[branch].moments[: step + 1]
        row = self.reality.step([moment.row for moment in history], self._action(now, player))
        thoughts, reward = self.mind.think(row, now.thoughts), self.mind.learned_reward(row["reward"])
        moment = Moment(row, thoughts, reward, now.score + row["reward"], now.age + 1, self._render())
        self._ending_at(branch, step).append(moment)

    def wake(self, branch: int, step: int) -> None:
        """Put the dream back on reality."""
        now = self.moment(branch, step)
        self._ending_at(branch, step)[-1] = _awake(now)

    def close(self) -> None:
        self.reality.close()

    def _ending_at(self, branch: int, step: int) -> list[Moment]:
        """The moments of a branch that ends at this step. If `branch` goes on from there, that is a new one."""
        self.current, moments = branch, self.branches[branch].moments
        if step < len(moments) - 1:
            self.current = max(self.branches) + 1
            self.branches[self.current] = Branch(step, moments[: step + 1])
            if len(self.branches) > MAX_BRANCHES:
                del self.branches[min(self.branches.keys() - {branch})]
        return self.branches[self.current].moments

    def _action(self, now: Moment, player: Player) -> np.ndarray:
        real, dream, _ = now.thoughts
        if isinstance(player, np.ndarray):
            if not self.reality.allows(now.row, player):
                raise RefusedError("The environment does not allow that action now. Choose another.")
            return player
        # The dream has only a guess at the action mask, and reality would refuse a wrong one.
        if player == "dreamer" and dream and self.reality.allows(now.row, dream.action):
            return dream.action
        return real.action

    def _render(self) -> str | None:
        if not self._renders or self.rendering_failure or not self.reality.env:
            return None
        try:
            frame = self.reality.env.render()
        except UserError as error:
            self.rendering_failure = for_page(error)
            return None
        return None if frame is None else pictures.rendering(frame)


def _awake(moment: Moment) -> Moment:
    thoughts = moment.thoughts
    return moment._replace(thoughts=thoughts._replace(dream=thoughts.dream and thoughts.real), age=0)
