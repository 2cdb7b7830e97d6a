# The ablations of the DreamerV2 paper, on five of its games. Each run needs a GPU for days.
configs: [atari]
tasks: [Assault, Boxing, Breakout, MsPacman, Seaquest]
seeds: 2
variants:
  baseline:
  Gaussian latents: {configs: [gaussian_latents]}
  no KL balancing: {configs: [no_kl_balancing]}
  no image gradients: {configs: [no_image_gradients]}
  no reward gradients: {configs: [no_reward_gradients]}
  no REINFORCE: {configs: [no_reinforce]}
  no layer norm: {configs: [no_layer_norm]}
