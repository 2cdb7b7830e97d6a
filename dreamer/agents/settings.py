"""The settings that choose an agent's parts."""

from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import NON_NEGATIVE, PART, SHARE, between, one_of
from dreamer.errors import UserError
from dreamer.rewards.settings import EXPLORING


class AgentSettings(Settings):
    """Agent"""

    agent: str = setting("dreamer", "the real_ presets set model_free", one_of("dreamer", "model_free"))
    behavior: str = setting("actor_critic", "or mpo, qrdqn, apex, ddpg, qtopt, a2c, ppo, trpo or module:Class", PART)
    discount: float = setting(0.99, "gamma", SHARE)
    frame_stack: int = setting(1, "observations that a model-free policy sees at once", between(1, 32))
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
