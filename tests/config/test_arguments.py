"""env_kwargs reach the environment as they were given, or are refused by name."""

import datetime
import enum
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dreamer import UserError, load_config
from dreamer.config.flags import parse_flags
from dreamer.config.yaml_files import format_value
from dreamer.storage.stored_config import read_config, write_config

VALUES = {
    "array": np.arange(6, dtype=np.float32).reshape(3, 2) / 7,
    "array with gaps": np.array([1, np.nan, -np.inf]),
    "mask": np.array([[True], [False]]),
    "letters": np.array([["S", "F"], ["1", "G"]]),
    "no items": np.zeros((2, 0), np.uint8),
    "list": [1, [2.0, "3"], (4,), []],
    "tuple": (1, [2]),
    "set": {(0, 1), (2, 3)},
    "empty dict": {},
    "dict in a dict": {"z": {}, "a": {"y": 1, "b": None}},
    "dicts in a list": [{"z": 1, "a": [2]}],
    "whole keys": {1: 1.0, 0: 2.0},
    "other keys": {(0, 1): "wall", None: 0, 2.5: 1, True: 2, "": 3},
    "dotted keys": {"a.b": 1, "a": {"b": 2}},
    "infinity": -math.inf,
    "nan": math.nan,
    "date": datetime.date(2026, 2, 28),
    "time": datetime.datetime(2026, 2, 28, 1, 2, 3, tzinfo=datetime.UTC),
    "path": Path("data/level 1.txt"),
    "dtype": np.dtype("int16"),
    "texts": ["1.10", "2026-02-30", "null", "", " a ", "#1", "a: b", "two\nlines", "!list", "=", "<<", "é"],
}


def arguments(config):
    return config.arguments("env_kwargs")


def from_flags(*flags):
    configs, config_file, overrides = parse_flags(flags)
    return load_config(["gym", *configs], overrides, config_file)


def stored(config, folder):
    write_config(folder, config)
    return read_config(folder)


def described(value):
    """Tells types, dtypes and the order of keys apart, which == does not."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return sorted(value) if isinstance(value, set) else repr(value)


@pytest.mark.parametrize("name", VALUES)
def test_a_value_arrives_unchanged_in_a_run_a_worker_a_stored_run_and_a_flag(tmp_path, name):
    config = load_config(["gym"], {"env_kwargs": {"x": VALUES[name]}})
    again = stored(config, tmp_path)
    flags = [f"--env_kwargs.{key}={format_value(value)}" for key, value in config.env_kwargs.items()]
    for each in (config, pickle.loads(pickle.dumps(config)), again, from_flags(*flags)):
        assert described(arguments(each)["x"]) == described(VALUES[name])
    assert all(again[key] == config[key] for key in {*again, *config})


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
KEYS = st.integers() | st.text("ab. 1", max_size=3)


@settings(max_examples=60, deadline=None)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner)))
def test_any_nesting_is_stored_unchanged_or_refused(tmp_path_factory, value):
    try:
        config = load_config(["gym"], {"env_kwargs.x": value})
    except UserError as error:
        assert "env_kwargs" in str(error) and "\\" in repr(value)  # Only for control characters.
    else:
        assert repr(arguments(stored(config, tmp_path_factory.mktemp("run")))["x"]) == repr(value)


def test_each_environment_gets_its_own_copy():
    config = load_config(["gym"], {"env_kwargs": {"items": [1], "table": {0: 1}}})
    first = arguments(config)
    first["items"].clear()
    first["table"].clear()
    assert arguments(config) == {"items": [1], "table": {0: 1}}


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "value",
    [
        len,
        lambda: 0,
        int,
        object(),
        [range(3)],
        {"a": {0: b""}},
        enum.Enum("E", "a").a,
        cycle(),
        np.zeros((0, 3)),
        np.array([None]),
        np.ma.array([1]),
        np.zeros(10**6),
        "x" * 10**6,
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_stored_is_refused_by_name(value):
    with pytest.raises(UserError, match=r"env_kwargs(\.x\S* must be| cannot be stored)"):
        load_config(["gym"], {"env_kwargs": {"x": value}})


@pytest.mark.parametrize("key", ["a.b", 0, ""])
def test_a_key_that_is_no_arguments_name_is_refused(key):
    with pytest.raises(UserError, match=f"env_kwargs has the key {key!r}"):
        load_config(["gym"], {"env_kwargs": {key: 1}})


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{0: 1.0, 1: 1.0}", {0: 1.0, 1: 1.0}),
        ("{a.b: 1}", {"a.b": 1}),
        ("{}", {}),
        (".inf", math.inf),
        ("2026-02-30", "2026-02-30"),
        ("!date 2026-02-28", datetime.date(2026, 2, 28)),
        ("[64, 64, 1]", (64, 64, 1)),
        ("[x, [1, 2], {a: [y]}]", ["x", (1, 2), {"a": ["y"]}]),
        ("!tuple [x]", ("x",)),
        ("!list [1, true]", [1, True]),
        ("'007'", "007"),
        ("null", None),
    ],
)
def test_a_flag_and_a_preset_read_a_value_alike(tmp_path, text, value):
    (tmp_path / "my.yaml").write_text(f"mine:\n  for gym:\n    env_kwargs:\n      x: {text}\n")
    for flags in (["--env_kwargs.x", text], ["--config_file", str(tmp_path / "my.yaml"), "--configs", "mine"]):
        assert repr(arguments(from_flags(*flags))) == repr({"x": value})


@pytest.mark.parametrize("text", ["#1", "5 #1", "&a", "", "[1", "a  b", "---", "|"])
def test_a_flag_that_is_no_yaml_value_stays_text(text):
    assert arguments(from_flags(f"--env_kwargs.x={text}")) == {"x": text}


@pytest.mark.parametrize("text", ["!float32 [a]", "!date 2026-02-30", "!eval 1", "!!binary YQ==", "[" * 600])
def test_a_bad_flag_is_refused_by_name(text):
    with pytest.raises(UserError, match=r"env_kwargs\.x"):
        from_flags("--env_kwargs.x", text)


def test_a_later_value_replaces_an_earlier_one_or_adds_to_it():
    def merged(first, second):
        return arguments(from_flags("--env_kwargs", first, *second.split()))

    assert merged("{a: {b: 1}}", "--env_kwargs.a.c 2") == merged("{a.b: 1}", "--env_kwargs.a.c 2")
    assert merged("{a: {b: 1}}", "--env_kwargs.a.c 2") == {"a": {"b": 1, "c": 2}}
    assert merged("{a: {b: 1}}", "--env_kwargs.a 2") == {"a": 2}
    assert merged("{a: 1}", "--env_kwargs.a.b 2") == {"a": {"b": 2}}
    with pytest.raises(UserError, match="Give the whole dict"):
        merged("{a: {0: 1}}", "--env_kwargs.a.0 2")
