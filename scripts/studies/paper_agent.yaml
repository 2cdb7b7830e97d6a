# The paper's agent at a size for one CPU core. Only its widths, its batch and its learning rates differ from `atari`.
configs: [atari]
tasks: [Boxing]
seeds: [1, 2]  # The widths were chosen with seed 1.
settings: {steps: 4e5, max_minutes: 150, eval_every: 5e4, eval_eps: 4}
variants:
  narrow DreamerV2:
    settings:
      rssm: {hidden: 256, deter: 256, stoch: 16, discrete: 16}
      encoder.cnn_depth: 16
      decoder.cnn_depth: 16
      reward_head.units: 128
      discount_head.units: 128
      actor.units: 128
      critic.units: 128
      dataset: {batch: 12, length: 16}
      model_opt.lr: 1e-3
      actor_opt.lr: 3e-4
      critic_opt.lr: 3e-4
