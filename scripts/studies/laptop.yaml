# Which parts of the small world model matter?
configs: [gym]
tasks: [CartPole-v1, Pendulum-v1]
seeds: 3
settings: {steps: 10000, eval_every: 2500}
variants:
  baseline:
  Gaussian latents: {configs: [gaussian_latents]}
  no KL balancing: {configs: [no_kl_balancing]}
  no decoder gradients: {configs: [no_image_gradients]}
