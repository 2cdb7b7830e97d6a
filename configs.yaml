# The presets:
#
#   python dreamer/train.py --configs atari small qrdqn --task Boxing --rssm.deter 512
#
# Each has a `kind`. Whatever the order in which they are named, the kinds apply in the order of this file: suite,
# agent, size, learner, addition, protocol, debug, ablation. Your own presets and flags come last.
# `based_on: NAME` adds that preset, and `default: NAME` adds it unless another of its kind is named.
# A `for NAME:` block applies with that suite or preset, `for behavior=NAME:` with that learner, and `for images:` to
# tasks whose observations hold pixels.
#
# Each setting is declared, with its default and its range, in the settings.py beside the code that reads it. The
# defaults are the authors' DreamerV2. Counts are agent steps, summed over environments, unless a comment says otherwise.

defaults:                    # where a learner differs from the defaults of the section `learner`
  for behavior=apex:
    learner: {layers: 1, units: 512, opt: {lr: 6.25e-5, eps: 1e-7}}
  for behavior=ddpg:
    learner: {layers: 2, units: 256, target_rate: 0.01, actor_lr: 3e-4, opt: {lr: 1e-3, eps: 1e-7}}
  for behavior=qtopt:
    learner: {layers: 2, units: 64, norm: none, target_rate: 0.02, opt: {lr: 1e-3, eps: 1e-7}}
  for behavior=a2c, behavior=ppo, behavior=trpo:
    learner: {layers: 1, units: 64, norm: none, reward_scale: 1.0, opt: {lr: 3e-4, clip: 0.5}}

# Suites say what the task is, and how long and how often it is evaluated

atari:
  kind: suite
  default: dreamerv2
  suite: atari
  action_repeat: 4
  time_limit: 27000
  steps: 5e7
  eval_every: 2.5e5

dmc_vision: &dmc
  kind: suite
  default: dreamerv2
  suite: dmc_vision
  action_repeat: 2
  eval_every: 1e4
  replay.prioritize_ends: False  # only the time limit ends an episode

dmc_proprio:
  <<: *dmc
  suite: dmc_proprio

gym:
  kind: suite
  default: recipe
  suite: gym
  log_keys_sum: '^log_'
  log_keys_max: '^(is_)?success$'
  steps: 1e5
  log_every: 1000
  eval_every: 1e4
  eval_eps: 10
  for images:
    log_every: 2000

# Agents are alternatives, and none inherits another's settings

dreamerv2:                   # Hafner et al. 2021, arXiv 2010.02193, as its authors' released code has it
  kind: agent
  for atari:
    prefill: 50000
    train_every: 16
    rssm: {hidden: 600, deter: 600}
    discount: 0.999
    loss_scales: {kl: 0.1, discount: 5.0}
    model_opt.lr: 2e-4
    actor_opt.lr: 4e-5
    critic_opt.lr: 1e-4
    actor_ent: 1e-3
  for atari100k:
    prefill: 2500
    pretrain: 100
    train_every: 4
  for dmc_vision, dmc_proprio:
    prefill: 1000
    pretrain: 100
    clip_rewards: identity
    pred_discount: False
    rssm: {hidden: 200, deter: 200}
    kl.free: 1.0
    model_opt.lr: 3e-4
    actor_opt.lr: 8e-5
    critic_opt.lr: 8e-5
    actor_ent: 1e-4

