"""The settings that choose an agent's parts."""

from collections.abc import Collection
from typing import Any

from dreamer.behaviors.settings import ON_POLICY, with_learner
from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import NON_NEGATIVE, PART, SHARE, between, one_of
from dreamer.config.schema import When
from dreamer.replay.settings import on_data
from dreamer.world_model.settings import WITH_MODEL

EXPLORING = When("plan2explore", lambda config: config.explore != "none")
INTRINSIC = When("--intrinsic", lambda config: config.intrinsic != "none")
WITH_LAMBDA = with_learner("actor_critic", "mpo", *ON_POLICY)
OFFLINE = When("a world model that learns offline", lambda config: config.offline and WITH_MODEL.holds(config))
RECURRENT = When("the preset recurrent", lambda config: config.recurrent)


class AgentSettings(Settings):
    """Agent"""

    agent: str = setting(
        "dreamer", "with a world model or without; the real_ presets choose model_free", one_of("dreamer", "model_free")
    )
    behavior: str = setting("actor_critic", "the learner, such as mpo or qrdqn, or module:Class", PART)
    discount: float = setting(0.99, "the discount of future rewards, gamma", SHARE)
    discount_lambda: float = setting(0.95, "lambda of the returns or advantages", SHARE, when=WITH_LAMBDA)
    frame_stack: int = setting(1, "observations that a model-free policy sees at once", between(1, 32))
    recurrent: bool = setting(False, "give a model-free learner a memory: the core that rssm.core names")
    burn_in: int = setting(0, "rows before each window that only refresh its state", between(0, 1000), when=RECURRENT)
    acting: str = setting("auto", "how actions are chosen: policy, correlated, mppi, search or module:Class", PART)
    imitation: str = setting("none", "replace the task's reward by a discriminator's", one_of("none", "gail", "airl"))
    demos: str = setting("", "a folder of episodes to imitate, as evaluate.py --save_episodes writes")
    intrinsic: str = setting("none", "a reward that adds to the task's: disagreement or module:Class", PART)
    intrinsic_scale: float = setting(0.1, "multiplies the intrinsic reward", NON_NEGATIVE, when=INTRINSIC)
    pessimism: float = setting(
        1.0,
        "the cost of actions that the logs do not take, as a multiple of a usual reward",
        NON_NEGATIVE,
        when=OFFLINE,
    )
    forecaster: bool = setting(
        False, "learn an ensemble that forecasts vector observations; on by default with --data", when=WITH_MODEL
    )
    explore: str = setting(
        "none", "add an explorer that seeks this intrinsic reward alone, and collects the data", PART
    )
    explore_behavior: str = setting("", "the explorer's learner; by default the task's", PART, when=EXPLORING)
    explore_settings: dict[str, Any] = setting(
        {}, "values for the explorer alone: --explore_settings.actor_ent 1e-2", entries=object, when=EXPLORING
    )
    expl_until: int = setting(0, "frames for which the explorer acts; 0 is the whole run", NON_NEGATIVE)

    def adjusted(self, config: Config, chosen: Collection[str]) -> dict[str, Any]:
        return (
            {"forecaster": True} if on_data(config) and WITH_MODEL.holds(config) and "forecaster" not in chosen else {}
        )

    def check(self, config: Config) -> None:
        if self.expl_until and self.explore == "none":
            raise UserError("expl_until needs an explorer. Add the plan2explore preset.")
        if self.demos and self.imitation == "none":
            raise UserError("demos is for the gail and airl presets. To learn from its rewards, use --episodes_from.")
        if self.agent == "dreamer" and (self.frame_stack > 1 or self.imitation != "none"):
            raise UserError("Frame stacks and imitation are for model-free presets, such as real_ppo.")
        if self.agent == "model_free" and self.explore != "none":
            raise UserError("plan2explore needs a world model. Leave out the real_ preset.")
        if self.agent == "model_free" and self.acting in ("mppi", "search"):
            raise UserError("The planner and the search need a world model. Leave out the real_ preset.")
        if self.recurrent and self.agent == "dreamer":
            raise UserError("A world model has a memory already. recurrent is for presets such as real_ppo.")
        if self.recurrent and self.imitation != "none":
            raise UserError(f"{self.imitation} cannot teach a recurrent learner, since demonstrations hold no states.")
        if self.recurrent and self.burn_in and config.replay.pick == "queue":
            raise UserError("An on-policy learner starts from the very states that it acted in. Set burn_in to 0.")

    @property
    def history(self) -> int:
        """The rows of a model-free window that come before those that are learned from."""
        return self.frame_stack - 1 + (self.burn_in if self.recurrent else 0)
