# The defaults and presets of the first release. Its runs resume under these, so they must never change.
defaults:
  suite: auto
  task: ''
  seed: 0
  action_repeat: 1
  time_limit: 0
  render_size: [64, 64]
  atari_grayscale: True
  atari_sticky: 0.25
  atari_noops: 30
  dmc_camera: -1
  dmc_shadow_size: 0
  gym_pixels: False
  env_kwargs: {}
  steps: 1e8
  max_minutes: 0.0
  target_return: .inf
  target_episodes: 100
  logdir: ''
  label: ''
  allow_changes: False
  save_every: 600.0
  keep_checkpoints: 3
  init_from: ''
  init_parts: world_model
  freeze: []
  log_every: 1e4
  eval_every: 1e5
  eval_eps: 1
  eval_time_limit: 10000
  log_keys_video: [image]
  log_keys_sum: '^$'
  log_keys_mean: '^$'
  log_keys_max: '^$'
  envs: 1
  workers: inline
  worker_timeout: 300.0
  ray:
    address: ''
    envs_per_worker: 1
    steps: 32
    cpus: 1.0
  precision: auto
  jit: True
  xla: auto
  prefill: 10000
  pretrain: 1
  train_every: 5
  train_steps: 1
  lr_decay_to: 1.0
  dataset: {batch: 16, length: 50}
  replay:
    capacity: 2e6
    max_gb: 8.0
    keep_files: True
    pick: episodes
    prioritize_ends: True
    prioritize_rewards: 0.0
    alpha: 0.6
    beta: 0.4
  episodes_from: ''
  offline: False
  agent: dreamer
  frame_stack: 1
  world_model: rssm
  behavior: actor_critic
  discount: 0.99
  imag_horizon: 15
  imag_every: 1
  clip_rewards: tanh
  normalize_rewards: False
  vector_transform: identity
  shrink_images: 1
  center_images: False
  rssm:
    hidden: 1024
    deter: 1024
    stoch: 32
    discrete: 32
    layer_norm: True
    unimix: 0.0
  encoder: {cnn_keys: '.*', mlp_keys: '.*', cnn_depth: 48, mlp_layers: [400, 400, 400, 400]}
  decoder: {cnn_keys: '.*', mlp_keys: '.*', cnn_depth: 48, mlp_layers: [400, 400, 400, 400]}
  reward_head: {layers: 4, units: 400, dist: mse, zero_init: False}
  reward_from_deter: False
  discount_head: {layers: 4, units: 400}
  pred_discount: True
  grad_heads: [decoder, reward, discount]
  loss_scales: {kl: 1.0, reward: 1.0, discount: 1.0}
  kl:
    free: 0.0
    free_per_step: False
    balance: 0.8
  model_opt: {lr: 1e-4, eps: 1e-5, clip: 100.0, wd: 1e-6}
  actor:
    layers: 4
    units: 400
    min_std: 0.1
    exact_gradient: False
    saturation_cost: 0.0
  critic: {layers: 4, units: 400, dist: mse, zero_init: False}
  actor_opt: {lr: 8e-5, eps: 1e-5, clip: 100.0, wd: 1e-6}
  critic_opt: {lr: 2e-4, eps: 1e-5, clip: 100.0, wd: 1e-6}
  discount_lambda: 0.95
  actor_grad: auto
  actor_grad_mix: 0.1
  actor_ent: 2e-3
  return_norm: False
  slow_critic: target
  slow_target_update: 100
  slow_target_fraction: 1.0
  mpo:
    layers: 4
    units: 400
    reward_scale: 0.1
    trace: 0.95
    target_rate: 0.05
    policy_every: 10
    states: 2048
    samples: 10
    epsilon: 0.1
    epsilon_penalty: 1e-3
    epsilon_mean: 0.05
    epsilon_std: 1e-4
    epsilon_discrete: 4e-3
    min_std: 0.1
    entropy: 0.5
    dual_lr: 0.03
    actor_opt: {lr: 1e-4, eps: 1e-5, clip: 40.0, wd: 0.0}
    critic_opt: {lr: 2e-4, eps: 1e-5, clip: 40.0, wd: 0.0}
  qrdqn:
    layers: 4
    units: 400
    quantiles: 32
    reward_scale: 0.1
    n_step: 10
    target_rate: 0.05
    double: True
    dueling: True
    gap_correction: True
    advantage_learning: 0.5
    epsilon: 0.05
    epsilon_imagined: 0.1
    opt: {lr: 2e-4, eps: 1e-5, clip: 40.0, wd: 0.0}
  apex:
    layers: 1
    units: 512
    n_step: 3
    target_every: 2500
    epsilon: 0.4
    epsilon_spread: 7.0
    opt: {lr: 6.25e-5, eps: 1e-7, clip: 40.0, wd: 0.0}
  ddpg:
    layers: 2
    units: 256
    n_step: 3
    noise: 0.2
    target_rate: 0.01
    actor_opt: {lr: 3e-4, eps: 1e-7, clip: 40.0, wd: 0.0}
    critic_opt: {lr: 1e-3, eps: 1e-7, clip: 40.0, wd: 0.0}
  qtopt:
    layers: 2
    units: 64
    n_step: 3
    samples: 60
    elites: 6
    refits: 2
    epsilon: 0.2
    target_rate: 0.02
    lag: 50
    opt: {lr: 1e-3, eps: 1e-7, clip: 40.0, wd: 0.0}
  on_policy:
    layers: 1
    units: 64
    share_encoder: False
    start_std: 0.7
    reward_scale: 1.0
    gae_lambda: 0.95
    entropy: 0.0
    value_scale: 0.5
    epochs: 10
    minibatches: 8
    opt: {lr: 3e-4, eps: 1e-5, clip: 0.5, wd: 0.0}
  ppo: {clip: 0.2}
  trpo: {max_kl: 0.01, damping: 0.1, cg_steps: 15}
  imitation: none
  demos: ''
  discriminator:
    layers: 1
    units: 64
    epochs: 1
    minibatches: 8
    opt: {lr: 1e-3, eps: 1e-7, clip: 10.0, wd: 0.0}
  explore: none
  explore_behavior: ''
  expl_until: 0
  disagreement:
    models: 10
    layers: 4
    units: 400
    opt: {lr: 3e-4, eps: 1e-5, clip: 100.0, wd: 1e-6}
