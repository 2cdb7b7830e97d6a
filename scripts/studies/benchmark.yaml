# One recipe on tasks with vector observations. Only the suite, the budget and the evaluation differ by task.
# Run it from the checkout, whose scripts hold three of the tasks.
seeds: [3, 4, 5]  # The recipe was tuned with seeds 0, 1, 2 and 100.
settings: {eval_eps: 10, eval_every: 1e4}
tasks:
  walker_walk: &control {configs: [dmc_proprio, small], settings: {steps: 5e4}}
  cup_catch: *control
  reacher_easy: *control
  cartpole_swingup: *control
  acrobot_swingup: &hard {configs: [dmc_proprio, medium], settings: {steps: 5e4}}
  cheetah_run: *hard
  finger_turn_hard: *hard
  hopper_hop: *hard
  quadruped_run: *hard
  walker_run: *hard
  finger_spin: *hard
  dog_stand: *hard
  InvertedDoublePendulum-v5: {configs: [gym], settings: {steps: 5e4}}
  LunarLander-v3: {configs: [gym], settings: {steps: 1e5, eval_eps: 20}}
  Hopper-v5: {configs: [gym], settings: {steps: 1e5}}
  MiniGrid-Empty-5x5-v0: {configs: [gym], settings: {steps: 1e4, eval_every: 2000, eval_eps: 20}}
  MiniGrid-DoorKey-5x5-v0: {configs: [gym], settings: {steps: 5e4, eval_eps: 20}}
  FrozenLake-v1: {configs: [gym], settings: {steps: 3e4, eval_eps: 1000}}
  CartPole-v1: {configs: [gym], settings: {steps: 15000, eval_every: 5000, eval_eps: 20}}
  Pendulum-v1: {configs: [gym], settings: {steps: 12000, eval_every: 4000, eval_eps: 20}}
  Acrobot-v1: {configs: [gym], settings: {steps: 2e4, eval_every: 5000, eval_eps: 20}}
  scripts.plants:Crash: &sides {configs: [gym], settings: {steps: 2400, eval_eps: 100}}
  scripts.plants:Northing: *sides
  scripts.plants:Battery: {configs: [gym], settings: {steps: 25000, eval_eps: 100}}
variants:
  actor-critic:
  MPO: {configs: [mpo], tasks: [CartPole-v1, Pendulum-v1]}
  QR-DQN: {configs: [qrdqn], tasks: [CartPole-v1]}
report: {peers: peers/benchmark.yaml, baseline: actor-critic}
