import csv
import io
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from dreamer import UserError
from dreamer.analysis import plots, tables, videos
from dreamer.analysis.comparison import Comparison
from dreamer.analysis.reading import read_runs
from dreamer.analysis.runs import merge
from dreamer.storage.logger import Logger
from dreamer.storage.media import encode_gif
from tests.analysis.folders import compare, write_run
from tests.helpers import DATA, ROOT


def test_windows_and_curves(tmp_path):
    write_run(tmp_path, "a", 0, [1, 2, 3, 4])
    write_run(tmp_path, "a", 1, [3, 4, 5, 8])
    comparison = compare(tmp_path)
    assert comparison.flags == [] and comparison.scores["CartPole-v1", "a"].tolist() == [4, 8]
    assert compare(tmp_path, 75, 50).scores["CartPole-v1", "a"].tolist() == [2.5, 4.5]
    curve = comparison.curves["CartPole-v1", "a"]
    assert np.transpose(curve.estimate).tolist() == [[2, 1, 3], [3, 2, 4], [4, 3, 5], [6, 4, 8]]


@pytest.mark.parametrize(
    ("odd", "flag"),
    [
        ({"seed": 2}, "Missing seeds: a on CartPole-v1 (2); b on CartPole-v1 (1)"),
        ({"seed": 0}, "A seed occurs twice: b on CartPole-v1"),
        ({"steps": 500}, "Unequal budgets: CartPole-v1 (100 to 500 frames)"),
        ({"source": "xyz"}, "Made from different source code: abc (2 of a, 1 of b); xyz (1 of b)"),
        ({"values": [1, None]}, "Left out, with no value in the window: b on CartPole-v1, seed 1"),
        ({"task": "Pendulum-v1"}, "No score, so this task is in no aggregate: a on Pendulum-v1"),
    ],
)
def test_doubts_are_flagged(tmp_path, odd, flag):
    for label, seed in (("a", 0), ("a", 1), ("b", 0)):
        write_run(tmp_path, label, seed, [1, 2])
    write_run(tmp_path, **{"label": "b", "seed": 1, "values": [1, 2], **odd})
    assert f"{flag}." in compare(tmp_path).flags


def test_a_run_that_lost_updates_is_flagged(tmp_path):
    write_run(tmp_path, "a", 0, [1, 2])
    with (write_run(tmp_path, "a", 1, [1, 2]) / "metrics.jsonl").open("a") as file:
        file.writelines(f"{json.dumps({'step': 100, 'lost_steps': steps})}\n" for steps in (35, 20))
    (flag,) = compare(tmp_path).flags
    assert "lost in a crash" in flag and "(those of 35 agent steps or more)" in flag


def test_other_settings_under_one_label_are_kept_apart_unless_merged(tmp_path):
    write_run(tmp_path, "a", 0, [1], discount=0.9)
    write_run(tmp_path, "a", 1, [2], discount=0.5)
    runs, _ = read_runs([tmp_path], "eval_return")
    assert [run.label for run in runs] == ["a (discount=0.9)", "a (discount=0.5)"]
    merge(runs, "a (discount=0.9)=a (discount=0.5)")
    flags = Comparison(runs, "eval_return").flags
    assert flags == ["Merged although settings differ: a (discount=0.5) on CartPole-v1 (discount)."]


def test_runs_whose_hidden_values_differ_are_kept_apart_too(tmp_path):
    for seed, key in enumerate(["HUSH-1", "HUSH-2", "HUSH-1"]):
        write_run(tmp_path, f"env_kwargs.api_key={key}", seed, [seed], **{"env_kwargs.api_key": key})
        write_run(tmp_path, "b", seed, [seed], init_from=f"/{key}/seed0")
    comparison = compare(tmp_path)
    assert sorted(scores.tolist() for scores in comparison.scores.values()) == [[0, 2], [0, 2], [1], [1]]
    assert "HUSH" not in str(comparison.labels)


def test_a_score_of_episodes_that_were_cut_is_marked_wherever_it_appears(tmp_path):
    write_run(tmp_path, "a", 0, [{"eval_return": 1, "eval_cut": cut} for cut in (1, 1, 0)], at=[50, 100, 100])
    write_run(tmp_path, "b", 0, [{"eval_return": 1, "eval_cut": 0}])
    comparison = compare(tmp_path)
    by_task, aggregates, *_ = tables.score_tables(comparison)
    assert by_task.rows[0][2:] == ["1 (1 to 1), n=1, 1 cut", "1 (1 to 1), n=1"]
    assert [row[0] for row in aggregates.rows] == ["a, 1 cut", "b"]
    for name in ("scores.csv", "scores-by-run.csv"):
        assert [row["cut"] for row in csv.DictReader(io.StringIO(tables.csv_files(comparison)[name]))] == ["1", "0"]
    assert "Episodes were cut before their end: a on CartPole-v1, seed 0 (2)." in comparison.flags
    assert plots.curves(comparison, comparison.tasks).axes[0].get_title() == "CartPole-v1 (episodes cut)"