atari: &atari
  suite: atari
  action_repeat: 4
  time_limit: 27000
  steps: 5e7
  eval_every: 2.5e5
  prefill: 50000
  train_every: 16
  rssm: {hidden: 600, deter: 600}
  discount: 0.999
  loss_scales: {kl: 0.1, discount: 5.0}
  model_opt.lr: 2e-4
  actor_opt.lr: 4e-5
  critic_opt.lr: 1e-4
  actor_ent: 1e-3
atari100k:
  <<: *atari
  atari_sticky: 0.0
  steps: 1e5
  eval_every: 1e5
  eval_eps: 100
  prefill: 2500
  pretrain: 100
  train_every: 4
dmc_vision: &dmc
  suite: dmc_vision
  action_repeat: 2
  eval_every: 1e4
  prefill: 1000
  pretrain: 100
  replay.prioritize_ends: False
  clip_rewards: identity
  pred_discount: False
  rssm: {hidden: 200, deter: 200}
  kl.free: 1.0
  model_opt.lr: 3e-4
  actor_opt.lr: 8e-5
  critic_opt.lr: 8e-5
  actor_ent: 1e-4
dmc_proprio:
  <<: *dmc
  suite: dmc_proprio
gym:
  suite: gym
  steps: 1e5
  envs: 4
  precision: float32
  log_every: 1000
  eval_every: 1e4
  eval_eps: 10
  log_keys_sum: '^log_'
  log_keys_max: '^(is_)?success$'
  prefill: 1000
  pretrain: 100
  train_every: 8
  lr_decay_to: 0.1
  dataset: {batch: 16, length: 16}
  replay.pick: rows
  imag_horizon: 12
  imag_every: 2
  clip_rewards: identity
  normalize_rewards: True
  vector_transform: standardize
  rssm: {hidden: 128, deter: 128, stoch: 16, discrete: 0}
  encoder: {cnn_depth: 12, mlp_layers: [128]}
  decoder: {cnn_depth: 12, mlp_layers: [128]}
  reward_head: {layers: 2, units: 64}
  discount_head: {layers: 2, units: 64}
  loss_scales: {kl: 0.01, discount: 5.0}
  model_opt.lr: 2e-3
  actor: {layers: 2, units: 64, saturation_cost: 1e-2}
  critic: {layers: 2, units: 128}
  actor_opt.lr: 1e-3
  critic_opt.lr: 2e-3
  actor_ent: 3e-3
  return_norm: True
  slow_target_update: 1
  slow_target_fraction: 0.2
  mpo: {layers: 2, units: 64, states: 512, trace: 0.9, target_rate: 0.2, actor_opt.lr: 2e-3, critic_opt.lr: 2e-3}
  qrdqn: {layers: 2, units: 128, quantiles: 16, opt.lr: 1e-3}
  disagreement: {models: 5, layers: 2, units: 64, opt.lr: 1e-3}
