import ale_py
import gymnasium
import numpy as np
import pytest
from ale_py import roms

from dreamer import UserError, load_config
from dreamer.envs.atari import Atari, game_id
from dreamer.envs.fields import resize
from dreamer.envs.suites import make_env, standard_task
from dreamer.rollout.episodes import EpisodeStats
from dreamer.rollout.workers import step_and_reset

PAPER = """alien amidar assault asterix asteroids atlantis bank_heist battle_zone beam_rider berzerk bowling boxing
breakout centipede chopper_command crazy_climber demon_attack double_dunk enduro fishing_derby freeway frostbite gopher
gravitar hero ice_hockey james_bond kangaroo krull kung_fu_master montezuma_revenge ms_pacman name_this_game phoenix
pitfall pong private_eye qbert riverraid road_runner robotank seaquest skiing solaris space_invaders star_gunner tennis
time_pilot tutankham up_n_down venture video_pinball wizard_of_wor yars_revenge zaxxon""".split()  # noqa: SIM905


def breakout(seed=0, repeat=4, sticky=0.25, noops=0):
    return Atari("breakout", seed, (64, 64), repeat, sticky, noops, grayscale=True)


@pytest.mark.parametrize("name", ["Breakout", "breakout", "BREAKOUT", "atari_breakout", "ALE/Breakout-v5"])
def test_spellings(name):
    assert game_id(name) == "breakout"


def test_more_spellings_and_mistakes():
    assert {game_id(name) for name in ("MsPacman", "ms_pacman", "Ms. Pac-Man")} == {"ms_pacman"}
    with pytest.warns(UserWarning, match="not the suffix"):
        assert game_id("BreakoutNoFrameskip-v4") == "breakout"
    with pytest.raises(UserError, match="Did you mean Breakout"):
        game_id("Brekout")
    for game in ("Combat", "Joust", "MazeCraze", "Warlords"):
        with pytest.raises(UserError, match="for two players"):
            game_id(game)


def test_a_game_under_gym_is_pointed_to_its_preset(monkeypatch):
    monkeypatch.delitem(gymnasium.registry, "ALE/Breakout-v5")  # It is there only once ale_py has been imported.
    with pytest.raises(UserError, match="use --configs atari --task breakout"):
        standard_task(load_config(["gym"], {"task": "ALE/Breakout-v5"}))


def test_steps_equal_a_bare_emulator_that_is_sticky_once_per_frame():
    env, bare = breakout(seed=3), ale_py.ALEInterface()
    bare.setInt("random_seed", 3)
    bare.setFloat("repeat_action_probability", 0.25)
    bare.loadROM(str(roms.get_rom_path("breakout")))
    env.reset(seed=0)
    bare.reset_game()
    for action in np.random.default_rng(0).integers(4, size=100):
        frames = []
        for _ in range(4):
            bare.act(bare.getMinimalActionSet()[action])
            frames.append(bare.getScreenGrayscale())
        assert np.array_equal(env.step(action)[0], resize(np.maximum(*frames[-2:]), (64, 64)))
    assert env.ale.getEpisodeFrameNumber() == 400


def test_a_game_over_on_the_first_sub_frame_shows_that_frame_alone():
    def play(repeat):
        env = breakout(repeat=repeat, sticky=0)
        env.reset(seed=0)
        while not (result := env.step(1))[2]:
            pass
        return env.ale.getEpisodeFrameNumber(), result[0]

    frames, final = play(repeat=1)
    again, seen = play(repeat=frames - 1)
    assert again == frames
    assert np.array_equal(seen, final)


def test_resets_idle_for_1_to_30_frames():
    env, counts = breakout(noops=30), set()
    for episode in range(120):
        env.reset(seed=None if episode else 0)
        counts.add(env.ale.getEpisodeFrameNumber())
    assert (min(counts), max(counts)) == (1, 30)


def test_resize_is_an_area_average():
    image = np.random.default_rng(0).integers(0, 256, (210, 160), np.uint8)
    exact = image.repeat(32, 0).repeat(2, 1).reshape(64, 105, 64, 5).mean((1, 3))
    assert np.abs(resize(image, (64, 64))[..., 0] - exact).max() <= 0.51


def test_the_presets_follow_their_protocols():
    env = make_env(load_config(["atari"], {"task": "breakout", "time_limit": 3}), 0)
    rows = [env.reset(), *(env.step(np.eye(4)[0]) for _ in range(3))]
    assert (rows[0]["image"].shape, rows[0]["image"].dtype) == ((64, 64, 1), np.uint8)
    assert (rows[-1]["is_last"], rows[-1]["is_terminal"]) == (True, False)
    colour = make_env(load_config(["atari"], {"task": "pong", "atari_grayscale": False, "render_size": [48, 32]}), 0)
    assert colour.reset()["image"].shape == (48, 32, 3)
    assert make_env(load_config(["atari"], {"task": "pong", "atari_all_actions": True}), 0).spaces.action.size == 18
    short = load_config(["atari100k"])
    assert (short.steps, short.action_repeat, short.atari_sticky, short.time_limit) == (100_000, 4, 0, 27_000)


@pytest.mark.parametrize(("time_limit", "endings"), [(0, 5), (60, 3)])
def test_a_lost_life_is_an_ending_for_the_learner_alone(time_limit, endings):
    def game(lives):
        config = load_config(["atari"], {"task": "breakout", "atari_lives": lives, "time_limit": time_limit})
        env, stats, rng = make_env(config, 0), EpisodeStats(config, "train"), np.random.default_rng(1)
        rows, waiting = [], [env.reset()]
        while True:
            rows.append(waiting.pop(0))
            if figures := stats.add(rows[-1]):
                return rows, figures
            waiting = waiting or step_and_reset(env, np.eye(4)[rng.choice([1, 1, 2, 3])])

    (whole, figures), (lives, same_figures) = game(False), game(True)
    assert figures == same_figures
    assert np.array_equal([row["image"] for row in whole[1:]], [row["image"] for row in lives if not row["is_first"]])
    *lost, _ = ends = [index for index, row in enumerate(lives) if row["is_last"]]
    assert (len(ends), lives[-1]["is_terminal"]) == (endings, not time_limit)
    for last, first in (lives[index : index + 2] for index in lost):
        assert last["is_terminal"] and first["is_first"] and np.array_equal(last["image"], first["image"])
        assert not (first["is_last"] or first["is_terminal"] or first["reward"] or first["action"].any())


@pytest.mark.slow
def test_all_55_games_of_the_paper_step():
    assert len(set(PAPER)) == 55
    for game in PAPER:
        config = load_config(["atari"], {"task": f"atari_{game}"})
        env = make_env(config.replace({"task": standard_task(config)}), 0)
        env.reset()
        assert step_and_reset(env, np.eye(env.spaces.action.size)[1])[0]["image"].any(), game
