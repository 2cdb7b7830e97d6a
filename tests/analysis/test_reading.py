"""A recorded value never moves, and a report names what it leaves out."""

import json

import numpy as np
import pytest

from dreamer import UserError
from dreamer.analysis import plots, tables
from dreamer.analysis.peers import read_peers
from tests.analysis.folders import compare, write_run

KEY = "CartPole-v1", "a"


def test_a_smaller_budget_in_a_later_launch_moves_no_value(tmp_path):
    write_run(tmp_path, "a", 0, [10, 500, 744], at=[200, 600, 1000], steps=200)
    curve = compare(tmp_path).curves[KEY]
    assert curve.frames.tolist() == [200, 600, 1000] and curve.estimate.value.tolist() == [10, 500, 744]
    assert compare(tmp_path, 200).scores[KEY].tolist() == [10] and compare(tmp_path).scores[KEY].tolist() == [744]


@pytest.mark.parametrize(("end", "settings"), [(104, {"envs": 8}), (128, {"workers": "ray", "ray.steps": 64})])
def test_a_last_evaluation_that_overshoots_the_budget_counts_and_stays_at_its_step(tmp_path, end, settings):
    write_run(tmp_path, "a", 0, [1, 2], at=[50, end], **settings)
    write_run(tmp_path, "b", 0, [1, 3])
    comparison = compare(tmp_path)
    assert [scores.tolist() for scores in comparison.scores.values()] == [[2], [3]]
    assert comparison.curves[KEY].frames[-1] == end and not any("Unequal" in flag for flag in comparison.flags)


@pytest.mark.parametrize("at", [[101, 200, 400], list(range(7, 700, 9))], ids=["few", "many"])
def test_evaluations_are_drawn_and_written_at_their_own_steps(tmp_path, at):
    write_run(tmp_path, "a", 0, at, at=at)
    write_run(tmp_path, "a", 1, at[:-1], at=at[:-1])
    comparison = compare(tmp_path)
    rows = [line.split(",") for line in tables.csv_files(comparison)["curves.csv"].splitlines()[1:]]
    assert [float(row[2]) for row in rows] == [float(row[4]) for row in rows] == at
    assert plots.curves(comparison, comparison.tasks).axes[0].lines[0].get_xdata().tolist() == at


def test_a_bin_of_training_returns_lies_at_the_mean_of_its_steps(tmp_path):
    for seed in range(2):
        at = list(range(3 + seed, 1000, 7))
        write_run(tmp_path, "a", seed, [{"train_return": step} for step in at], at=at)
    curve = compare(tmp_path, metric="train_return").curves[KEY]
    assert len(curve.frames) == 25 and curve.estimate.value == pytest.approx(curve.frames)


@pytest.mark.parametrize(
    ("launches", "flagged"),
    [
        ([{"steps": 50, "lr_decay_to": 0.1}, {"steps": 100, "lr_decay_to": 0.1}], "(50, then 100 steps)"),
        ([{"steps": 50, "lr_decay_to": 1.0}, {"steps": 100, "lr_decay_to": 1.0}], None),
        ([{}, {"steps": 100, "lr_decay_to": 0.1}, {"steps": 100, "lr_decay_to": 0.1}], None),
        ([{}, {"changes": {"discount": [0.9, 0.99]}}], "other settings: a on CartPole-v1, seed 1 (discount)"),
    ],
)
def test_changes_between_launches_are_flagged(tmp_path, launches, flagged):
    write_run(tmp_path, "a", 0, [1])
    write_run(tmp_path, "a", 1, [1], launches=launches)
    assert [flagged in flag for flag in compare(tmp_path).flags] == ([True] if flagged else [])


def test_an_edited_module_is_flagged_but_not_one_that_only_some_runs_use(tmp_path):
    def launches(**modules):
        return [{"package": "abc", "modules": modules, "source": str(modules)}]

    for seed in range(2):
        write_run(tmp_path, "a", seed, [1])
        write_run(tmp_path, "b", seed, [1], launches=launches(mine="111"))
    assert compare(tmp_path).flags == []
    write_run(tmp_path, "b", 2, [1], launches=launches(mine="222"))
    assert "Made from different source code: mine 111 (2 of b); mine 222 (1 of b)." in compare(tmp_path).flags


def test_links_are_followed_once_and_runs_inside_runs_are_found(tmp_path):
    (here := tmp_path / "here").mkdir()
    write_run(write_run(here, "a", 0, [1]), "a", 1, [2])
    write_run(here, "a", 5, [9]).rename(here / ".dreamer-0.partial")
    elsewhere = write_run(tmp_path, "a", 2, [3])
    for name, target in {"link": elsewhere, "again": elsewhere, "loop": here, "gone": tmp_path / "nowhere"}.items():
        (here / name).symlink_to(target)
    comparison = compare(here)
    assert comparison.scores[KEY].tolist() == [1, 2, 3]
    assert comparison.flags == ["Left out: here/gone is a broken link."]


