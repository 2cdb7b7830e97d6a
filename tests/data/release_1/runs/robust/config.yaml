action_repeat: 2
actor: {exact_gradient: false, layers: 1, min_std: 0.1, saturation_cost: 0.01, 
    units: 16}
actor_ent: 0.003
actor_grad: auto
actor_grad_mix: 0.1
actor_opt: {clip: 100.0, eps: 1e-05, lr: 0.001, wd: 1e-06}
agent: dreamer
allow_changes: false
apex:
  epsilon: 0.4
  epsilon_spread: 7.0
  layers: 1
  n_step: 3
  opt: {clip: 40.0, eps: 1e-07, lr: 6.25e-05, wd: 0.0}
  target_every: 2500
  units: 16
atari_grayscale: true
atari_noops: 30
atari_sticky: 0.25
behavior: actor_critic
center_images: false
clip_rewards: identity
critic: {dist: twohot, layers: 1, units: 16, zero_init: true}
critic_opt: {clip: 100.0, eps: 1e-05, lr: 0.002, wd: 1e-06}
dataset: {batch: 4, length: 10}
ddpg:
  actor_opt: {clip: 40.0, eps: 1e-07, lr: 0.0003, wd: 0.0}
  critic_opt: {clip: 40.0, eps: 1e-07, lr: 0.001, wd: 0.0}
  layers: 2
  n_step: 3
  noise: 0.2
  target_rate: 0.01
  units: 16
decoder:
  cnn_depth: 2
  cnn_keys: .*
  mlp_keys: .*
  mlp_layers: [16]
demos: ''
disagreement:
  layers: 1
  models: 2
  opt: {clip: 100.0, eps: 1e-05, lr: 0.0003, wd: 1e-06}
  units: 16
discount: 0.99
discount_head: {layers: 1, units: 16}
discount_lambda: 0.95
discriminator:
  epochs: 1
  layers: 1
  minibatches: 8
  opt: {clip: 10.0, eps: 1e-07, lr: 0.001, wd: 0.0}
  units: 64
dmc_camera: -1
dmc_shadow_size: 0
encoder:
  cnn_depth: 2
  cnn_keys: .*
  mlp_keys: .*
  mlp_layers: [16]
envs: 1
episodes_from: ''
eval_eps: 1
eval_every: 200
eval_time_limit: 10000
expl_until: 0
explore: none
explore_behavior: ''
format: 1
frame_stack: 1
freeze: []
grad_heads: [decoder, reward, discount]
gym_pixels: false
imag_every: 2
imag_horizon: 3
imitation: none
init_from: ''
init_parts: world_model
jit: true
keep_checkpoints: 1
kl: {balance: 0.8, free: 1.0, free_per_step: true}
label: dmc_proprio-small-robust-debug
log_every: 50
log_keys_max: ^$
log_keys_mean: ^$
log_keys_sum: ^$
log_keys_video: []
logdir: runs/robust
loss_scales: {discount: 1.0, kl: 0.01, reward: 1.0}
lr_decay_to: 0.1
max_minutes: 0.0
model_opt: {clip: 100.0, eps: 1e-05, lr: 0.002, wd: 1e-06}
mpo:
  actor_opt: {clip: 40.0, eps: 1e-05, lr: 0.0003, wd: 0.0}
  critic_opt: {clip: 40.0, eps: 1e-05, lr: 0.001, wd: 0.0}
  dual_lr: 0.03
  entropy: 0.5
  epsilon: 0.1
  epsilon_discrete: 0.004
  epsilon_mean: 0.05
  epsilon_penalty: 0.001
  epsilon_std: 0.0001
  layers: 1
  min_std: 0.1
  policy_every: 10
  reward_scale: 0.1
  samples: 10
  states: 512
  target_rate: 0.05
  trace: 0.95
  units: 16
normalize_rewards: false
offline: false
on_policy:
  entropy: 0.0
  epochs: 2
  gae_lambda: 0.95
  layers: 1
  minibatches: 2
  opt: {clip: 0.5, eps: 1e-05, lr: 0.0003, wd: 0.0}
  reward_scale: 1.0
  share_encoder: false
  start_std: 0.7
  units: 16
  value_scale: 0.5
ppo: {clip: 0.2}
precision: float32
pred_discount: false
prefill: 100
pretrain: 1
qrdqn:
  advantage_learning: 0.5
  double: true
  dueling: true
  epsilon: 0.05
  epsilon_imagined: 0.1
  gap_correction: true
  layers: 1
  n_step: 10
  opt: {clip: 40.0, eps: 1e-05, lr: 0.001, wd: 0.0}
  quantiles: 8
  reward_scale: 0.1
  target_rate: 0.05
  units: 16
qtopt:
  elites: 2
  epsilon: 0.2
  lag: 50
  layers: 2
  n_step: 3
  opt: {clip: 40.0, eps: 1e-07, lr: 0.001, wd: 0.0}
  refits: 2
  samples: 8
  target_rate: 0.02
  units: 16
ray: {address: '', cpus: 1.0, envs_per_worker: 1, steps: 32}
render_size: [64, 64]
replay: {alpha: 0.6, beta: 0.4, capacity: 2000000, keep_files: true, max_gb: 8.0,
  pick: rows, prioritize_ends: false, prioritize_rewards: 0.0}
return_norm: true
reward_from_deter: false
reward_head: {dist: twohot, layers: 1, units: 16, zero_init: true}
rssm: {deter: 16, discrete: 4, hidden: 16, layer_norm: true, stoch: 4, unimix: 
    0.01}
save_every: 600.0
seed: 0
shrink_images: 1
slow_critic: regularizer
slow_target_fraction: 0.02
slow_target_update: 1
steps: 200
suite: dmc_proprio
target_episodes: 100
target_return: .inf
task: cartpole_swingup
time_limit: 50
train_every: 10
train_steps: 1
trpo: {cg_steps: 15, damping: 0.1, max_kl: 0.01}
vector_transform: symlog
versions: {ale-py: 0.12.1, dm-control: 1.0.54, dreamer-tf: 0.1.0, gymnasium: 
    1.4.0, numpy: 2.4.6, tensorflow: 2.22.0, tensorflow-probability: 0.25.0}
worker_timeout: 300.0
workers: inline
world_model: rssm
xla: auto
