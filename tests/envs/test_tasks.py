"""What a task's name may import and call."""

import sys

import pytest

from dreamer import UserError, load_config
from dreamer.envs.suites import make_env
from tests.helpers import run_script

MINE = """
import functools
import shutil
from os import mkdir
from pathlib import Path

import gymnasium as gym
from tests.tasks import Clock

TABLE = {"clock": Clock}

class Wrapper(gym.Wrapper):
    def __init__(self):
        super().__init__(Clock())

class Drawn(Clock):
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self):
        super().__init__()

class Maker:
    def __call__(self):
        return Clock()

class Folder:
    def __init__(self, path):
        mkdir(path)

def logged(function):
    return lambda: function()

def plain():
    return gym.wrappers.TimeLimit(gym.make("CartPole-v1"), 5)

@logged
def decorated():
    return plain()

@functools.cache
def cached():
    return TABLE["clock"]()

def late():
    from tests import tasks
    return tasks.Echo()

def by_id(id="CartPole-v1"):
    return gym.make(id)

def make_folder(path):
    return Path(path).mkdir()

def main(path):
    Clock()
    mkdir(path)

short, maker, bound, partial_mkdir = lambda: Clock(), Maker(), functools.partial(Clock, 3), functools.partial(mkdir)
gym.register("Wrapper-v0", Wrapper)
gym.register("Drawn-v0", "mine:Drawn")
gym.register("Plain-v0", plain)
"""


@pytest.fixture
def make(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "indirect.py").write_text("from mine import plain")
    (tmp_path / "chore.py").write_text("import os\nos.mkdir('made')")
    (tmp_path / "broken.py").write_text("import gymnasium\n1 / 0")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda task, **kwargs: make_env(load_config(["gym"], {"task": task, "env_kwargs": kwargs}), 0)
    for name in ("mine", "indirect"):
        sys.modules.pop(name, None)


FACTORIES = ["Wrapper", "Wrapper-v0", "Drawn-v0", "Plain-v0", "plain", "decorated", "cached", "late", "by_id"]


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize(
    "task", [*(f"mine:{name}" for name in [*FACTORIES, "short", "maker", "bound"]), "indirect:plain"]
)
def test_users_own_classes_and_functions_work(make, task):
    assert make(task).reset()["is_first"]


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize(
    ("task", "kwargs"),
    [
        ("os:mkdir", {"path": "made"}),
        ("numpy:savetxt", {"fname": "made", "X": [1]}),
        ("logging:FileHandler", {"filename": "made"}),
        *((f"mine:{name}", {"path": "made"}) for name in ("mkdir", "partial_mkdir", "Folder", "make_folder", "main")),
        ("chore:Thing-v0", {}),
        ("this:s", {}),
        ("unittest.__main__:main", {}),
        ("gymnasium:make", {"id": "chore:Thing-v0"}),
        ("mine:by_id", {"id": "chore:Thing-v0"}),
        ("mine:Drawn", {"parts": [{"maker": "os:mkdir"}]}),
    ],
)
def test_nothing_else_is_imported_or_called(make, task, kwargs, tmp_path, capsys):
    with pytest.raises(UserError, match=r"was not (called|imported)"):
        make(task, **kwargs)
    assert not (tmp_path / "made").exists() and not capsys.readouterr().out


def test_text_with_a_colon_is_passed_on(make):
    for text in ("time:noon", "cuda:0", "nowhere:Thing"):
        assert make("tests.tasks:Faulty", fault=text).env.fault == text


def test_an_error_on_import_gives_its_place(make):
    with pytest.raises(UserError, match=r"Importing broken failed at .*broken.py:2: ZeroDivisionError"):
        make("broken:Env")


SCRIPT = """
import contextlib
import gymnasium as gym
import dreamer
from dreamer.envs.suites import standard_task
from dreamer.rollout.driver import random_policy
from dreamer.run.build import build_driver
from tests.tasks import Clock

class Mine(Clock):
    pass

gym.register("Inner-v0", "__main__:Mine", kwargs={"length": 7})
gym.register("Outer-v0", lambda: gym.make("Inner-v0"))
for task in ("MiniGrid-Empty-5x5-v0", "Outer-v0"):
    config = dreamer.load_config(["gym"], {"task": task, "workers": "process"})
    standard_task(config)
    with contextlib.ExitStack() as stack:
        driver = build_driver(config, "train", range(1), 0, None, stack)
        for step in range(7):
            driver.start(random_policy(driver.spaces, 0))
            rows = driver.finish()
assert rows[0][1]["is_last"]
"""


@pytest.mark.slow
def test_ids_that_the_main_script_registers_reach_workers(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = run_script(tmp_path / "script.py")
    assert (done.returncode, done.stderr) == (0, "")
