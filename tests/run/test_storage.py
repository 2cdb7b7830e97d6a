"""Run folders with foreign, damaged or edited files. Nothing here trains."""

import contextlib
import errno
import json
import shutil
import sys
import types
import zipfile

import gymnasium
import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dreamer import UserError, load_config
from dreamer.api.trained import check_evaluation, write_video
from dreamer.common.errors import DivergedError
from dreamer.common.files import DAMAGED, PARTIAL, TooLargeError, atomic_write, read_arrays
from dreamer.envs.spaces import Spaces
from dreamer.replay.archive import Archive
from dreamer.replay.episode_files import parse_name
from dreamer.replay.store import Store
from dreamer.run.data import fill_store
from dreamer.run.memory import check_memory
from dreamer.run.request import resolve
from dreamer.storage import checkpoints
from dreamer.storage.launches import next_number, read_launches, record_launch
from dreamer.storage.logger import Logger, last_line
from dreamer.storage.run_folder import begin_launch, check_resumable, locked
from dreamer.storage.sources import describe_code
from dreamer.storage.stored_config import read_config
from tests.helpers import DATA, metrics

CONFIG = load_config(["gym"], {"task": "CartPole-v1", "env_kwargs": {"a": {"b": 1}}})
RELEASED = DATA / "release_1" / "runs"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "run").mkdir()
    begin_launch(tmp_path / "run", CONFIG, 0, None)
    return tmp_path / "run"


def save(run, steps, keep=1, **variables):
    checkpoints.save(run, variables or {"w": np.arange(3.0), "b": np.ones(2)}, {"agent_steps": steps}, keep)
    return run / "checkpoints" / f"{steps:012d}.npz"


def test_copies_of_checkpoints_are_neither_resumed_nor_deleted(run):
    first = save(run, 200)
    names = ["200_keep.npz", "000000000200.bak.npz", "000000000007.npz", "000000009000.npz"]
    for name in names:
        shutil.copy(first, first.with_name(name))
    save(run, 300)
    assert {path.name for path in first.parent.iterdir()} == {*names, "000000000300.npz"}
    with pytest.warns(UserWarning, match="9000.npz: it is a copy"):
        assert checkpoints.required(run).meta["agent_steps"] == checkpoints.newest_meta(run)["agent_steps"] == 300


def test_only_our_own_half_written_files_are_removed(run):
    places = [run, run / "episodes", run / "checkpoints"]
    theirs = [place / name for place in places for name in ("notes.partial", "config.yaml.partial")]
    ours = [place / PARTIAL.replace("*", "12ab") for place in places]
    for path in theirs + ours:
        path.write_text("x")
    begin_launch(run, CONFIG, 1, None)
    assert [path.exists() for path in theirs + ours] == [True] * 6 + [False] * 3
    with pytest.raises(UserError, match="not a run folder"):
        check_resumable(run / "episodes", CONFIG)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError), atomic_write(tmp_path / "a"):
        raise OSError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_only_our_own_video_is_replaced(tmp_path):
    write_video(tmp_path / "ours.gif", np.zeros((2, 8, 8, 3), np.uint8))
    check_evaluation(1, tmp_path / "ours.gif", None, 0)
    Image.new("L", (8, 8)).save(tmp_path / "theirs.gif")
    (tmp_path / "text.gif").write_text("x")
    for name in ("theirs.gif", "text.gif"):
        with pytest.raises(UserError, match=f"{name} exists"):
            check_evaluation(1, tmp_path / name, None, 0)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_diverged_agent_writes_no_checkpoint(run, value):
    good = save(run, 1)
    with pytest.raises(DivergedError, match="kernel became NaN"):
        save(run, 2, kernel=np.array([1, value]))
    assert list(good.parent.iterdir()) == [good]


def test_any_flipped_bit_in_a_checkpoint_is_harmless_or_noticed(run):
    path = save(run, 5)
    whole, expected = path.read_bytes(), checkpoints.read(path)
    for position in range(len(whole)):
        for bit in (0, 6):
            path.write_bytes(whole[:position] + bytes([whole[position] ^ 1 << bit]) + whole[position + 1 :])
            try:
                found = checkpoints.read(path)
            except DAMAGED:
                continue
            np.testing.assert_equal(found, expected)


def test_the_newest_whole_weights_may_be_the_best(run):
    save(run, 200)
    for steps, found in ((100, "numbered"), (200, "numbered"), (300, "best")):
        checkpoints.write(run / "checkpoints" / checkpoints.BEST, {}, {"agent_steps": steps, "best_return": 1})
        assert checkpoints.required(run).meta == checkpoints.newest_meta(run)
        assert ("best_return" in checkpoints.newest_meta(run)) == (found == "best")


