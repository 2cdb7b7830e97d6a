import dataclasses
import types

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

from dreamer import UserError, load_config
from dreamer.backend.arithmetic import add_bias
from dreamer.behaviors.returns import ReturnRange
from dreamer.common.shapes import Shape
from dreamer.nets import Context, Dense, Mlp, Module, Optimizer, TwoHotHead, distributions
from dreamer.nets.heads import BaseRateHead, EndingHead, FineTwoHotHead
from dreamer.nets.scaling import Scaling
from dreamer.nets.settings import ScalingSettings
from dreamer.nets.transforms import CenteredPixels, Standardize, StandardizeReadings, symexp, symlog
from tests.helpers import changed, make_decoder, make_encoder, snapshot

SETTINGS = {"lr": 0.1, "eps": 1e-5, "clip": 2.0, "wd": 0.01}
Holder = dataclasses.make_dataclass("Holder", ["layer"], slots=True)


def test_classes_are_drawn_with_their_probabilities():
    uniform = (tf.range(1000.0) + 0.5) / 1000
    sample = distributions.sample_one_hot(tf.tile([[0.0, 0.1, 0.0, 0.6, 0.3, 0.0]], [1000, 1]), uniform)
    assert tf.reduce_sum(sample, 0).numpy().tolist() == [0, 100, 0, 600, 300, 0]


@pytest.mark.parametrize(("loc", "scale"), [(0.8, 0.5), (-1.0, 2.1), (0.0, 0.1)])
def test_truncated_samples_agree_with_scipy_and_have_the_authors_gradient(loc, scale):
    inputs, uniform = tf.constant([loc, scale]), (tf.range(2000.0) + 0.5) / 2000
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        sample = distributions.sample_truncated(inputs[0], inputs[1], uniform)
        mean = tf.reduce_mean(sample)
    reference = scipy.stats.truncnorm((-1 - loc) / scale, (1 - loc) / scale, loc, scale)
    assert sample.numpy() == pytest.approx(reference.ppf(uniform), abs=1e-4)
    assert tape.gradient(mean, inputs).numpy() == pytest.approx([1, (float(mean) - loc) / scale], abs=1e-3)


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16])
def test_a_bias_gradient_is_summed_in_float32(dtype):
    bias = tf.Variable([0.0])

    @tf.function
    def gradient():
        with tf.GradientTape() as tape:
            y = tf.cast(add_bias(tf.zeros((800, 30, 30, 1), dtype), bias), tf.float32)
        return tape.gradient(y, bias)

    assert gradient().numpy() == [720_000]


@pytest.mark.parametrize("size", [(8, 8), (11, 64), (12, 12), (23, 23), (42, 30), (46, 47), (64, 64), (91, 128)])
@pytest.mark.parametrize("presets", [["debug"], ["dreamerv3", "debug"]])
def test_any_image_size_is_encoded_and_decoded(size, presets):
    config, shapes = load_config(presets), {"a": (*size, 3), "b": (*size, 1), "c": (9, 8, 2), "v": (5,), "log_x": (1,)}
    encoder = make_encoder(Context(), config, shapes)
    embed = encoder({key: tf.ones((2, 3, *shape)) for key, shape in shapes.items() if key != "log_x"})
    assert embed.shape == (2, 3, encoder.size) and encoder.size > 16
    decoded = make_decoder(Context(), config, shapes, encoder.size)(embed)
    assert {key: tuple(value.shape[2:]) for key, value in decoded.items()} | {"log_x": (1,)} == shapes


def test_two_hot_starts_at_zero_and_its_target_averages_to_the_value():
    head = TwoHotHead(Context(), 3, 1, 4, zero_init=True)
    assert not head.predict(tf.ones((2, 3))).numpy().any()
    targets, logits = tf.constant([-1234.5, -0.01, 0.0, 0.3, 7e6]), tf.zeros((5, 255))
    with tf.GradientTape() as tape:
        tape.watch(logits)
        log_prob = head.log_prob(logits, targets)
    two_hot = (tape.gradient(log_prob, logits) + 1 / 255).numpy()
    two_hot[np.abs(two_hot) < 1e-6] = 0
    assert np.count_nonzero(two_hot, 1).tolist() == [2, 2, 1, 2, 2]
    assert head.mean(tf.math.log(two_hot)).numpy() == pytest.approx(targets.numpy(), rel=1e-4, abs=1e-6)


def test_rounding_in_the_logits_of_a_new_two_hot_head_is_not_a_reward():
    logits = np.random.default_rng(0).uniform(-2e-7, 2e-7, (100, TwoHotHead.outputs)).astype(np.float32)
    assert not TwoHotHead(Context(), 3, 1, 4).mean(logits).numpy().any()


