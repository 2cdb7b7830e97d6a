# Which parts of the small world model matter?
configs: [gym]
tasks: [CartPole-v1, Pendulum-v1]
seeds: 3
settings: {steps: 10000, eval_every: 2500, save_every: 10, preset_version: 1}
variants:
  baseline:
  categorical latents: {settings: {rssm.discrete: 16}}
  no KL balancing: {configs: [no_kl_balancing]}
  no decoder gradients: {configs: [no_image_gradients]}
