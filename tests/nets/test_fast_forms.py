"""Every fast form against the plain one, with its gradients."""

import numpy as np
import pytest
import tensorflow as tf

from dreamer import UserError, load_config
from dreamer.backend import convolutions, memory
from dreamer.backend import fast_convolutions as fast
from dreamer.backend.arithmetic import Arithmetic
from dreamer.backend.convolutions import convolve, convolve_transposed
from dreamer.backend.memory import in_parts
from dreamer.nets import Context, Dense
from dreamer.nets.layers import BlockLayer
from tests.helpers import make_agent, make_decoder, make_encoder, random_batch


def normal(*shape):
    return tf.random.stateless_normal(shape, (len(shape), sum(shape)))


def with_gradients(function, inputs, weights=()):
    @tf.function(autograph=False)
    def graph(inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        return [y, *map(tf.convert_to_tensor, tape.gradient(y, [*inputs, *weights], normal(*y.shape)))]

    return graph(inputs)


def assert_close(found, expected):
    for ours, plain in zip(found, expected, strict=True):
        assert ours.shape == plain.shape
        assert np.linalg.norm(ours - plain) <= 3e-5 * np.linalg.norm(plain)


@pytest.mark.parametrize("form", [fast.winograd, fast.by_patches, convolutions.convolve_small])
@pytest.mark.parametrize("sides", [(4, 4), (6, 14), (30, 18)])
def test_forms_of_the_convolution(form, sides):
    inputs = normal(3, *sides, 5), normal(4, 4, 5, 7)
    assert_close(with_gradients(form, inputs), with_gradients(convolve, inputs))


@pytest.mark.parametrize(
    ("form", "sides", "kernel"),
    [
        (fast.transposed_from_pixel, (1, 1), (5, 4, 7)),
        (fast.transposed_winograd, (5, 5), (5, 5, 7)),
        (fast.transposed_winograd, (13, 2), (6, 5, 7)),
        (convolutions.convolve_transposed_small, (5, 5), (5, 5, 7)),
        (convolutions.convolve_transposed_small, (3, 4), (5, 6, 7)),
        (fast.transposed_by_planes, (30, 30), (6, 6, 1)),
        (fast.transposed_by_planes, (3, 8), (5, 6, 2)),
    ],
)
def test_forms_of_the_transposed_convolution(form, sides, kernel):
    inputs = normal(3, *sides, 5), normal(*kernel, 5)
    assert_close(with_gradients(form, inputs), with_gradients(convolve_transposed, inputs))


def test_unequal_parts_give_the_whole():
    def layer(x, kernel, bias):
        return tf.tanh(x @ kernel + bias)

    inputs = normal(11, 4), normal(4, 3), normal(3)
    split = with_gradients(lambda x, *weights: in_parts(layer, x, weights, 4), inputs)
    assert_close(split, with_gradients(layer, inputs))


@pytest.mark.parametrize("sides", [(1, 1), (4, 3)])
def test_merged_taps_equal_repeating_the_pixels(sides):
    inputs = normal(2, *sides, 5), normal(5, 5, 5, 3)
    forms = (Arithmetic("float32", is_fast, True).convolve_upsampled for is_fast in (True, False))
    assert_close(*(with_gradients(form, inputs) for form in forms))


def test_a_fast_scan_has_the_gradients_of_a_plain_one_whatever_its_step_does():
    def results(is_fast):
        context = Context(fast=is_fast)
        twice, known, looped = Dense(context, 4, 4), Dense(context, 7, 4), Dense(context, 4, 4)
        block = BlockLayer(context, 2, 4 + 2 * 3, 4)

        def step(state, row):
            state = tf.tanh(twice(twice(known(state, row))) + block(state, shared=row))
            return tf.while_loop(lambda x: True, lambda x: [tf.tanh(looped(x))], [state], maximum_iterations=2)[0]

        weights = [weight for layer in (twice, known, looped, block) for weight in layer.weights().values()]
        return with_gradients(lambda *x: context.arithmetic.scan(step, *x), [normal(6, 2, 3), normal(2, 4)], weights)

    assert_close(results(True), results(False))


def test_a_gradient_penalty_through_the_rssm_is_right_in_the_plain_form_and_refused_in_the_fast_one():
    def penalty_and_gradient(model, batch):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(batch["state"])
                features = model.observe(batch, model.context.noise).features
            penalty = tf.reduce_sum(inner.gradient(features, batch["state"]) ** 2)
        return penalty, outer.gradient(penalty, model.rssm.core.gru.kernel)

    def run(settings, compiled):
        agent = make_agent("debug", {"rssm.discrete": 0, **settings})
        function = tf.function(penalty_and_gradient, autograph=False) if compiled else penalty_and_gradient
        return function(agent.world_model, tf.nest.map_structure(tf.constant, random_batch(agent)))

    assert_close(run({"fast": False}, compiled=True), run({}, compiled=False))
    with pytest.raises(UserError, match="--fast False"):
        run({}, compiled=True)


def test_elu_has_the_usual_first_and_second_derivative():
    def slope(function):
        def derivative(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = function(x)
            return tape.gradient(y, x)

        return derivative

    assert_close(
        with_gradients(slope(Arithmetic("float32", True, True).elu), [normal(99)]),
        with_gradients(slope(tf.nn.elu), [normal(99)]),
    )


def test_an_encoder_without_padding_crops_only_what_its_strides_would_drop():
    encoder = make_encoder(Context(), load_config(["debug"], {"encoder.pad": False}), {"image": (64, 47, 1)})
    x = images = normal(2, 64, 47, 1)
    for layer in encoder.image_nets[0].conv:
        x = tf.nn.elu(convolve(x, layer.kernel))
    assert_close([encoder({"image": images})], [tf.reshape(x, (2, -1))])


@pytest.mark.parametrize("count", [1, 33])
def test_an_autoencoder_is_the_same_with_and_without_the_cpu_forms(count, monkeypatch):
    monkeypatch.setattr(memory, "MAX_WHOLE_BYTES", 1e6)
    monkeypatch.setattr(memory, "PART_BYTES", 1e6)
    config, shapes = load_config("atari", {"encoder.cnn_depth": 12, "decoder.cnn_depth": 12}), {"image": (64, 64, 1)}

    def results(cpu_forms):
        context = Context(cpu_forms=cpu_forms)
        encoder = make_encoder(context, config, shapes)
        decoder = make_decoder(context, config, shapes, encoder.size)
        weights = [*encoder.weights().values(), *decoder.weights().values()]
        return with_gradients(lambda x: decoder(encoder({"image": x}))["image"], [normal(count, 64, 64, 1)], weights)

    assert_close(results(True), results(False))
