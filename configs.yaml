# The presets. They stack from left to right, then flags apply:
#
#   python dreamer/train.py --configs atari small qrdqn --task Boxing --rssm.deter 512
#
# `python dreamer/train.py --help` lists every setting. Each is declared, with its default and its range, in the
# settings.py beside the code that reads it.
#
# A `for SUITE:` block inside a preset applies to that suite alone, and a `for images:` block to tasks whose observations
# hold pixels. `based_on: NAME` puts that preset first.
# Counts are agent steps, summed over environments, unless a comment names another unit.

defaults: {}                 # the authors' DreamerV2

# Suites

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
  based_on: recipe
  suite: gym
  log_keys_sum: '^log_'
  log_keys_max: '^(is_)?success$'
  pred_discount: True

# What `gym` and `small` learn every task with, on a CPU. See docs/recipe.md

recipe: &recipe
  steps: 1e5
  envs: 4
  precision: float32         # these networks are too small to gain from less
  log_every: 1000
  eval_every: 1e4
  eval_eps: 10
  # Data
  prefill: 1000
  pretrain: 100
  train_every: 5
  lr_decay_to: 0.1
  dataset: {batch: 20, length: 12}
  replay: {pick: rows, states: True}
  clip_rewards: identity
  normalize_rewards: True
  vector_transform: standardize
  # World model
  rssm: {core: block_gru, blocks: 1, hidden: 96, deter: 128, act: silu}
  rssm.stoch: 32
  rssm.discrete: 4
  rssm.unimix: 0.01
  rssm.modes: 8
  rssm.posterior_reads_h: auto
  encoder: {cnn_depth: 12, mlp_layers: [128], act: silu}
  decoder: {cnn_depth: 12, mlp_layers: [128], act: silu, vector_weight: 40.0, pixel_weight: 5.0}
  decoder.category_weight: 40.0
  reward_head: {layers: 1, units: 128, act: silu}
  discount_head: {layers: 1, units: 128, act: silu}
  loss_scales: {kl: 2.0, reward: 70.0, discount: 50.0}
  kl: {balance: 0.88, free: 0.0}
  model_opt: {lr: 2e-3, clip: 1000.0}
  # Actor-critic
  discount: 0.99
  imag_horizon: 8
  imag_every: 2
  imag_before_step: True
  arrival_reward: False
  actor: {layers: 2, units: 128, act: silu, norm: first, dist: normal, output_scale: 0.01, saturation_cost: 1e-2}
  actor.log_barrier: True
  actor.epsilon: 0.2
  actor.noise_correlation: 0.9
  actor.eval_sample: discrete
  actor.eval_temperature: 0.5
  critic: {layers: 2, units: 128, act: silu, norm: first, zero_init: True}
  actor_opt.lr: 1e-3
  critic_opt.lr: 2e-3
  actor_ent: 7e-4
  actor_ent_target: 0.5
  return_norm: True
  replay_critic: 0.3
  slow_target_update: 1
  slow_target_fraction: 0.2
  # Other learners
  mpo: {layers: 2, units: 64, states: 512, trace: 0.9, target_rate: 0.2, actor_opt.lr: 2e-3, critic_opt.lr: 2e-3}
  qrdqn: {layers: 2, units: 128, quantiles: 16, n_step: 8, opt.lr: 1e-3}
  disagreement: {models: 5, layers: 2, units: 64, opt.lr: 1e-3}
  for images:
    envs: 8
    log_every: 2000
    train_every: 8
    lr_decay_to: 0.2
    replay.prioritize_rewards: 0.25
    smooth_images: 24
    rssm: {core: gru, hidden: 128, deter: 192, modes: 1}
    encoder: {type: flat, mlp_layers: [256]}
    decoder: {type: flat, mlp_layers: [256], pixel_weight: 0.25}
    reward_from_deter: True
    loss_scales.reward: 10.0
    kl.balance: 0.94
    discount: 0.98
    actor.epsilon: 0.05

# Sizes

