"""Tiny tasks that are really learned, by every learner under its shipped preset.

`pytest tests/test_learning.py -k solved --sabotage removed`, and again with `flipped`, checks these tests themselves.
"""

import numpy as np
import pytest

from dreamer import train_agent
from dreamer.behaviors.trpo import Trpo
from dreamer.nets import Optimizer
from tests.helpers import stored_rows
from tests.tasks import Echo, Slide

pytestmark = pytest.mark.slow

# DreamerV2 as published, with categorical latents and its own losses. Only widths, batch and rates differ.
PAPER = {
    "precision": "float32",
    "prefill": 500,
    "pretrain": 100,
    "dataset": {"batch": 8, "length": 10},
    "imag_horizon": 5,
    "rssm": {"hidden": 64, "deter": 64, "stoch": 8, "discrete": 8},
    **{part: {"cnn_depth": 4} for part in ("encoder", "decoder")},
    **{head: {"layers": 1, "units": 64} for head in ("reward_head", "discount_head", "actor", "critic")},
    **{f"{name}_opt.lr": 2e-3 for name in ("model", "actor", "critic")},
}
SHORT_V3 = {"train_ratio": 32, "dataset": {"batch": 8, "length": 12}, "imag_horizon": 5, "rssm.deter": 128}
SHORT_V3 |= {"actor_opt.lr": 1e-3, "actor_ent": 3e-4, "lr_decay_to": 1.0}


@pytest.fixture
def check(request, monkeypatch, tmp_path):
    """Asserts that an agent reaches a score. Under --sabotage it breaks the learner, and asserts the opposite."""
    sabotage = request.config.getoption("--sabotage")
    factor, apply, improve = {"removed": 0.0, "flipped": -1.0}.get(sabotage), Optimizer.apply, Trpo.improve_policy

    def broken_apply(optimizer, gradients):
        # The world model stays whole, and so does the policy that a discriminator teaches.
        whole = optimizer.name == "model" or ("imitation" in request.node.name and optimizer.name != "discriminator")
        return apply(optimizer, gradients if whole else {key: factor * value for key, value in gradients.items()})

    def broken_improve(trpo, samples):
        return improve(trpo, samples._replace(advantage=factor * samples.advantage))

    if sabotage:
        monkeypatch.setattr(Optimizer, "apply", broken_apply)
        monkeypatch.setattr(Trpo, "improve_policy", broken_improve)

    def reaches(score, task, presets, settings):
        """Training ends at the first of six evaluations that reaches the score."""
        means = []

        def solved(line):
            if line.get("eval_episodes") == 40:  # A run's first look is a single episode.
                means.append(line["eval_mean_return"])
            return bool(means) and means[-1] >= score

        looks = {"eval_every": -(-settings["steps"] // 6), "eval_eps": 40, "log_keys_video": []}
        train_agent(task, presets, settings | looks, logdir=tmp_path / "run", callbacks=[solved])
        print(f"Mean returns: {means}")
        assert (max(means) >= score) != bool(sabotage), means

    return reaches


@pytest.mark.parametrize(
    ("presets", "task", "steps", "score", "settings"),
    [
        ("gym", "Memory", 5000, 0.9, {}),  # By its seed, it finds the cue after 2,500 to 4,000 steps.
        ("gym", "Cliff", 2400, 9.5, {}),
        ("gym", "Lopsided", 4000, 8, {}),
        ("gym", "MixedActions", 15_000, 8.5, {}),
        ("gym", "Offers", 3000, 8.5, {}),
        ("gym", "Spot", 3000, 9, {}),
        ("gym mpo", "Lopsided", 4000, 8, {}),
        ("gym qrdqn", "Trap", 3000, 5.25, {}),  # Always waiting gets 5.
        ("gym qrdqn", "Offers", 3000, 8.5, {}),
        ("defaults", "Spot", 6000, 9, PAPER),
        ("gym r2dreamer", "Spot", 4500, 9, SHORT_V3),
        ("gym real_mpo", "Lopsided", 6000, 8, {}),
        ("gym real_qrdqn", "Slide", 6000, 7, {}),
        ("gym real_apex", "Slide", 20_000, 7, {}),
        ("gym real_ddpg", "Lopsided", 20_000, 8, {}),
        ("gym real_qtopt", "Lopsided", 20_000, 7, {}),
        ("gym real_a2c", "LopsidedSteps", 30_000, 9, {}),
        ("gym real_ppo", "Lopsided", 20_000, 8, {}),
        ("gym real_ppo", "Offers", 20_000, 8.5, {}),
        ("gym real_trpo", "LopsidedSteps", 20_000, 9, {}),
        ("gym real_a2c recurrent", "Cue", 15_000, 0.9, {}),
        ("gym real_ppo recurrent", "Cue", 10_000, 0.9, {}),
        ("gym real_trpo recurrent", "Cue", 10_000, 0.9, {}),
        ("gym real_apex recurrent", "Cue", 6000, 0.9, {}),
        ("gym real_qrdqn recurrent", "Cue", 6000, 0.9, {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_task_is_solved(check, presets, task, steps, score, settings):
    check(score, f"tests.tasks:{task}", presets, settings | {"steps": steps})


@pytest.mark.parametrize("preset", ["gail", "airl"])
def test_task_is_solved_by_imitation(tmp_path, check, preset):
    (tmp_path / "demos").mkdir()
    for seed in range(20):
        env = Slide()
        states, actions = [env.reset(seed=seed)[0]], [np.zeros(3)]
        for _ in range(env.length):
            actions.append(np.eye(3)[env.best_action()])
            states.append(env.step(env.best_action())[0])
        row = np.arange(len(states))
        flags = {"is_first": row == 0, "is_last": row == row[-1], "is_terminal": row < 0}
        np.savez(tmp_path / "demos" / f"{seed}.npz", state=states, action=actions, reward=0.0 * row, **flags)
    check(7, "tests.tasks:Slide", f"gym real_ppo {preset}", {"demos": tmp_path / "demos", "steps": 150_000})


def test_the_trained_prior_predicts_the_echo_of_each_action(tmp_path):
    agent = train_agent(Echo, "gym", logdir=tmp_path, steps=1100, pretrain=300, imag_horizon=2, eval_eps=0)
    for rows in stored_rows(tmp_path).values():
        assert np.array_equal(rows["state"][:, 0], rows["action"].argmax(1))
    actions = [2, 0, 1, 1, 0, 2]
    prediction = agent.imagine(agent.act(Echo().reset()[0])[1], actions)
    assert prediction.observations["state"][:, 0] == pytest.approx(actions, abs=0.3)
    assert prediction.rewards == pytest.approx(actions, abs=0.3)
