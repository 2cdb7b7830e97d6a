"""A process that trains one agent after another, as under Optuna, must not keep their graphs."""

import gc
import weakref

import tensorflow as tf

from dreamer.backend.compiled import Compiled


def test_a_graph_with_a_custom_gradient_ends_with_its_function():
    square = tf.custom_gradient(lambda x: (x * x, lambda upstream: 2 * x * upstream))
    compiled = Compiled(lambda x: tf.gradients(square(x), x)[0], (tf.TensorSpec(()),))
    graph = weakref.ref(compiled.trace().graph)
    assert compiled(3.0) == 6
    del compiled
    for _ in range(2):  # The first pass ends the function, and the second its graph.
        gc.collect()
    assert graph() is None