small:                       # learns on a laptop's CPU; gym is small already
  for atari, dmc_vision, dmc_proprio: *recipe
  for atari:
    steps: 2.5e5
    eval_every: 5e4
    eval_eps: 4
    clip_rewards: tanh
  for dmc_vision:
    action_repeat: 4         # a frame is slow to render, and the block for images looks only 50 steps ahead
    eval_every: 2e4
    eval_eps: 4
    dmc_shadow_size: 512

debug:                       # ends in seconds, with an evaluation and both videos
  steps: 200
  envs: 1
  time_limit: 50
  log_every: 50
  eval_every: 200
  eval_eps: 1
  prefill: 100
  pretrain: 1
  train_every: 10
  train_ratio: 0
  dataset: {batch: 4, length: 10}
  imag_horizon: 3
  rssm: {hidden: 16, deter: 16, stoch: 4, discrete: 4}
  encoder: {cnn_depth: 2, mlp_layers: [16]}
  decoder: {cnn_depth: 2, mlp_layers: [16], units: 16}
  reward_head: {layers: 1, units: 16}
  discount_head: {layers: 1, units: 16}
  actor: {layers: 1, units: 16}
  critic: {layers: 1, units: 16}
  mpo: {layers: 1, units: 16}
  qrdqn: {layers: 1, units: 16, quantiles: 8, n_step: 3}
  apex.units: 16
  ddpg.units: 16
  qtopt: {units: 16, samples: 8, elites: 2}
  on_policy: {units: 16, epochs: 2, minibatches: 2}
  disagreement: {models: 2, layers: 1, units: 16}

# Learners in imagination; the actor-critic is the default

mpo:
  behavior: mpo

qrdqn:
  behavior: qrdqn

# Model-free learners. A window of dataset.length rows holds one transition fewer

model_free:                  # what they share
  agent: model_free
  replay: {pick: rows, prioritize_rewards: 0.0}
  smooth_images: 0
  encoder: {type: strided, act: elu}
  discount: 0.99
  pretrain: 1
  for gym, dmc_proprio:
    precision: float32       # the values of two actions can differ by less than 16 bits resolve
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
  qrdqn.gap_correction: False  # on old actions it adds the noise of a maximum at every step, and values diverge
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
  dataset: {batch: 64, length: 4}  # one n-step transition
  train_every: 16
  for gym:
    dataset.length: 6
    apex: {n_step: 5, units: 128, target_every: 25, opt.lr: 1e-3}
  for atari:
    envs: 16
    apex: {target_every: 200, opt.lr: 2.5e-4}

real_ddpg:                   # add --replay.pick priority for prioritised replay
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

on_policy:                   # each update takes the newest dataset.length rows of all envs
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
  precision: float32         # conjugate gradients amplify rounding errors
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

recurrent:                   # a memory for real_a2c, real_ppo, real_trpo, real_apex or real_qrdqn; name it after them
  recurrent: True
  frame_stack: 1
  precision: float32         # an on-policy learner has to recompute the states that it acted in
  rssm: {core: gru, hidden: 256, deter: 256, act: elu, norm: none}
  for gym, dmc_proprio:
    rssm: {hidden: 64, deter: 64}
  for real_apex, real_qrdqn:
    burn_in: 4
    dataset: {batch: 16, length: 21}
    train_every: 32
  for real_ppo:
    envs: 32
    dataset.length: 33
    discount: 0.99           # a hidden state can drift for long before that costs anything
    on_policy: {gae_lambda: 0.95, epochs: 4, minibatches: 4, entropy: 0.01, opt.lr: 1e-3}
  for real_trpo:
    envs: 32
    dataset.length: 33
    on_policy: {epochs: 4, minibatches: 4}

# Imitation, from --demos FOLDER. The learner is imitation_learner unless another is named

imitation_learner:
  based_on: real_ppo

adversarial:                 # what gail and airl share; see docs/model-free.md
  discriminator.epochs: 2
  for gym, dmc_proprio:
    discriminator.noise: 0.3
    for real_ppo:
      envs: 8
      dataset.length: 257    # a rollout has to hold whole episodes, as the demonstrations do
      on_policy: {epochs: 8, opt.lr: 1e-3}