small:
  for atari, dmc_vision, dmc_proprio:
    log_every: 2000
    pretrain: 100
    replay.pick: rows
    imag_every: 2
    encoder: {cnn_depth: 16, mlp_layers: [128]}
    decoder: {cnn_depth: 16, mlp_layers: [128]}
    reward_head: {layers: 2, units: 128}
    discount_head: {layers: 2, units: 256}
    actor: {layers: 2, units: 128}
    critic: {layers: 2, units: 128}
    actor_ent: 3e-3
    return_norm: True
    slow_target_update: 1
    mpo: {layers: 2, units: 256, states: 512, actor_opt.lr: 3e-4, critic_opt.lr: 1e-3}
    qrdqn: {layers: 2, units: 256, opt.lr: 1e-3}
    disagreement: {models: 5, layers: 2, units: 256}
  for atari:
    steps: 5e5
    envs: 8
    precision: float32
    eval_every: 1e5
    eval_eps: 4
    prefill: 4000
    train_every: 12
    lr_decay_to: 0.2
    dataset: {batch: 24, length: 10}
    replay.prioritize_rewards: 0.75
    discount: 0.97
    imag_horizon: 8
    shrink_images: 2
    center_images: True
    rssm: {hidden: 256, deter: 256, stoch: 32, discrete: 0}
    reward_from_deter: True
    pred_discount: False
    loss_scales: {kl: 0.1, reward: 30.0}
    model_opt.lr: 2e-3
    actor_ent: 6e-3
    actor_opt.lr: 5e-4
    critic_opt.lr: 1e-3
    slow_target_fraction: 0.1
    mpo: {units: 128, reward_scale: 1.0, trace: 0.8, target_rate: 0.1, epsilon_discrete: 0.02, entropy: 0.1}
    mpo.actor_opt.lr: 1e-3
    qrdqn: {units: 128, quantiles: 16, reward_scale: 1.0, n_step: 5}
  for dmc_vision, dmc_proprio:
    steps: 1e5
    envs: 4
    train_every: 8
    lr_decay_to: 0.1
    dataset: {batch: 16, length: 16}
    imag_horizon: 12
    vector_transform: standardize
    rssm: {hidden: 128, deter: 128, stoch: 16, discrete: 0}
    kl.free: 0.0
    actor.saturation_cost: 1e-2
    actor_opt.lr: 1e-3
    critic_opt.lr: 2e-3
    slow_target_fraction: 0.2
  for dmc_vision:
    encoder.cnn_depth: 12
    decoder.cnn_depth: 12
    dmc_shadow_size: 512
    shrink_images: 2
    center_images: True
    prefill: 3000
    pretrain: 300
    train_every: 3
    dataset: {batch: 8, length: 24}
    imag_horizon: 15
    loss_scales: {kl: 0.4, reward: 20.0}
    model_opt.lr: 1.5e-3
    actor.min_std: 0.3
    actor_opt.lr: 5e-4
    critic_opt.lr: 1e-3
  for dmc_proprio:
    precision: float32
    loss_scales.kl: 0.01
    model_opt.lr: 2e-3
debug:
  steps: 200
  envs: 1
  time_limit: 50
  log_every: 50
  eval_every: 200
  eval_eps: 1
  prefill: 100
  pretrain: 1
  train_every: 10
  dataset: {batch: 4, length: 10}
  imag_horizon: 3
  rssm: {hidden: 16, deter: 16, stoch: 4, discrete: 4}
  encoder: {cnn_depth: 2, mlp_layers: [16]}
  decoder: {cnn_depth: 2, mlp_layers: [16]}
  reward_head: {layers: 1, units: 16}
  discount_head: {layers: 1, units: 16}
  actor: {layers: 1, units: 16}
  critic: {layers: 1, units: 16}
  mpo: {layers: 1, units: 16}
  qrdqn: {layers: 1, units: 16, quantiles: 8}
  apex.units: 16
  ddpg.units: 16
  qtopt: {units: 16, samples: 8, elites: 2}
  on_policy: {units: 16, epochs: 2, minibatches: 2}
  disagreement: {models: 2, layers: 1, units: 16}
mpo:
  behavior: mpo
qrdqn:
  behavior: qrdqn
model_free:
  agent: model_free
  replay: {pick: rows, prioritize_rewards: 0.0}
  discount: 0.99
  pretrain: 1
  for gym, dmc_proprio:
    precision: float32
    vector_transform: standardize
    normalize_rewards: True
    encoder.mlp_layers: [64]
  for dmc_proprio:
    encoder.mlp_layers: [256]
  for atari, dmc_vision:
    envs: 16
    frame_stack: 4
    encoder.cnn_depth: 16
  for atari:
    clip_rewards: sign
    prefill: 20000
