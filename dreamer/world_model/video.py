"""The open-loop video: how far the model sees without looking."""

import tensorflow as tf

from dreamer.trajectory import Tensors
from dreamer.world_model.model import WorldModel

SEQUENCES, CONTEXT_ROWS = 6, 5


def open_loop_videos(model: WorldModel, batch: Tensors, noise: tf.random.Generator) -> Tensors:
    """Observe the first rows and imagine the rest from the recorded actions.

    Returns a uint8 video [T, 3 H, sequences * W, C] per image key: truth above model above error.
    """
    batch = {key: value[:SEQUENCES] for key, value in batch.items()}
    seen = min(CONTEXT_ROWS, batch["action"].shape[1] - 1)
    observed = model.observe({key: value[:, :seen] for key, value in batch.items()}, noise).features
    imagined = model.predict(observed[:, -1], batch["action"][:, seen:], noise)
    decoded = model.decode(tf.concat([observed, imagined], 1))
    videos = {}
    for key in model.decoder.images:
        error = (tf.cast(decoded[key], tf.int32) - tf.cast(batch[key], tf.int32) + 255) // 2
        stacked = tf.concat([batch[key], decoded[key], tf.cast(error, tf.uint8)], 2)
        videos[key] = tf.concat(tf.unstack(stacked), 2)
    return videos