def test_symlog():
    x = tf.constant([1 - np.e, 0, np.e**2 - 1], tf.float32)
    assert symlog(x).numpy() == pytest.approx([-1, 0, 2])
    assert symexp(symlog(x)).numpy() == pytest.approx(x.numpy())


def test_standardize_handles_any_scale_a_constant_and_a_rare_value():
    x = np.random.default_rng(0).normal([5, 0, 3, 0], [1e3, 1e-4, 0, 0], (1000, 4)).astype(np.float32)
    x[0, 3] = 7
    transform = Standardize(Context(), (4,))
    transform.adapt(x)
    y = transform(x).numpy()
    assert y.std(0)[:2] == pytest.approx([1, 1], abs=1e-3)
    assert np.abs(y[:, 2]).max() < 0.1 and y[0, 3] == pytest.approx(10, abs=0.01)
    assert transform.invert(y).numpy() == pytest.approx(x, rel=1e-3, abs=1e-3)


def test_return_range_follows_the_percentiles_and_is_at_least_one():
    assert ReturnRange().update(tf.range(101.0), tf.ones(101)) == 1
    assert ReturnRange().update(100 * tf.range(101.0), tf.zeros(101)).numpy() == pytest.approx(90)


def test_the_fine_return_range_leaves_out_what_follows_an_ending():
    returns, alive = np.r_[np.linspace(5, 6, 101), np.full(101, -1000)], np.repeat([1, 0], 101)
    scale = ReturnRange(1e-3).update(tf.constant(returns, tf.float32), tf.constant(alive, tf.float32))
    assert scale.numpy() == pytest.approx(0.1 * 0.8, rel=0.02)


def test_adam_clips_decays_and_steps_as_written_out():
    layer = Dense(Context(), 1, 2)
    optimizer, weight = Optimizer(Context(), "test", layer, SETTINGS), layer.kernel.numpy().astype(float)
    first = second = 0
    for step, gradient in enumerate(np.array([[[3.0, 4.0]], [[0.1, -1e-5]], [[-1.0, 0.5]]]), 1):
        optimizer.apply({"kernel": tf.constant(gradient, tf.float32)})
        gradient = gradient * min(1, 2 / np.linalg.norm(gradient))
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        rate = 0.1 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        weight = 0.99 * weight - rate * first / (np.sqrt(second) + 1e-5)
        assert layer.kernel.numpy() == pytest.approx(weight, abs=1e-5)


@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_bad_gradient_changes_nothing_halves_the_loss_scale_and_is_counted(bad, xla):
    context = Context(precision="float16")
    layer = Dense(context, 1, 2)
    optimizer = Optimizer(context, "test", layer, SETTINGS)
    apply = tf.function(optimizer.apply, jit_compile=xla)
    apply({"bias": tf.ones(2)})
    weights, state = snapshot(layer), snapshot(optimizer)
    metrics = apply({"bias": tf.constant([1.0, bad])})
    assert not changed(weights, snapshot(layer))
    assert changed(state, snapshot(optimizer)) == {"skipped", "skipped_in_a_row", "loss_scale", "since_rescale"}
    assert (metrics["test_skipped"], metrics["test_loss_scale"]) == (1, state["loss_scale"] / 2)
    optimizer.since_rescale.assign(999)
    assert apply({"bias": tf.ones(2)})["test_loss_scale"] == state["loss_scale"]
    assert optimizer.skipped_in_a_row == 0


def test_a_keras_layer_is_refused_rather_than_left_untrained():
    module = Module()
    module.layer = tf.keras.layers.Dense(3)
    with pytest.raises(UserError, match="layer is a Keras layer"):
        module.variables()


def test_centred_pixels_lose_the_background_and_come_back_exactly():
    frames = np.random.default_rng(0).integers(0, 256, (1, 4, 4, 1), np.uint8).repeat(4, 0)
    frames[:, 0, 0, 0] = 0, 64, 128, 192
    transform = CenteredPixels(Context(), (4, 4, 1))
    transform.adapt(frames[:2])
    transform.adapt(frames[2:])
    assert transform(frames).numpy().sum((1, 2, 3)).tolist() == [-1.5, -0.5, 0.5, 1.5]
    assert np.array_equal(transform.invert(transform(frames)), frames)


def test_shrunk_images_are_averages_and_come_back_at_full_size():
    config = ScalingSettings(shrink_images=2)
    scaling, image = Scaling(Context(), config, {"image": Shape((16, 20, 1))}), np.zeros((2, 3, 16, 20, 1), np.uint8)
    image[1, 2, 2:4, 4:6, 0] = [[0, 100], [100, 204]]
    scaled = scaling({"image": image})["image"]
    assert scaled.shape[2:] == scaling.shapes["image"] == (8, 10, 1)
    image[1, 2, 2:4, 4:6] = 101
    assert np.array_equal(scaling["image"].invert(scaled), image)
    with pytest.raises(UserError, match="shrink_images must divide 17 and 20"):
        Scaling(Context(), config, {"image": Shape((17, 20, 1))})


