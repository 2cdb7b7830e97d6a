"""Writing leaves nothing half done, and changes nobody's access."""

import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from dreamer.common.files import atomic_write, new_folder, remove_partials

SIGNALLED = """
import pathlib, signal, sys
from dreamer.common import errors, files

def command():
    with getattr(files, sys.argv[1])(pathlib.Path(sys.argv[2])) as opened:
        if sys.argv[1] == "new_folder":
            (opened / "half").touch()
        signal.raise_signal(int(sys.argv[3]))

# A shell or nohup may have started the tests with these ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
sys.exit(errors.exit_status(command))
"""


def signalled(writer, path, number):
    return subprocess.run([sys.executable, "-c", SIGNALLED, writer, path, str(int(number))]).returncode


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("writer", "name", "number", "status"),
    [
        ("new_folder", "deep/out", signal.SIGTERM, -15),
        ("new_folder", "out", signal.SIGINT, 130),
        ("atomic_write", "out", signal.SIGHUP, -1),
    ],
)
def test_a_signal_leaves_nothing(tmp_path, writer, name, number, status):
    assert signalled(writer, tmp_path / name, number) == status and not list(tmp_path.iterdir())


def test_what_a_hard_kill_left_goes_when_the_work_is_done_again_or_a_run_resumes(tmp_path):
    for name in ("out", "other"):
        signalled("new_folder", tmp_path / name, signal.SIGKILL)
    with new_folder(tmp_path / "out"):
        assert len(list(tmp_path.glob("*/half"))) == 1  # The other one might still be in use.
    remove_partials(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize(
    ("before", "private", "after"),
    [(0o600, False, 0o600), (0o664, False, 0o664), (0o644, True, 0o600), (None, True, 0o600)],
)
def test_a_file_keeps_its_mode_unless_it_is_private(tmp_path, before, private, after):
    if before:
        (tmp_path / "file").touch()
        (tmp_path / "file").chmod(before)
    with atomic_write(tmp_path / "file", private=private):
        assert after in map(mode, tmp_path.glob(".*"))
    assert mode(tmp_path / "file") == after


def test_an_empty_folder_keeps_its_mode_and_may_lie_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "out").mkdir(0o700)
    with new_folder(Path("~/out")) as partial:
        (partial / "file").touch()
    assert mode(tmp_path / "out") == 0o700 and (tmp_path / "out" / "file").exists()
