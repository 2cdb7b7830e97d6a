"""A run on the logs of a plant whose true forecasts are known."""

import csv

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

from dreamer import Dataset, UserError, load_agent, train_agent
from dreamer.cli import validate
from tests.helpers import metrics

pytestmark = pytest.mark.slow
COLUMNS = {"observations": ["level", "<$mode$>"], "actions": "pump", "rewards": "gain", "episode": "day"}
OFFSET, NOISE = 1000.0, 0.5


def logs(seed):
    """level' = 0.8 level + (pump - 5) / 2 + rain' + noise, around an offset. The mode alternates. Readings get lost."""
    random = np.random.default_rng(seed)
    pump, rain, level = random.uniform(0, 10, 4000), random.normal(size=4000), np.zeros(4000)
    for row in range(1, 4000):
        level[row] = 0.8 * level[row - 1] + (pump[row - 1] - 5) / 2 + rain[row] + NOISE * random.normal()
    read = np.where(random.random(4000) < 0.02, np.nan, level + OFFSET)
    table = {"level": read, "<$mode$>": ["a", "b"] * 2000, "rain": rain, "pump": pump, "gain": 100 - 10 * pump}
    return pd.DataFrame(table | {"day": np.arange(4000) // 100})


def dataset(seed):
    return Dataset.from_frame(logs(seed), known_ahead="rain", **COLUMNS)


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    """The latent state hardly matters here, and without a policy to imagine for, updates are cheap."""
    settings = {"dataset": {"batch": 16, "length": 8}, "train_every": 1, "steps": 700, "xla": "false", "imag_every": 8}
    settings |= {"eval_every": 10_000, "log_every": 10_000}
    return train_agent(dataset(0), "gym debug", settings, logdir=tmp_path_factory.mktemp("run"))


def context(level=OFFSET):
    """[1, 4, ...], at rest."""
    return {"state": np.tile([level, 0.0], (1, 4, 1)), "<$mode$>": [["a", "b", "a", "b"]]}


def test_samples_have_the_true_mean_and_spread(agent):
    pump = np.array([[5, 5, 5, 8, 2, 5.0]])[..., None]
    forecast = agent.forecast(context(), pump, samples=1000, known_ahead={"rain": [[0, 0, 1.5]]})
    level, rain = np.moveaxis(forecast.observations["state"][:, 0], -1, 0)
    assert level.mean(0) - OFFSET == pytest.approx([1.5, -0.3, 1.26], abs=0.25)
    assert level.std(0) == pytest.approx(NOISE * np.sqrt([1, 1.64, 2.05]), rel=0.2)
    assert (rain == [0, 0, 1.5]).all() and (forecast.observations["<$mode$>"] == [0, 1, 0]).mean() > 0.97
    assert forecast.rewards.mean((0, 1)) == pytest.approx([20, 80, 50], abs=2)
    assert (forecast.continues == 1).all() and not forecast.clipped_rewards
    # What is not given has to be forecast too, and so does a reading that is missing from the context.
    unknown = agent.forecast(context(), pump, samples=1000).observations["state"][:, 0, 0]
    assert unknown.std(0) == pytest.approx([np.hypot(1, NOISE), 1], rel=0.2)
    gap = context()
    gap["state"][0, -2:, 0] = np.nan
    blind = agent.forecast(gap, pump, samples=1000, known_ahead={"rain": [0, 0, 0]}).observations["state"][:, 0, 0, 0]
    assert blind.std() == pytest.approx(NOISE * np.sqrt(2.05), rel=0.2)


def test_a_seed_repeats_after_loading_and_others_share_no_samples(agent):
    def levels(agent, seed):
        return agent.forecast(context(), np.full((1, 5), 5), 1000, seed).observations["state"][..., -1, 0]

    assert (levels(agent, 0) == levels(load_agent(agent.folder), 0)).all()
    assert np.isin(levels(agent, 0), levels(agent, 1)).mean() < 0.1


def test_mistakes_are_named(agent):
    for arguments, message in [
        ({"actions": np.ones((1, 3))}, r"actions must be \[1, 3 \+ H"),
        ({"actions": np.full((1, 5), np.nan)}, "outside"),
        ({"samples": 0}, "samples must be"),
        ({"samples": 10**12}, "would take"),
        ({"known_ahead": {"level": [[0, 0]]}}, "level is not among"),
        ({"known_ahead": {"rain": [[0, 0, 0]]}}, r"rain must be numbers \[1, 2\]"),
    ]:
        with pytest.raises(UserError, match=message):
            agent.forecast(**{"observations": context(), "actions": np.ones((1, 5))} | arguments)
    with pytest.warns(UserWarning, match="no actions beyond pump"):
        agent.forecast(context(), np.full((1, 5), 20), 1000)


def test_validation_leaves_out_what_was_trained_on(agent):
    options = {"context": 4, "horizon": 8, "windows": 400}
    held_out, given = agent.validate(**options), agent.validate(dataset(0), **options)
    assert held_out.signals == given.signals == ["level", "<$mode$>=a", "<$mode$>=b", "reward"]
    assert (held_out.rmse["model"] == given.rmse["model"]).all() and "left out" in given.notes[-1]
    assert held_out.rmse["model"][:, 0] == pytest.approx(held_out.rmse["ridge"][:, 0], rel=0.2)
    assert held_out.coverage["model"][:, 0].mean() == pytest.approx(0.9, abs=0.05)
    assert "trained on these very steps" in agent.validate(dataset(0).split()[0], **options).findings[0]


def test_the_command_reads_a_table_by_the_runs_columns(agent, tmp_path, capsys):
    logs(1).to_csv(tmp_path / "new.csv")
    flags = [str(agent.folder), str(tmp_path / "new.csv"), "--out", str(tmp_path / "report"), "--windows", "16"]
    assert validate.main([*flags, "--horizon", "500"]) == 0
    assert "too short for the context and horizon" in capsys.readouterr().out
    page = (tmp_path / "report" / "index.html").read_text()
    assert page.count("<img") == 3 and "&lt;$mode$&gt;" in page and "<$mode" not in page
    with (tmp_path / "report" / "scores.csv").open() as file:
        assert {row["method"] for row in csv.DictReader(file)} == {"model", "last value", "ridge"}


def test_the_dream_passes_the_checker_and_replays_what_is_known_ahead(agent):
    env = agent.dream_env()
    check_env(env, skip_render_check=True)
    rain = [env.reset(seed=1)[0]["state"][1]]
    while not (step := env.step([10.0]))[3]:
        rain.append(step[0]["state"][1])
    assert step[0]["state"][0] > OFFSET + 4 and step[1] == pytest.approx(0, abs=5)
    assert np.abs(logs(0).rain.to_numpy().reshape(40, 100)[:, :-1] - rain).max(1).min() < 1e-5


def test_the_vector_dream_resets_on_the_next_step(agent):
    envs = agent.dream_env(4, max_steps=3)
    assert isinstance(envs, gymnasium.vector.VectorEnv) and envs.reset(seed=0)[0] in envs.observation_space
    observations, rewards, _, truncated, _ = zip(*(envs.step(np.full((4, 1), 2.0)) for _ in range(8)), strict=True)
    assert np.array(truncated).T.tolist() == [[False, False, True, False] * 2] * 4
    assert np.mean(rewards, 1) == pytest.approx([80, 80, 80, 0] * 2, abs=4)
    assert np.abs(logs(0).rain.to_numpy() - observations[3]["state"][:, 1:]).min(1).max() < 1e-5


def test_the_run_reports_the_return_of_its_policy_beside_the_logs(agent):
    line, env = metrics(agent.folder, "expected_return")[-1], agent.dream_env()
    assert line["logged_return"] == pytest.approx(logs(0).gain.to_numpy().reshape(40, 100)[:, :-1].sum(1).mean(), 1e-4)
    (observation, _), state, total = env.reset(seed=0), None, 0
    for _ in range(99):
        action, state = agent.act(observation, state)
        observation, _, _, _, _ = env.step(action)
        total += 100 - 10 * action[0]
    assert line["expected_return"] == pytest.approx(total, rel=0.1) and line["expected_return_std"] > 0
