"""The settings of the ways of acting."""

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import NON_NEGATIVE, POSITIVE, between
from dreamer.config.schema import When


class MppiSettings(Settings, section="mppi", when=When("the preset planner", lambda config: config.acting == "mppi")):
    """Planning by MPPI"""

    horizon: int = setting(12, "steps in a plan", between(1, 1000))
    rounds: int = setting(3, "rounds of drawing candidates and fitting the plan to the best", between(1, 100))
    samples: int = setting(64, "candidates in a round, for each environment", between(2, 100_000))
    proposals: int = setting(16, "how many candidates come from the learner's policy", NON_NEGATIVE)
    elites: int = setting(12, "the best candidates, which the plan is fitted to", POSITIVE)
    temperature: float = setting(0.5, "an elite's weight is softmax(temperature * score)", NON_NEGATIVE)
    min_std: float = setting(0.05, "the least scale of a continuous action in a plan", NON_NEGATIVE)
    max_std: float = setting(2.0, "the scale of continuous actions in the first round", POSITIVE)
    min_chance: float = setting(0.05, "added to the probability of each discrete choice", POSITIVE)

    def check(self, config: Config) -> None:
        if max(self.elites, self.proposals + 1) > self.samples:
            raise UserError("mppi.samples must be at least mppi.elites, and more than mppi.proposals.")
        if self.min_std > self.max_std:
            raise UserError("mppi.min_std must not exceed mppi.max_std.")


class SearchSettings(
    Settings, section="search", when=When("--acting search", lambda config: config.acting == "search")
):
    """Gumbel search"""

    simulations: int = setting(16, "steps of the model for each action that is taken", between(1, 1000))
