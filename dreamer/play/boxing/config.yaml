acting: auto
action_bounds: [0.0, 0.0]
action_mask: auto
action_repeat: 4
actor: {act: silu, norm: first, layers: 2, units: 128, dist: normal, min_std: 0.1, output_scale: 0.01, saturation_cost: 0.01, epsilon: 0.05, noise_correlation: 0.9, log_barrier: true, eval_sample: discrete, eval_temperature: 0.5}
actor_ent: 0.0007
actor_ent_target: 0.5
actor_grad: weighted
actor_grad_mix: 0.1
actor_opt: {opt: adam, lr: 0.001, eps: 1e-05, clip: 100.0, agc: 0.0, wd: 1e-06, warmup: 0}
agent: dreamer
allow_changes: false
apex: {n_step: 3, target_every: 2500, epsilon: 0.4, epsilon_spread: 7.0}
arrival_reward: false
atari_all_actions: false
atari_grayscale: true
atari_lives: true
atari_noops: 30
atari_sticky: 0.25
barlow: {scale: 0.05, redundancy: 0.0005}
behavior: actor_critic
burn_in: 0
center_images: false
clip_rewards: tanh
critic: {act: silu, norm: first, layers: 2, units: 128, dist: fine_twohot, zero_init: true}
critic_opt: {opt: adam, lr: 0.002, eps: 1e-05, clip: 100.0, agc: 0.0, wd: 1e-06, warmup: 0}
dataset: {batch: 20, length: 12}
ddpg: {n_step: 3, noise: 0.2}
decoder:
  act: silu
  norm: none
  cnn_keys: .*
  mlp_keys: .*
  mlp_layers: [256]
  type: flat
  cnn_depth: 12
  units: 400
  sigmoid: false
  loss: gaussian
  pixel_weight: 0.25
  vector_weight: 40.0
  category_weight: 40.0
demos: ''
device: auto
devices: 1
disagreement:
  act: elu
  norm: none
  layers: 2
  units: 64
  models: 5
  opt: {opt: adam, lr: 0.001, eps: 1e-05, clip: 100.0, agc: 0.0, wd: 1e-06, warmup: 0}
discount: 0.98
discount_head: {act: silu, norm: none, layers: 1, units: 128, target: discount}
discount_lambda: 0.95
discrete_actions: separate
discriminator:
  act: elu
  norm: none
  layers: 1
  units: 64
  noise: 0.0
  pay_entropy: false
  epochs: 1
  minibatches: 8
  opt: {opt: adam, lr: 0.001, eps: 1e-07, clip: 10.0, agc: 0.0, wd: 0.0, warmup: 0}
dmc_camera: -1
dmc_shadow_size: 0
encoder:
  act: silu
  norm: none
  cnn_keys: .*
  mlp_keys: .*
  mlp_layers: [256]
  type: flat
  cnn_depth: 12
  pad: true
envs: 8
episodes_from: ''
eval_eps: 4
eval_every: 50000
eval_time_limit: 0
expl_until: 0
explore: none
explore_behavior: ''
fast: true
forecaster: false
format: 3
frame_stack: 1
freeze: []
grad_heads: [decoder, reward, discount]
gym_pixels: false
has_images: auto
imag_before_step: true
imag_every: 2
imag_horizon: 8
imag_start_discount: data
imitation: none
infer_kinds: true
init: glorot
init_from: ''
init_parts: world_model
intrinsic: none
intrinsic_scale: 0.1
jit: true
keep_checkpoints: 3
kl: {free: 0.0, free_per_step: false, terms: balanced, balance: 0.94, dynamics: 1.0, representation: 0.1}
label: atari-small
learner:
  act: elu
  norm: first
  layers: 4
  units: 400
  join_act: relu
  opt: {opt: adam, lr: 0.0002, eps: 1e-05, clip: 40.0, agc: 0.0, wd: 0.0, warmup: 0}
  actor_lr: 0.0001
  target_rate: 0.05
  reward_scale: 0.1
level_images: 32
log_every: 2000
log_keys_max: ^$
log_keys_mean: ^$
log_keys_sum: ^$
log_keys_video: [image]
logdir: boxing#b1a2b2
logged: ''
loss_scales: {kl: 2.0, reward: 10.0, discount: 50.0}
lr_decay_to: 0.2
mask_head: {act: elu, norm: none, layers: 1, units: 128}
max_minutes: 0.0
mlflow: ''
model_opt: {opt: adam, lr: 0.002, eps: 1e-05, clip: 1000.0, agc: 0.0, wd: 1e-06, warmup: 0}
mpo: {policy_every: 10, states: 2048, samples: 10, epsilon: 0.1, epsilon_penalty: 0.001, epsilon_mean: 0.05, epsilon_std: 0.0001, epsilon_discrete: 0.004, min_std: 0.1, entropy: 0.5, dual_lr: 0.03}
mppi: {horizon: 12, rounds: 3, samples: 64, proposals: 16, elites: 12, temperature: 0.5, min_std: 0.05, max_std: 2.0, min_chance: 0.05}
normalize_rewards: true
objective: reconstruction
offline: false
on_policy: {share_encoder: false, start_std: 0.7, entropy: 0.0, value_scale: 0.5, epochs: 10, minibatches: 8}
pessimism: 1.0
ppo: {clip: 0.2}
precision: fast32
pred_discount: true
prefill: 1000
presets: [atari, recipe, small]
pretrain: 300
qrdqn: {n_step: 10, quantiles: 32, double: true, dueling: true, gap_correction: true, advantage_learning: 0.5, epsilon: 0.05, epsilon_imagined: 0.1}
qtopt: {n_step: 3, samples: 60, elites: 6, refits: 2, epsilon: 0.2, lag: 50}
ray: {address: '', envs_per_worker: 1, steps: 32, cpus: 1.0}
read_text: true
recurrent: false
render_size: [64, 64]
replay: {capacity: 2000000, max_gb: 8.0, keep_files: true, pick: rows, prioritize_ends: true, prioritize_rewards: 0.25, alpha: 0.6, beta: 0.4, states: true, fresh_first: false}
replay_critic: 0.3
return_norm: true
reward_from_deter: true
reward_head: {act: silu, norm: none, layers: 1, units: 128, dist: mse, zero_init: false}
rssm: {act: silu, norm: none, core: gru, latents: auto, hidden: 128, deter: 192, stoch: 32, discrete: 4, modes: 1, unimix: 0.01, soft_share: 0.5, layer_norm: true, blocks: 1, prior_layers: 1, posterior_reads_h: auto}
save_every: 0.0
search: {simulations: 16}
seed: 0
sequence_model: rssm
shrink_images: 1
slow_critic: target
slow_target_fraction: 0.2
slow_target_update: 1
smooth_images: 24
steps: 250000
suite: atari
target_episodes: 100
target_return: .inf
task: boxing
thread_steps: 32
time_limit: 27000
train_every: 8
train_ratio: 0.0
train_steps: 1
trpo: {max_kl: 0.01, damping: 0.1, cg_steps: 15}
vector_transform: standardize
versions: {dreamer-tf: 0.1.0, tensorflow: 2.22.0, tensorflow-probability: 0.25.0, numpy: 2.4.6, gymnasium: 1.4.0, ale-py: 0.12.1, dm-control: 1.0.54}
wandb: ''
worker_timeout: 300.0
workers: inline
world_model: rssm
xla: auto
key_checksum: 'ca9a963d'
