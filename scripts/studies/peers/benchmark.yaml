# Other methods on the benchmark's tasks. `minutes` are on one CPU core; methods without them ran on GPUs or are untimed.
DreamerV3:
  source: Means over the runs in the score files of danijar/dreamerv3; trained on a GPU
  scores:
    - {task: walker_walk, frames: 1e5, score: 537}
    - {task: cheetah_run, frames: 1e5, score: 306}
    - {task: ball_in_cup_catch, frames: 1e5, score: 764}
    - {task: reacher_easy, frames: 1e5, score: 781}
    - {task: cartpole_swingup, frames: 1e5, score: 517}
TD-MPC2:
  source: Means over the runs in the score files of nicklashansen/tdmpc2; trained on a GPU
  scores:
    - {task: walker_walk, frames: 1e5, score: 962}
    - {task: cheetah_run, frames: 1e5, score: 519}
    - {task: ball_in_cup_catch, frames: 1e5, score: 981}
    - {task: reacher_easy, frames: 1e5, score: 937}
    - {task: cartpole_swingup, frames: 1e5, score: 839}
SAC (published):
  source: Means over the runs in the score files of danijar/dreamerv3 and nicklashansen/tdmpc2
  scores:
    - {task: walker_walk, frames: 1e5, score: 708}
    - {task: cheetah_run, frames: 1e5, score: 310}
    - {task: ball_in_cup_catch, frames: 1e5, score: 958}
    - {task: reacher_easy, frames: 1e5, score: 540}
    - {task: cartpole_swingup, frames: 1e5, score: 835}
MPO (published):
  source: Means over the runs in the score files of danijar/dreamerv3 and nicklashansen/tdmpc2
  scores:
    - {task: walker_walk, frames: 1e5, score: 329}
    - {task: cheetah_run, frames: 1e5, score: 220}
    - {task: ball_in_cup_catch, frames: 1e5, score: 304}
    - {task: reacher_easy, frames: 1e5, score: 472}
    - {task: cartpole_swingup, frames: 1e5, score: 797}
SAC (SB3):
  source: Stable-Baselines3 2.9 with near-default settings, one seed on one core
  scores:
    - {task: walker_walk, steps: 50000, minutes: 16, score: 462}
    - {task: reacher_easy, steps: 50000, minutes: 16, score: 960}
PPO (SB3):
  source: Stable-Baselines3 2.9 with near-default settings, one seed on one core; FrozenLake over 10 episodes
  scores:
    - {task: LunarLander-v3, steps: 459000, minutes: 2, score: 241}
    - {task: MiniGrid-Empty-5x5-v0, steps: 4000, score: 0.95}
    - {task: MiniGrid-DoorKey-5x5-v0, steps: 31000, minutes: 0.33, score: 0.97}
    - {task: FrozenLake-v1, steps: 100000, minutes: 0.67, score: 0.4}
DreamerV2 (full size):
  source: The score files of danijar/dreamerv2; trained on a GPU, with all 18 actions
  scores:
    - {task: boxing, frames: 1e6, score: 37}
    - {task: kung_fu_master, frames: 1e6, score: 10847}
    - {task: road_runner, frames: 1e6, score: 4067}
    - {task: pong, frames: 1e6, score: -18.8}
    - {task: breakout, frames: 1e6, score: 1.5}
    - {task: boxing, frames: 2e6, score: 84}
    - {task: kung_fu_master, frames: 2e6, score: 23031}
    - {task: road_runner, frames: 2e6, score: 15246}
    - {task: pong, frames: 2e6, score: -9.3}
    - {task: breakout, frames: 2e6, score: 2.2}