@pytest.mark.parametrize("size", [(8, 9), (28, 28), (32, 32), (56, 56), (60, 64), (84, 84), (120, 47)])
@pytest.mark.parametrize("kind", ["strided", "pooled"])
def test_every_pixel_reaches_the_embedding(size, kind):
    config = load_config(["debug"], {"encoder.type": kind, "encoder.cnn_depth": 4})
    images = tf.random.stateless_normal((8, *size, 1), (0, 1))
    with tf.GradientTape() as tape:
        tape.watch(images)
        embed = make_encoder(Context(), config, {"image": (*size, 1)})({"image": images})
    assert np.abs(tape.gradient(embed, images)).sum(0).min() > 0


@pytest.mark.parametrize("when", [0, 3])
def test_a_rare_outlier_leaves_the_other_readings_their_scale(when):
    transform, random = StandardizeReadings(Context(), Shape((2,))), np.random.default_rng(0)
    for index in range(6):
        x = random.normal(5, [1, 100], (16, 16, 2)).astype(np.float32)
        x[:2, 3, 0] = 1e14 if index == when else 5
        transform.adapt(x)
    assert 0.1 < transform(x).numpy()[..., 0].std() < 1.1 and 0.9 < transform(x).numpy()[..., 1].std() < 1.1


def readings(values, **attributes):
    """A transform that has adapted to each of the batches `values` [batches, B, T, D]."""
    shape = Shape(values.shape[-1:])
    vars(shape).update(attributes)
    transform = StandardizeReadings(Context(), shape)
    for batch in values:
        transform.adapt(batch)
    return transform


@pytest.mark.parametrize(("unit", "offset"), [(1e-12, 0), (1e9, 0), (1, 5e6), (1, -1e8), (1e-6, 100), (1e-3, 1.7e9)])
def test_neither_the_unit_nor_the_offset_of_a_reading_changes_what_networks_see(unit, offset):
    x = np.random.default_rng(0).normal(size=(4, 8, 12, 2))
    transform = readings(unit * x + offset, wide=True)
    seen = transform(unit * x[0] + offset)
    assert seen.numpy() == pytest.approx(readings(x, wide=True)(x[0]).numpy(), abs=0.02)
    assert (transform.invert(seen).numpy() - offset) / unit == pytest.approx(x[0], abs=0.02)


def test_rare_readings_of_a_quiet_sensor_stay_apart():
    x = np.random.default_rng(0).normal(0, 1e-4, (20, 20, 12, 1)).astype(np.float32)
    x[::3, 0, 0] = 2
    transform, bumps = readings(x), np.float32([[0.01], [1], [2], [3]])
    assert np.diff(transform(bumps).numpy()[:, 0]).min() > 0.3 and np.abs(transform(bumps)).max() < 25
    assert transform.invert(transform(bumps)).numpy() == pytest.approx(bumps, rel=1e-3)


def test_missing_readings_leave_the_statistics_alone():
    x = np.random.default_rng(0).normal(1e4, 3, (6, 20, 12, 2)).astype(np.float32)
    x[:2, ..., 0] = x[:, :, 2:, 0] = np.nan
    seen = readings(x, gaps=True)(x).numpy()
    assert np.array_equal(np.isnan(seen), np.isnan(x))
    assert np.nanmean(seen, (0, 1, 2)) == pytest.approx([0, 0], abs=0.01)
    assert np.nanstd(seen, (0, 1, 2)) == pytest.approx([1, 1], abs=0.05)


@pytest.mark.parametrize(
    "hide", [lambda x: (x,), lambda x: {x}, lambda x: [(x,)], Holder, lambda x: types.SimpleNamespace(layer=x)]
)
def test_a_layer_that_no_module_owns_is_refused(hide):
    module, layer = Module(), Dense(Context(), 1, 1)
    module.hidden = hide(layer)
    with pytest.raises(UserError, match=r"hidden\..*kernel would be neither trained nor saved"):
        module.check_ownership()
    module.owned = layer
    module.check_ownership()


def test_a_layer_under_two_attributes_is_stepped_and_saved_once():
    module = Module()
    module.first = module.second = Dense(Context(), 1, 1)
    optimizer = Optimizer(Context(), "test", module, {**SETTINGS, "wd": 0.0})
    with optimizer.tape() as tape:
        loss = tf.reduce_sum(module.second(tf.zeros((1, 1))))
    optimizer.step(tape, loss)
    assert list(module.variables()) == ["first.kernel", "first.bias"]
    assert module.first.bias.numpy() == pytest.approx([-0.1], abs=1e-3)


