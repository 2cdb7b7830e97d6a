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
        raise UserError("Ray is not installed. Install the extra: pip install '.[ray]' in the checkout.")
    with contextlib.ExitStack() as stack:
        # Ray's own processes get a home of their own. Environments, here and in workers, see the real one.
        home = {"HOME": str(Path.home())}
        if not address:
            stack.enter_context(mock.patch.dict(os.environ, stack.enter_context(private_variables())))
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            if address:
                _join(address)
            else:
                options: dict = {"include_dashboard": False, "runtime_env": {"env_vars": home}}
                ray.init("local", num_cpus=cpus, logging_level=logging.ERROR, **options)
        os.environ.update(home)
        yield


@contextlib.contextmanager
def private_variables() -> Iterator[dict[str, str]]:
    """Under these a Ray listens on 127.0.0.1 alone, asks for a token, and contacts nothing outside."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks cloud metadata addresses where it runs, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield {
            "HOME": home,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # At Ray's low priority, a worker beside a busy learner takes minutes to start.
        }


def worker_environment() -> dict[str, dict[str, str]]:
    """Workers find the modules that the learner finds, and leave the GPU to it."""
    path = os.pathsep.join([*filter(None, sys.path), os.getcwd()])
    return {"env_vars": {"PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": ""}}


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"Cannot join Ray at {address}: {cause}\nCheck ray.address and RAY_AUTH_TOKEN.") from None
