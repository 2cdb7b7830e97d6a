import numpy as np
import pytest

from dreamer import UserError, load_config
from dreamer.envs import dmc
from dreamer.envs.suites import make_env
from tests.helpers import run_script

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

    usual = frame(0)
    assert usual.shape == (64, 64, 3)
    assert np.array_equal(usual, frame(0, dmc_camera=0))
    assert not np.array_equal(usual, frame(1))
    assert not np.array_equal(usual, frame(0, dmc_camera=1))


WITHOUT_GL = """
from dreamer import UserError, load_config
from dreamer.envs.suites import make_env
from dreamer.rollout.workers import step_and_reset

env = make_env(load_config(["dmc_proprio"], {"task": "cartpole_balance"}), 0)
assert step_and_reset(env, env.reset()["action"])[0]["reward"] > 0 and env.render() is None
env.close()
try:
    make_env(load_config(["dmc_vision"], {"task": "cartpole_balance"}), 0)
except UserError as error:
    print(error)
"""


def test_without_gl_pixels_say_what_to_install_and_states_work(tmp_path):
    (tmp_path / "script.py").write_text(WITHOUT_GL)
    done = run_script(tmp_path / "script.py", env={"MUJOCO_GL": "off"})
    assert (done.returncode, done.stderr) == (0, "") and "apt-get install libosmesa6" in done.stdout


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
