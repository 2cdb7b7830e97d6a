"""The settings of each behaviour learner."""

import warnings
from collections.abc import Collection
from typing import Any

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import NON_NEGATIVE, POSITIVE, SHARE, between, one_of
from dreamer.config.schema import When
from dreamer.nets.settings import ACTIVATIONS, NORMS, HeadSettings, MlpSettings, OptimizerSettings

SAMPLED = When("--actor.eval_sample discrete or all", lambda config: config.actor.eval_sample != "none")
ON_POLICY = ("a2c", "ppo", "trpo")
WITH_SHARED_SETTINGS = ("mpo", "qrdqn", "apex", "ddpg", "qtopt", *ON_POLICY)
N_STEP, COUNT = between(1, 1000), between(1, 10_000)


def learners(config: Config) -> set[str]:
    """The names of the run's learners: the task's, and any explorer's."""
    explorer = {config.explore_behavior or config.behavior} if config.explore != "none" else set()
    return {config.behavior} | explorer


def with_learner(*names: str) -> When:
    """A user's own learner may read any setting."""
    text = f"the learner {' or '.join(names)}"
    return When(text, lambda config: any(name in names or ":" in name for name in learners(config)))


def fit_window(learner: str, steps: int, config: Config, chosen: Collection[str]) -> dict[str, Any]:
    """An n-step return needs n transitions. The window grows to hold them, unless the user has chosen its length."""
    key, spare = ("imag_horizon", 0) if config.agent == "dreamer" else ("dataset.length", 1)
    if learner not in learners(config) or steps + spare <= config[key]:
        return {}
    problem = f"{learner}.n_step is {steps}, which needs {key} to be {steps + spare} or more, not {config[key]}."
    if f"{learner}.n_step" not in chosen:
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
    saturation_cost: float = setting(0.0, "keeps a continuous actor out of tanh's flat ends", NON_NEGATIVE)
    epsilon: float = setting(0.0, "chance of a random choice or value when collecting; falls with lr_decay_to", SHARE)
    noise_correlation: float = setting(
        0.0,
        "of continuous actions' noise from one collected step to the next; falls with lr_decay_to",
        SHARE,
        when=When("--acting auto or correlated", lambda config: config.acting in ("auto", "correlated")),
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
    actor_grad: str = setting(
        "auto",
        "auto and weighted are reinforce for discrete actions; for others, dynamics and a mix by their variances",
        one_of("auto", "reinforce", "dynamics", "both", "weighted"),
    )
    actor_grad_mix: float = setting(
        0.1,
        "share of the dynamics gradient",
        SHARE,
        when=When("--actor_grad both", lambda config: config.actor_grad == "both"),
    )
    actor_ent: float = setting(2e-3, "the actor's entropy bonus", NON_NEGATIVE)
    actor_ent_target: float = setting(
        0.0, "raise the bonus while the entropy is below this share of its range, which falls with lr_decay_to", SHARE
    )
    return_norm: bool = setting(
        False, "divide advantages by the returns' 5-95% range, if that is above 1, or with a fine_twohot critic 0.001"
    )
    arrival_reward: bool = setting(True, "a state's value includes the reward that came with it, as in DreamerV2")
    replay_critic: float = setting(0.0, "weight of the critic's loss on replayed states", NON_NEGATIVE)
    slow_critic: str = setting(
        "target", "bootstrap from the slow critic, or pull the critic towards it", one_of("target", "regularizer")
    )
    slow_target_update: int = setting(100, "updates between the moves of the slow critic", POSITIVE)
    slow_target_fraction: float = setting(1.0, "how far the slow critic moves towards the critic", SHARE)


class LearnerSettings(MlpSettings, section="learner", when=with_learner(*WITH_SHARED_SETTINGS)):
    """The networks and optimisers of every learner but the actor-critic"""

    norm: str = setting("first", "the norm before each activation; first is a LayerNorm in the first layer", NORMS)
    join_act: str = setting(
        "relu", "the activation where a critic joins state and action", ACTIVATIONS, when=with_learner("ddpg", "qtopt")
    )
    opt: OptimizerSettings = setting(OptimizerSettings(lr=2e-4, clip=40.0))
    actor_lr: float = setting(
        1e-4, "the learning rate of an actor with its own optimiser", NON_NEGATIVE, when=with_learner("mpo", "ddpg")
    )
    target_rate: float = setting(
        0.05, "how far target networks follow per update", SHARE, when=with_learner("mpo", "qrdqn", "ddpg", "qtopt")
    )
    reward_scale: float = setting(
        0.1, "multiplies rewards, to keep values small", POSITIVE, when=with_learner("mpo", "qrdqn", *ON_POLICY)
    )

    @property
    def actor_opt(self) -> OptimizerSettings:
        return OptimizerSettings(**vars(self.opt) | {"lr": self.actor_lr})


class NStepSettings(Settings):
    n_step: int = setting(3, "steps in a return", N_STEP)

    def adjusted(self, config: Config, chosen: Collection[str]) -> dict[str, Any]:
        return fit_window(self._prefix.rstrip("."), self.n_step, config, chosen)


class MpoSettings(Settings, section="mpo", when=with_learner("mpo")):
    """MPO"""

    policy_every: int = setting(10, "updates between copies to the target policy", POSITIVE)
    states: int = setting(2048, "at most this many states per update improve the policy", POSITIVE)
    samples: int = setting(10, "continuous actions per state in the E-step", between(2, 10_000))
    epsilon: float = setting(0.1, "the KL bound of the E-step", NON_NEGATIVE)
    epsilon_penalty: float = setting(1e-3, "the KL bound of the penalty for actions out of bounds", NON_NEGATIVE)
    epsilon_mean: float = setting(0.05, "the KL bound on a continuous policy's mean", NON_NEGATIVE)
    epsilon_std: float = setting(1e-4, "the KL bound on a continuous policy's scale", NON_NEGATIVE)
    epsilon_discrete: float = setting(4e-3, "the KL bound on a discrete policy", NON_NEGATIVE)
    min_std: float = setting(0.1, "the least scale of a continuous action", NON_NEGATIVE)
    entropy: float = setting(0.5, "the entropy bonus of a discrete policy", NON_NEGATIVE)
    dual_lr: float = setting(0.03, "the learning rate of temperatures and multipliers", NON_NEGATIVE)


class QrDqnSettings(NStepSettings, section="qrdqn", when=with_learner("qrdqn")):
    """QR-DQN"""

    quantiles: int = setting(32, "quantiles of each action's return", between(1, 1024))
    n_step: int = setting(10, "steps in the longest return; those near a trajectory's end are shorter", N_STEP)
    double: bool = setting(True, "the online network picks the action to bootstrap from")
    dueling: bool = setting(True, "predict a value and advantages")
    gap_correction: bool = setting(True, "take the cost of later exploratory actions out of n-step targets")
    advantage_learning: float = setting(0.5, "widen the gap to the best action; 0 leaves true returns", SHARE)
    epsilon: float = setting(0.05, "chance of a random action in the environment", SHARE)
    epsilon_imagined: float = setting(
        0.1,
        "chance of a random action in imagination",
        SHARE,
        when=When("a world model", lambda config: config.agent == "dreamer"),
    )


class ApexSettings(NStepSettings, section="apex", when=with_learner("apex")):
    """Ape-X's DQN"""

    target_every: int = setting(2500, "updates between copies to the target network", POSITIVE)
    epsilon: float = setting(0.4, "environment i of N explores with epsilon^(1 + spread * i / (N - 1))", SHARE)
    epsilon_spread: float = setting(7.0, "how far the environments' epsilons spread", NON_NEGATIVE)


class DdpgSettings(NStepSettings, section="ddpg", when=with_learner("ddpg")):
    """DDPG"""

    noise: float = setting(0.2, "the scale of Gaussian exploration", NON_NEGATIVE)


class QtOptSettings(NStepSettings, section="qtopt", when=with_learner("qtopt")):
    """QT-Opt"""

    samples: int = setting(60, "actions per round of the cross-entropy method", between(2, 10_000))
    elites: int = setting(6, "the best actions of a round, which the next is fitted to", between(2, 10_000))
    refits: int = setting(2, "rounds after the first", between(0, 100))
    epsilon: float = setting(0.2, "chance of a random action", SHARE)
    lag: int = setting(50, "updates between copies to the lagged network", POSITIVE)

    def check(self, config: Config) -> None:
        if self.elites > self.samples:
            raise UserError("qtopt.elites must not exceed qtopt.samples.")


class OnPolicySettings(Settings, section="on_policy", when=with_learner(*ON_POLICY)):
    """A2C, PPO and TRPO"""

    share_encoder: bool = setting(False, "actor and critic have one encoder", when=with_learner("a2c", "ppo"))
    start_std: float = setting(0.7, "the first scale of continuous actions", POSITIVE)
    entropy: float = setting(0.0, "the entropy bonus", NON_NEGATIVE)
    value_scale: float = setting(0.5, "weight of the critic's loss", NON_NEGATIVE, when=with_learner("a2c", "ppo"))
    epochs: int = setting(
        10, "passes of PPO, or of TRPO's critic, over a rollout", COUNT, when=with_learner("ppo", "trpo")
    )
    minibatches: int = setting(8, "minibatches in a pass", COUNT, when=with_learner("ppo", "trpo"))


class PpoSettings(Settings, section="ppo", when=with_learner("ppo")):
    """PPO"""

    clip: float = setting(0.2, "how far the probability ratio may leave 1", POSITIVE)


class TrpoSettings(Settings, section="trpo", when=with_learner("trpo")):
    """TRPO"""

    max_kl: float = setting(0.01, "the KL bound on each step", POSITIVE)
    damping: float = setting(0.1, "added to the Fisher matrix's diagonal", NON_NEGATIVE)
    cg_steps: int = setting(15, "steps of conjugate gradients", COUNT)