def test_the_small_files_of_frequent_saves_are_merged_and_no_row_is_lost_or_doubled(tmp_path):
    rows = np.zeros(300, [("reward", np.float32), ("is_first", bool)])
    rows["reward"] = np.arange(300)
    archive = Archive(Store(rows.dtype, 1000, 1e9), tmp_path)
    for number, part in enumerate(np.split(rows, 100)):
        archive.extend("a", part)
        archive.flush()
        if number == 5:
            small = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert [parse_name(path.name).rows for path in sorted(tmp_path.iterdir())] == [96] * 3 + [3] * 4
    for path, content in small.items():  # As if it had been killed before it deleted them.
        path.write_bytes(content)
    Archive(store := Store(rows.dtype, 1000, 1e9), tmp_path).load()
    (stream,) = store.streams.values()
    assert np.array_equal(np.concatenate([piece.rows() for piece in stream.pieces(0, stream.stop)]), rows)


def test_tensorboard_shows_the_mean_of_the_episodes_that_end_at_one_step(tmp_path):
    with contextlib.closing(Logger(tmp_path, 0)) as logger:
        for step, value in ((1, 5), (2, 10), (2, 20), (2, 60), (3, 1)):
            logger.scalars({"step": step}, {"eval_return": value})
    shown = {
        event.step: event.value for event in EventAccumulator(str(tmp_path)).Reload().Scalars("episodes/eval_return")
    }
    assert shown == {1: 5, 2: 30, 3: 1} and metrics(tmp_path)[3]["eval_return"] == 60


def test_the_record_of_launches_holds_no_private_text(run):
    record_launch(run, CONFIG, 1, {"env_kwargs.key": ["SECRET-1", "SECRET-2"], "demos": ["", "/home/me/a"]}, None)
    text, changes = (run / "launches.json").read_text(), read_launches(run)[1]["changes"]
    assert "SECRET" not in text and "/home" not in text and changes.keys() == {"env_kwargs.key", "demos"}


def test_a_file_that_unpacks_to_gigabytes_is_refused_unread(tmp_path):
    spaces = Spaces.from_json(checkpoints.required(RELEASED / "vectors").meta["spaces"])
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("reward.npy", b"")
        archive.filelist[0].file_size = 8 * 10**9
    with pytest.raises(TooLargeError):
        read_arrays(tmp_path / "a.npz")
    with pytest.raises(UserError, match=r"a\.npz is too large"):
        fill_store(Store(spaces.row_type(), 100, 1e9), tmp_path, spaces)


def test_copied_and_poisoned_episode_files_are_not_trained_on(tmp_path):
    run = shutil.copytree(RELEASED / "vectors", tmp_path / "run")
    spaces, (path,) = Spaces.from_json(checkpoints.required(run).meta["spaces"]), (run / "episodes").iterdir()
    shutil.copy(path, path.with_stem(f"{path.stem}_keep"))
    with pytest.warns(UserWarning, match="_keep.npz, which its run did not write"):
        fill_store(store := Store(spaces.row_type(), 1000, 1e9), run, spaces)
    assert store.steps == 200
    arrays = read_arrays(path)
    np.savez(path, **arrays | {"action": arrays["action"] * np.nan})
    with pytest.warns(UserWarning, match="action holds something other than finite"):
        Archive(store := Store(spaces.row_type(), 1000, 1e9), run / "episodes").load()
    assert store.steps == 0


@pytest.mark.parametrize("source", [None, RELEASED / "own"])
def test_a_cut_config_is_refused(run, source):
    text = ((source or run) / "config.yaml").read_text()
    (run / "config.yaml").write_text(text)
    assert source or read_config(run) == CONFIG
    last = text.rindex("\n", 0, -1) + 1
    for size in (0, 40, text.index("\n", len(text) // 2) + 1, last - 3, last, len(text) - 3):
        (run / "config.yaml").write_text(text[:size])
        with pytest.raises(UserError, match=r"config\.yaml"):
            read_config(run)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("\ndiscount:", "\ndicsount:", "lacks discount"), ("\nenvs: ", "\nenvs: two", "envs must be a whole number")],
)
def test_a_mistyped_config_is_refused(run, old, new, message):
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace(old, new))
    with pytest.raises(UserError, match=rf"config\.yaml.*{message}"):
        read_config(run)


@pytest.mark.parametrize("text", ['[{"source": "a', "{}", "[5]", '[{"source": 5}]', "[" * 10**5])
def test_a_damaged_record_of_launches_is_kept_and_no_number_is_used_twice(run, text):
    (run / "launches.json").write_text(text)
    (run / "episodes" / "000000000009-launch0003_env0000-0000000000-9-8.npz").touch()
    with pytest.raises(UserError, match=r"launches\.json is damaged"):
        read_launches(run)
    with pytest.warns(UserWarning, match="kept as"):
        begin_launch(run, CONFIG.replace({"steps": 7}), next_number(run), None)
    (launch,) = read_launches(run)
    assert (launch["launch"], launch["steps"], launch["lr_decay_to"]) == (4, 7, CONFIG.lr_decay_to)
    assert (run / "launches.damaged4.json").read_text() == text


