# Every setting, then the presets. Presets stack from left to right, then flags apply:
#
#   python dreamer/train.py --configs atari small qrdqn --task Boxing --rssm.deter 512
#
# A `for SUITE:` block inside a preset applies to that suite alone. `based_on: NAME` puts that preset first.
# Counts are agent steps, summed over environments, unless a comment names another unit.

defaults:

  # Task
  suite: auto                # atari, dmc_vision, dmc_proprio or gym; auto reads the task's prefix
  task: ''                   # a game, a dm-control task, a Gymnasium id or module:Id
  seed: 0
  action_repeat: 1           # frames per agent step
  time_limit: 0              # agent steps per episode; 0 adds no limit
  render_size: [64, 64]      # height and width of frames; larger Gymnasium images are shrunk to it
  atari_grayscale: True
  atari_sticky: 0.25         # chance, per frame, that the previous action repeats
  atari_noops: 30            # an episode starts with 1 to this many idle frames
  dmc_camera: -1             # -1 picks camera 2 for quadruped and 0 otherwise
  dmc_shadow_size: 0         # 0 is the task's own; 512 renders faster and changes about 0.2% of the pixels
  gym_pixels: False          # observe the frames of render() instead of the env's observation
  env_kwargs: {}             # arguments for a Gymnasium env's constructor: --env_kwargs.g 9.81

  # Budget: the first that is reached ends the run
  steps: 1e8                 # prefill included
  max_minutes: 0.0           # summed over launches; 0 is no limit
  target_return: .inf        # stop once the last target_episodes training episodes average this
  target_episodes: 100

  # Run folder
  logdir: ''                 # by default derived from task, presets, flags and seed, under logdir/
  label: ''                  # what reports call this run and its other seeds; by default its presets and flags
  allow_changes: False       # resume although settings that affect learning differ
  save_every: 600.0          # seconds between checkpoints
  keep_checkpoints: 3        # besides the best by evaluation
  init_from: ''              # a run folder whose weights this run starts from
  init_parts: world_model    # world_model or agent
  freeze: []                 # parts of init_from that stay fixed, such as world_model or world_model.encoder

  # Logging
  log_every: 1e4             # and at least once a minute
  eval_every: 1e5
  eval_eps: 1                # episodes per evaluation; 0 turns evaluation off
  eval_time_limit: 10000     # without a time_limit, cuts evaluation episodes that might never end
  log_keys_video: [image]    # image keys to record; without a match, the first image or else render()
  log_keys_sum: '^$'         # observation and info keys that match are summed over each episode,
  log_keys_mean: '^$'        # averaged,
  log_keys_max: '^$'         # or logged with their largest value

  # Machine
  envs: 1
  workers: inline            # where environments step: inline, process or ray
  worker_timeout: 300.0      # seconds after which a silent worker counts as hung
  ray:
    address: ''              # a cluster to join, such as auto or HOST:6379; empty starts one on this machine
    envs_per_worker: 1
    steps: 32                # steps per environment between two deliveries of rows and weights
    cpus: 1.0                # reserved for each worker
  precision: auto            # auto, float32, bfloat16 or float16; 16 and 32 work too
  jit: True                  # False runs eagerly, for debugging
  xla: auto                  # auto compiles with XLA on a GPU only

  # Training schedule and replay
  prefill: 10000             # random steps before learning
  pretrain: 1                # updates before the agent first acts
  train_every: 5
  train_steps: 1             # updates every train_every steps
  lr_decay_to: 1.0           # learning rates fall linearly to this fraction at `steps`
  dataset: {batch: 16, length: 50}
  replay:
    capacity: 2e6
    max_gb: 8.0              # cap on the compressed rows in memory
    keep_files: True         # False deletes episode files once their rows have left memory
    pick: episodes           # episodes or rows, uniformly; model-free also priority, or queue for on-policy
    prioritize_ends: True    # with episodes: draw windows that end an episode more often
    prioritize_rewards: 0.0  # share of a world model's windows that are placed over a reward
    alpha: 0.6               # with priority: the exponent of the errors,
    beta: 0.4                # and of the importance weights
  episodes_from: ''          # a run folder, or a folder of .npz episodes, that the replay starts with
  offline: False             # collect nothing; every train_every steps of the budget are one update

  # Agent
  agent: dreamer             # dreamer, or model_free, which the real_ presets set
  frame_stack: 1             # observations that a model-free policy sees at once
  world_model: rssm          # or module:Class, a subclass of WorldModel
  behavior: actor_critic     # or mpo, qrdqn, apex, ddpg, qtopt, a2c, ppo, trpo or module:Class
  discount: 0.99
  imag_horizon: 15
  imag_every: 1              # imagine from every n-th row of the batch

  # World model
  clip_rewards: tanh         # identity, tanh or sign; for training only
  normalize_rewards: False   # divide rewards by their root mean square
  vector_transform: identity # for vector observations: identity, symlog or standardize
  shrink_images: 1           # the networks see images averaged over squares of this side
  center_images: False       # subtract the mean image, and count pixels in units of 64 levels instead of 255
  rssm:
    hidden: 1024
    deter: 1024
    stoch: 32                # groups of categorical latents, or Gaussian dimensions
    discrete: 32             # classes per group; 0 gives Gaussian latents
    layer_norm: True         # in the GRU
    unimix: 0.0              # share of a uniform distribution mixed into the latents
  encoder: {cnn_keys: '.*', mlp_keys: '.*', cnn_depth: 48, mlp_layers: [400, 400, 400, 400]}
  decoder: {cnn_keys: '.*', mlp_keys: '.*', cnn_depth: 48, mlp_layers: [400, 400, 400, 400]}
  reward_head: {layers: 4, units: 400, dist: mse, zero_init: False}  # dist: mse or twohot
  reward_from_deter: False   # predict the reward from h alone, without the latent of the frame that it came with
  discount_head: {layers: 4, units: 400}
  pred_discount: True        # learn where episodes terminate
  grad_heads: [decoder, reward, discount]           # the losses that reach the RSSM
  loss_scales: {kl: 1.0, reward: 1.0, discount: 1.0}  # an observation key works too: loss_scales.image
  kl:
    free: 0.0                # nats below which the KL has no gradient
    free_per_step: False     # apply that floor to each row instead of the batch's mean
    balance: 0.8             # share of the KL gradient that trains the prior; 0.5 is no balancing
  model_opt: {lr: 1e-4, eps: 1e-5, clip: 100.0, wd: 1e-6}

  # Actor-critic
  actor:
    layers: 4
    units: 400
    min_std: 0.1
    exact_gradient: False    # let the dynamics gradient see the truncation; see docs/learners.md
    saturation_cost: 0.0     # keeps a continuous actor out of tanh's flat ends
  critic: {layers: 4, units: 400, dist: mse, zero_init: False}
  actor_opt: {lr: 8e-5, eps: 1e-5, clip: 100.0, wd: 1e-6}
  critic_opt: {lr: 2e-4, eps: 1e-5, clip: 100.0, wd: 1e-6}
  discount_lambda: 0.95
  actor_grad: auto           # reinforce, dynamics or both; auto is reinforce for discrete actions only
  actor_grad_mix: 0.1        # share of the dynamics gradient in `both`
  actor_ent: 2e-3
  return_norm: False         # divide advantages by the returns' 5-95% range, if that is above 1
  slow_critic: target        # target bootstraps from it; regularizer pulls the critic towards it
  slow_target_update: 100    # updates between its moves
  slow_target_fraction: 1.0  # how far it moves

  # MPO
  mpo:
    layers: 4
    units: 400
    reward_scale: 0.1
    trace: 0.95              # lambda of the critic's returns
    target_rate: 0.05        # how far the target critic follows per update
    policy_every: 10         # updates between copies to the target policy
    states: 2048             # at most this many states per update improve the policy
    samples: 10              # actions per state in the continuous E-step
    epsilon: 0.1             # KL bounds: the E-step,
    epsilon_penalty: 1e-3    # its penalty for actions out of bounds,
    epsilon_mean: 0.05       # the mean and
    epsilon_std: 1e-4        # the scale of a continuous policy,
    epsilon_discrete: 4e-3   # and a discrete policy
    min_std: 0.1
    entropy: 0.5             # bonus for a discrete policy
    dual_lr: 0.03
    actor_opt: {lr: 1e-4, eps: 1e-5, clip: 40.0, wd: 0.0}
    critic_opt: {lr: 2e-4, eps: 1e-5, clip: 40.0, wd: 0.0}

  # QR-DQN
  qrdqn:
    layers: 4
    units: 400
    quantiles: 32
    reward_scale: 0.1
    n_step: 10
    target_rate: 0.05        # how far the target network follows per update
    double: True
    dueling: True
    gap_correction: True     # take the cost of later exploratory actions out of n-step targets
    advantage_learning: 0.5  # widen the gap to the best action; 0 leaves true returns
    epsilon: 0.05            # chance of a random action in the environment
    epsilon_imagined: 0.1    # and in imagination
    opt: {lr: 2e-4, eps: 1e-5, clip: 40.0, wd: 0.0}

  # Ape-X's DQN
  apex:
    layers: 1
    units: 512
    n_step: 3
    target_every: 2500       # updates between copies to the target network
    epsilon: 0.4             # environment i of N explores with epsilon^(1 + epsilon_spread * i / (N - 1))
    epsilon_spread: 7.0
    opt: {lr: 6.25e-5, eps: 1e-7, clip: 40.0, wd: 0.0}

  # DDPG
  ddpg:
    layers: 2
    units: 256
    n_step: 3
    noise: 0.2               # the scale of Gaussian exploration
    target_rate: 0.01
    actor_opt: {lr: 3e-4, eps: 1e-7, clip: 40.0, wd: 0.0}
    critic_opt: {lr: 1e-3, eps: 1e-7, clip: 40.0, wd: 0.0}

  # QT-Opt
  qtopt:
    layers: 2
    units: 64
    n_step: 3
    samples: 60              # the cross-entropy method: actions per round,
    elites: 6                # the best of them, which the next round is fitted to,
    refits: 2                # and rounds after the first
    epsilon: 0.2             # chance of a random action
    target_rate: 0.02
    lag: 50                  # updates between copies to the lagged network
    opt: {lr: 1e-3, eps: 1e-7, clip: 40.0, wd: 0.0}

  # A2C, PPO and TRPO
  on_policy:
    layers: 1
    units: 64
    share_encoder: False     # between actor and critic; never in TRPO
    start_std: 0.7
    reward_scale: 1.0
    gae_lambda: 0.95
    entropy: 0.0
    value_scale: 0.5
    epochs: 10               # passes over each rollout, by PPO and by TRPO's critic
    minibatches: 8
    opt: {lr: 3e-4, eps: 1e-5, clip: 0.5, wd: 0.0}
  ppo: {clip: 0.2}
  trpo: {max_kl: 0.01, damping: 0.1, cg_steps: 15}

  # Imitation
  imitation: none            # gail or airl replace the task's reward by a discriminator's
  demos: ''                  # a folder of episodes, as evaluate.py --save_episodes writes
  discriminator:
    layers: 1
    units: 64
    epochs: 1
    minibatches: 8
    opt: {lr: 1e-3, eps: 1e-7, clip: 10.0, wd: 0.0}

  # Exploration
  explore: none              # disagreement adds a second behaviour that seeks what the model is unsure of
  explore_behavior: ''       # its learner; by default the same as `behavior`
  expl_until: 0              # frames for which it acts; 0 is the whole run
  disagreement:
    models: 10
    layers: 4
    units: 400
    opt: {lr: 3e-4, eps: 1e-5, clip: 100.0, wd: 1e-6}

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
  suite: gym
  steps: 1e5
  envs: 4
  precision: float32         # these networks are too small to gain from less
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
  rssm: {hidden: 128, deter: 128, stoch: 16, discrete: 0}  # Gaussian latents keep a few real numbers precise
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

# Sizes

small:                       # learns on a laptop's CPU; gym is small already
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
    precision: float32       # at this size, bfloat16 is slower on a CPU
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
    actor.min_std: 0.3       # the model learns what actions do only if they vary
    actor_opt.lr: 5e-4
    critic_opt.lr: 1e-3
  for dmc_proprio:
    precision: float32
    loss_scales.kl: 0.01
    model_opt.lr: 2e-3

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

# Learners in imagination; the actor-critic is the default

mpo:
  behavior: mpo

qrdqn:
  behavior: qrdqn

# Model-free learners. A window of dataset.length rows holds one transition fewer

model_free:                  # what they share
  agent: model_free
  replay: {pick: rows, prioritize_rewards: 0.0}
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

# Imitation, from --demos FOLDER. The learner is real_ppo unless another is named

gail:
  imitation: gail

airl:
  imitation: airl

# Additions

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

# The paper's ablations

gaussian_latents:
  rssm.discrete: 0

no_kl_balancing:
  kl.balance: 0.5

no_image_gradients:          # or those of any other observation
  grad_heads: [reward, discount]

no_reward_gradients:
  grad_heads: [decoder, discount]

no_reinforce:
  actor_grad: dynamics

no_layer_norm:
  rssm.layer_norm: False
