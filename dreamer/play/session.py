"""Episodes as trees of steps: each branch shares the steps up to its fork with the branch that it left.

Steps are only ever added, so nothing that has been played is lost.
"""

import itertools
import pickle
from typing import Literal, NamedTuple

import numpy as np

from dreamer.api.trained import TrainedAgent
from dreamer.common.errors import UserError
from dreamer.envs.spaces import Row
from dreamer.envs.suites import FACTORY_TASK, standard_task
from dreamer.play.controls import describe_controls
from dreamer.play.logs import NEXT_ACTION, Logs
from dreamer.play.minds import DreamingMind, Mind, Thoughts
from dreamer.play.pictures import painter
from dreamer.play.privacy import RefusedError
from dreamer.play.reality import Reality, Scene
from dreamer.replay.settings import on_data

MAX_BYTES = 1e9  # It bounds the memory that a page left playing can take.

Player = np.ndarray | Literal["agent", "dreamer"]  # A person's action, or the agent as it sees reality or the dream.


class Moment(NamedTuple):
    row: Row
    thoughts: Thoughts
    scene: Scene
    player: str | None = None  # Who chose the row's action.
    reward: float = 0.0  # The row's, after `clip_rewards`.
    score: float = 0.0  # The sum of the raw rewards so far.
    age: int = 0  # The steps since the dream was last put on reality.

    def awake(self) -> "Moment":
        """The same step with the dream put back on reality."""
        return self._replace(thoughts=self.thoughts.awake(), age=0)


class Branch(NamedTuple):
    seed: int  # The episode's.
    parent: int | None  # The branch that it left.
    fork: int  # The last step that it shares with that one.
    moments: list[Moment]


class Session:
    def __init__(self, agent: TrainedAgent, seed: int, task: str | None = None) -> None:
        config, self.spaces = agent.config, agent._agent.spaces
        self.is_logged = on_data(config) and not task
        if task:
            config = config.replace({"task": standard_task(config.replace({"task": task}))})
        elif config.task == FACTORY_TASK and not self.is_logged:
            raise UserError("This run was trained on a function. Name it with --task module:function.")
        self.config = config
        self.mind = (DreamingMind if config.agent == "dreamer" else Mind)(agent._agent, seed)
        self.reality = Logs(agent.folder, self.spaces) if self.is_logged else Reality(config, self.spaces)
        self.branches: list[Branch] = []
        self.revision = 0  # It counts the changes.
        self._seeds, self._bytes, self._is_full = itertools.count(seed), 0, False
        try:
            self.restart()
            env = self.reality.game
            self.controls = describe_controls(self.spaces.action, env, config, self.spaces.reading.action_names)
            self.painters = {key: painter(shape, env.unwrapped) for key, shape in self.spaces.shapes.items()}
        except BaseException:
            self.close()
            raise

    def restart(self) -> None:
        """Begin another episode, with the next seed. The others stay, unless `step` has said that they fill memory."""
        seed = next(self._seeds)
        row = self.reality.start(seed)
        first = Moment(row, self.mind.think(row, None), self.reality.scene())
        if self._is_full:
            self.branches, self._bytes, self._is_full = [], 0, False
        self.branches.append(Branch(seed, None, 0, []))
        self._add(len(self.branches) - 1, first)

    def moment(self, branch: int, step: int, awake: bool = False) -> Moment:
        if not 0 <= branch < len(self.branches) or not 0 <= step < len(self.branches[branch].moments):
            raise RefusedError("There is no such step. Reload the page.")
        moment = self.branches[branch].moments[step]
        return moment.awake() if awake else moment

    def step(self, branch: int, step: int, player: Player, awake: bool = False, longest_dream: int = 0) -> None:
        """Act at a step, in reality and in the dream. If the branch goes on from there, this begins a new one.

        The dream goes on from reality if it is `awake`, or has lasted `longest_dream` steps.
        """
        now = self.moment(branch, step, awake)
        if now.row["is_last"]:
            raise RefusedError("The episode is over.")
        if self._bytes > MAX_BYTES:
            self._is_full = True
            raise RefusedError("The page can hold no more steps. A new episode will now forget them all.")
        (seed, _, _, moments), action = self.branches[branch], self.action(now, player)
        row = self.reality.step(seed, [moment.row for moment in moments[: step + 1]], action)
        if 0 < longest_dream <= now.age:
            now = now.awake()
        thoughts, reward = self.mind.think(row, now.thoughts), self.mind.learned_reward(row["reward"])
        name = "logs" if self.is_logged else player if isinstance(player, str) else "you"
        score = now.score + np.nan_to_num(row["reward"])
        moment = Moment(row, thoughts, self.reality.scene(), name, reward, score, now.age + 1)
        if step < len(moments) - 1:
            self.branches.append(Branch(seed, branch, step, moments[: step + 1]))
            branch = len(self.branches) - 1
        self._add(branch, moment)

    def action(self, now: Moment, player: Player) -> np.ndarray:
        """The action that a player sends at a step."""
        if self.is_logged:
            return now.row[NEXT_ACTION]
        if isinstance(player, np.ndarray):
            if not self.reality.allows(now.row, player):
                raise RefusedError("The environment does not allow that action now. Choose another.")
            return player
        # The dream has only a guess at the action mask, and reality would refuse a wrong one.
        dream = now.thoughts.dream
        if player == "dreamer" and dream and self.reality.allows(now.row, dream.action):
            return dream.action
        return now.thoughts.real.action

    def close(self) -> None:
        self.reality.close()

    def _add(self, branch: int, moment: Moment) -> None:
        self.branches[branch].moments.append(moment)
        self._bytes += len(pickle.dumps(moment))  # The shortest way to weigh nested arrays.
        self.current, self.revision = branch, self.revision + 1
