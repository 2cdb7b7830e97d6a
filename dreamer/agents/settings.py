"""The settings that choose an agent's parts."""

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import NON_NEGATIVE, PART, SHARE, between, one_of
from dreamer.config.schema import When
from dreamer.rewards.settings import EXPLORING

RECURRENT = When("the preset recurrent", lambda config: config.recurrent)


class AgentSettings(Settings):
    """Agent"""

    agent: str = setting("dreamer", "the real_ presets set model_free", one_of("dreamer", "model_free"))
    behavior: str = setting("actor_critic", "or mpo, qrdqn, apex, ddpg, qtopt, a2c, ppo, trpo or module:Class", PART)
    discount: float = setting(0.99, "gamma", SHARE)
    frame_stack: int = setting(1, "observations that a model-free policy sees at once", between(1, 32))
    recurrent: bool = setting(False, "give a model-free learner a memory: the core that rssm.core names")
    burn_in: int = setting(0, "rows before each window that only refresh its state", between(0, 1000), when=RECURRENT)
    plan: bool = setting(False, "act by planning in the world model; see mppi")
    imitation: str = setting("none", "replace the task's reward by a discriminator's", one_of("none", "gail", "airl"))
    demos: str = setting("", "a folder of episodes to imitate, as evaluate.py --save_episodes writes")
    explore: str = setting(
        "none", "add a second behaviour that seeks what the model is unsure of", one_of("none", "disagreement")
    )
    explore_behavior: str = setting("", "its learner; by default the same as `behavior`", PART, when=EXPLORING)
    expl_until: int = setting(0, "frames for which it acts; 0 is the whole run", NON_NEGATIVE)

    def check(self, config: Config) -> None:
        if self.expl_until and self.explore == "none":
            raise UserError("expl_until needs an explorer. Add the plan2explore preset.")
        if self.demos and self.imitation == "none":
            raise UserError("demos is for the gail and airl presets. To learn from its rewards, use --episodes_from.")
        if self.agent == "dreamer" and (self.frame_stack > 1 or self.imitation != "none"):
            raise UserError("Frame stacks and imitation are for model-free presets, such as real_ppo.")
        if self.agent == "model_free" and self.explore != "none":
            raise UserError("plan2explore needs a world model. Leave out the real_ preset.")
        if self.agent == "model_free" and self.plan:
            raise UserError("The planner needs a world model. Leave out the real_ preset.")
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
