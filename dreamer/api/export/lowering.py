"""From a traced graph to one that converters take. This knows operations and no networks, so any part can be in it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dreamer.common.errors import UserError
from dreamer.common.machine import memory_limit
from dreamer.trajectory import Tensors

MAX_BYTES = 2e9  # Of the weights. Both formats address a file with 31 bits.
COPIES = 40  # Converting takes about this many times their memory.


def erfc(x: tf.Tensor) -> tf.Tensor:
    """Numerical Recipes' fit, which has the precision of float32."""
    t = 1 / (1 + tf.abs(x) / 2)
    terms = [0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807]
    terms += [-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223]
    tail = t * tf.exp(tf.math.polyval(terms, t) - x * x)
    return tf.where(x < 0, 2 - tail, tail)


def ndtri(p: tf.Tensor) -> tf.Tensor:
    """The normal's quantile, by Giles's fit of the inverse error function for float32."""
    w = -tf.math.log(4 * p * (1 - p))
    middle = [2.81022636e-8, 3.43273939e-7, -3.5233877e-6, -4.39150654e-6, 2.1858087e-4]
    middle += [-1.25372503e-3, -4.17768164e-3, 0.246640727, 1.50140941]
    tails = [-2.00214257e-4, 1.00950558e-4, 1.34934322e-3, -3.67342844e-3, 5.73950773e-3]
    tails += [-7.6224613e-3, 9.43887047e-3, 1.00167406, 2.83297682]
    slope = tf.where(w < 5, tf.math.polyval(middle, w - 2.5), tf.math.polyval(tails, tf.sqrt(tf.abs(w)) - 3))
    return 2**0.5 * slope * (2 * p - 1)


# One of the formats lacks each of these operations. LiteRT's softplus overflows.
SUBSTITUTES: dict[str, Callable[..., tf.Tensor]] = {
    "ClipByValue": lambda x, low, high: tf.maximum(tf.minimum(x, high), low),
    "Erfc": erfc,
    "Ndtri": ndtri,
    "Log1p": lambda x: tf.math.log(1 + x),
    "Expm1": lambda x: tf.exp(x) - 1,
    "Softplus": lambda x: tf.maximum(x, 0) + tf.math.log(1 + tf.exp(-tf.abs(x))),
}


def lowered(traced: Any, float64: bool) -> Any:
    """A tf.function of named tensors, for a graph that was `traced` from one dict of tensors to another.

    It has the operations and inputs that the outputs depend on, with constants for variables. Without `float64`,
    it has float32 in that type's place.
    """
    outputs = dict(zip(sorted(traced.structured_outputs), traced.outputs, strict=True))
    operations = _needed(traced.graph, list(outputs.values()))
    names = sorted(traced.structured_input_signature[0][0])  # Captured tensors follow these among the inputs.
    given = {name: x for name, x in zip(names, traced.inputs, strict=False) if x.op in operations}
    variables = {variable.handle.ref(): variable for variable in traced.variables}
    captured = [(inner.op, variables.get(outer.ref(), outer)) for outer, inner in traced.graph.captures]
    values = {op: value.numpy() for op, value in captured if op in operations}
    values |= {op: tf.get_static_value(op.outputs[0]) for op in operations if op.type == "Const"}
    size, limit = sum(np.asarray(value).nbytes for value in values.values()), min(MAX_BYTES, memory_limit() / COPIES)
    if size > limit:
        raise UserError(
            f"The weights take {size / 1e6:,.0f} MB, and the converters' limit on this machine is {limit / 1e6:,.0f}. "
            "Export a SavedModel instead."
        )

    def narrow(dtype: Any) -> tf.DType:
        return tf.float32 if tf.as_dtype(dtype) == tf.float64 and not float64 else tf.as_dtype(dtype)

    def function(*inputs: tf.Tensor) -> Tensors:
        copies: dict[Any, Any] = {old.op: [new] for old, new in zip(given.values(), inputs, strict=True)}
        copies |= {op: [tf.constant(np.asarray(x, narrow(x.dtype).as_numpy_dtype))] for op, x in values.items()}
        for op in operations:
            if op not in copies:
                copies[op] = _copy(op, [copies[x.op][x.value_index] for x in op.inputs], narrow)
        return {name: copies[x.op][x.value_index] for name, x in outputs.items()}

    signature = [tf.TensorSpec(x.shape, narrow(x.dtype), name) for name, x in given.items()]
    return tf.function(function, input_signature=signature, autograph=False)


def _copy(op: tf.Operation, inputs: list[tf.Tensor], narrow: Callable[[Any], tf.DType]) -> Sequence[tf.Tensor]:
    """The outputs of the same operation on other `inputs`, in the graph that is being traced."""
    if op.type == "ReadVariableOp":
        return inputs
    if op.type == "ResourceGather":
        return [tf.gather(*inputs, batch_dims=op.get_attr("batch_dims"))]
    if op.type in SUBSTITUTES:
        return [SUBSTITUTES[op.type](*inputs)]
    attributes = {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}
    if op.op_def.is_stateful or any(value.HasField("func") for value in attributes.values()):
        raise UserError(
            f"A part of this agent uses {op.type}. ONNX and LiteRT exports cannot hold loops, branches, "
            "inner tf.functions or a generator of a part's own. Export a SavedModel instead."
        )
    for name, value in attributes.items():
        if value.HasField("type"):
            attributes[name] = tf.compat.v1.AttrValue(type=narrow(value.type).as_datatype_enum)
    return tf.compat.v1.get_default_graph().create_op(op.type, inputs, attrs=attributes).outputs


def _needed(graph: tf.Graph, outputs: Sequence[tf.Tensor]) -> dict[tf.Operation, None]:
    """The operations that `outputs` are computed from, in the order in which they were made."""
    needed = {x.op for x in outputs}
    for op in reversed(graph.get_operations()):
        if op in needed:
            needed.update(x.op for x in op.inputs)
    return dict.fromkeys(op for op in graph.get_operations() if op in needed)
