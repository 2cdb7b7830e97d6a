# The three learners in one world model.
configs: [gym]
tasks: [CartPole-v1, Pendulum-v1]
seeds: 3
settings: {steps: 15000, eval_eps: 20}
variants:
  actor-critic:
  MPO: {configs: [mpo]}
  QR-DQN: {configs: [qrdqn], tasks: [CartPole-v1]}
