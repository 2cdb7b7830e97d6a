# The benchmark's short tier, for development: one seed and 75,000 agent steps for each learner.
# QR-DQN needs discrete actions, so it has three of the tasks.
seeds: [0]
settings: {eval_eps: 10, eval_every: 5000}
tasks:
  Pendulum-v1: {configs: [gym], settings: {steps: 1e4}}
  walker_walk: {configs: [dmc_proprio, small], settings: {steps: 2e4, eval_eps: 4}}
  CartPole-v1: {configs: [gym], settings: {steps: 15000}}
  MiniGrid-Empty-5x5-v0: {configs: [gym], settings: {steps: 1e4, eval_every: 2000}}
  FrozenLake-v1: {configs: [gym], settings: {steps: 2e4, eval_eps: 200}}
variants:
  actor-critic:
  MPO: {configs: [mpo]}
  QR-DQN: {configs: [qrdqn], tasks: [CartPole-v1, MiniGrid-Empty-5x5-v0, FrozenLake-v1]}
report: {peers: peers/benchmark.yaml, baseline: actor-critic}
