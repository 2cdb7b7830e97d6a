"""A packed agent holds nothing private, and says what it lacks."""

import shutil

import pytest

from dreamer import UserError
from dreamer.api.packing import pack
from dreamer.storage.stored_config import read_config, write_config
from tests.helpers import DATA

PRIVATE = {
    "env_kwargs.map_name": "8x8",
    "env_kwargs.api_key": "HUSH-1",
    "env_kwargs.rig.names": ("HUSH-2 a", "HUSH-3"),
    "init_from": "/home/HUSH/model",
    "logdir": "logdir/gym-env_kwargs.api_key=HUSH-1/seed0",
    "label": "gym-env_kwargs.api_key=HUSH-1-init_from=/home/HUSH/model",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = shutil.copytree(DATA / "run_format_1", tmp_path_factory.mktemp("packing") / "run")
    write_config(folder, read_config(folder).replace(PRIVATE))
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "train --env_kwargs.api_key HUSH-0 --env_kwargs.rig.names=[HUSH-2 a, HUSH-3] --env_kwargs.map_name 8x8",
        "train --env_kwargs '{api_key: HUSH-1 --x}' --env_kwargs.old HUSH-4 --env_kwargs.map_name 8x8",
        "KEY=HUSH-1 /home/HUSH/bin/train --config_file ~/HUSH/my.yaml --init_from ../HUSH/m --env_kwargs.map_name 8x8",
        "train_agent(env_kwargs={'api_key': 'HUSH-1', 'rig': {'names': ['HUSH-3']}})  # --env_kwargs.map_name 8x8",
    ],
)
def test_nothing_private_is_packed(run, tmp_path, command):
    kept = pack(run, tmp_path, command)
    assert kept == {"env_kwargs.map_name": True, "env_kwargs.api_key": False, "env_kwargs.rig.names": False}
    assert [path for path in tmp_path.rglob("*.*") if b"HUSH" in path.read_bytes()] == []
    assert (tmp_path / "command.txt").read_text().endswith("--env_kwargs.map_name 8x8\n")
    assert (tmp_path / "config.yaml").stat().st_mode == (tmp_path / "command.txt").stat().st_mode
    config = read_config(tmp_path)
    assert config["env_kwargs.map_name"] == "8x8"
    with pytest.raises(UserError, match="withheld"):
        config.arguments("env_kwargs")


def test_a_command_without_secrets_stays_as_it_is(run, tmp_path):
    pack(run, tmp_path, command := "python dreamer/train.py --configs gym small --task ALE/Pong-v5 --kl.free=1.0")
    assert (tmp_path / "command.txt").read_text() == f"{command}\n"