def test_odd_last_lines_of_metrics_are_passed_over(run):
    good = {"agent_steps": 5, "seconds": 1.5}
    (run / "metrics.jsonl").write_text(f'{json.dumps(good)}\n7\n{{"agent_steps": "x", "seconds": 1}}\n{{"a')
    assert last_line(run) == good


def test_the_source_hash_covers_own_modules_and_what_they_import(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    sources = {
        "lab/world.py": "import numpy\ndef make():\n    from .physics import G\n",
        "lab/physics.py": "import units\nG = 9.8\n",
        "units.py": "",
        "learner.py": "import dreamer.nets\n",
        "unrelated.py": "",
    }
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    config = CONFIG.replace({"task": "lab.world:make", "behavior": "learner:Mine"})
    plain, before = describe_code(CONFIG), describe_code(config)
    assert (plain["modules"], plain["source"]) == ({}, before["package"])
    assert set(before["modules"]) == {"lab.world", "lab.physics", "units", "learner"}
    for name in sources:
        (tmp_path / name).write_text(f"{sources[name]}# Edited.\n")
        before, earlier = describe_code(config), before
        assert (before["source"] == earlier["source"]) == (name == "unrelated.py")


CELL = """
import gymnasium
GRAVITY, steps, log = 9.8, 120, []
def pull(scale=1):
    return [scale * GRAVITY for word in "a" if word in {"a", "b"}]
class Base(gymnasium.Env):
    limit = 5
    @property
    def bonus(self):
        return 0.5
class Fall(Base):
    def step(self, action):
        log.append(self.steps)
        return pull(), super().step
make = lambda: Fall()
"""


@pytest.mark.parametrize("named", ["by a function", "by its class", "by an id"])
def test_the_source_hash_covers_a_notebooks_cells(monkeypatch, named):
    def source(cell):
        monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
        exec(cell, vars(main))
        monkeypatch.setitem(gymnasium.registry, "Fall-v0", gymnasium.envs.registration.EnvSpec("Fall-v0", main.Fall))
        task = {"by a function": "custom", "by its class": "__main__:Fall", "by an id": "Fall-v0"}[named]
        return describe_code(CONFIG.replace({"task": task}), main.make if task == "custom" else None)["source"]

    first = source(CELL)
    assert source("\n\n" + CELL.replace("120, []", "240, [1]")) == first
    for old, new in (("9.8", "1.6"), ("scale=1", "scale=2"), ("= 5", "= 6"), ("0.5", "0.7"), ("pull(),", "-pull(),")):
        assert source(CELL.replace(old, new)) != first


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
@pytest.mark.filterwarnings("ignore:.*flock")
def test_without_flock_a_file_is_the_lock_and_is_named(run, monkeypatch, code):
    def flock(*_):
        raise OSError(code, "not supported")

    monkeypatch.setattr("fcntl.flock", flock)
    with locked(run), pytest.raises(UserError, match=r"delete .*\.lock"), locked(run):
        pass
    with locked(run):
        pass


def test_an_on_policy_run_resumed_with_other_envs_names_them(tmp_path):
    begin_launch(tmp_path, load_config(["gym", "real_ppo"], {"envs": 4}), 0, None)
    with pytest.raises(UserError, match=r"settings: envs \(4 -> 2\)\."):
        check_resumable(tmp_path, load_config(["gym", "real_ppo"], {"envs": 2}))


def test_a_name_that_no_file_system_takes_is_refused(tmp_path):
    with pytest.raises(UserError, match="255 bytes"):
        resolve(["gym"], {"task": "CartPole-v1", "logdir": tmp_path / "new" / ("x" * 300)}, None)


@pytest.mark.parametrize(
    ("presets", "changes", "named"),
    [
        ("atari", {"dataset": {"batch": 60_000, "length": 60_000}}, "dataset.batch"),
        ("gym real_apex", {"replay.capacity": 1e13}, "replay.capacity"),
        ("atari", {"rssm.deter": 65_536}, "rssm.deter"),
    ],
)
def test_sizes_that_cannot_fit_are_refused(monkeypatch, presets, changes, named):
    monkeypatch.setattr("resource.getrlimit", lambda _: (12 * 10**9, -1))
    check_memory(load_config(presets.split(), {"replay.max_gb": 1}), 4096)
    with pytest.raises(UserError, match=f"GB for its {named}"):
        check_memory(load_config(presets.split(), changes), 4096)


def test_train_ratio_warns_of_the_settings_that_it_replaces():
    with pytest.warns(UserWarning, match="train_every has no effect.*train_ratio"):
        resolve(["gym"], {"task": "CartPole-v1", "train_ratio": 32, "train_every": 3}, None)
