"""A user's own part declares settings, which then work like the built-in ones."""

import sys

import pytest

from dreamer import Settings, UserError, load_config, setting
from dreamer.cli.help import help_text
from dreamer.config.flags import parse_flags
from dreamer.study.plan import read_study

MODULE = '''
from dreamer import Settings
from dreamer import UserError
from dreamer import setting
from dreamer.config.ranges import PART, POSITIVE


class Schedule(Settings):
    start: int = setting(0)
    end: int = setting(10)

    def check(self, config):
        if self.end < self.start:
            raise UserError("The schedule ends before it starts.")


class Learner:
    class Settings(Settings, section="mine"):
        """My learner"""

        rate: float = setting(0.5, "how fast it learns", POSITIVE)
        widths: tuple[int, ...] = setting([8, 8], "", POSITIVE)
        note: str = setting("")
        weights: dict[str, float] = setting({"a": 1.0}, entries=1.0)
        schedule: Schedule = setting(Schedule(end=20))
        helper: str = setting("none", "", PART)

        def adjusted(self, config, chosen):
            return {} if "imag_horizon" in chosen else {"imag_horizon": len(self.widths)}


class Helper:
    class Settings(Settings, section="helper"):
        size: int = setting(3)


class Clash:
    class Settings(Settings, section="rssm"):
        deter: int = setting(7)
'''


@pytest.fixture(autouse=True)
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own_parts.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("own_parts", None)


def from_flags(flags):
    configs, config_file, overrides = parse_flags(["--behavior", "own_parts:Learner", *flags.split()])
    return load_config(configs, overrides, config_file)


def test_they_work_as_flags():
    config = from_flags("--mine.rate 2 --mine.widths 4 5 6 --mine.weights.b 3 --mine.schedule.start 1e1")
    own = sys.modules["own_parts"].Learner.Settings.of(config)
    assert (own.rate, own.widths, own.weights) == (2.0, (4, 5, 6), {"a": 1, "b": 3})
    assert (own.schedule.start, own.schedule.end) == (10, 20)
    assert from_flags("--mine.helper own_parts:Helper --helper.size 4").helper.size == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--mine.rate 0", "mine.rate must be above 0"),
        ("--mine.widths 4 0", "mine.widths must be above 0"),
        ("--mine.rat 1", "Did you mean mine.rate"),
        ("--mine.weights 1", "mine.weights must be a dict"),
        ("--mine.schedule.start 21", "ends before it starts"),
        ("--helper.size 4", "Unknown setting helper.size"),
        ("--mine.helper own_parts:Clash", "rssm.deter exists already"),
    ],
)
def test_mistakes_are_refused_by_name(flags, message):
    with pytest.raises(UserError, match=message):
        from_flags(flags)


def test_they_work_in_a_preset_when_a_flag_names_the_part(tmp_path):
    (tmp_path / "my.yaml").write_text("quick:\n  mine: {rate: 3, note: 1.10}\n")
    config = from_flags("--config_file my.yaml --configs gym quick --mine.schedule.end 5")
    assert (config.mine.rate, config.mine.note, config.mine.schedule.end) == (3.0, "1.10", 5)


def test_they_work_in_a_study(tmp_path):
    study = "tasks: CartPole-v1\nsettings: {behavior: 'own_parts:Learner'}\ngrid: {mine.widths: [[1], [2, 3]]}"
    (tmp_path / "study.yaml").write_text(study)
    flags = [parse_flags(job.flags())[2] for job in read_study(tmp_path / "study.yaml", tmp_path).jobs]
    assert [load_config([], each).mine.widths for each in flags] == [(1,), (2, 3)]


def test_they_show_in_the_help_when_a_suite_block_names_the_part(tmp_path):
    (tmp_path / "my.yaml").write_text("mine:\n  for gym:\n    behavior: own_parts:Learner\n")
    text = help_text(["--config_file", "my.yaml", "--configs", "gym", "mine"])
    assert "\nMy learner\n  --mine.rate 0.5 " in text and "how fast it learns" in text
    assert "--mine.rate" not in help_text()


def test_a_group_adjusts_settings_that_the_user_has_not_chosen(tmp_path):
    (tmp_path / "my.yaml").write_text("far:\n  imag_horizon: 9\n")
    flags = ("--configs gym", "--imag_horizon 7", "--config_file my.yaml --configs far")
    assert [from_flags(each).imag_horizon for each in flags] == [2, 7, 9]


def test_a_declaration_that_cannot_work_is_refused():
    with pytest.raises(TypeError, match="cannot be named check"):
        type("Mine", (Settings,), {"check": setting(True)})
    with pytest.raises(TypeError, match="entries"):
        setting({"a": 1})
