"""Making the random numbers of an environment follow from its seed, wherever it draws them."""

import random

import gymnasium
import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator


class OwnGenerators:
    """Within this context, NumPy's and Python's global generators are one environment's own.

    So what it draws depends neither on the other environments in its process nor on the program around them, whose
    generators go on afterwards where they stood.
    """

    def __init__(self, seed: int, purpose: str) -> None:
        self._numpy: np.random.BitGenerator = np.random.MT19937([seed, *purpose.encode()])
        self._python = random.Random(f"{seed} {purpose}").getstate()

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *error: object) -> None:
        self._swap()

    def _swap(self) -> None:
        outgoing = get_bit_generator(), random.getstate()
        set_bit_generator(self._numpy)  # Copying its state would take a hundred times as long.
        random.setstate(self._python)
        self._numpy, self._python = outgoing


def seed_attributes(env: gymnasium.Env, seed: int) -> None:
    """Seed what `reset(seed=...)` may miss: the spaces' `sample`, and `np_random` if the seed is not passed on."""
    for_observations, for_actions = np.random.SeedSequence(seed).generate_state(2).tolist()
    env.observation_space.seed(for_observations)
    env.action_space.seed(for_actions)
    if env.unwrapped._np_random is None:
        gymnasium.Env.reset(env.unwrapped, seed=seed)