recipe:                      # what `gym` and `small` learn every task with, on a CPU. See docs/recipe.md
  kind: agent
  steps: 1e5
  log_every: 1000
  eval_every: 1e4
  eval_eps: 10
  envs: 4
  precision: fast32
  # Data
  prefill: 1000
  pretrain: 300
  train_every: 5
  lr_decay_to: 0.1
  dataset: {batch: 20, length: 12}
  replay: {pick: recent, states: True}
  clip_rewards: identity
  normalize_rewards: True
  vector_transform: standardize
  # World model
  rssm: {core: block_gru, blocks: 1, hidden: 96, deter: 128, act: silu}
  rssm.stoch: 32
  rssm.discrete: 4
  rssm.unimix: 0.01
  rssm.modes: 8
  rssm.soft_share: 0.5
  rssm.posterior_reads_h: auto
  encoder: {cnn_depth: 12, mlp_layers: [128], act: silu}
  decoder: {cnn_depth: 12, mlp_layers: [128], act: silu, vector_weight: 40.0, pixel_weight: 5.0}
  decoder.category_weight: 40.0
  reward_head: {layers: 1, units: 128, act: silu, dist: fine_twohot, zero_init: True}
  discount_head: {layers: 1, units: 128, act: silu, target: ending}
  loss_scales: {kl: 2.0, reward: 20.0, discount: 50.0}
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
  critic: {layers: 2, units: 128, act: silu, norm: first, dist: fine_twohot, zero_init: True}
  actor_grad: weighted
  actor_opt.lr: 1e-3
  critic_opt.lr: 2e-3
  actor_ent: 7e-4
  actor_ent_target: 0.5
  return_norm: True
  replay_critic: 0.3
  slow_target_update: 1
  slow_target_fraction: 0.2
  for dmc_vision, dmc_proprio:
    pred_discount: False     # these tasks never terminate
    rssm.modes: 1            # nor do they leave anything to chance
  # Other learners
  for behavior=mpo: &small_mpo
    learner: {layers: 2, units: 64, target_rate: 0.2, actor_lr: 2e-3, opt.lr: 2e-3}
    mpo.states: 512
    discount_lambda: 0.9
  for behavior=qrdqn: &small_qrdqn
    learner: {layers: 2, units: 128, opt.lr: 1e-3}
    qrdqn: {quantiles: 16, n_step: 8}
  disagreement: &small_ensemble {models: 5, layers: 2, units: 64, opt.lr: 1e-3}
  for data:
    dataset: {batch: 8, length: 32}  # the forecaster looks back over half a window
    replay.states: False     # a forecast starts without a past, so windows should too
  for images:
    envs: 8
    log_every: 2000
    train_every: 8
    lr_decay_to: 0.2
    replay.prioritize_rewards: 0.25
    smooth_images: 24
    level_images: 32
    rssm: {core: gru, hidden: 128, deter: 192, modes: 1}
    encoder: {type: flat, mlp_layers: [256]}
    decoder: {type: flat, mlp_layers: [256], pixel_weight: 0.25}
    reward_from_deter: True
    reward_head: {dist: mse, zero_init: False}
    loss_scales.reward: 10.0
    kl.balance: 0.94         # the posterior is pressed less than on vectors
    discount: 0.993
    imag_horizon: 15
    imag_every: 4            # half as many dreams pay for their length
    actor_ent: 2e-4
    actor_ent_target: 0.25
    actor.epsilon: 0.05
    for behavior=mpo:
      mpo.entropy: 0.1       # a larger bonus keeps the policy close to random

dreamerv3:                   # Hafner et al. 2023, arXiv 2301.04104, as its authors' released code has it
  kind: agent
  # Networks
  init: lecun
  rssm: {core: block_gru, blocks: 8, stoch: 32, prior_layers: 2, unimix: 0.01, act: silu, norm: rms}
  encoder: {type: pooled, act: silu, norm: rms}
  decoder: {type: upsampled, sigmoid: True, loss: squared, act: silu, norm: rms}
  reward_head: {layers: 1, dist: twohot, zero_init: True, act: silu, norm: rms}
  discount_head: {layers: 1, act: silu, norm: rms}
  actor: {layers: 3, dist: normal, output_scale: 0.01, act: silu, norm: rms}
  critic: {layers: 3, dist: twohot, zero_init: True, act: silu, norm: rms}
  # Observations and rewards
  vector_transform: symlog
  clip_rewards: identity
  # The model's loss
  kl: {free: 1.0, free_per_step: True, terms: separate, dynamics: 1.0, representation: 0.1}
  # Behaviour
  discount: 0.996996997      # 1 - 1 / 333
  imag_start_discount: model
  imag_before_step: True
  arrival_reward: False
  actor_grad: reinforce
  actor_ent: 3e-4
  actor.eval_sample: all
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
  # Replay
  dataset: {batch: 16, length: 64}
  replay: {capacity: 5e6, pick: rows, states: True, fresh_first: True}
  prefill: 1024
  envs: 16
  for atari, dmc_vision:
    default: size200m
  for dmc_proprio, gym:
    default: size1m
    precision: float32       # networks for vectors are too small to gain from less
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
    for behavior=mpo: *small_mpo
    for behavior=qrdqn: *small_qrdqn
    disagreement: *small_ensemble
  for atari100k:
    envs: 1
    train_ratio: 256
    render_size: [64, 64]
    atari_grayscale: False