@pytest.mark.parametrize(
    ("name", "damage", "scores"),
    [
        ("config.yaml", None, [1]),
        ("config.yaml", lambda text: text.replace("envs: 1", "envs: two"), [1]),
        ("config.yaml", lambda text: "\0\0", [1]),
        ("launches.json", None, [1, 2]),
        ("launches.json", lambda text: text[:20], [1, 2]),
        ("launches.json", lambda text: "[5]", [1, 2]),
        ("metrics.jsonl", lambda text: f'{{"step": 5, "eval_ret\n{text}', [1, 2]),
        ("metrics.jsonl", lambda text: f'{text}{{"step": "x", "eval_return": [1], "lost_steps": "y"}}\n', [1, 2]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*config.yaml")
def test_damage_is_named_and_the_rest_goes_on(tmp_path, name, damage, scores):
    write_run(tmp_path, "a", 0, [1])
    path = write_run(tmp_path, "a", 1, [2]) / name
    path.write_text(damage(path.read_text())) if damage else path.unlink()
    comparison = compare(tmp_path)
    assert comparison.scores[KEY].tolist() == scores
    assert any(f"{tmp_path.name}/1" in flag for flag in comparison.flags)


def test_every_bad_entry_of_a_score_file_is_named_and_the_rest_goes_on(tmp_path):
    good = {"task": "CartPole-v1", "method": "a", "seed": 0, "xs": [50, 75, 100], "ys": [np.nan, "high", 4]}
    changes = [{"task": 5}, {"method": None}, {"seed": []}, {"xs": [1]}, {"ys": 3}, {"task": "stats_mean"}]
    bad = [*(good | change for change in changes), {}, 5, None, "text"]
    (tmp_path / "scores.json").write_text(json.dumps([good, *bad]))
    (tmp_path / "deep.json").write_text("[" * 100_000)
    comparison = compare(sorted(tmp_path.iterdir()))
    left_out, skipped, _ = comparison.flags
    assert comparison.scores[KEY].tolist() == [4] and "(2 in scores.json)" in skipped
    assert "deep.json" in left_out and all(f"Entry {number + 2} of" in left_out for number in range(len(bad)))


def timed(value, seconds, **more):
    return {"eval_return": value, "seconds": seconds, **more}


def test_curves_by_time_use_the_cpus_time_or_else_say_so(tmp_path):
    write_run(tmp_path, "a", 0, [timed(1, 6, cpu_seconds=60), timed(2, 12, cpu_seconds=120)])
    write_run(tmp_path, "a", 1, [timed(1, 6, cpu_seconds=180), timed(2, 12, cpu_seconds=360)])
    comparison = compare(tmp_path)
    axes = plots.curves(comparison, comparison.tasks, by_time=True).axes[0]
    assert (axes.get_xlabel(), axes.lines[0].get_xdata().tolist(), comparison.notes) == ("Core-minutes", [2, 4], [])
    write_run(tmp_path, "b", 0, [timed(1, 30), timed(2, 60)])
    comparison = compare(tmp_path)
    assert comparison.curves[KEY].minutes == pytest.approx([0.1, 0.2]) and "wall-clock" in comparison.notes[0]


PEERS = """\
Theirs:
  source: Their paper
  scores:
    - {task: CartPole-v1, steps: 40, minutes: 3, score: 7}
    - {task: CartPole-v1, frames: 1e3, score: 9}
    - {task: other, frames: 1, score: 0}
"""


def test_peers_are_drawn_as_labelled_points_and_credited(tmp_path):
    write_run(tmp_path, "a", 0, [timed(1, 6, cpu_seconds=6)], action_repeat=2, steps=50)
    (tmp_path / "peers.yaml").write_text(PEERS)
    comparison = compare(tmp_path, peers=read_peers(tmp_path / "peers.yaml"))
    for by_time, points in ((False, [[80, 7], [1000, 9]]), (True, [[3, 7]])):
        figure = plots.curves(comparison, comparison.tasks, by_time)
        assert [line.get_xydata()[0].tolist() for line in figure.axes[0].lines[2:]] == points
        assert [text.get_text() for text in figure.legends[0].texts] == ["a", "Theirs"]
    assert tables.score_tables(comparison)[-1].rows == [["Theirs", "Their paper"]] and "other" in comparison.notes[0]


@pytest.mark.parametrize(
    ("old", "new", "line"), [("source", "from", 1), ("steps: 40, ", "", 4), ("9", "high", 5), ("minutes", "hours", 4)]
)
def test_a_mistake_in_a_peers_file_is_named_with_its_line(tmp_path, old, new, line):
    (tmp_path / "peers.yaml").write_text(PEERS.replace(old, new))
    with pytest.raises(UserError, match=f"peers.yaml, line {line}:"):
        read_peers(tmp_path / "peers.yaml")
