"""The settings of each behaviour learner."""

import warnings
from collections.abc import Collection
from typing import Any

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import NON_NEGATIVE, POSITIVE, SHARE, WIDTH, between, one_of
from dreamer.config.schema import When
from dreamer.nets.settings import NORMS, HeadSettings, MlpSettings, OptimizerSettings

THROUGH_TRUNCATION = When(
    "the dynamics gradient of a truncated normal",
    lambda config: config.actor.dist == "trunc_normal" and config.actor_grad != "reinforce",
)
SAMPLED = When("--actor.eval_sample discrete or all", lambda config: config.actor.eval_sample != "none")
N_STEP, COUNT = between(1, 1000), between(1, 10_000)


def learners(config: Config) -> set[str]:
    """The names of the run's learners: the task's, and any explorer's."""
    explorer = {config.explore_behavior or config.behavior} if config.explore != "none" else set()
    return {config.behavior} | explorer


def with_learner(*names: str) -> When:
    """A user's own learner may read any setting."""
    text = f"the learner {' or '.join(names)}"
    return When(text, lambda config: any(name in names or ":" in name for name in learners(config)))


def clipped(lr: float, eps: float = 1e-5) -> OptimizerSettings:
    return OptimizerSettings(lr=lr, eps=eps, clip=40.0)


def fit_window(learner: str, steps: int, config: Config, chosen: Collection[str]) -> dict[str, Any]:
    """An n-step return needs n transitions. The window grows to hold them, unless the user has chosen its length."""
    key, spare = ("imag_horizon", 0) if config.agent == "dreamer" else ("dataset.length", 1)
    if learner not in learners(config) or steps + spare <= config[key]:
        return {}
    problem = f"{learner}.n_step is {steps}, which needs {key} to be {steps + spare} or more, not {config[key]}."
    if config.preset_version == 1 or f"{learner}.n_step" not in chosen:  # Such commands have always run.
        warnings.warn(f"{problem} Returns are cut to {config[key] - spare} steps.", stacklevel=2)
        return {}
    if key in chosen:
        raise UserError(problem)
    return {key: steps + spare}


class ActorSettings(MlpSettings):
    dist: str = setting(
        "trunc_normal",
        "of continuous actions: DreamerV2's truncated normal, or DreamerV3's normal",
        one_of("trunc_normal", "normal", auto="trunc_normal"),
    )
    min_std: float = setting(0.1, "the least scale of a continuous action", NON_NEGATIVE)
    output_scale: float = setting(1.0, "scales the initial output weights", NON_NEGATIVE)
    exact_gradient: bool = setting(
        False, "let the dynamics gradient see the truncation; see docs/learners.md", when=THROUGH_TRUNCATION
    )
    saturation_cost: float = setting(0.0, "keeps a continuous actor out of tanh's flat ends", NON_NEGATIVE)
    epsilon: float = setting(0.0, "chance of a random discrete action when collecting; falls with lr_decay_to", SHARE)
    noise_correlation: float = setting(
        0.0,
        "of continuous actions' noise from one collected step to the next; falls with lr_decay_to",
        SHARE,
        when=When("a run without the preset planner", lambda config: not config.plan),
    )
    log_barrier: bool = setting(False, "pay the entropy bonus on the mean log-probability of discrete actions")
    eval_sample: str = setting(
        "none", "which actions evaluation samples; the others are the most likely", one_of("none", "discrete", "all")
    )
    eval_temperature: float = setting(1.0, "divides the logits that evaluation samples from", POSITIVE, when=SAMPLED)


class ActorCriticSettings(Settings, when=with_learner("actor_critic")):
    """Actor-critic"""

    actor: ActorSettings = setting(ActorSettings())
    critic: HeadSettings = setting(HeadSettings())
    actor_opt: OptimizerSettings = setting(OptimizerSettings(lr=8e-5, wd=1e-6))
    critic_opt: OptimizerSettings = setting(OptimizerSettings(lr=2e-4, wd=1e-6))
    discount_lambda: float = setting(0.95, "lambda of the returns", SHARE)
    actor_grad: str = setting(
        "auto", "auto is reinforce for discrete actions only", one_of("auto", "reinforce", "dynamics", "both")
    )
    actor_grad_mix: float = setting(
        0.1,
        "share of the dynamics gradient",
        SHARE,
        when=When("--actor_grad both", lambda config: config.actor_grad == "both"),
    )
    actor_ent: float = setting(2e-3, "the entropy bonus", NON_NEGATIVE)
    actor_ent_target: float = setting(
        0.0, "raise the bonus while the entropy is below this share of its range, which falls with lr_decay_to", SHARE
    )
    return_norm: bool = setting(False, "divide advantages by the returns' 5-95% range, if that is above 1")
    arrival_reward: bool = setting(True, "a state's value includes the reward that came with it, as in DreamerV2")
    replay_critic: float = setting(0.0, "weight of the critic's loss on replayed states", NON_NEGATIVE)
    slow_critic: str = setting(
        "target", "bootstrap from the slow critic, or pull the critic towards it", one_of("target", "regularizer")
    )
    slow_target_update: int = setting(100, "updates between its moves", POSITIVE)
    slow_target_fraction: float = setting(1.0, "how far it moves", SHARE)


