# Does the world model help? The same learner's code, on imagined and on replayed trajectories.
configs: [gym]
seeds: 3
settings: {steps: 15000, eval_eps: 20, eval_every: 1e6}
variants:
  MPO in the model: {configs: [mpo], tasks: [CartPole-v1, Pendulum-v1]}
  MPO on replay: {configs: [real_mpo], tasks: [CartPole-v1, Pendulum-v1]}
  QR-DQN in the model: {configs: [qrdqn], tasks: [CartPole-v1]}
  QR-DQN on replay: {configs: [real_qrdqn], tasks: [CartPole-v1]}
