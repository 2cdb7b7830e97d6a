# One recipe on tasks with images, with one seed each. 250,000 agent steps on Atari are 1M frames.
seeds: [1]
settings: {eval_eps: 10}
tasks:
  Boxing: &atari {configs: [atari, small], settings: {steps: 2.5e5, eval_every: 5e4}}
  KungFuMaster: *atari
  RoadRunner: *atari
  Pong: *atari
  Breakout: *atari
  cartpole_balance: {configs: [dmc_vision, small], settings: {steps: 5e4, max_minutes: 60, eval_every: 1e4, eval_eps: 4}}
variants:
  small:
  small for an hour:  # The README's command.
    tasks: [Boxing]
    settings: {steps: 5e5, max_minutes: 60, eval_every: 1e5}
report: {peers: peers/benchmark.yaml, at: end, baseline: small}