r2dreamer:                   # DreamerV3 without a decoder (Morihira et al., ICLR 2026)
  kind: agent
  based_on: dreamerv3
  objective: barlow

model_free:                  # what the real_ learners share. A window of dataset.length rows holds one transition fewer
  kind: agent
  agent: model_free
  replay.pick: rows
  for gym, dmc_proprio:
    precision: float32       # the values of two actions can differ by less than 16 bits resolve
    vector_transform: standardize
    normalize_rewards: True
    encoder.mlp_layers: [64]
  for gym, dmc_proprio, dmc_vision:
    clip_rewards: identity
    prefill: 1000
  for gym:
    envs: 4
    dataset: {batch: 20, length: 12}
    lr_decay_to: 0.1
    encoder.cnn_depth: 12
    disagreement: *small_ensemble
    for images: {envs: 8, train_every: 8, lr_decay_to: 0.2}
  for dmc_proprio:
    encoder.mlp_layers: [256]
  for atari, dmc_vision:
    envs: 16
    frame_stack: 4
    encoder.cnn_depth: 16
  for atari:
    clip_rewards: sign
    prefill: 20000
    train_every: 16
  for atari100k:
    train_every: 4

# Sizes

small:                       # the recipe, as it learns on a laptop's CPU
  kind: size
  based_on: recipe
  for atari: &recipe_on_atari
    steps: 2.5e5
    eval_every: 5e4
    eval_eps: 4
    clip_rewards: tanh
    atari_lives: True
    atari_grayscale: False   # in gray, a player can be as bright as the ground
  for dmc_vision: &recipe_on_dmc_vision
    action_repeat: 4         # a frame is slow to render
    eval_every: 2e4
    eval_eps: 4
    dmc_shadow_size: 512

medium:                      # the same recipe with wider networks and more updates
  kind: size
  based_on: recipe
  train_every: 2
  rssm: {hidden: 128, deter: 192}
  critic.units: 256
  for atari: *recipe_on_atari
  for dmc_vision: *recipe_on_dmc_vision
  for images:
    train_every: 4
    rssm: {stoch: 64, deter: 256}
    critic.units: 192

size1m:
  kind: size
  precision: float32         # these networks are too small to gain from less
  rssm: {deter: 512, hidden: 64, discrete: 4}
  encoder: {cnn_depth: 4, mlp_layers: [64, 64, 64]}
  decoder: {cnn_depth: 4, mlp_layers: [64, 64, 64], units: 64}
  reward_head.units: 64
  discount_head.units: 64
  actor.units: 64
  critic.units: 64

size12m:
  kind: size
  rssm: {deter: 2048, hidden: 256, discrete: 16}
  encoder: {cnn_depth: 16, mlp_layers: [256, 256, 256]}
  decoder: {cnn_depth: 16, mlp_layers: [256, 256, 256], units: 256}
  reward_head.units: 256
  discount_head.units: 256
  actor.units: 256
  critic.units: 256

size25m:
  kind: size
  rssm: {deter: 3072, hidden: 384, discrete: 24}
  encoder: {cnn_depth: 24, mlp_layers: [384, 384, 384]}
  decoder: {cnn_depth: 24, mlp_layers: [384, 384, 384], units: 384}
  reward_head.units: 384
  discount_head.units: 384
  actor.units: 384
  critic.units: 384

size50m:
  kind: size
  rssm: {deter: 4096, hidden: 512, discrete: 32}
  encoder: {cnn_depth: 32, mlp_layers: [512, 512, 512]}
  decoder: {cnn_depth: 32, mlp_layers: [512, 512, 512], units: 512}
  reward_head.units: 512
  discount_head.units: 512
  actor.units: 512
  critic.units: 512

