"""The converter and the runtime of ONNX and of LiteRT. Their packages are optional, and runtimes need no TensorFlow."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

Arrays = Mapping[str, Any]
Run = Callable[[Arrays], Arrays]  # It ignores inputs that the file does not have.
OPSET = 17


class Format(NamedTuple):
    title: str
    suffix: str
    modules: tuple[str, ...]  # They come with the extra that has the format's name.
    float64: bool
    convert: Callable[[Any], bytes]  # From a tf.function with a signature.
    load: Callable[[bytes], Run]


def _to_onnx(function: Any) -> bytes:
    import tf2onnx

    def select(graph: Any, node: Any, *_: Any) -> None:
        node.type = "Where"  # tf2onnx would multiply each side by 0 or 1, which lets a NaN through.

    model, _ = tf2onnx.convert.from_function(
        function, function.input_signature, OPSET, custom_op_handlers={"SelectV2": (select, [])}
    )
    return model.SerializeToString()


def _load_onnx(content: bytes) -> Run:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Otherwise ONNX Runtime sends reports to its maker.
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    taken, made = ([tensor.name for tensor in side] for side in (session.get_inputs(), session.get_outputs()))
    return lambda inputs: dict(zip(made, session.run(made, {x: np.asarray(inputs[x]) for x in taken}), strict=True))


def _to_litert(function: Any) -> bytes:
    """The converter's default is to allow built-in operations alone."""
    import tensorflow as tf

    return tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()], tf.Module()).convert()


def _load_litert(content: bytes) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=content).get_signature_runner()
    types = {name: details["dtype"] for name, details in runner.get_input_details().items()}
    return lambda inputs: runner(**{name: np.asarray(inputs[name], dtype) for name, dtype in types.items()})


FORMATS = {
    "onnx": Format("ONNX", ".onnx", ("tf2onnx", "onnxruntime"), True, _to_onnx, _load_onnx),
    "litert": Format("LiteRT", ".tflite", ("ai_edge_litert",), False, _to_litert, _load_litert),
}
