# One recipe on tasks with images, with one seed each. 250,000 agent steps on Atari are 1M frames.
seeds: [1]
settings: {eval_eps: 10}
tasks:
  Boxing: &atari {configs: [atari, small], settings: {steps: 2.5e5, eval_every: 1.25e5}}
  KungFuMaster: *atari
  RoadRunner: *atari
  Pong: *atari
  Breakout: *atari
  cartpole_balance: {configs: [dmc_vision, small], settings: {steps: 1e5, eval_every: 2.5e4, eval_eps: 4}}
variants:
  small:
report: {peers: peers/benchmark.yaml, at: end, baseline: small}