def test_a_model_too_large_for_the_machine_is_refused_before_it_is_allocated():
    with pytest.raises(UserError, match="1000000 x 3000000"):
        Dense(Context(), 10**6, 3 * 10**6)


@pytest.mark.parametrize("act", ["relu", "silu", "gelu", "tanh", "mish", "none"])
@pytest.mark.parametrize("norm", ["none", "layer", "rms"])
def test_each_hidden_layer_is_linear_then_its_norm_then_its_activation(act, norm):
    norms = {
        "none": lambda x: x,
        "layer": lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-3),
        "rms": lambda x: x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-4),
    }
    acts = {
        "relu": lambda x: np.maximum(x, 0),
        "silu": lambda x: x / (1 + np.exp(-x)),
        "gelu": lambda x: x * scipy.stats.norm.cdf(x),
        "tanh": np.tanh,
        "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
        "none": lambda x: x,
    }
    mlp = Mlp(Context(), 3, [5, 4], 2, act=act, norm=norm)
    x = y = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    for layer in mlp.hidden:
        y = acts[act](norms[norm](y @ layer.kernel.numpy()))
    assert mlp(tf.constant(x)).numpy() == pytest.approx(y @ mlp.output.kernel.numpy(), abs=1e-5)


def test_an_untrained_decoder_predicts_the_base_rates_of_flags_and_categories():
    shapes = {"flags": Shape((2,), "binary"), "ids": Shape((2,), "ids", (2, 3))}
    scaling = Scaling(Context(), ScalingSettings(vector_transform="standardize"), shapes)
    scaling.adapt({"flags": np.uint8([[1, 1], [0, 1], [0, 1], [0, 0]]), "ids": np.uint8([[1, 2]] * 3 + [[0, 1]])})
    assert scaling["flags"].invert(tf.zeros((1, 2))).numpy()[0] == pytest.approx([0.25, 0.75])
    assert scaling["ids"].invert(tf.zeros((1, 5))).numpy().tolist() == [[1, 2]]


@pytest.mark.parametrize("targets", [[0.002] * 4, [0.002, 0.002, 0.002, -2], [0, 0, 0, 7000]])
def test_the_fine_two_hot_head_is_fitted_best_by_the_mean_of_targets_of_any_size(targets):
    head, logits = FineTwoHotHead(Context(), 1, 0, 1), tf.zeros((4, FineTwoHotHead.outputs))
    with tf.GradientTape() as tape:
        tape.watch(logits)
        likelihood = tf.reduce_mean(head.log_prob(logits, tf.constant(targets, tf.float32)))
    best = np.maximum(tape.gradient(likelihood, logits).numpy().sum(0) + 1 / head.outputs, 0)  # The mean two-hot.
    assert head.mean(np.log(np.where(best > 1e-6, best, 1e-30))).numpy() == pytest.approx(np.mean(targets), rel=1e-3)


def test_a_new_reward_head_predicts_the_mean_reward_so_far():
    head = BaseRateHead(Context(), 3, 1, 8, True)
    head.adapt(tf.constant([[0.0, 0.0, 2.0, -0.4]]))
    assert head.predict(tf.ones((1, 3))).numpy() == pytest.approx([0.4], rel=1e-3)


def test_a_new_ending_head_predicts_gamma_times_the_share_of_rows_that_go_on():
    head, features = EndingHead(Context(), 3, 1, 8, gamma=0.9), tf.ones((2, 3))
    head.adapt(tf.constant([[0.9, 0.9, 0.9, 0.9]]))
    assert head.predict(features).numpy() == pytest.approx(0.9, abs=1e-5)
    head.adapt(tf.constant([[0.9, 0.0, 0.0, 0.9]]))
    assert head.predict(features).numpy() == pytest.approx(0.9 * 0.75, abs=1e-5)
    assert head.loss(features, tf.constant([0.9, 0.0])).numpy() == pytest.approx(-np.log([0.75, 0.25]), abs=1e-4)


def test_fast32_rounds_only_large_products_and_never_when_acting():
    x, context = np.random.default_rng(0).normal(size=(128, 64)).astype(np.float32), Context(precision="fast32")
    layer = Dense(context, 64, 64)

    def error(rows):
        return np.abs(layer(tf.constant(x[:rows])) - x[:rows] @ layer.kernel.numpy()).max()

    assert error(20) < 1e-5 < error(128) < 0.03 and context.dtype == tf.float32
    with context.arithmetic.acting_precision():
        assert error(128) < 1e-5