real_mpo:
  based_on: model_free
  behavior: mpo
  dataset: {batch: 32, length: 9}
  train_every: 8
  mpo: {layers: 2, units: 256, trace: 0.9, actor_opt.lr: 3e-4, critic_opt.lr: 1e-3}
  for gym:
    mpo: {units: 64, target_rate: 0.05, actor_opt.lr: 1e-3, critic_opt.lr: 2e-3}
  for atari, dmc_vision:
    dataset.batch: 16
    train_every: 32
    mpo: {layers: 1, critic_opt.lr: 3e-4}
  for atari:
    mpo: {reward_scale: 1.0, entropy: 0.05}
real_qrdqn:
  based_on: model_free
  behavior: qrdqn
  dataset: {batch: 32, length: 9}
  train_every: 16
  qrdqn.gap_correction: False
  qrdqn: {n_step: 5, layers: 2, units: 128, quantiles: 16, opt.lr: 1e-3}
  for atari:
    dataset: {batch: 16, length: 5}
    qrdqn: {n_step: 3, layers: 1, units: 512, quantiles: 32, reward_scale: 1.0, target_rate: 0.01}
    qrdqn.opt: {lr: 2.5e-4, eps: 3e-4}
real_apex:
  based_on: model_free
  behavior: apex
  replay.pick: priority
  envs: 8
  dataset: {batch: 64, length: 4}
  train_every: 16
  for gym:
    dataset.length: 6
    apex: {n_step: 5, units: 128, target_every: 25, opt.lr: 1e-3}
  for atari:
    envs: 16
    apex: {target_every: 200, opt.lr: 2.5e-4}
real_ddpg:
  based_on: model_free
  behavior: ddpg
  dataset: {batch: 64, length: 4}
  train_every: 4
  for gym:
    train_every: 8
    discount: 0.98
    ddpg: {layers: 2, units: 64, target_rate: 0.05, actor_opt.lr: 1e-3, critic_opt.lr: 2e-3}
real_qtopt:
  based_on: model_free
  behavior: qtopt
  dataset: {batch: 64, length: 4}
  train_every: 8
  for gym:
    discount: 0.98
    qtopt: {samples: 16, elites: 4, target_rate: 0.1, lag: 10, opt.lr: 2e-3}
on_policy:
  based_on: model_free
  replay: {pick: queue, capacity: 2e5}
  envs: 16
  for gym, dmc_proprio:
    lr_decay_to: 0.0
    on_policy.reward_scale: 0.1
  for gym:
    steps: 3e5
    log_every: 1e4
    eval_every: 5e4
    discount: 0.98
    on_policy: {gae_lambda: 0.9, opt.lr: 2e-3}
  for atari, dmc_vision:
    on_policy: {units: 512, share_encoder: True}
  for atari:
    on_policy.entropy: 0.01
real_a2c:
  based_on: on_policy
  behavior: a2c
  dataset.length: 6
  for gym:
    dataset.length: 17
    discount: 0.99
    on_policy: {gae_lambda: 0.95, entropy: 0.01, opt.lr: 1e-3}
  for atari, dmc_vision, dmc_proprio:
    on_policy: {gae_lambda: 1.0, opt.lr: 5e-4}
real_ppo:
  based_on: on_policy
  behavior: ppo
  dataset.length: 65
  for atari, dmc_vision:
    on_policy: {epochs: 3, minibatches: 4, opt.lr: 5e-4}
    ppo.clip: 0.1
  for dmc_proprio:
    dataset.length: 129
real_trpo:
  based_on: on_policy
  behavior: trpo
  precision: float32
  dataset.length: 65
  for gym, dmc_proprio:
    envs: 8
    dataset.length: 257
    on_policy.minibatches: 16
  for atari, dmc_vision:
    on_policy: {epochs: 3, minibatches: 4}
    trpo: {max_kl: 1e-3, cg_steps: 10}
  for dmc_proprio:
    on_policy.opt.lr: 1e-3
gail:
  imitation: gail
airl:
  imitation: airl
plan2explore:
  explore: disagreement
robust:
  clip_rewards: identity
  vector_transform: symlog
  rssm.unimix: 0.01
  kl: {free: 1.0, free_per_step: True}
  reward_head: {dist: twohot, zero_init: True}
  critic: {dist: twohot, zero_init: True}
  return_norm: True
  slow_critic: regularizer
  slow_target_update: 1
  slow_target_fraction: 0.02
gaussian_latents:
  rssm.discrete: 0
no_kl_balancing:
  kl.balance: 0.5
no_image_gradients:
  grad_heads: [reward, discount]
no_reward_gradients:
  grad_heads: [decoder, discount]
no_reinforce:
  actor_grad: dynamics
no_layer_norm:
  rssm.layer_norm: False
