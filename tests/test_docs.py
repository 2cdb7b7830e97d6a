"""The pages' code and commands, run as written."""

import re
import runpy
import shlex
import sys

import pytest

from dreamer import evaluate, load_config, train
from dreamer.config.flags import parse_flags
from tests.helpers import ROOT, metrics

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)


def follow(page, folder, monkeypatch):
    """Save each block that starts with a file's name, and run each command."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for language, text in blocks(ROOT / "docs" / page):
        if language != "sh":
            (folder / text.splitlines()[0].removeprefix("# ")).write_text(text)
            continue
        for command, *flags in map(shlex.split, text.splitlines()):
            assert {"dreamer-train": train, "dreamer-evaluate": evaluate}[command].main(flags) == 0


@pytest.mark.slow
def test_your_own_environment(tmp_path, monkeypatch):
    follow("your-own-environment.md", tmp_path, monkeypatch)
    assert metrics("logdir/catch", "eval_mean_return")[-1]["eval_mean_return"] >= 0.9
    assert metrics("logdir/catch", "max_eval_success")
    assert runpy.run_path("predict.py")["prediction"].rewards == pytest.approx([0, 0, 1], abs=0.3)
    assert (tmp_path / "catch.gif").exists() and (tmp_path / "dream.png").exists()


@pytest.mark.slow
def test_your_own_learner(tmp_path, monkeypatch):
    follow("your-own-learner.md", tmp_path, monkeypatch)
    assert len((tmp_path / "soft_q.py").read_text().splitlines()) < 60
    assert metrics("logdir/soft_q", "eval_mean_return")[-1]["eval_mean_return"] > 60  # Random play gets 22.
    losses = [line["distance_loss"] for line in metrics("logdir/distance", "distance_loss")]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_training_commands_are_valid(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link
    for flags in re.findall(r"dreamer/train\.py (--(?!help|config_file).*)", page.read_text()):
        configs, _, overrides = parse_flags(shlex.split(flags))
        assert load_config(configs, overrides).task
