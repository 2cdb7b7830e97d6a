import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dreamer import UserError, load_config
from dreamer.config.flags import parse_flags
from dreamer.storage.run_folder import differences
from dreamer.storage.stored_config import read_config, write_config
from tests.helpers import ROOT

CLEAN = "mine:\n  model_opt.lr: 1e-3\n  rssm:\n    deter: 32\n  precision: float32\n  pred_discount: false\n"


def from_flags(*flags):
    configs, config_file, overrides = parse_flags(flags)
    return load_config(configs, overrides, config_file)


def from_file(tmp_path, content, presets="gym mine"):
    (tmp_path / "my.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(presets.split(), config_file=tmp_path / "my.yaml")


def aliases(template):
    """Each line uses the line before it four times, so that the last would expand to millions of values."""
    lines = [f"  a{n + 1}: &a{n + 1} {template.format(f'*a{n}')}" for n in range(12)]
    return "\n".join(["mine:", "  a0: &a0 {x: 1}", *lines])


def test_a_suite_block_applies_to_its_suite_alone():
    assert load_config(["atari", "small"]).steps == 2.5e5
    assert load_config(["dmc_vision", "small"]).steps == 1e5
    assert not differences(load_config("gym small"), load_config("gym"))


def test_a_block_for_a_preset_applies_wherever_that_preset_is_stacked(tmp_path):
    content = "mine:\n  for on_policy, mpo: {seed: 1, for atari: {seed: 2}}\n"
    stacks = ("gym mine", "gym mine mpo", "gym real_ppo mine", "atari mpo mine", "atari mine")
    assert [from_file(tmp_path, content, presets).seed for presets in stacks] == [0, 1, 1, 2, 0]


def test_the_config_is_immutable():
    with pytest.raises(AttributeError, match="immutable"):
        load_config().seed = 1


@given(st.integers(1, 10**9), st.sampled_from(["{}", "{:_}", "{:.9e}", "{}.0", " {} "]), st.booleans())
def test_every_spelling_of_a_count_gives_the_same_int(value, spelling, joined):
    text = spelling.format(value)
    steps = (from_flags(f"--steps={text}") if joined else from_flags("--steps", text)).steps
    assert (steps, type(steps)) == (value, int)


@given(st.lists(st.sampled_from(["--steps", "--seed", "--rssm", "--configs", "--", "gym", "-1", "=", "[", "inf", ""])))
def test_any_flags_give_a_config_or_a_message(flags):
    try:
        assert from_flags(*flags).steps > 0
    except UserError as error:
        assert len(str(error).splitlines()) == 1


@pytest.mark.parametrize(("text", "value"), [("True", True), ("true", True), ("yes", True), ("off", False)])
def test_booleans(text, value):
    assert from_flags("--pred_discount", text).pred_discount is value


def test_lists_precisions_and_constructor_arguments():
    for words in (["32", "48"], ["32,48"], ["[32, 48]"]):
        assert from_flags("--render_size", *words).render_size == (32, 48)
    assert [from_flags("--precision", text).precision for text in ("16", "32")] == ["float16", "float32"]
    config = from_flags("--env_kwargs.g", "9.5", "--env_kwargs", "{map: big, slippery: false}")
    assert config.env_kwargs.nested() == {"g": 9.5, "map": "big", "slippery": False}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--stepz 3", "Did you mean steps?"),
        ("--configs atri", "Did you mean atari?"),
        ("--steps 1.5", "steps must be a whole number"),
        ("--steps 0", "steps must be above 0"),
        ("--discount 1.5", "between 0 and 1"),
        ("--model_opt.lr -1", "0 or more"),
        ("--model_opt.lr nan", "must be a number"),
        ("--precision 8", "one of auto, float32"),
        ("--log_keys_sum (", "a regular expression"),
        ("--render_size 4096 4096", "between 8 and 256"),
        ("--seed", "needs a value"),
        ("--seed 1 2", "a single value"),
        ("atari", "Expected a flag"),
        ("--freeze world_model", "needs init_from"),
    ],
)
def test_mistakes_name_their_cause(flags, message):
    with pytest.raises(UserError, match=re.escape(message)):
        from_flags(*flags.split())


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "   \n"),
        CLEAN.replace("float32", "Float32").replace("false", "NO"),
        CLEAN.replace("1e-3", "0.001").replace("rssm:\n    deter", "rssm.deter"),
        "---\n" + CLEAN.replace("32\n", "32  # comment\n").replace("1e-3", "'1e-3'"),
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(tmp_path, content):
    config = from_file(tmp_path, content)
    assert config == from_file(tmp_path, CLEAN)
    assert (config.model_opt.lr, config.rssm.deter, config.pred_discount) == (1e-3, 32, False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("mine:\n\tseed: 1\n", "line 2: .*tabs"),
        ("mine:\n  seed: 1\n  seed: 2\n", "line 3: .*duplicate"),
        ("mine:\n  rssm.deter: 1\n  rssm: {deter: 2}\n", "line 3: rssm.deter is set twice"),
        ("mine:\n  seed: 1\n  Steps: 2\n", "line 3: .*Did you mean steps"),
        ("mine:\n  steps: many\n", "line 2: steps must be"),
        ("mine:\n  for gim: {seed: 1}\n", "line 2: unknown suite or preset gim. Did you mean gym"),
        ("seed: 1\n", "line 1: seed is not a preset"),
        ("mine:\n  seed: !!python/object/apply:os.getpid []\n", "line 2: seed must be"),
        ("mine: &a\n  x: *a\n", "line [12]"),
        ("mine:\n  label: " + "[" * 600 + "]" * 600, "line 2: values nest deeper"),
        ("mine:\n  label: " + "{a: " * 40 + "}" * 40, "line 2: values nest deeper"),
        (aliases("[{0}, {0}, {0}, {0}]"), r"line \d+: there are more values than the limit"),
        (aliases("{{<<: [{0}, {0}, {0}, {0}]}}"), r"line \d+: there are more values than the limit"),
        ("mine:\n  seed: !!int x\n", "line 2: this value cannot be read"),
        ("mine:\n  env_kwargs: 5\n", "line 2: env_kwargs must be a dict"),
        ("mine:\n  mpo.units: 1\n", "line 2: Unknown setting mpo.units. Did you mean learner.units"),
        ("mine:\n  seed:\xa01\n  envs: 2\n", "line 3: .*no-break space"),
        ("", "line 1"),
    ],
)
def test_a_bad_file_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(UserError, match=rf"my\.yaml, {message}"):
        from_file(tmp_path, content)