size100m:
  kind: size
  rssm: {deter: 6144, hidden: 768, discrete: 48}
  encoder: {cnn_depth: 48, mlp_layers: [768, 768, 768]}
  decoder: {cnn_depth: 48, mlp_layers: [768, 768, 768], units: 768}
  reward_head.units: 768
  discount_head.units: 768
  actor.units: 768
  critic.units: 768

size200m:
  kind: size
  rssm: {deter: 8192, hidden: 1024, discrete: 64}
  encoder: {cnn_depth: 64, mlp_layers: [1024, 1024, 1024]}
  decoder: {cnn_depth: 64, mlp_layers: [1024, 1024, 1024], units: 1024}
  reward_head.units: 1024
  discount_head.units: 1024
  actor.units: 1024
  critic.units: 1024

size400m:
  kind: size
  rssm: {deter: 12288, hidden: 1536, discrete: 96}
  encoder: {cnn_depth: 96, mlp_layers: [1536, 1536, 1536]}
  decoder: {cnn_depth: 96, mlp_layers: [1536, 1536, 1536], units: 1536}
  reward_head.units: 1536
  discount_head.units: 1536
  actor.units: 1536
  critic.units: 1536

# Learners in imagination; the actor-critic is the default

mpo:
  kind: learner
  behavior: mpo

qrdqn:
  kind: learner
  behavior: qrdqn

# Model-free learners

real_mpo:
  kind: learner
  based_on: model_free
  behavior: mpo
  dataset: {batch: 32, length: 9}
  train_every: 8
  discount_lambda: 0.9
  learner: {layers: 2, units: 256, actor_lr: 3e-4, opt.lr: 1e-3}
  for gym:
    learner: {units: 64, actor_lr: 1e-3, opt.lr: 2e-3}
    mpo.states: 512
  for atari, dmc_vision:
    dataset.batch: 16
    train_every: 32
    learner: {layers: 1, opt.lr: 3e-4}
  for atari:
    learner.reward_scale: 1.0
    mpo.entropy: 0.05

real_qrdqn:
  kind: learner
  based_on: model_free
  behavior: qrdqn
  dataset: {batch: 32, length: 9}
  train_every: 16
  qrdqn.gap_correction: False  # on old actions it adds the noise of a maximum at every step, and values diverge
  qrdqn: {n_step: 5, quantiles: 16}
  learner: {layers: 2, units: 128, opt.lr: 1e-3}
  for atari:
    dataset: {batch: 16, length: 5}
    qrdqn: {n_step: 3, quantiles: 32}
    learner: {layers: 1, units: 512, reward_scale: 1.0, target_rate: 0.01, opt: {lr: 2.5e-4, eps: 3e-4}}

real_apex:
  kind: learner
  based_on: model_free
  behavior: apex
  replay.pick: priority
  envs: 8
  dataset: {batch: 64, length: 4}  # one n-step transition
  train_every: 16
  for gym:
    dataset.length: 6
    apex: {n_step: 5, target_every: 25}
    learner: {units: 128, opt.lr: 1e-3}
  for atari:
    envs: 16
    apex.target_every: 200
    learner.opt.lr: 2.5e-4

real_ddpg:                   # add --replay.pick priority for prioritised replay
  kind: learner
  based_on: model_free
  behavior: ddpg
  dataset: {batch: 64, length: 4}
  train_every: 4
  for gym:
    train_every: 8
    discount: 0.98
    learner: {units: 64, target_rate: 0.05, actor_lr: 1e-3, opt.lr: 2e-3}

real_qtopt:
  kind: learner
  based_on: model_free
  behavior: qtopt
  dataset: {batch: 64, length: 4}
  train_every: 8
  for gym:
    discount: 0.98
    qtopt: {samples: 16, elites: 4, lag: 10}
    learner: {target_rate: 0.1, opt.lr: 2e-3}

on_policy:                   # each update takes the newest dataset.length rows of all envs
  kind: learner
  based_on: model_free
  replay: {pick: queue, capacity: 2e5}
  envs: 16
  for gym, dmc_proprio:
    lr_decay_to: 0.0
    learner.reward_scale: 0.1
  for gym:
    steps: 3e5
    log_every: 1e4
    eval_every: 5e4
    discount: 0.98
    discount_lambda: 0.9
    learner.opt.lr: 2e-3
  for atari, dmc_vision:
    learner.units: 512
    on_policy.share_encoder: True
  for atari:
    on_policy.entropy: 0.01

