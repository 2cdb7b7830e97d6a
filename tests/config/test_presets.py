"""The order in which presets are named does not matter, and none is accepted that would not do what it says."""

import itertools
import re

import pytest

from dreamer import UserError, load_config
from dreamer.cli.help import help_text
from dreamer.config.flags import parse_flags
from dreamer.config.groups import BUILT_IN, GROUPS, unmet_condition
from dreamer.config.presets import kind_of
from dreamer.config.stacking import built_in
from dreamer.envs.settings import SUITES
from dreamer.run.request import resolve
from dreamer.storage.run_folder import differences
from dreamer.study.plan import read_study
from tests.helpers import ROOT

ABLATED = {
    "gaussian_latents": "rssm.discrete",
    "no_kl_balancing": "kl.balance",
    "no_image_gradients": "grad_heads",
    "no_reward_gradients": "grad_heads",
    "no_reinforce": "actor_grad",
    "no_layer_norm": "rssm.layer_norm|rssm.norm",
}


def outcome(names):
    try:
        return load_config(names)
    except UserError as error:
        return str(error)


@pytest.mark.slow
def test_both_orders_of_every_pair_give_the_same_config_or_the_same_refusal():
    for pair in itertools.combinations(built_in(), 2):
        assert outcome(pair) == outcome(pair[::-1]), pair


@pytest.mark.parametrize("ablation", [name for name in built_in() if kind_of(name, built_in()) == "ablation"])
def test_an_ablation_changes_what_it_names_or_is_refused(ablation):
    accepted = 0
    for suite, rest in itertools.product(SUITES, ("", "small", "debug", "dreamerv3", "qrdqn", "real_ppo")):
        if isinstance(config := outcome([ablation, suite, *rest.split()]), str):
            assert f"{ablation} would change nothing" in config
        else:
            read = [
                key for key in differences(load_config(f"{suite} {rest}"), config) if not unmet_condition(key, config)
            ]
            assert any(re.fullmatch(ABLATED[ablation], key) for key in read), (suite, rest)
            accepted += 1
    assert accepted >= 8


@pytest.mark.parametrize(
    ("presets", "task", "message"),
    [
        ("gym no_layer_norm", "CartPole-v1", "no_layer_norm would change nothing"),
        ("gym dreamerv2 no_reinforce", "Pendulum-v1", "no_reinforce would change nothing"),
        ("gym real_ppo gaussian_latents", "CartPole-v1", "gaussian_latents would change nothing"),
        ("atari small dreamerv3", "Pong", r"recipe \(which small needs\) and dreamerv3 contradict"),
        ("gym dreamerv3 real_ppo", "CartPole-v1", "one agent"),
        ("gym mpo qrdqn", "CartPole-v1", "one learner"),
        ("gym atari100k", "Pong", "one suite"),
        ("atari no_image_gradients no_reward_gradients", "Pong", "both set grad_heads"),
        ("gym planner search", "CartPole-v1", "both set acting"),
    ],
)
def test_what_would_change_nothing_or_contradicts_is_refused(presets, task, message):
    with pytest.raises(UserError, match=message):
        resolve(presets, {"task": task}, None)


def test_the_task_decides_whether_an_ablation_changes_something():
    assert not resolve("gym no_layer_norm", {"task": "tests.tasks:Spot"}, None).rssm.layer_norm
    assert resolve("gym no_reinforce", {"task": "CartPole-v1"}, None).actor_grad == "dynamics"


@pytest.mark.parametrize("agent", ["", "small", "dreamerv3", "real_apex", "small qrdqn"])
def test_a_benchmarks_protocol_holds_under_every_agent(agent):
    config = load_config(f"atari100k {agent}")
    protocol = config.steps, config.eval_eps, config.atari_sticky, config.atari_all_actions, config.action_repeat
    assert protocol == (100_000, 100, 0, False, 4)


def test_no_agent_inherits_anothers_settings():
    assert not load_config("gym dreamerv3").normalize_rewards and load_config("atari real_ppo").discount == 0.99
    assert load_config("gym dreamerv2").model_opt == load_config().model_opt


def test_ones_own_presets_follow_the_built_in_ones_and_flags_come_last(tmp_path):
    (tmp_path / "my.yaml").write_text("a: {rssm.deter: 1}\nb: {rssm.deter: 2}\ngym: {discount: 0.5}")
    configs = [load_config(names, config_file=tmp_path / "my.yaml") for names in ("a b gym debug", "gym b a")]
    assert [(config.rssm.deter, config.discount) for config in configs] == [(2, 0.5), (1, 0.5)]
    assert load_config("a", {"rssm.deter": 7}, tmp_path / "my.yaml").rssm.deter == 7


def test_a_learner_gets_its_values_by_flag_as_by_preset_and_as_an_explorer():
    assert not differences(load_config("gym", {"behavior": "mpo"}), load_config("gym mpo"))
    config = load_config("gym plan2explore mpo", {"explore_behavior": "ppo"})
    assert (config.learner.opt.clip, config.explore_settings.learner.opt.clip) == (40, 0.5)


@pytest.mark.parametrize("path", sorted((ROOT / "scripts" / "studies").glob("*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_study_names_presets_that_go_together(path, tmp_path):
    for job in {job.label: job for job in read_study(path, tmp_path).jobs}.values():
        presets, config_file, overrides = parse_flags(job.flags())
        assert load_config(presets, overrides, config_file).task == job.task


def test_the_help_fits_one_screen_and_shows_what_the_presets_give():
    text = help_text(["--configs", "gym"])
    assert len(text.splitlines()) <= 70 and "--steps 100000 " in text and "--precision fast32 " in text
    assert "--rssm.deter 128 " in help_text(["--configs", "gym"], "rssm")
    assert "--mpo.entropy" in help_text([], "entropy") and "--steps" not in help_text([], "entropy")
    assert all(f"--{key}" in help_text([], "all") for key in ("seed", "trpo.damping"))
    assert len(BUILT_IN) <= 320 and all(name in text for name in GROUPS)
    with pytest.raises(UserError, match="No setting mentions entropz"):
        help_text([], "entropz")