@pytest.mark.parametrize("text", ["1.10", "007", "1e3", "true", "2026-02-30", "2026-02-28T10:00:00Z", "0x1F", ".inf"])
def test_a_label_stays_as_it_was_written(tmp_path, text):
    assert from_file(tmp_path, f"mine:\n  label: {text}\n").label == text


@pytest.mark.parametrize("stored", [{"envs": "two"}, {"action_repeat": 0}, {"steps": (1, 2)}, {"suite": "other"}])
def test_a_stored_value_that_no_run_can_have_written_is_refused(tmp_path, stored):
    write_config(tmp_path, load_config().replace(stored))
    with pytest.raises(UserError, match=f"{next(iter(stored))} must be"):
        read_config(tmp_path)


def test_a_file_with_too_many_values_is_refused_before_it_is_parsed(tmp_path):
    with pytest.raises(UserError, match="has more values than the limit"):  # The parser would name the open bracket.
        from_file(tmp_path, "mine:\n  env_kwargs.a: [" + "1, " * 260_000)


def test_a_users_defaults_declare_new_settings(tmp_path):
    config = from_file(tmp_path, "defaults:\n  own: {rate: 0.5}\nmine:\n  own.rate: 1\n")
    assert (config.own.rate, type(config.own.rate)) == (1.0, float)


def test_a_preset_can_be_based_on_another(tmp_path):
    config = from_file(tmp_path, "mine:\n  seed: 3\n  based_on: real_ppo\n  envs: 2\n")
    assert (config.agent, config.behavior, config.seed, config.dataset.batch) == ("model_free", "ppo", 3, 2)
    assert from_file(tmp_path, "mine:\n  based_on: mine\n  seed: 3\n").seed == 3
    with pytest.raises(UserError, match=r"line 2: Unknown preset real_pp. Did you mean real_ppo"):
        from_file(tmp_path, "mine:\n  based_on: real_pp\n")


def test_the_authors_commands_still_work():
    assert from_flags("--configs", "defaults", "--task", "dmc_walker_walk").suite == "dmc_vision"
    assert from_flags("--configs", "defaults", "--task", "atari_pong").suite == "atari"
    assert from_flags("--rssm.discrete", "False").rssm.discrete == 0


@pytest.mark.parametrize("key", ["envs_parallel", "expl_behavior", "disag_models", "replay.minlen", r".*\.norm"])
def test_the_authors_other_settings_point_to_the_migration_page(key):
    with pytest.raises(UserError, match=r"docs/from-dreamerv2\.md"):
        from_flags(f"--{key}", "1")
    assert key.replace("disag_models", "disag_") in (ROOT / "docs" / "from-dreamerv2.md").read_text()


@pytest.mark.parametrize(
    ("flags", "status", "text"),
    [
        ("--help", 0, "train_every"),
        ("--configs atari --task Brekout", 2, "Did you mean Breakout?"),
        ("--configs atari --task Pong --sed 1", 2, "Did you mean seed?"),
        ("--configs gym --task CartPole-v1 --behavior mop", 2, "actor_critic, mpo"),
    ],
)
def test_help_and_mistakes_answer_before_tensorflow_is_imported(tmp_path, flags, status, text):
    command = [sys.executable, "-X", "importtime", str(ROOT / "dreamer" / "train.py"), *flags.split()]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == status
    assert text in result.stdout + result.stderr
    assert not re.search(r"\| +tensorflow$|Traceback", result.stderr, re.MULTILINE)
    assert not list(tmp_path.iterdir())
