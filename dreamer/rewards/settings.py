"""The settings of the rewards that add to the task's, or take its place."""

from dreamer.config import setting
from dreamer.config.ranges import DEPTH, NON_NEGATIVE, WIDTH, between
from dreamer.config.schema import When
from dreamer.nets.settings import MlpSettings, OptimizerSettings

IMITATING = When("gail and airl", lambda config: config.imitation != "none")
AIRL = When("airl", lambda config: config.imitation == "airl")
CURIOUS = When(
    "plan2explore or --intrinsic disagreement", lambda config: "disagreement" in (config.explore, config.intrinsic)
)


class DiscriminatorSettings(MlpSettings, section="discriminator", when=IMITATING):
    """Imitation's discriminator"""

    layers: int = setting(1, "hidden layers", DEPTH)
    units: int = setting(64, "units in each hidden layer", WIDTH)
    noise: float = setting(0.0, "the scale of noise on the observations and actions that it learns from", NON_NEGATIVE)
    pay_entropy: bool = setting(False, "add the paper's -log pi to AIRL's reward", when=AIRL)
    epochs: int = setting(1, "passes over each rollout", between(1, 10_000))
    minibatches: int = setting(8, "minibatches in a pass", between(1, 10_000))
    opt: OptimizerSettings = setting(OptimizerSettings(lr=1e-3, eps=1e-7, clip=10.0))


class DisagreementSettings(MlpSettings, section="disagreement", when=CURIOUS):
    """Plan2Explore's ensemble"""

    models: int = setting(10, "networks in the ensemble", between(2, 100))
    opt: OptimizerSettings = setting(OptimizerSettings(lr=3e-4, wd=1e-6))
