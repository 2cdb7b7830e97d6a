"""Settings that many networks and optimisers share."""

from collections.abc import Collection
from typing import Any

from dreamer.common.errors import UserError
from dreamer.config import Config, Settings, setting
from dreamer.config.ranges import (
    DEPTH,
    NON_NEGATIVE,
    PART,
    PATTERN,
    POSITIVE,
    SHARE,
    WIDTH,
    Range,
    at_least,
    between,
    one_of,
)
from dreamer.config.schema import When

ACTIVATIONS = one_of(
    *("elu", "relu", "silu", "gelu", "tanh", "mish", "leaky_relu", "selu", "softplus", "sigmoid", "none"), swish="silu"
)
WITH_DECODER = When(
    "a world model with a decoder",
    lambda config: config.agent == "dreamer" and config.objective not in ("barlow", "none"),
)
STRIDED = When("--encoder.type strided", lambda config: config.encoder.type not in ("pooled", "flat"))
UPSAMPLED = When("--decoder.type upsampled", lambda config: config.decoder.type not in ("transposed", "flat"))
UNSMOOTHED = When("--smooth_images 0", lambda config: not config.smooth_images)
SMOOTHED = When("--smooth_images", lambda config: config.smooth_images)
SMOOTH_SIDE = Range("0, or at least 8", lambda side: side == 0 or side >= 8)
NORMS = one_of("none", "layer", "rms", "first")


def _cnn_depth(section: str) -> Any:
    when = When(f"convolutions, and {section}.type is flat", lambda config: config[f"{section}.type"] != "flat")
    return setting(48, "channels of the outermost convolution", between(1, 1024), when=when)


class LayerSettings(Settings):
    act: str = setting("elu", "the activation", ACTIVATIONS)
    norm: str = setting("none", "the norm before each activation; first is a LayerNorm in the first layer", NORMS)


class MlpSettings(LayerSettings):
    layers: int = setting(4, "hidden layers", DEPTH)
    units: int = setting(400, "units in each hidden layer", WIDTH)


class HeadSettings(MlpSettings):
    dist: str = setting(
        "mse",
        "a squared error, DreamerV3's two-hot cross-entropy, or one with bins for normalised rewards",
        one_of("mse", "twohot", "fine_twohot"),
    )
    zero_init: bool = setting(False, "start the output weights at 0")


class CoderSettings(LayerSettings):
    cnn_keys: str = setting(".*", "a pattern of the image keys to use", PATTERN)
    mlp_keys: str = setting(".*", "a pattern of the other observation keys to use", PATTERN)
    cnn_depth: int  # Each side declares it, since each can do without convolutions.
    mlp_layers: tuple[int, ...] = setting((400,) * 4, "the width of each hidden layer", WIDTH)


class EncoderSettings(CoderSettings, section="encoder"):
    """Encoder"""

    type: str = setting("strided", "strided (DreamerV2), pooled (DreamerV3), flat (an MLP) or module:Class", PART)
    cnn_depth: int = _cnn_depth("encoder")
    pad: bool = setting(
        True, "pad images so that strided convolutions read their edges; never 64x64", when=STRIDED, hidden=True
    )


class DecoderSettings(CoderSettings, section="decoder", when=WITH_DECODER):
    """Decoder"""

    type: str = setting("transposed", "transposed (DreamerV2), upsampled (DreamerV3), flat or module:Class", PART)
    cnn_depth: int = _cnn_depth("decoder")
    units: int = setting(400, "z passes through a layer of twice this width", WIDTH, when=UPSAMPLED)
    sigmoid: bool = setting(False, "squash predicted pixels into their range")
    loss: str = setting(
        "gaussian", "a Gaussian's log-likelihood, or the plain squared error", one_of("gaussian", "squared")
    )
    pixel_weight: float = setting(1.0, "multiplies the squared errors of pixels and maps", POSITIVE)
    vector_weight: float = setting(1.0, "multiplies the squared errors of vectors", POSITIVE)
    category_weight: float = setting(
        1.0, "multiplies the cross-entropies; it is divided by their number, down to 1", at_least(1)
    )

    def check(self, config: Config) -> None:
        if self.sigmoid and (config.center_images or config.smooth_images):
            raise UserError("decoder.sigmoid needs pixels in a fixed range: no center_images, and no smooth_images.")


class ScalingSettings(Settings):
    """What the networks see"""

    clip_rewards: str = setting(
        "tanh", "how rewards are squashed for learning; scores stay raw", one_of("identity", "tanh", "sign")
    )
    normalize_rewards: bool = setting(False, "divide rewards by their root mean square")
    vector_transform: str = setting(
        "identity",
        "how vectors are scaled; standardize also gives flags and categories base rates",
        one_of("identity", "symlog", "standardize"),
    )
    shrink_images: int = setting(1, "average images over squares of this side", POSITIVE, hidden=True)
    smooth_images: int = setting(
        0, "amplify what moves in images, and blur them to at most this many pixels a side; 0 is off", SMOOTH_SIDE
    )
    level_images: int = setting(
        0,
        "of this many strongest patterns in smoothed images, shrink those far above the weakest; 0 is off",
        between(0, 256),
        when=SMOOTHED,
    )
    center_images: bool = setting(
        False, "subtract the mean image, and count pixels in units of 64 levels, not 255", when=UNSMOOTHED, hidden=True
    )
    init: str = setting("glorot", "initial weights: Glorot uniform, or LeCun normal", one_of("glorot", "lecun"))

    def adjusted(self, config: Config, chosen: Collection[str]) -> dict[str, Any]:
        """The bins of fine_twohot would cut off large rewards that are not normalised."""
        heads = [key for key in ("reward_head.dist", "critic.dist") if config[key] == "fine_twohot"]
        if self.normalize_rewards:
            return {}
        if named := set(heads) & set(chosen):
            raise UserError(f"{min(named)} fine_twohot needs --normalize_rewards True. Otherwise use twohot or mse.")
        return dict.fromkeys(heads, "twohot")


class OptimizerSettings(Settings):
    opt: str = setting("adam", "the update rule", one_of("adam", "laprop"))
    lr: float = setting(1e-4, "the learning rate", NON_NEGATIVE)
    eps: float = setting(1e-5, "added to the gradient's root mean square", POSITIVE)
    clip: float = setting(100.0, "limit on the norm of all gradients together; 0 is none", NON_NEGATIVE)
    agc: float = setting(0.0, "limit on each gradient's norm, relative to its weight's; 0 is none", NON_NEGATIVE)
    wd: float = setting(0.0, "the share by which weights shrink per update", SHARE)
    warmup: int = setting(0, "updates over which the learning rate rises from 0", NON_NEGATIVE)