class NormedMlpSettings(MlpSettings):
    """For the learners of action values, whose first layer is normalised."""

    layers: int = setting(4, "hidden layers", between(1, 100))
    norm: str = setting("first", "before each activation; first is a LayerNorm in the first layer alone", NORMS)


class NStepSettings(NormedMlpSettings):
    n_step: int = setting(3, "steps in a return", N_STEP)

    def adjusted(self, config: Config, chosen: Collection[str]) -> dict[str, Any]:
        return fit_window(self._prefix.rstrip("."), self.n_step, config, chosen)


class MpoSettings(NormedMlpSettings, section="mpo", when=with_learner("mpo")):
    """MPO"""

    reward_scale: float = setting(0.1, "keeps values small", POSITIVE)
    trace: float = setting(0.95, "lambda of the critic's returns", SHARE)
    target_rate: float = setting(0.05, "how far the target critic follows per update", SHARE)
    policy_every: int = setting(10, "updates between copies to the target policy", POSITIVE)
    states: int = setting(2048, "at most this many states per update improve the policy", POSITIVE)
    samples: int = setting(10, "continuous actions per state in the E-step", between(2, 10_000))
    epsilon: float = setting(0.1, "the KL bound of the E-step", NON_NEGATIVE)
    epsilon_penalty: float = setting(1e-3, "that of its penalty for actions out of bounds", NON_NEGATIVE)
    epsilon_mean: float = setting(0.05, "that of a continuous policy's mean", NON_NEGATIVE)
    epsilon_std: float = setting(1e-4, "that of its scale", NON_NEGATIVE)
    epsilon_discrete: float = setting(4e-3, "that of a discrete policy", NON_NEGATIVE)
    min_std: float = setting(0.1, "the least scale of a continuous action", NON_NEGATIVE)
    entropy: float = setting(0.5, "the entropy bonus of a discrete policy", NON_NEGATIVE)
    dual_lr: float = setting(0.03, "the learning rate of temperatures and multipliers", NON_NEGATIVE)
    actor_opt: OptimizerSettings = setting(clipped(1e-4))
    critic_opt: OptimizerSettings = setting(clipped(2e-4))


class QrDqnSettings(NStepSettings, section="qrdqn", when=with_learner("qrdqn")):
    """QR-DQN"""

    quantiles: int = setting(32, "", between(1, 1024))
    reward_scale: float = setting(0.1, "keeps values small", POSITIVE)
    n_step: int = setting(10, "the longest return; those near a trajectory's end are shorter", N_STEP)
    target_rate: float = setting(0.05, "how far the target network follows per update", SHARE)
    double: bool = setting(True, "the online network picks the action to bootstrap from")
    dueling: bool = setting(True, "predict a value and advantages")
    gap_correction: bool = setting(True, "take the cost of later exploratory actions out of n-step targets")
    advantage_learning: float = setting(0.5, "widen the gap to the best action; 0 leaves true returns", SHARE)
    epsilon: float = setting(0.05, "chance of a random action in the environment", SHARE)
    epsilon_imagined: float = setting(
        0.1, "that chance in imagination", SHARE, when=When("a world model", lambda config: config.agent == "dreamer")
    )
    opt: OptimizerSettings = setting(clipped(2e-4))


class ApexSettings(NStepSettings, section="apex", when=with_learner("apex")):
    """Ape-X's DQN"""

    layers: int = setting(1, "hidden layers", between(1, 100))
    units: int = setting(512, "in each", WIDTH)
    target_every: int = setting(2500, "updates between copies to the target network", POSITIVE)
    epsilon: float = setting(0.4, "environment i of N explores with epsilon^(1 + spread * i / (N - 1))", SHARE)
    epsilon_spread: float = setting(7.0, "that spread", NON_NEGATIVE)
    opt: OptimizerSettings = setting(clipped(6.25e-5, eps=1e-7))


