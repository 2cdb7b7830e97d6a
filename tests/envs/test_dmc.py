import numpy as np
import pytest

from dreamer import UserError, load_config
from dreamer.envs import dmc
from dreamer.envs.suites import make_env
from tests.helpers import metrics, run_script

pytest.importorskip("dm_control")


def make(preset, task, seed=0, **overrides):
    return make_env(load_config([preset], {"task": task, **overrides}), seed)


def test_spellings():
    assert {dmc.task_id(name) for name in ("dmc_cup_catch", "cup_catch", "ball_in_cup-catch")} == {"ball_in_cup_catch"}
    assert dmc.task_id("dmc_finger_turn_hard") == "finger_turn_hard"
    with pytest.raises(UserError, match="Did you mean walker_walk"):
        dmc.task_id("walker_wolk")


def test_an_episode_is_500_steps_and_its_time_limit_is_no_terminal():
    env = make("dmc_proprio", "cartpole_balance")
    assert set(env.reset()) >= {"position", "velocity"}
    rows = [env.step(np.zeros(1)) for _ in range(500)]
    assert [row["is_last"] for row in rows] == [False] * 499 + [True]
    assert not rows[-1]["is_terminal"]
    assert rows[0]["reward"] == pytest.approx(2, abs=0.1)  # Summed over the repeat.


def test_seeds_and_cameras():
    def frame(seed, **overrides):
        return make("dmc_vision", "walker_walk", seed, **overrides).reset()["image"]

    assert frame(0).shape == (64, 64, 3)
    assert np.array_equal(frame(0), frame(0, dmc_camera=0))
    assert not np.array_equal(frame(0), frame(1))
    assert not np.array_equal(frame(0), frame(0, dmc_camera=1))


@pytest.mark.slow
def test_without_gl_pixels_say_what_to_install_and_states_train(tmp_path):
    flags = ["debug", "--task", "cartpole_balance", "--logdir", tmp_path / "run"]
    result = run_script("dreamer/train.py", "--configs", "dmc_vision", *flags, env={"MUJOCO_GL": "off"})
    assert (result.returncode, "apt-get install libosmesa6" in result.stderr) == (2, True)
    result = run_script("dreamer/train.py", "--configs", "dmc_proprio", *flags, env={"MUJOCO_GL": "off"})
    assert (result.returncode, result.stderr) == (0, "")
    assert metrics(tmp_path / "run", "eval_return")


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["dmc_proprio", "dmc_vision"])
def test_every_task_of_the_suite_steps(preset):
    assert len(dmc._tasks()) >= 51
    for task in dmc._tasks():
        env = make(preset, task)
        env.reset()
        row = env.step(np.full(env.spaces.action.size, 0.5))
        assert all(row[key].shape == shape for key, shape in env.spaces.shapes.items()), task
        env.close()