def test_a_live_run_is_read_up_to_its_last_whole_line_and_left_alone(tmp_path):
    path = write_run(tmp_path, "a", 0, [1, 2], steps=1000) / "metrics.jsonl"
    path.write_text(text := path.read_text() + '{"step": 150, "eval_return": 9')
    assert compare(tmp_path).scores["CartPole-v1", "a"].tolist() == [2] and path.read_text() == text


def test_a_score_file_is_overlaid_and_atari_is_normalised(tmp_path):
    (tmp_path / "runs").mkdir()
    write_run(tmp_path / "runs", "ours", 0, [6.1], task="boxing")
    write_run(tmp_path / "runs", "ours", 0, [29.0], task="jamesbond")
    games = {"atari_boxing": 24.1, "atari_james_bond": 302.8, "stats_normalized_mean": 1}
    entries = [{"task": task, "method": "theirs", "seed": "0", "xs": [100], "ys": [y]} for task, y in games.items()]
    (tmp_path / "scores.json").write_text(json.dumps(entries), encoding="utf-8-sig")
    comparison = compare(list(tmp_path.iterdir()))
    # Random play and the gamer score 0.1 and 12.1 on Boxing, and 29 and 302.8 on James Bond.
    means = [comparison.aggregates["gamer-normalised", label]["Mean"].value for label in ("ours", "theirs")]
    assert comparison.tasks == ["boxing", "jamesbond"] and means == pytest.approx([0.25, 1.5], abs=0.01)
    assert comparison.improvements["theirs"].value == 1


@pytest.mark.parametrize(
    ("content", "metric", "message"),
    [
        (None, "eval_retrun", "Did you mean eval_return"),
        ("[{]", "eval_return", "not a JSON list of runs"),
        ('[{"task": "a", "method": "b", "seed": 0, "xs": [1]}]', "eval_return", "lacks 'ys'"),
        ("[]", "model_kl", "holds returns"),
    ],
)
def test_mistakes(tmp_path, content, metric, message):
    (tmp_path / "scores.json").write_text(content or "")
    with pytest.raises(UserError, match=message):
        read_runs([tmp_path / "scores.json" if content else DATA / "run_format_1"], metric)


@pytest.mark.slow
def test_names_stay_text_private_ones_stay_out_and_so_does_tensorflow(tmp_path):
    names, out = ["<b>bold</b>", "=1+1", "_a/b_$x^$|\\input"], tmp_path / "out"
    (runs := tmp_path / "gym-env_kwargs.api_key=HUSH-0").mkdir()
    for number, name in enumerate(names):
        private = {"env_kwargs.api_key": f"HUSH-{number}", "env_kwargs.rig.names": (f"HUSH-{number}",)}
        launches = [{"changes": {"env_kwargs.api_key": ["HUSH-8", "HUSH-9"]}}]
        write_run(runs, name, 0, [1, 2], task="<i>/task", launches=launches, init_from=f"/HUSH/{number}", **private)
    (write_run(runs, "damaged", 0, [1], envs="HUSH-3") / "link=HUSH-4").symlink_to("nowhere")
    command = [sys.executable, "-X", "importtime", ROOT / "scripts" / "report.py", tmp_path, "--out", out]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "tensorflow.python" not in result.stderr
    for path in out.iterdir():
        content = re.sub(rb"base64,[^\"]*", b"", path.read_bytes())
        assert b"HUSH" not in content and bytes(tmp_path) not in content, path
    page, markdown, latex = ((out / name).read_text() for name in ("index.html", "scores.md", "scores.tex"))
    assert "env_kwargs.rig.names" in page and "gym-env_kwargs.api_key=*/3 cannot be used" in page
    assert "&lt;b&gt;bold" in page and not any(text in page for text in ("<b>", "<i>", "://"))
    assert "&lt;b&gt;bold" in markdown and r"\_a/b\_\$x^\$\|\\input" in markdown
    assert r"\_a/b\_\$x\textasciicircum{}\$\textbar{}\textbackslash{}input" in latex and "<" not in latex
    for name in ("scores", "aggregates", "curves"):
        labels = {row["label"] for row in csv.DictReader((out / f"{name}.csv").open())}
        assert labels == {names[0], "'=1+1", names[2]}
    assert (out / "curves.pdf").read_bytes().startswith(b"%PDF") and Image.open(out / "curves.png").width > 300
    assert tables.to_csv(["x"], [[-1.5]]).split() == ["x", "-1.5"]


def test_the_progression_shows_first_to_last_and_holds_short_episodes(tmp_path):
    logger = Logger(tmp_path, 0)
    for stage in range(10):
        frames = np.full((2 + stage, 128, 128, 1), 20 * stage, np.uint8)
        frames[:, 0, :, 0] = np.arange(2 + stage)[:, None] * 20
        logger.image(1000 * stage, "eval_policy_image", encode_gif(frames))
        logger.image(1000 * stage, "eval_policy_other", encode_gif(255 - frames))
    logger.close()
    video = Image.open(io.BytesIO(videos.progression(tmp_path)))
    video.seek(video.n_frames - 1)
    shades = np.asarray(video.convert("L"))[80, 64::132]
    assert video.n_frames == 11 and shades == pytest.approx([0, 60, 120, 180], abs=4)
