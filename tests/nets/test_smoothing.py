"""The transform of `smooth_images` and `level_images`, and the sharpener that undoes its blur."""

import numpy as np
import pytest
import scipy.fft
import tensorflow as tf

from dreamer import UserError, load_config
from dreamer.common.shapes import Shape
from dreamer.nets import Context, Optimizer
from dreamer.nets.leveling import Leveling
from dreamer.nets.settings import OptimizerSettings
from dreamer.nets.sharpening import Sharpener
from dreamer.nets.smoothing import LOUDEST, TOTAL_VARIANCE, SmoothedPixels, cosines
from tests.helpers import IMAGE, make_agent, random_batch, update

SHAPE = Shape((32, 40, 3))


def fitted(video, size=(16, 16)):
    transform = SmoothedPixels(Context(0, "float32"), SHAPE, size)
    transform.adapt(video)
    return transform


def dots(rows, columns, level=255):
    frames = np.zeros((*np.shape(rows), *SHAPE), np.uint8)
    frames[(*np.indices(np.shape(rows)), rows, columns)] = level
    return frames


def flying_dot(level=255):
    random = np.random.default_rng(0)
    return dots(*(random.integers(0, side, (4, 2000)) for side in SHAPE[:2]), level)


def test_the_cosines_are_scipys():
    assert cosines(20, 8) == pytest.approx(scipy.fft.dct(np.eye(20), norm="ortho", axis=0)[:8])


@pytest.mark.parametrize(
    "video", [flying_dot(), flying_dot(100), np.random.default_rng(0).integers(0, 256, (4, 9, *SHAPE))]
)
def test_every_task_gets_the_same_variance(video):
    smoothed = fitted(video)(video).numpy()
    assert smoothed.shape == (*video.shape[:2], 16, 16, 3)
    assert smoothed.var((0, 1)).sum() == pytest.approx(TOTAL_VARIANCE, rel=0.05)


def test_a_near_miss_costs_less_than_a_far_one():
    truth, *misses = fitted(flying_dot())(dots([16] * 4, [20, 21, 23, 32])).numpy()
    near, middle, far = (np.sum((miss - truth) ** 2) for miss in misses)
    assert 2 * near < middle < far


def test_what_flickers_outweighs_what_differs_only_between_episodes():
    video = np.zeros((4, 10, *SHAPE), np.uint8)
    video[:, ::2, 8:24, 4:12] = 200
    video[::2, :, 8:24, 28:36] = 200
    variance = fitted(video)(video).numpy().var((0, 1))
    assert variance[:, :8].sum() > 10 * variance[:, 8:].sum()


def test_without_a_cut_the_pixels_come_back():
    video = np.random.default_rng(0).integers(0, 256, (4, 9, *SHAPE), np.uint8)
    transform = fitted(video, SHAPE[:2])
    assert np.array_equal(transform.invert(transform(video)), video)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_screen_that_never_changes_does_no_harm(precision):
    agent = make_agent("gym debug", {"has_images": True, "precision": precision}, IMAGE)
    batch = random_batch(agent)
    still = batch | {"image": np.full_like(batch["image"], 7)}
    for each in (still, still, batch):
        assert np.isfinite(update(agent, each)["image_error"])


def test_settings_that_cannot_work_are_refused():
    with pytest.raises(UserError, match="smooth_images must be 0, or at least 8"):
        load_config(["gym"], {"smooth_images": 4})
    with pytest.raises(UserError, match="sigmoid needs pixels in a fixed range"):
        load_config(["dreamerv3"], {"smooth_images": 24})


def flashing(batches):
    """A dim dot on a background that takes one of two colours in each frame."""
    random = np.random.default_rng(0)
    for _ in range(batches):
        video = dots(*(random.integers(0, side, (8, 6)) for side in SHAPE[:2]), 50)
        yield video + np.uint8([[0, 0, 0], [200, 100, 0]])[random.integers(2, size=(8, 6, 1, 1))]


def test_leveling_finds_the_largest_eigenvalues_and_leaves_none_above_one():
    random = np.random.default_rng(0)
    spreads, rotation = np.r_[300, 20, 4, 2, np.ones(16)], np.linalg.qr(random.normal(size=(20, 20)))[0]
    x = (random.normal(size=(200, 100, 20)) * spreads @ rotation).astype(np.float32)
    leveling = Leveling(Context(), 20, 4)
    for batch in x:
        leveling.adapt(batch)
    assert leveling.variances.numpy() == pytest.approx(spreads[:4] ** 2, rel=0.1)
    y, leveled = leveling(x).numpy(), [1 / 64] * 16 + [4 / 64, 16 / 64, 1, 1]  # The level is 16 * 2**2.
    assert np.linalg.eigvalsh(np.cov(y.reshape(-1, 20).T)) == pytest.approx(leveled, rel=0.15)
    assert leveling.invert(y).numpy() == pytest.approx(x, abs=0.05)


@pytest.mark.parametrize(("leveled", "low", "high"), [(0, 0, 1), (8, 100, 2000)])
def test_only_leveling_keeps_a_dot_from_being_drowned_by_flashes(leveled, low, high):
    transform = SmoothedPixels(Context(), SHAPE, (16, 16), leveled)
    adapt = tf.function(transform.adapt)
    for video in flashing(100):
        adapt(video)
    here, there = transform(dots([8, 24], [10, 30], 50)).numpy()
    assert low < np.sum((here - there) ** 2) < high
    assert np.sum(transform(np.full(SHAPE, 255, np.uint8)) ** 2) < 1.01 * LOUDEST * TOTAL_VARIANCE or not leveled


def test_a_sharpener_begins_as_the_identity_and_learns_to_draw_a_dot_in_places_that_it_has_not_seen():
    context, smoothing, random = Context(0), fitted(flying_dot(), (12, 12)), np.random.default_rng(0)
    sharpener = Sharpener(context, SHAPE)
    optimizer = Optimizer(context, "sharpener", sharpener, OptimizerSettings(lr=5e-3))
    blurred = smoothing.invert(smoothing(dots([24], [30])))
    assert np.array_equal(sharpener(blurred), blurred) and np.max(blurred) < 25

    @tf.function
    def learn(frames):
        with optimizer.tape() as tape:
            loss = sharpener.loss(smoothing.invert(smoothing(frames)), frames)
        optimizer.step(tape, loss)

    for _ in range(400):
        learn(dots(*random.integers(4, 16, (2, 4))))
    sharp = sharpener(blurred).numpy()[0]
    assert sharp[23:26, 29:32].max() == sharp.max() > 60


def test_the_sharpeners_loss_reaches_no_other_weight():
    agent = make_agent("gym debug", {"has_images": True, "smooth_images": 8}, IMAGE)
    model, batch = agent.world_model, tf.nest.map_structure(tf.constant, random_batch(agent))
    with tf.GradientTape() as tape:
        loss = model.losses(batch, model.observe(batch, agent.context.noise))["image_sharpening"]
    gradients = tape.gradient(loss, model.weights())
    assert {name.split(".")[0] for name, gradient in gradients.items() if gradient is not None} == {"sharpeners"}
