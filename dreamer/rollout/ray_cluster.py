"""Starting a Ray that stays on this machine, or joining a cluster."""

import contextlib
import importlib.util
import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from dreamer.errors import UserError


@contextlib.contextmanager
def connected(address: str, cpus: int) -> Iterator[None]:
    """Without an address, start a local Ray with `cpus` slots. A Ray that the caller has started is used as it is."""
    if importlib.util.find_spec("ray") is None:
        raise UserError("--workers ray needs Ray. Install the extra: pip install '.[ray]' in the checkout.")
    with contextlib.ExitStack() as stack:
        if not address:
            stack.enter_context(mock.patch.dict(os.environ, _local_variables()))
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _join(address) if address else _start(cpus, stack)
        yield


def worker_environment() -> dict[str, dict[str, str]]:
    """Workers find the modules that the learner finds, and leave the GPU to it."""
    path = os.pathsep.join([*filter(None, sys.path), os.getcwd()])
    return {"env_vars": {"PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": ""}}


def _local_variables() -> dict[str, str]:
    # Ray listens on 127.0.0.1 alone, reports nothing, and its token is never written to a file.
    private = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    return private | {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)}


def _start(cpus: int, stack: contextlib.ExitStack) -> None:
    import ray

    # Without this file in its home, Ray asks cloud metadata addresses where it runs. Workers get the real home.
    home = stack.enter_context(tempfile.TemporaryDirectory())
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    workers = {"env_vars": {"HOME": str(Path.home())}}
    with mock.patch.dict(os.environ, HOME=home):
        ray.init("local", num_cpus=cpus, include_dashboard=False, logging_level=logging.ERROR, runtime_env=workers)


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"Cannot join Ray at {address}: {cause}\nCheck ray.address and RAY_AUTH_TOKEN.") from None