class DdpgSettings(NStepSettings, section="ddpg", when=with_learner("ddpg")):
    """DDPG"""

    layers: int = setting(2, "hidden layers", between(1, 100))
    units: int = setting(256, "in each", WIDTH)
    noise: float = setting(0.2, "the scale of Gaussian exploration", NON_NEGATIVE)
    target_rate: float = setting(0.01, "how far the target networks follow per update", SHARE)
    actor_opt: OptimizerSettings = setting(clipped(3e-4, eps=1e-7))
    critic_opt: OptimizerSettings = setting(clipped(1e-3, eps=1e-7))


class QtOptSettings(NStepSettings, section="qtopt", when=with_learner("qtopt")):
    """QT-Opt"""

    layers: int = setting(2, "hidden layers", between(1, 100))
    units: int = setting(64, "in each", WIDTH)
    norm: str = setting("none", "before each activation", one_of("none", "layer", "rms"))
    samples: int = setting(60, "actions per round of the cross-entropy method", between(2, 10_000))
    elites: int = setting(6, "the best of them, which the next round is fitted to", between(2, 10_000))
    refits: int = setting(2, "rounds after the first", between(0, 100))
    epsilon: float = setting(0.2, "chance of a random action", SHARE)
    target_rate: float = setting(0.02, "how far the target networks follow per update", SHARE)
    lag: int = setting(50, "updates between copies to the lagged network", POSITIVE)
    opt: OptimizerSettings = setting(clipped(1e-3, eps=1e-7))

    def check(self, config: Config) -> None:
        if self.elites > self.samples:
            raise UserError("qtopt.elites must not exceed qtopt.samples.")


class OnPolicySettings(MlpSettings, section="on_policy", when=with_learner("a2c", "ppo", "trpo")):
    """A2C, PPO and TRPO"""

    layers: int = setting(1, "hidden layers", between(0, 100))
    units: int = setting(64, "in each", WIDTH)
    share_encoder: bool = setting(False, "between actor and critic", when=with_learner("a2c", "ppo"))
    start_std: float = setting(0.7, "the first scale of continuous actions", POSITIVE)
    reward_scale: float = setting(1.0, "keeps values small", POSITIVE)
    gae_lambda: float = setting(0.95, "lambda of the advantages", SHARE)
    entropy: float = setting(0.0, "the entropy bonus", NON_NEGATIVE)
    value_scale: float = setting(0.5, "weight of the critic's loss", NON_NEGATIVE, when=with_learner("a2c", "ppo"))
    epochs: int = setting(10, "passes over a rollout; TRPO's critic's", COUNT, when=with_learner("ppo", "trpo"))
    minibatches: int = setting(8, "in a pass", COUNT, when=with_learner("ppo", "trpo"))
    opt: OptimizerSettings = setting(OptimizerSettings(lr=3e-4, clip=0.5))


class PpoSettings(Settings, section="ppo", when=with_learner("ppo")):
    """PPO"""

    clip: float = setting(0.2, "how far the probability ratio may leave 1", POSITIVE)


class TrpoSettings(Settings, section="trpo", when=with_learner("trpo")):
    """TRPO"""

    max_kl: float = setting(0.01, "the bound on each step", POSITIVE)
    damping: float = setting(0.1, "added to the Fisher matrix's diagonal", NON_NEGATIVE)
    cg_steps: int = setting(15, "steps of conjugate gradients", COUNT)


class PlannerSettings(Settings, section="mppi", when=When("the preset planner", lambda config: config.plan)):
    """The planner"""

    horizon: int = setting(12, "steps in a plan", between(1, 1000))
    rounds: int = setting(3, "of drawing candidates and fitting the plan to the best", between(1, 100))
    samples: int = setting(64, "candidates in a round, for each environment", between(2, 100_000))
    proposals: int = setting(16, "how many of them come from the learner's policy", NON_NEGATIVE)
    elites: int = setting(12, "the best of them, which the plan is fitted to", POSITIVE)
    temperature: float = setting(0.5, "an elite's weight is softmax(temperature * score)", NON_NEGATIVE)
    min_std: float = setting(0.05, "the least scale of a continuous action in a plan", NON_NEGATIVE)
    max_std: float = setting(2.0, "the largest, which the first round has", POSITIVE)
    min_chance: float = setting(0.05, "added to the probability of each discrete choice", POSITIVE)

    def check(self, config: Config) -> None:
        if max(self.elites, self.proposals + 1) > self.samples:
            raise UserError("mppi.samples must be at least mppi.elites, and more than mppi.proposals.")
        if self.min_std > self.max_std:
            raise UserError("mppi.min_std must not exceed mppi.max_std.")
