"""Open-loop prediction: the model sees the first rows of a batch, and imagines the rest from the actions alone."""

import tensorflow as tf

from dreamer.trajectory import Tensors
from dreamer.world_model.model import WorldModel

VIDEO_SEQUENCES, CONTEXT_ROWS = 6, 5


def open_loop(model: WorldModel, batch: Tensors, noise: tf.random.Generator) -> tuple[Tensors, Tensors]:
    """Videos of the image keys, and the mean absolute error of the reward and of each key, in the task's own units.

    A video is uint8 [T, 3 H, sequences * W, C], with the truth above the model's prediction above their difference.
    """
    seen = min(CONTEXT_ROWS, batch["action"].shape[1] - 1)
    context = {key: value if key == "replay/state" else value[:, :seen] for key, value in batch.items()}
    observed = model.observe(context, noise)
    last = tf.nest.map_structure(lambda x: x[:, -1], observed.carry())
    features = tf.concat([observed.features, model.predict(last, batch["action"][:, seen:], noise).features], 1)
    # No model can foresee the next episode, so the rows from a reset on are left out of the errors.
    counted = tf.cast(tf.cumsum(tf.cast(batch["is_first"][:, seen:], tf.float32), 1) == 0, tf.float32)

    def mean(error: tf.Tensor) -> tf.Tensor:
        """A missing reading has an error of NaN, and is left out too."""
        error, inner = error[:, seen:], list(range(2, error.shape.rank))
        known = ~tf.math.is_nan(error)
        total, count = (tf.reduce_mean(x, inner) for x in (tf.where(known, error, 0.0), tf.cast(known, tf.float32)))
        return tf.reduce_sum(counted * total) / tf.reduce_sum(counted * count)

    videos, errors = {}, {"openl_reward_error": mean(model.reward_error(features, batch))}
    decoded = model.decode(features) if model.decoder else {}
    for key, predicted in decoded.items():
        exact = tf.float64 if model.shapes[key].wide else tf.float32
        difference = tf.cast(tf.cast(predicted, exact) - tf.cast(batch[key], exact), tf.float32)
        wrong = tf.sign(difference) if model.shapes[key].kind == "ids" else difference
        errors[f"openl_{key}_error"] = mean(tf.abs(wrong))
        if model.shapes[key].kind == "pixels":
            stacked = tf.concat([batch[key], predicted, tf.cast((difference + 255) // 2, tf.uint8)], 2)
            videos[key] = tf.concat(tf.unstack(stacked[:VIDEO_SEQUENCES]), 2)
    return videos, errors
