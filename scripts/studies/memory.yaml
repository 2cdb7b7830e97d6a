# What `recurrent` adds on two tasks that need a memory. Run it from the checkout, whose tests hold the tasks.
configs: [gym]
seeds: [6, 7, 8]
settings: {eval_eps: 100}
tasks:
  tests.tasks:Cue: {settings: {steps: 3e4, eval_every: 1e4}}
  tests.tasks:CartPoleWithoutVelocities: {settings: {steps: 3e5, eval_every: 1e5, eval_eps: 32}}
variants:
  PPO: {configs: [real_ppo]}
  recurrent PPO: {configs: [real_ppo, recurrent]}
  A2C: {configs: [real_a2c], tasks: &cue [tests.tasks:Cue]}
  recurrent A2C: {configs: [real_a2c, recurrent], tasks: *cue}
  TRPO: {configs: [real_trpo], tasks: *cue}
  recurrent TRPO: {configs: [real_trpo, recurrent], tasks: *cue}
  Ape-X: {configs: [real_apex], tasks: *cue}
  recurrent Ape-X: {configs: [real_apex, recurrent], tasks: *cue}
  QR-DQN: {configs: [real_qrdqn], tasks: *cue}
  recurrent QR-DQN: {configs: [real_qrdqn, recurrent], tasks: *cue}
