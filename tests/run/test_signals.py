"""Stopping while an environment hangs, and how commands end. These processes need no TensorFlow."""

import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from tests.helpers import ROOT, alive, start_script, wait_for

pytestmark = pytest.mark.slow
STOPPING = """
import ctypes, sys, threading, time
from dreamer.run import signals

def hang():
    print("hanging", flush=True)
    while True:
        try:
            {hang}
        except Exception:
            pass

signals.PATIENCE, mutex = 0.5, ctypes.create_string_buffer(64)
with signals.StopRequest() as stop:
    stop.last_resort = lambda: print("saved by the watchdog", flush=True)
    stop.unless_stuck(hang)
    print("saved")
sys.exit(128 + stop.number)
"""


def start(code):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.Popen(command, cwd=ROOT, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize(
    ("hang", "number", "output"),
    [
        ("time.sleep(900)", signal.SIGHUP, "saved\n"),
        ("ctypes.PyDLL(None).sleep(900)", signal.SIGTERM, "saved\n"),  # It keeps the GIL.
        ("[ctypes.CDLL(None).pthread_mutex_lock(mutex) for _ in 'ab']", signal.SIGTERM, "saved by the watchdog\n"),
    ],
)
def test_a_signal_is_answered_during_a_hang(hang, number, output):
    process = start(STOPPING.format(hang=hang))
    process.stdout.readline()
    wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING)
    process.send_signal(number)
    assert (*process.communicate(timeout=120), process.returncode) == (output, "", 128 + number)


def test_a_worker_that_hangs_with_the_gil_ends_with_its_killed_parent():
    process = start("""
        import ctypes, time
        from dreamer.rollout.workers import ProcessWorker

        def hang():
            print("hanging", flush=True)
            ctypes.PyDLL(None).sleep(900)

        worker = ProcessWorker(hang, 900)
        worker.send(len)
        worker.receive()
    """)
    process.stdout.readline()
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    assert children
    wait_for(lambda: not alive(children))
    process.communicate()


def test_ctrl_c_inside_an_import_that_swallows_it_ends_quietly(tmp_path):
    module = (
        "import gymnasium, time\nprint(flush=True)\nwhile True:\n try: time.sleep(900)\n except BaseException: pass\n"
    )
    (tmp_path / "deaf.py").write_text(module)
    usual = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    process = start_script("dreamer/train.py", "--task", "deaf:Env-v0", cwd=tmp_path, **usual)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=120)[1], process.returncode) == ("", 130)


def test_output_that_cannot_be_written_gives_no_traceback():
    process = start_script("dreamer/train.py", "--help")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)
    with open("/dev/full", "w") as full:
        command = [sys.executable, ROOT / "dreamer/train.py", "--help"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (2, "Error: [Errno 28] No space left on device\n")
