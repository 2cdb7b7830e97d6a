"""The return that an agent's policy earns in its simulator, beside the one that the logs have earned."""

import dataclasses
import math
from typing import Any

import numpy as np

from dreamer.data.dataset import Dataset
from dreamer.forecast.futures import Futures
from dreamer.forecast.starts import Starts
from dreamer.forecast.windows import as_arrays
from dreamer.world_model.forecaster import MEMBERS

EPISODES, IMAGE_EPISODES = 128, 4  # The most for each member.


@dataclasses.dataclass(frozen=True)
class Expectation:
    """Mean returns from the same real starts."""

    expected: float
    uncertainty: float  # The standard deviation of `expected` between repeats, each in another member of the ensemble.
    logged: float
    steps: int  # The most in an episode.

    def __str__(self) -> str:
        return (
            f"The model expects the policy to earn {self.expected:.4g} +- {self.uncertainty:.2g} in up to "
            f"{self.steps:,} steps. The logs earned {self.logged:.4g} from the same starts."
        )


def expectation(agent: Any, dataset: Dataset, seed: int = 0) -> Expectation:
    starts, futures, random = Starts(dataset, agent.spaces), Futures(agent), np.random.default_rng(seed)
    count = IMAGE_EPISODES if agent.spaces.has_images else EPISODES
    chosen = random.permutation(len(starts))[:count].repeat(MEMBERS * max(1, count // 4 // len(starts)))
    logged, lengths = starts.logged[chosen], starts.lengths[chosen]
    # Where the logs were cut short, so is the policy. Where the plant ended their episode, the policy may last longer.
    limits = np.where(logged["is_terminal"].any(1), starts.steps, lengths)
    rewards = logged["reward"] if agent.forecaster else agent.reward_scaling.clip(logged["reward"])
    rewards = np.ma.array(rewards, mask=np.isnan(rewards) | (np.arange(starts.steps) >= lengths[:, None]))

    futures.seed(random)
    state, row = futures.start(starts.context[chosen]), as_arrays(starts.context[chosen, -1])
    row = {key: row[key] for key in agent.spaces.shapes}
    memory, alive, returns = None, np.ones(len(chosen)), np.zeros(len(chosen))
    for step in range(limits.max()):
        action, memory, _ = agent.policy(row | {"is_first": np.full(len(chosen), step == 0)}, memory, "eval")
        state, outcome = futures.step(state, action, starts.ahead(chosen, np.full(len(chosen), step)))
        row |= {key: value.astype(row[key].dtype) for key, value in outcome.observations.items()}
        returns += alive * outcome.reward * (step < limits)
        alive *= outcome.continues
    means = returns.reshape(-1, MEMBERS).mean(0)
    earned = np.ma.filled((rewards.mean(1) * lengths).mean(), math.nan)
    return Expectation(float(means.mean()), float(means.std(ddof=1)), float(earned), starts.steps)
