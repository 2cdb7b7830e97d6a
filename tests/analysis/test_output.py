"""A report replaces only the files that a report wrote."""

import resource
import signal
import subprocess

import pytest

from dreamer import UserError
from dreamer.analysis import page
from dreamer.analysis.output import RECORD, write_report
from dreamer.cli import report
from dreamer.common.files import partial_path
from tests.helpers import DATA, start_script

RUN = str(DATA / "run_format_1")
MINE = dict.fromkeys(["scores.json", "curves.py", "aggregates_paper.ipynb", "progression-mine.gif"], b"mine")


def put(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != RECORD}


def test_a_second_report_replaces_the_first_and_nothing_else(tmp_path):
    write_report(tmp_path, {"index.html": b"1", "stale.png": b"1", "edited.png": b"1"})
    put(tmp_path, MINE | {"edited.png": b"mine"})
    with partial_path(tmp_path / "index.html") as left_by_a_kill:
        left_by_a_kill.touch()
        write_report(tmp_path, {"index.html": b"2"})
        assert not left_by_a_kill.exists()
    assert contents(tmp_path) == MINE | {"edited.png": b"mine", "index.html": b"2"}


@pytest.mark.parametrize("earlier", [{}, {"index.html": b"1"}, {"index.html": b"1", "scores.csv": b"1"}])
def test_a_users_file_under_a_reports_name_is_refused_before_anything_changes(tmp_path, earlier):
    write_report(tmp_path, earlier)
    put(tmp_path, {"scores.csv": b"mine"})
    with pytest.raises(UserError, match=r"holds scores\.csv"):
        write_report(tmp_path, {"index.html": b"2", "scores.csv": b"2"})
    assert contents(tmp_path) == earlier | {"scores.csv": b"mine"}


def test_a_report_that_a_full_disk_cut_off_prints_its_scores_and_can_be_made_again(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(page, "report_files", lambda *_: {"curves.png": b"1", "index.html": bytes(60_000)})
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        status = report.main([RUN, "--out", str(tmp_path)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    output, errors = capsys.readouterr()
    assert status == 2 and "Mean eval_return by task" in output and "Cannot write" in errors
    assert list(contents(tmp_path)) == ["curves.png"]
    assert report.main([RUN, "--out", str(tmp_path)]) == 0 and "index.html" in contents(tmp_path)


def test_a_file_is_refused_as_out(tmp_path, capsys):
    put(tmp_path, {"out": b"mine"})
    assert report.main([RUN, "--out", str(tmp_path / "out")]) == 2 and "is not a folder" in capsys.readouterr().err


@pytest.mark.slow
def test_a_reader_that_leaves_early_costs_no_file_and_no_traceback(tmp_path):
    process = start_script("scripts/report.py", RUN, "--out", tmp_path, stdin=subprocess.DEVNULL)
    process.stdout.close()
    errors = process.stderr.read()
    process.wait()
    assert "BrokenPipe" not in errors and "index.html" in contents(tmp_path)
