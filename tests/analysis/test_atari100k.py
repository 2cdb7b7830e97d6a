"""The benchmark's report, from runs that are made up to score as one of the peers does."""

import json

import pytest

from dreamer.analysis import plots, tables
from dreamer.analysis.comparison import GAMER
from dreamer.analysis.peers import read_peers
from dreamer.study.plan import read_study
from tests.analysis.folders import compare, write_run
from tests.helpers import ROOT

STUDIES = ROOT / "scripts" / "studies"
PEERS = read_peers(STUDIES / "peers" / "atari100k.yaml")
SPR = {peer.task: peer.score for peer in PEERS.scores if peer.method.name == "SPR"}
TUNED = sorted(SPR.keys() - set(PEERS.task_sets["untuned games"]))


@pytest.fixture(scope="module")
def like_spr(tmp_path_factory):
    path = tmp_path_factory.mktemp("scores") / "scores.json"
    runs = [(game, seed, score + change) for game, score in SPR.items() for seed, change in enumerate((-1, 1))]
    path.write_text(json.dumps([{"task": g, "method": "ours", "seed": s, "xs": [4e5], "ys": [y]} for g, s, y in runs]))
    return path


def write_games(folder, scores, steps=100_000):
    for game, score in scores.items():
        line = {"eval_return": score, "cpu_seconds": 600}
        write_run(folder, "mine", 0, [line], task=game, at=[4 * steps], steps=steps, action_repeat=4)


def rows_of(comparison, title):
    (table,) = (table for table in tables.score_tables(comparison) if table.title == title)
    return {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}


@pytest.mark.parametrize(("name", "games", "seeds"), [("atari100k", sorted(SPR), 2), ("atari100k_short", TUNED, 1)])
def test_the_studies_have_the_games_of_their_peers(tmp_path, name, games, seeds):
    jobs = read_study(STUDIES / f"{name}.yaml", tmp_path).jobs
    assert sorted(job.task.lower() for job in jobs) == sorted(seeds * [game.replace("_", "") for game in games])
    assert (len(SPR), len(TUNED)) == (26, 10)


def test_the_peers_aggregates_are_the_published_ones(like_spr, tmp_path):
    write_games(tmp_path, SPR)
    comparison = compare([like_spr, tmp_path], peers=PEERS)
    rows = rows_of(comparison, "Gamer-normalised scores over 26 tasks")
    published = {"SPR": (0.34, 0.40, 0.62), "DreamerV3 (2023 file)": (0.50, 0.47, 1.10), "BBF": (1.05, 0.92, 2.25)}
    for method, figures in published.items():
        assert [float(rows[method][key]) for key in ("IQM", "Median", "Mean")] == pytest.approx(figures, abs=0.006)
    assert rows["IRIS"]["IQM"].startswith("~") and rows["mine"]["Compute per run"] == "10.0 core-minutes"
    mean = comparison.aggregates[GAMER, "ours"]["Mean"]
    assert mean.low < mean.value == pytest.approx(0.616, abs=0.001) and mean.value < mean.high
    untuned = rows_of(comparison, "Gamer-normalised scores over 16 tasks: untuned games")
    assert float(untuned["ours"]["Mean"].split()[0]) == pytest.approx(float(untuned["SPR"]["Mean"]), abs=0.001)
    assert untuned["SPR"]["Mean"] != rows["SPR"]["Mean"] and untuned["SPR"]["IQM"].startswith("~")
    assert rows_of(comparison, "Beside the peers, at the same frames")["boxing"]["BBF"] == "85.8"
    assert len(plots.aggregates(comparison, comparison.scales[0]).axes[0].get_yticks()) == 13


def test_a_variant_on_some_games_meets_the_peers_and_stored_scores_on_those_games(like_spr, tmp_path):
    write_games(tmp_path, {game: SPR[game] + 2 for game in TUNED})
    (tmp_path / "peers.yaml").write_text(tables.as_peers(compare(like_spr)))
    comparison = compare(tmp_path, peers=read_peers(tmp_path / "peers.yaml"))
    stored = rows_of(comparison, "Gamer-normalised scores over 10 tasks")["ours"]["Mean"]
    spr = rows_of(compare(tmp_path, peers=PEERS), "Gamer-normalised scores over 10 tasks")["SPR"]["Mean"]
    assert " to " in stored and float(stored.split()[0]) == pytest.approx(float(spr), abs=0.001)
    assert [estimate.value for estimate in comparison.peer_improvements.values()] == [1]


def test_peers_of_another_budget_are_in_no_aggregate(tmp_path):
    write_games(tmp_path, {"boxing": 5}, steps=250_000)
    assert not any(scale.peers for scale in compare(tmp_path, peers=PEERS).scales)