gail:
  based_on: adversarial
  imitation: gail
  on_policy.entropy: 0.01

airl:
  based_on: adversarial
  imitation: airl
  discriminator.pay_entropy: True

# Additions

planner:                     # act by MPPI in the world model
  plan: True
  mppi.horizon: 5            # training plans at every step, so the search has to be cheap

plan2explore:
  explore: disagreement

robust:                      # techniques of DreamerV3, each a setting of its own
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

# DreamerV3 (Hafner et al. 2023, arXiv 2301.04104), as its authors' released code has it. See docs/dreamerv3.md

size1m: &size1m
  precision: float32         # these networks are too small to gain from less
  rssm: {deter: 512, hidden: 64, discrete: 4}
  encoder: {cnn_depth: 4, mlp_layers: [64, 64, 64]}
  decoder: {cnn_depth: 4, mlp_layers: [64, 64, 64], units: 64}
  reward_head.units: 64
  discount_head.units: 64
  actor.units: 64
  critic.units: 64

size12m: &size12m
  rssm: {deter: 2048, hidden: 256, discrete: 16}
  encoder: {cnn_depth: 16, mlp_layers: [256, 256, 256]}
  decoder: {cnn_depth: 16, mlp_layers: [256, 256, 256], units: 256}
  reward_head.units: 256
  discount_head.units: 256
  actor.units: 256
  critic.units: 256

size25m: &size25m
  rssm: {deter: 3072, hidden: 384, discrete: 24}
  encoder: {cnn_depth: 24, mlp_layers: [384, 384, 384]}
  decoder: {cnn_depth: 24, mlp_layers: [384, 384, 384], units: 384}
  reward_head.units: 384
  discount_head.units: 384
  actor.units: 384
  critic.units: 384

size50m: &size50m
  rssm: {deter: 4096, hidden: 512, discrete: 32}
  encoder: {cnn_depth: 32, mlp_layers: [512, 512, 512]}
  decoder: {cnn_depth: 32, mlp_layers: [512, 512, 512], units: 512}
  reward_head.units: 512
  discount_head.units: 512
  actor.units: 512
  critic.units: 512

size100m: &size100m
  rssm: {deter: 6144, hidden: 768, discrete: 48}
  encoder: {cnn_depth: 48, mlp_layers: [768, 768, 768]}
  decoder: {cnn_depth: 48, mlp_layers: [768, 768, 768], units: 768}
  reward_head.units: 768
  discount_head.units: 768
  actor.units: 768
  critic.units: 768

size200m: &size200m
  rssm: {deter: 8192, hidden: 1024, discrete: 64}
  encoder: {cnn_depth: 64, mlp_layers: [1024, 1024, 1024]}
  decoder: {cnn_depth: 64, mlp_layers: [1024, 1024, 1024], units: 1024}
  reward_head.units: 1024
  discount_head.units: 1024
  actor.units: 1024
  critic.units: 1024

size400m: &size400m
  rssm: {deter: 12288, hidden: 1536, discrete: 96}
  encoder: {cnn_depth: 96, mlp_layers: [1536, 1536, 1536]}
  decoder: {cnn_depth: 96, mlp_layers: [1536, 1536, 1536], units: 1536}
  reward_head.units: 1536
  discount_head.units: 1536
  actor.units: 1536
  critic.units: 1536

