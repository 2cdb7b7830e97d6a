"""Stored episodes, what a model infers from them, and packed runs."""

import re
import runpy
import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf

from dreamer import TrainedAgent, UserError, load_agent, load_episodes
from dreamer.api.inference import parameters, prior_parameters
from dreamer.api.packing import pack
from dreamer.replay.archive import EpisodeFile
from dreamer.trajectory import Carry
from tests.helpers import DATA, ROOT, make_agent, stored_rows

RUNS = DATA / "release_1" / "runs"


def write_stream(run, stream, lengths, cuts):
    """Episodes of these lengths, split into files at `cuts`. The reward counts the rows."""
    first = np.concatenate([np.arange(length) == 0 for length in lengths])
    rows = {"is_first": first, "is_last": np.roll(first, -1), "reward": 100 * stream + np.arange(len(first))}
    (run / "episodes").mkdir(exist_ok=True)
    for start, stop in zip([0, *cuts], cuts, strict=False):
        name = EpisodeFile(stop, f"env{stream}", start, stop - start, 0).name()
        np.savez(run / "episodes" / name, **{key: value[start:stop] for key, value in rows.items()})


def spans(episodes):
    return [(episode["reward"][0], len(episode["reward"])) for episode in episodes]


def test_episodes_are_joined_across_files_and_kept_apart_across_environments(tmp_path):
    write_stream(tmp_path, 0, [3, 7, 4], cuts=[2, 5, 8, 12])
    write_stream(tmp_path, 1, [6, 3], cuts=[4, 6, 9])
    assert spans(load_episodes(tmp_path)) == [(0, 3), (100, 6), (106, 3), (3, 7)]
    assert spans(load_episodes(tmp_path, partial=True))[4:] == [(10, 2)]


def test_files_are_read_lazily_and_no_episode_crosses_a_damaged_one(tmp_path):
    write_stream(tmp_path, 0, [3, 7, 4], cuts=[4, 8, 14])
    episodes = load_episodes(tmp_path)
    assert len(next(episodes)["reward"]) == 3
    sorted((tmp_path / "episodes").iterdir())[1].write_bytes(b"cut")
    with pytest.warns(UserWarning, match="damaged"):
        assert spans(episodes) == [(10, 4)]


def test_pickles_and_empty_folders_are_refused(tmp_path):
    with pytest.raises(UserError, match="holds no episodes"):
        load_episodes(tmp_path)
    np.savez(tmp_path / "a.npz", is_first=[True], is_last=[True], info=np.array([{}]))
    np.savez(tmp_path / "b.npz", is_first=[0, 0], is_last=[0, 0], reward=[5, 6])
    with pytest.warns(UserWarning, match="a.npz.*allow_pickle"):
        assert spans(load_episodes(tmp_path)) == [(5, 2)]


def test_a_run_gives_back_every_stored_row():
    (rows,) = stored_rows(RUNS / "qrdqn").values()
    episodes = list(load_episodes(RUNS / "qrdqn", partial=True))
    assert len(episodes) == rows["is_first"].sum() > 3
    assert all(np.array_equal(np.concatenate([episode[key] for episode in episodes]), rows[key]) for key in rows)


