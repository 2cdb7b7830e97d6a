"""Every fast form against the plain one, with its gradients."""

import numpy as np
import pytest
import tensorflow as tf

from dreamer import load_config
from dreamer.backend import fast_convolutions as fast
from dreamer.backend.parts import in_parts
from dreamer.backend.recurrence import Recurrence
from dreamer.nets import Context, convolutions
from dreamer.nets.convolutions import convolve, convolve_transposed
from dreamer.nets.layers import elu
from dreamer.nets.observations import Decoder, Encoder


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


def test_a_recurrence_has_the_gradients_of_a_plain_scan():
    def run(product, scan, rows, first, second):
        into, within = product(first), product(second)
        return scan(lambda state, row: tf.tanh(into(row) + within(state)), rows, tf.ones((2, 4)))

    def tapped(*inputs):
        loop = Recurrence(6, 2)
        return run(loop.product, loop.scan, *inputs)

    def plain(*inputs):
        return run(lambda kernel: lambda x: x @ kernel, tf.scan, *inputs)

    inputs = normal(6, 2, 3), normal(3, 4), normal(4, 4)
    assert_close(with_gradients(tapped, inputs), with_gradients(plain, inputs))


def test_elu_has_the_usual_first_and_second_derivative():
    def slope(function):
        def derivative(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = function(x)
            return tape.gradient(y, x)

        return derivative

    assert_close(with_gradients(slope(elu), [normal(99)]), with_gradients(slope(tf.nn.elu), [normal(99)]))


def test_the_encoder_crops_only_what_its_strides_would_drop():
    encoder = Encoder(Context(), {"image": (64, 47, 1)}, load_config(["debug"]).encoder)
    x = images = normal(2, 64, 47, 1)
    for layer in encoder.conv:
        x = tf.nn.elu(convolve(x, layer.kernel))
    assert_close([encoder({"image": images})], [tf.reshape(x, (2, -1))])


@pytest.mark.parametrize("count", [1, 33])
def test_an_autoencoder_is_the_same_with_and_without_the_cpu_forms(count, monkeypatch):
    monkeypatch.setattr(convolutions, "MAX_WHOLE_BYTES", 1e6)
    monkeypatch.setattr(convolutions, "PART_BYTES", 1e6)
    config, shapes = load_config(["atari", "small"]), {"image": (64, 64, 1)}

    def results(cpu_forms):
        context = Context(cpu_forms=cpu_forms)
        encoder = Encoder(context, shapes, config.encoder)
        decoder = Decoder(context, encoder.size, shapes, config.decoder)
        weights = [*encoder.weights().values(), *decoder.weights().values()]
        return with_gradients(lambda x: decoder(encoder({"image": x}))["image"], [normal(count, 64, 64, 1)], weights)

    assert_close(results(True), results(False))
