"""Run folders with foreign, damaged or edited files. Nothing here trains."""

import errno
import json
import shutil
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from dreamer import UserError, load_config
from dreamer.api.trained import check_evaluation, write_video
from dreamer.common.errors import DivergedError
from dreamer.common.files import DAMAGED, PARTIAL, TooLargeError, atomic_write, read_arrays
from dreamer.envs.spaces import Spaces
from dreamer.replay.archive import Archive
from dreamer.replay.exchange import fill_store
from dreamer.replay.store import Store
from dreamer.run.counters import Counters
from dreamer.run.memory import check_memory
from dreamer.run.request import resolve
from dreamer.storage import checkpoints
from dreamer.storage.launches import next_number, read_launches
from dreamer.storage.logger import last_line
from dreamer.storage.run_folder import begin_launch, check_resumable, locked
from dreamer.storage.sources import describe_code
from dreamer.storage.stored_config import read_config
from tests.helpers import DATA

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


def test_arrays_that_nothing_reads_are_named(tmp_path):
    with pytest.raises(UserError, match=r"does not read: norm\.scale"):
        checkpoints.check_all_read({"kernel"}, {"kernel", "norm.scale"}, tmp_path)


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


@pytest.mark.parametrize("source", [None, RELEASED / "own", DATA / "run_format_1"])
def test_a_cut_config_is_refused(run, source):
    text = ((source or run) / "config.yaml").read_text()
    (run / "config.yaml").write_text(text)
    assert source or read_config(run) == CONFIG
    last = text.rindex("\n", 0, -1) + 1
    for size in (0, 40, text.index("\n", len(text) // 2) + 1, last - 3, last, len(text) - 3):
        (run / "config.yaml").write_text(text[:size])
        with pytest.raises(UserError, match=r"config\.yaml"):
            read_config(run)


@pytest.mark.parametrize("source", [None, RELEASED / "vectors"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("\ndiscount:", "\ndicsount:", "lacks discount"), ("\nenvs: ", "\nenvs: two", "envs must be a whole number")],
)
def test_a_mistyped_config_is_refused(run, source, old, new, message):
    (run / "config.yaml").write_text(((source or run) / "config.yaml").read_text().replace(old, new))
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


def test_resuming_a_run_of_the_first_release_says_so(tmp_path, capsys):
    asked = {"task": "Pendulum-v1", "logdir": RELEASED / "vectors"}
    assert resolve(["gym", "debug"], asked, None).preset_version == 1
    assert "vectors is a run of an earlier release" in capsys.readouterr().out
    assert resolve(["gym", "debug"], asked | {"logdir": tmp_path}, None).preset_version == 2
    assert not capsys.readouterr().out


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


@pytest.mark.parametrize(("ratio", "updates"), [(512, 5120), (32, 320), (0.1, 1), (2048, 20_480), (333.3, 3333)])
def test_train_ratio_adds_up_exactly_over_launches(ratio, updates):
    config = load_config([], {"train_ratio": ratio, "dataset": {"batch": 16, "length": 64}, "pretrain": 0})
    saved = {}
    for start, stop in ((1000, 1007), (1007, 4444), (4444, 11_240)):
        counters = Counters(config, saved, start, 0)
        for counters.agent_steps in range(start, stop + 1):
            counters.updates += counters.updates_due()
        saved = counters.to_json()
    assert saved["updates"] == updates


def test_train_ratio_warns_of_the_settings_that_it_replaces():
    with pytest.warns(UserWarning, match="train_every has no effect.*train_ratio"):
        resolve(["gym"], {"task": "CartPole-v1", "train_ratio": 32, "train_every": 3}, None)