def test_observing_follows_the_equations_across_chunks(tmp_path):
    inner = make_agent(overrides={"rssm.modes": 1})
    model, latents, random = inner.world_model, inner.world_model.rssm.latents, np.random.default_rng(0)
    episode = {"state": random.normal(size=(70, 3)), "action": np.eye(4)[random.integers(4, size=70)]}
    episode |= {"reward": np.zeros(70), "is_first": np.arange(70) == 0}
    episode |= {"is_last": np.arange(70) == 69, "is_terminal": np.zeros(70, bool)}
    agent = TrainedAgent(inner, tmp_path)
    found = agent.observe(episode)

    deter = model.rssm.recur(model.rssm._state(Carry(found.features[:-1])), episode["action"][1:].astype(np.float32))
    np.testing.assert_allclose(found.features[1:, latents.size :], deter, atol=1e-5)
    stats = model.rssm.posterior(deter, tf.constant(agent.encode(episode["state"][1:])))
    np.testing.assert_allclose(found.posterior[1:], latents._probs(stats), atol=1e-5)
    kl = (found.posterior * np.log(found.posterior / found.prior)).sum((1, 2))
    np.testing.assert_allclose(found.kl, kl, atol=1e-4)
    np.testing.assert_allclose(
        found.reconstructions["state"], model.decode(tf.constant(found.features))["state"], atol=1e-5
    )
    assert np.array_equal(agent.observe(episode).features, found.features)
    assert not np.array_equal(agent.observe(episode, seed=1).features, found.features)
    with pytest.raises(UserError, match="lacks action"):
        agent.observe({key: value for key, value in episode.items() if key != "action"})


def test_observing_pixels_gives_frames_and_values_and_leaves_acting_alone():
    agent, other = load_agent(RUNS / "pixels"), load_agent(RUNS / "pixels")
    episode = next(load_episodes(RUNS / "pixels"))
    found, frames = agent.observe(episode), episode["image"]
    assert (found.reconstructions["image"].shape, found.reconstructions["image"].dtype) == (frames.shape, np.uint8)
    assert found.prior.shape == found.posterior.shape == (len(frames), 4, 4)
    np.testing.assert_allclose(
        found.values, agent._agent.behaviors["task"].value(tf.constant(found.features)), atol=1e-4
    )
    assert np.array_equal(agent.act(frames[0])[1].features, other.act(frames[0])[1].features)
    with pytest.raises(UserError, match="model-free"):
        load_agent(RUNS / "ppo").observe(episode)


@pytest.mark.parametrize("settings", [{"rssm.modes": 4}, {"rssm.discrete": 0, "rssm.modes": 1}])
def test_mixture_and_gaussian_priors_have_the_form_of_their_posteriors(settings):
    latents = make_agent(overrides=settings).world_model.rssm.latents
    prior = prior_parameters(latents, tf.random.stateless_normal((5, latents.prior_size), (0, 0))).numpy()
    assert prior.shape == parameters(latents, tf.zeros((5, latents.stats_size))).shape
    assert np.allclose(prior.sum(-1), 1) if settings["rssm.modes"] > 1 else (prior[:, 1] > 0.1).all()


def test_the_linear_probe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The probe must find a truth that is linear in the latents, and must not find noise.
    (path,) = shutil.copytree(RUNS / "vectors", tmp_path / "run").glob("episodes/*")
    agent, rows = load_agent("run"), dict(np.load(path))
    linear = np.concatenate([agent.observe(each).features[:, 0] for each in load_episodes("run", partial=True)])
    np.savez(path, **rows, log_truth=np.c_[linear, np.random.default_rng(0).normal(size=len(linear))])
    monkeypatch.setattr(sys, "argv", ["probe.py", "run", "log_truth"])
    found, noise = runpy.run_path(str(ROOT / "docs/examples/probe.py"))["explained"]
    assert found > 0.9 and noise < 0.1


def test_a_packed_run_acts_the_same_without_optimisers_or_paths(tmp_path):
    run = shutil.copytree(RUNS / "vectors", tmp_path / "run")
    settings = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(settings.replace(f"logdir: {load_agent(run).config.logdir}", f"logdir: {run}"))
    pack(run, tmp_path / "packed", "dreamer-train --seed 0")
    whole, packed = load_agent(run), load_agent(tmp_path / "packed")
    assert whole.config.logdir == str(run) and re.fullmatch("run#[0-9a-f]{6}", packed.config.logdir)
    assert np.array_equal(whole.act(np.ones(3))[0], packed.act(np.ones(3))[0])
    (path,) = (tmp_path / "packed" / "checkpoints").iterdir()
    assert not any("_opt." in name for name in np.load(path))
    with pytest.raises(UserError, match="not an empty folder"):
        pack(run, tmp_path / "packed", "")