real_a2c:
  kind: learner
  based_on: on_policy
  behavior: a2c
  dataset.length: 6
  for gym:
    dataset.length: 17
    discount: 0.99
    discount_lambda: 0.95
    on_policy.entropy: 0.01
    learner.opt.lr: 1e-3
  for atari, dmc_vision, dmc_proprio:
    discount_lambda: 1.0
    learner.opt.lr: 5e-4

real_ppo:
  kind: learner
  based_on: on_policy
  behavior: ppo
  dataset.length: 65
  for atari, dmc_vision:
    on_policy: {epochs: 3, minibatches: 4}
    learner.opt.lr: 5e-4
    ppo.clip: 0.1
  for dmc_proprio:
    dataset.length: 129

real_trpo:
  kind: learner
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
    learner.opt.lr: 1e-3

# Additions

recurrent:                   # a memory for real_a2c, real_ppo, real_trpo, real_apex or real_qrdqn
  kind: addition
  recurrent: True
  frame_stack: 1
  precision: float32         # an on-policy learner has to recompute the states that it acted in
  rssm: {hidden: 256, deter: 256}
  for gym, dmc_proprio:
    rssm: {hidden: 64, deter: 64}
  for real_apex, real_qrdqn:
    burn_in: 4
    dataset: {batch: 16, length: 21}
    train_every: 32
  for real_ppo, real_trpo:
    envs: 32
    dataset.length: 33
    on_policy: {epochs: 4, minibatches: 4}
  for real_ppo:
    discount: 0.99           # a hidden state can drift for long before that costs anything
    discount_lambda: 0.95
    on_policy.entropy: 0.01
    learner.opt.lr: 1e-3

gail:                        # imitation of the episodes in --demos FOLDER; see docs/model-free.md
  <<: &adversarial
    kind: addition
    default: real_ppo
    discriminator.epochs: 2
    for gym, dmc_proprio:
      discriminator.noise: 0.3
      for real_ppo:
        envs: 8
        dataset.length: 257  # a rollout has to hold whole episodes, as the demonstrations do
        on_policy.epochs: 8
        learner.opt.lr: 1e-3
  imitation: gail
  on_policy.entropy: 0.01

airl:
  <<: *adversarial
  imitation: airl
  discriminator.pay_entropy: True

planner:                     # act by MPPI in the world model
  kind: addition
  acting: mppi
  mppi.horizon: 5            # training plans at every step, so the search has to be cheap

search:                      # act by Gumbel search in the world model
  kind: addition
  acting: search

plan2explore:
  kind: addition
  explore: disagreement

robust:                      # techniques of DreamerV3, each a setting of its own
  kind: addition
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

# A benchmark's protocol holds under every agent

atari100k:
  kind: protocol
  based_on: atari
  steps: 1e5
  eval_every: 1e5
  eval_eps: 100
  atari_sticky: 0.0
  atari_all_actions: False

debug:                       # ends in seconds, with an evaluation and both videos
  kind: debug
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
  learner: {layers: 1, units: 16}
  qrdqn: {quantiles: 8, n_step: 3}
  qtopt: {samples: 8, elites: 2}
  on_policy: {epochs: 2, minibatches: 2}
  disagreement: {models: 2, layers: 1, units: 16}

# The paper's ablations

gaussian_latents:
  kind: ablation
  rssm.discrete: 0

no_kl_balancing:
  kind: ablation
  kl: {terms: balanced, balance: 0.5}

no_image_gradients:          # or those of any other observation
  kind: ablation
  grad_heads: [reward, discount]
  for dreamerv3: {grad_heads: [reward, discount, critic]}

no_reward_gradients:
  kind: ablation
  grad_heads: [decoder, discount]
  for dreamerv3: {grad_heads: [decoder, discount, critic]}

no_reinforce:
  kind: ablation
  actor_grad: dynamics

no_layer_norm:
  kind: ablation
  rssm: {layer_norm: False, norm: none}
