"""Starting TensorFlow quietly, and choosing precision and compiler for this machine."""

import contextlib
import functools
import gc
import os
import platform
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dreamer.backend import nvidia
from dreamer.common.errors import UserError
from dreamer.common.machine import usable_cores
from dreamer.config import Config

VIRTUAL_CPUS = 8
# A shell prints what was held back, apart from TensorFlow's greetings, unless it is sent a line. So it also prints if
# native code aborts this process.
PRINT_ON_FAILURE = "read _ || grep -aEv '^(I[0-9]{{4}} |WARNING: All log messages)' /dev/fd/{} >&2"


class Device(NamedTuple):
    name: str
    gpu: bool
    precision: str
    xla: bool


def cpu_has_bfloat16() -> bool:
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and bool({"avx512_bf16", "amx_bf16"} & set(cpuinfo.read_text().split()))


def choose_precision(setting: str, gpu_capability: tuple[int, int] | None, cpu_bfloat16: bool) -> str:
    if setting == "fast32" and (gpu_capability or not cpu_bfloat16):
        return "float32"
    if setting != "auto":
        return setting
    if gpu_capability:
        return "bfloat16" if gpu_capability >= (8, 0) else "float16"
    return "bfloat16" if cpu_bfloat16 else "float32"


def select_device(config: Config) -> Device:
    name, capability = start_tensorflow()
    precision = choose_precision(config.precision, capability, cpu_has_bfloat16())
    gpu = capability is not None
    return Device(name, gpu, precision, config.jit and (gpu if config.xla == "auto" else config.xla == "true"))


def check_device(config: Config) -> None:
    """Say before training why it will not use a GPU that the user may expect, or why that GPU will fail."""
    _, capability = start_tensorflow()
    if capability is not None:
        for problem in nvidia.version_problems(capability):
            warnings.warn(problem, stacklevel=2)
    elif config.device == "gpu":
        raise UserError(f"--device gpu finds no GPU that works. {nvidia.why_unused()}")
    elif nvidia.has_card() and not nvidia.hidden():
        warnings.warn(
            f"This machine has an NVIDIA card that TensorFlow cannot use, so the CPU trains. {nvidia.why_unused()}\n"
            "If you want the CPU, set CUDA_VISIBLE_DEVICES=-1.",
            stacklevel=2,
        )


@contextlib.contextmanager
def explaining_device_errors() -> Iterator[None]:
    """Turn an error of TensorFlow's runtime into a message with its cause, without the graph's stack trace."""
    import tensorflow as tf

    try:
        yield
    except tf.errors.OpError as error:
        # The cause follows the indented stack trace, if there is one, and precedes the list of nodes.
        lines = [line for line in error.message.splitlines() if line and not line[0].isspace()]
        lines = [line for line in lines if not line.startswith(("Graph execution error", "Detected at node"))]
        cause = re.sub(r"\{\{.*?\}\} *|\[Op:.*", "", " ".join(lines[:3]))[:600].strip()
        if isinstance(error, tf.errors.ResourceExhaustedError):
            remedy = "Out of memory. Lower dataset.batch, dataset.length or the networks' sizes."
        else:
            remedy = "The agent cannot run on this device. Try --xla false, --precision float32 or --jit False."
        raise UserError(f"{remedy}\nTensorFlow says: {cause}") from error


@functools.cache
def start_tensorflow() -> tuple[str, tuple[int, int] | None]:
    """Returns the device's name and, for a GPU, its compute capability."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if platform.machine() == "x86_64":  # TensorFlow leaves oneDNN off without AVX-512, where it is faster too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with _without_noise(), _without_garbage_collection(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        gpus, cores = tf.config.list_physical_devices("GPU"), usable_cores()
        with contextlib.suppress(RuntimeError):  # The caller has used TensorFlow already, and its choices stand.
            tf.config.threading.set_intra_op_parallelism_threads(cores)
            tf.config.threading.set_inter_op_parallelism_threads(min(cores, 2))
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
            if not gpus:  # For --devices. They cost nothing while unused, and cannot be added later.
                virtual = [tf.config.LogicalDeviceConfiguration()] * VIRTUAL_CPUS
                tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], virtual)
        if gpus:  # From Ampere on, float32 products would otherwise be as coarse as float16's.
            tf.config.experimental.enable_tensor_float_32_execution(False)
        import tensorflow_probability

        with explaining_device_errors():  # This first operation also starts the GPU.
            tensorflow_probability.distributions.Normal(0.0, 1.0)  # Its modules load, noisily, on first use.
    if not gpus:
        return f"CPU, {cores} core{'s' if cores > 1 else ''}", None
    details = tf.config.experimental.get_device_details(gpus[0])
    return details.get("device_name", "GPU"), details.get("compute_capability", (0, 0))


@contextlib.contextmanager
def _without_noise() -> Iterator[None]:
    """Hold back what native code prints, which no log level silences, unless something fails."""
    sys.stderr.flush()
    with contextlib.ExitStack() as stack:
        with tempfile.NamedTemporaryFile() as file:  # On macOS, /dev/fd shares a position, so reading needs its own.
            held, shown = (stack.enter_context(open(file.name, mode)) for mode in ("wb", "rb"))
        real = stack.enter_context(open(os.dup(2), "wb"))
        command = ["/bin/sh", "-c", PRINT_ON_FAILURE.format(shown.fileno())]
        with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[shown.fileno()]) as printer:
            os.dup2(held.fileno(), 2)
            try:
                yield
            finally:
                os.dup2(real.fileno(), 2)
            printer.communicate(b"\n")


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """TensorFlow's modules make many objects that live for ever. Scanning them takes a sixth of the import."""
    gc.collect()
    with contextlib.ExitStack() as stack:
        if gc.isenabled():
            stack.callback(gc.enable)
        gc.disable()
        yield
        gc.freeze()
