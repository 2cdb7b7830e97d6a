import csv
import re

import pytest
from PIL import Image

from dreamer import UserError
from dreamer.analysis import plots
from dreamer.analysis.reading import read_runs
from dreamer.analysis.runs import rename
from dreamer.cli import report
from tests.analysis.folders import compare, write_run


def test_figures_for_a_paper(tmp_path, capsys):
    for label, score in (("baseline", 1), ("lr=1", 2), ("lr=1-wide", 3), ("other", 4)):
        write_run(tmp_path, label, 0, [{"eval_return": value, "cpu_seconds": 60 * value} for value in (0.5, score)])
    out, labels = tmp_path / "out", ["lr=1-wide=Wide (k=2)", "baseline=Ours", "lr=1"]
    assert report.main([str(tmp_path), "--out", str(out), "--width", "column", "--labels", *labels]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"Wide \(k=2\) +Ours +lr=1 +other", printed) and "improvement over Ours" in printed
    scores = {row["label"]: float(row["value"]) for row in csv.DictReader((out / "scores.csv").open())}
    assert scores == {"Ours": 1, "lr=1": 2, "Wide (k=2)": 3, "other": 4}
    assert {"curves", "curves-by-time"} < {path.stem for path in out.glob("*.pdf")}
    for path in out.glob("*.pdf"):
        pdf = path.read_bytes()
        assert b"/MediaBox [ 0 0 234 " in pdf and b"/FontFile2" in pdf and b"/Type3" not in pdf  # 3.25 inches.
        assert Image.open(path.with_suffix(".png")).width == 975


def test_many_labels_all_look_different(tmp_path):
    for number in range(16):
        write_run(tmp_path, f"label {number}", 0, [1])
    legend = plots.curves(compare(tmp_path), ["CartPole-v1"]).legends[0]
    assert len({(line.get_color(), line.get_linestyle()) for line in legend.get_lines()}) == 16


@pytest.mark.parametrize(
    ("entries", "message"), [(["c"], "from these: a, b"), (["a", "a=A"], "each once"), (["a=b"], "use --merge")]
)
def test_mistakes_in_the_labels(tmp_path, entries, message):
    runs, _ = read_runs([write_run(tmp_path, label, 0, [1]) for label in "ab"], "eval_return")
    with pytest.raises(UserError, match=message):
        rename(runs, entries)
