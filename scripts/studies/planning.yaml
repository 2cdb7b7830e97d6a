# Collecting and evaluating by planning, against the actor alone. The learner trains in imagination in both.
configs: [dmc_proprio, small]
seeds: [1, 2, 3]
tasks:
  walker_walk: {settings: {steps: 5e4, eval_every: 1e4}}
  cartpole_balance: {settings: {steps: 1e4, eval_every: 2000}}
variants:
  actor-critic: {settings: {eval_eps: 10}}
  planner: {configs: [planner], settings: {eval_eps: 4}}  # Its episodes cost far more.
report: {baseline: actor-critic}
