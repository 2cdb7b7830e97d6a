"""Starting a Ray that stays on this machine, or joining a cluster."""

import contextlib
import importlib.util
import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from dreamer.common.errors import UserError

JOIN_SECONDS = 40


@contextlib.contextmanager
def connected(address: str, cpus: int) -> Iterator[None]:
    """Without an address, start a local Ray with `cpus` slots. A Ray that the caller has started is used as it is."""
    if importlib.util.find_spec("ray") is None:
        raise UserError("Ray is not installed. Install the extra: pip install '.[ray]' in the checkout.")
    with contextlib.ExitStack() as stack:
        # Ray's own processes get a home of their own. Environments, here and in workers, see the real one.
        home = {"HOME": str(Path.home())}
        if not address:
            stack.enter_context(environment(stack.enter_context(private_variables())))
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            on_sigterm = signal.getsignal(signal.SIGTERM)
            if address:
                _join(address)
            else:
                options: dict = {"include_dashboard": False, "runtime_env": {"env_vars": home}}
                ray.init("local", num_cpus=cpus, logging_level=logging.ERROR, **options)
            if threading.current_thread() is threading.main_thread():  # Ray's own handler exits with another status.
                signal.signal(signal.SIGTERM, on_sigterm)
        os.environ.update(home)
        yield


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables, and afterwards give them their earlier values."""
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(earlier)


@contextlib.contextmanager
def private_variables() -> Iterator[dict[str, str]]:
    """With these variables, a Ray listens on 127.0.0.1 alone, asks for a token, and contacts nothing outside."""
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
    """Ray retries a silent address for many minutes, and ignores signals meanwhile. So a subprocess tries first."""
    import ray

    code = f"import ray, signal, sys; signal.alarm({JOIN_SECONDS}); ray.init(sys.argv[1])"
    quiet: dict = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    if subprocess.run([sys.executable, "-c", code, address], **quiet).returncode == -signal.SIGALRM:
        raise UserError(f"Ray at {address} gave no answer for {JOIN_SECONDS} s. Check ray.address, and that it runs.")
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"Cannot join Ray at {address}: {cause}\nCheck ray.address and RAY_AUTH_TOKEN.") from None
