# Other methods on the benchmark's tasks. `minutes` are on one CPU core; methods without them ran on GPUs or are untimed.
task_sets:
  hard bodies: [acrobot_swingup, cheetah_run, finger_turn_hard, hopper_hop, quadruped_run, walker_run]
DreamerV3:
  source: Means over the runs in the score files of danijar/dreamerv3
  frames: 1e5
  scores: {
    walker_walk: 518.4, cheetah_run: 307.6, ball_in_cup_catch: 761.1, reacher_easy: 727.4, cartpole_swingup: 512.6,
    acrobot_swingup: 50.7, finger_spin: 779.7, finger_turn_hard: 279.5, hopper_hop: 0.6, walker_run: 257.0}
TD-MPC2:
  source: Means over the runs in the score files of nicklashansen/tdmpc2
  frames: 1e5
  scores: {
    walker_walk: 961.9, cheetah_run: 519.1, ball_in_cup_catch: 981.2, reacher_easy: 936.9, cartpole_swingup: 839.4,
    acrobot_swingup: 179.1, finger_spin: 947.5, finger_turn_hard: 483.6, hopper_hop: 13.6, quadruped_run: 239.2,
    walker_run: 723.0, dog_stand: 146.5}
SimbaV2:
  source: Means over the runs in the score files of DAVIAN-Robotics/SimbaV2, with 8 updates a step
  frames: 1e5
  scores: {
    walker_walk: 958.8, cheetah_run: 601.5, ball_in_cup_catch: 979.1, reacher_easy: 937.2, cartpole_swingup: 879.7,
    acrobot_swingup: 102.7, finger_spin: 744.9, finger_turn_hard: 533.2, hopper_hop: 176.4, quadruped_run: 813.3,
    walker_run: 692.7, dog_stand: 511.5}
DR.Q:
  source: Means over the runs in the score files of dmksjfl/DR.Q
  frames: 1e5
  scores: {
    walker_walk: 935.7, cheetah_run: 638.0, ball_in_cup_catch: 961.8, reacher_easy: 958.0, cartpole_swingup: 857.6,
    acrobot_swingup: 137.1, finger_spin: 818.7, finger_turn_hard: 269.0, hopper_hop: 47.7, quadruped_run: 844.8,
    walker_run: 610.1, dog_stand: 686.8}
SAC (published):
  source: Means over the runs in the score files of nicklashansen/tdmpc2
  frames: 1e5
  scores: {
    walker_walk: 708.2, cheetah_run: 310.1, ball_in_cup_catch: 958.1, reacher_easy: 540.4, cartpole_swingup: 835.0,
    acrobot_swingup: 7.7, finger_spin: 762.4, finger_turn_hard: 61.7, hopper_hop: 0.0, quadruped_run: 50.5,
    walker_run: 339.6, dog_stand: 32.6}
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
Previous release:
  source: This package's previous release under `small` or `gym`, with seeds 3, 4 and 5
  scores:
    - {task: walker_walk, steps: 50000, score: [956, 930, 733]}
    - {task: cheetah_run, steps: 50000, score: [457, 555, 548]}
    - {task: ball_in_cup_catch, steps: 50000, score: [967, 974, 933]}
    - {task: reacher_easy, steps: 50000, score: [953, 966, 878]}
    - {task: cartpole_swingup, steps: 50000, score: [839, 816, 850]}
    - {task: LunarLander-v3, steps: 100000, score: [165, 206, 211]}
    - {task: Hopper-v5, steps: 100000, score: [3224, 3448, 2196]}
    - {task: MiniGrid-Empty-5x5-v0, steps: 10000, score: [0.955, 0.955, 0.955]}
    - {task: MiniGrid-DoorKey-5x5-v0, steps: 50000, score: [0.961, 0.965, 0.966]}
    - {task: FrozenLake-v1, steps: 30000, score: [0.505, 0.595, 0.64]}
    - {task: CartPole-v1, steps: 15000, score: [500, 500, 500]}
    - {task: Pendulum-v1, steps: 12000, score: [-160, -143, -151]}
    - {task: Acrobot-v1, steps: 20000, score: [-79, -87, -83]}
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
