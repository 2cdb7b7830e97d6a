"""From stored observations and rewards to what networks see, when acting and training alike."""

from collections.abc import Mapping

import tensorflow as tf

from dreamer.common.errors import UserError
from dreamer.common.shapes import Shape, Shapes
from dreamer.nets import transforms
from dreamer.nets.context import Context
from dreamer.nets.settings import ScalingSettings
from dreamer.nets.smoothing import SmoothedPixels

MIN_SIDE = 8  # The least that a CNN reads.
CLIPS = {"identity": tf.identity, "tanh": tf.tanh, "sign": tf.sign}
EXACT = "exact/"


def in_float32(batch: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """A batch for losses to compute with. `Scaling` still finds all digits of its float64 observations."""
    wide = {key: value for key, value in batch.items() if value.dtype == tf.float64}
    return {**batch, **{key: tf.cast(x, tf.float32) for key, x in wide.items()}, **{EXACT + k: wide[k] for k in wide}}


class Scaling(dict[str, transforms.Transform]):
    """A transform for each observation key. `shapes` are those that networks see, after shrinking any images."""

    def __init__(self, context: Context, settings: ScalingSettings, shapes: Shapes) -> None:
        shrunk = {key: _shrunk(shape, settings.shrink_images) for key, shape in shapes.items()}
        super().__init__({key: _transform(context, shape, settings) for key, shape in shrunk.items()})
        self.shapes = {key: _smoothed(shape, settings.smooth_images) for key, shape in shrunk.items()}

    def __call__(self, observation: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """The inputs of an encoder, and the targets of a decoder."""
        exact = {key: observation.get(EXACT + key, observation[key]) for key in self}
        return {key: transform(tf.convert_to_tensor(exact[key])) for key, transform in self.items()}

    def adapt(self, batch: Mapping[str, tf.Tensor]) -> None:
        for key, transform in self.items():
            transform.adapt(batch[key])


class RewardScaling(transforms.Transform):
    """Clips rewards, and then may divide them by their size. `invert` gives the task's units after clipping."""

    def __init__(self, context: Context, settings: ScalingSettings) -> None:
        self.clip = CLIPS[settings.clip_rewards]
        self.size = transforms.Standardize(context, center=False) if settings.normalize_rewards else None

    def adapt(self, reward: tf.Tensor) -> None:
        """A reward that is not known is NaN."""
        if self.size:
            self.size.adapt(tf.where(tf.math.is_nan(reward), reward, self.clip(reward)))

    def __call__(self, reward: tf.Tensor) -> tf.Tensor:
        return self.size(self.clip(reward)) if self.size else self.clip(reward)

    def invert(self, scaled: tf.Tensor) -> tf.Tensor:
        return self.size.invert(scaled) if self.size else scaled


def _shrunk(shape: Shape, factor: int) -> Shape:
    if shape.kind != "pixels":
        return shape
    if any(side % factor or side < MIN_SIDE * factor for side in shape[:2]):
        raise UserError(f"shrink_images must divide {shape[0]} and {shape[1]}, and leave {MIN_SIDE} pixels a side.")
    return Shape((shape[0] // factor, shape[1] // factor, shape[2]), "pixels", cnn=shape.cnn)


def _smoothed(shape: Shape, side: int) -> Shape:
    if shape.kind != "pixels" or not side:
        return shape
    return Shape((min(side, shape[0]), min(side, shape[1]), shape[2]), "pixels", cnn=shape.cnn)


def _pixels(context: Context, shape: Shape, settings: ScalingSettings) -> transforms.Transform:
    if settings.smooth_images:
        return SmoothedPixels(context, shape, _smoothed(shape, settings.smooth_images)[:2], settings.level_images)
    return transforms.CenteredPixels(context, shape) if settings.center_images else transforms.Pixels()


def _transform(context: Context, shape: Shape, settings: ScalingSettings) -> transforms.Transform:
    match shape.kind:
        case "pixels":
            pixels = _pixels(context, shape, settings)
            return transforms.Shrunk(settings.shrink_images, pixels) if settings.shrink_images > 1 else pixels
        case "map":
            return transforms.StandardizeReadings(context, shape)
        case "mask":
            return transforms.Flags()
        case "ids" | "discrete" | "binary":
            categories = transforms.OneHot if shape.kind == "ids" else transforms.Categories
            plain = transforms.Flags() if shape.kind == "binary" else categories(shape.classes)
            if settings.vector_transform != "standardize":
                return plain
            return transforms.WithBaseRates(context, plain, (*shape[:-1], shape.channels))
    if settings.vector_transform == "standardize":
        return transforms.StandardizeReadings(context, shape)
    return transforms.Symlog() if settings.vector_transform == "symlog" else transforms.Transform()