dreamerv3:
  # Networks
  init: lecun
  rssm: {core: block_gru, blocks: 8, stoch: 32, modes: 1, prior_layers: 2, unimix: 0.01, act: silu, norm: rms}
  rssm.posterior_reads_h: always
  encoder: {type: pooled, act: silu, norm: rms}
  decoder: {type: upsampled, sigmoid: True, loss: squared, act: silu, norm: rms}
  decoder.pixel_weight: 1.0
  decoder.vector_weight: 1.0
  decoder.category_weight: 1.0
  reward_head: {layers: 1, dist: twohot, zero_init: True, act: silu, norm: rms}
  discount_head: {layers: 1, act: silu, norm: rms}
  actor: {layers: 3, dist: normal, min_std: 0.1, output_scale: 0.01, saturation_cost: 0.0, act: silu, norm: rms}
  critic: {layers: 3, dist: twohot, zero_init: True, act: silu, norm: rms}
  # Observations and rewards
  vector_transform: symlog
  clip_rewards: identity
  normalize_rewards: False
  shrink_images: 1
  smooth_images: 0
  center_images: False
  # The model's loss
  pred_discount: True
  reward_from_deter: False
  loss_scales: {kl: 1.0, reward: 1.0, discount: 1.0}
  kl: {free: 1.0, free_per_step: True, terms: separate, dynamics: 1.0, representation: 0.1}
  # Behaviour
  discount: 0.996996997      # 1 - 1 / 333
  discount_lambda: 0.95
  imag_horizon: 15
  imag_every: 1
  imag_start_discount: model
  imag_before_step: True
  arrival_reward: False
  actor_grad: reinforce
  actor_ent: 3e-4
  actor_ent_target: 0.0
  actor.log_barrier: False
  actor.epsilon: 0.0
  actor.noise_correlation: 0.0
  actor.eval_sample: all
  actor.eval_temperature: 1.0
  return_norm: True
  slow_critic: regularizer
  slow_target_update: 1
  slow_target_fraction: 0.02
  replay_critic: 0.3
  grad_heads: [decoder, reward, discount, critic]
  # Optimiser
  model_opt: &laprop {opt: laprop, lr: 4e-5, eps: 1e-20, clip: 0.0, agc: 0.3, wd: 0.0, warmup: 1000}
  actor_opt: *laprop
  critic_opt: *laprop
  lr_decay_to: 1.0
  # Replay
  dataset: {batch: 16, length: 64}
  replay: {capacity: 5e6, pick: rows, prioritize_rewards: 0.0, states: True, fresh_first: True}
  prefill: 1024
  pretrain: 1
  envs: 16
  for atari, dmc_vision:
    <<: *size200m
  for dmc_proprio, gym:
    <<: *size1m
  for atari:
    steps: 5.1e7
    train_ratio: 32
    render_size: [96, 96]
    atari_all_actions: True
  for dmc_vision, dmc_proprio:
    steps: 1.1e6
    action_repeat: 1
  for dmc_vision:
    train_ratio: 256
  for dmc_proprio:
    train_ratio: 1024
  for gym:                   # not the authors': these suit short runs on small tasks
    envs: 4
    train_ratio: 48
    dataset: {batch: 8, length: 32}
    lr_decay_to: 0.1
    actor_ent: 3e-3
    model_opt: &quick {lr: 1e-3, warmup: 20}
    actor_opt: {lr: 3e-4, warmup: 20}
    critic_opt: *quick
  for atari100k:
    steps: 1.1e5
    envs: 1
    train_ratio: 256
    render_size: [64, 64]
    atari_grayscale: False
    atari_all_actions: False
  # A size that is named before this preset counts too.
  for size1m: *size1m
  for size12m: *size12m
  for size25m: *size25m
  for size50m: *size50m
  for size100m: *size100m
  for size200m: *size200m
  for size400m: *size400m

r2dreamer:                   # DreamerV3 without a decoder (Morihira et al., ICLR 2026)
  based_on: dreamerv3
  objective: barlow

# The paper's ablations

gaussian_latents:
  rssm.discrete: 0

no_kl_balancing:
  kl: {terms: balanced, balance: 0.5}

no_image_gradients:          # or those of any other observation
  grad_heads: [reward, discount]
  for dreamerv3: {grad_heads: [reward, discount, critic]}

no_reward_gradients:
  grad_heads: [decoder, discount]
  for dreamerv3: {grad_heads: [decoder, discount, critic]}

no_reinforce:
  actor_grad: dynamics

no_layer_norm:
  rssm: {layer_norm: False, norm: none}
