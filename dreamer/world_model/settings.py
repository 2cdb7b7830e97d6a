"""The world model's settings."""

from collections.abc import Collection
from typing import Any

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import NON_NEGATIVE, PART, SHARE, WIDTH, between, one_of
from dreamer.config.schema import When
from dreamer.nets.settings import HeadSettings, LayerSettings, MlpSettings, OptimizerSettings

WITH_MODEL = When("a world model", lambda config: config.agent == "dreamer")
WITH_CORE = When("a world model or the preset recurrent", lambda config: config.agent == "dreamer" or config.recurrent)
# A user's own core may read the settings of either built-in one.
GRU = When("--rssm.core gru", lambda config: config.rssm.core != "block_gru")
BLOCK_GRU = When("--rssm.core block_gru", lambda config: config.rssm.core != "gru")
CATEGORICAL = When(
    "categorical latents",
    lambda config: WITH_MODEL.holds(config) and config.rssm.discrete and config.rssm.latents != "gaussian",
)
MIXTURE = When(
    "categorical latents",
    lambda config: WITH_MODEL.holds(config) and config.rssm.discrete and config.rssm.latents in ("auto", "mixture"),
)
WITH_DISCOUNT_HEAD = When("--pred_discount True", lambda config: config.pred_discount)
BARLOW = When("--objective barlow", lambda config: config.agent == "dreamer" and config.objective == "barlow")
BALANCED = When("--kl.terms balanced", lambda config: config.kl.terms == "balanced")
SEPARATE = When("--kl.terms separate", lambda config: config.kl.terms == "separate")

CLASSES = between(0, 1024)._replace(spell=lambda value: 0 if str(value).lower() == "false" else value)


class RssmSettings(LayerSettings, section="rssm", when=WITH_CORE):
    """Recurrent state-space model"""

    core: str = setting("gru", "gru (DreamerV2), block_gru (DreamerV3) or module:Class", PART)
    latents: str = setting(
        "auto", "categorical, gaussian, mixture or module:Class; auto goes by discrete and modes", PART, when=WITH_MODEL
    )
    hidden: int = setting(1024, "the width of the layers around the core", WIDTH)
    deter: int = setting(1024, "the size of the recurrent state h", WIDTH)
    stoch: int = setting(32, "groups of categorical latents, or Gaussian dimensions", WIDTH, when=WITH_MODEL)
    discrete: int = setting(32, "classes per group; 0 gives Gaussian latents", CLASSES, when=WITH_MODEL)
    modes: int = setting(1, "above 1, the prior is a mixture of this many categoricals", between(1, 64), when=MIXTURE)
    unimix: float = setting(0.0, "share of a uniform distribution in the latents", SHARE, when=CATEGORICAL)
    soft_share: float = setting(
        0.0,
        "share of training windows whose z is its mean; above 0, behaviours act and imagine with means",
        between(0, 0.9),
        when=WITH_MODEL,
    )
    layer_norm: bool = setting(True, "a LayerNorm in the GRU's gates", when=GRU)
    blocks: int = setting(8, "blocks of the block GRU", WIDTH, when=BLOCK_GRU)
    prior_layers: int = setting(1, "hidden layers of the prior", between(1, 100), when=WITH_MODEL)
    posterior_reads_h: str = setting(
        "always",
        "auto leaves h out when the observation is so few categories that z can hold all of it",
        one_of("always", "never", "auto"),
        when=WITH_MODEL,
    )

    def check(self, config: Config) -> None:
        if self.core == "block_gru" and self.deter % self.blocks:
            raise UserError(f"rssm.deter ({self.deter}) must be a multiple of rssm.blocks ({self.blocks}).")
        if self.latents in ("categorical", "mixture") and not self.discrete:
            raise UserError(f"rssm.latents {self.latents} needs a number of classes in rssm.discrete.")


class KlSettings(Settings):
    free: float = setting(0.0, "nats below which the KL has no gradient", NON_NEGATIVE)
    free_per_step: bool = setting(False, "apply that floor to each row instead of the batch's mean")
    terms: str = setting("balanced", "weigh its two terms by a balance, or separately", one_of("balanced", "separate"))
    balance: float = setting(0.8, "share that trains the prior; 0.5 is no balancing", SHARE, when=BALANCED)
    dynamics: float = setting(1.0, "weight of the term that trains the prior", NON_NEGATIVE, when=SEPARATE)
    representation: float = setting(0.1, "weight of the term that trains the posterior", NON_NEGATIVE, when=SEPARATE)


class DiscountHeadSettings(MlpSettings):
    target: str = setting(
        "discount",
        "predict the discount with gamma in it, or the chance of an ending relative to its frequency",
        one_of("discount", "ending"),
    )


class BarlowSettings(Settings, section="barlow", when=BARLOW):
    """R2-Dreamer's objective"""

    scale: float = setting(0.05, "weight of the whole loss", NON_NEGATIVE)
    redundancy: float = setting(5e-4, "weight of the correlations off the diagonal", NON_NEGATIVE)


class ModelSettings(Settings, when=WITH_MODEL):
    """World model"""

    world_model: str = setting("rssm", "rssm, or a subclass of WorldModel as module:Class", PART)
    sequence_model: str = setting("rssm", "what carries the past: rssm, or module:Class", PART)
    objective: str = setting("reconstruction", "reconstruction, barlow, none or module:Class", PART)
    reward_head: HeadSettings = setting(HeadSettings())
    reward_from_deter: bool = setting(False, "predict the reward from h alone, without the latent that came with it")
    pred_discount: bool = setting(True, "learn where episodes terminate")
    discount_head: DiscountHeadSettings = setting(DiscountHeadSettings(), when=WITH_DISCOUNT_HEAD)
    mask_head: MlpSettings = setting(MlpSettings(layers=1, units=128))
    grad_heads: tuple[str, ...] = setting(
        ("decoder", "reward", "discount"),
        "the losses that reach the RSSM; critic is the replay critic loss",
        one_of("decoder", "reward", "discount", "critic"),
    )
    loss_scales: dict[str, float] = setting(
        {"kl": 1.0, "reward": 1.0, "discount": 1.0},
        "the weight of each loss: kl, reward, discount or an observation key",
        NON_NEGATIVE,
        entries=1.0,
    )
    kl: KlSettings = setting(KlSettings())
    model_opt: OptimizerSettings = setting(OptimizerSettings(wd=1e-6))
    imag_horizon: int = setting(15, "steps that are imagined", between(2, 1000))
    imag_every: int = setting(1, "imagine from every n-th row of the batch", WIDTH)
    imag_start_discount: str = setting(
        "data",
        "where the discount of a rollout's first state comes from",
        one_of("data", "model"),
        when=WITH_DISCOUNT_HEAD,
    )
    imag_before_step: bool = setting(False, "imagine with the model's weights from before its update, not after")

    def adjusted(self, config: Config, chosen: Collection[str]) -> dict[str, Any]:
        too_rare = self.imag_every > config.dataset.length and "imag_every" not in chosen
        return {"imag_every": config.dataset.length} if too_rare else {}

    def check(self, config: Config) -> None:
        if config.agent != "dreamer":
            return
        if self.imag_every > config.dataset.length:
            raise UserError("imag_every must not exceed dataset.length, or nothing would be imagined.")
        if "critic" in self.grad_heads and not self.imag_before_step:
            raise UserError("critic in grad_heads needs --imag_before_step True, so that the model waits for its loss.")
