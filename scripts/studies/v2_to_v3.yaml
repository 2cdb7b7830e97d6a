# From DreamerV2 to DreamerV3, one change at a time. The first variant is `dmc_proprio`, and the last is
# `dmc_proprio dreamerv3`. Every run has 1.1M frames and needs a GPU.
configs: [dmc_proprio]
tasks: [walker_walk, cheetah_run, cartpole_swingup]
seeds: 3
settings: {steps: 5.5e5}
cumulative: true
variants:
  00 DreamerV2:
  01 symlog inputs:
    settings: {vector_transform: symlog}
  02 two-hot reward:
    settings:
      reward_head: {dist: twohot, zero_init: True}
  03 two-hot critic:
    settings:
      critic: {dist: twohot, zero_init: True}
  04 return normalisation:
    settings: {return_norm: True, actor_ent: 3e-4}
  05 unimix:
    settings: {rssm.unimix: 0.01}
  06 KL terms with free bits:
    settings:
      kl: {terms: separate, free_per_step: True}
  07 squared decoder loss:
    settings: {decoder.loss: squared}
  08 slow critic as regulariser:
    settings: {slow_critic: regularizer, slow_target_update: 1, slow_target_fraction: 0.02}
  09 REINFORCE:
    settings: {actor_grad: reinforce}
  10 normal policy:
    settings:
      actor: {dist: normal, output_scale: 0.01, eval_sample: all}
  11 rewards after the action:
    settings: {arrival_reward: False}
  12 discount head:
    settings: {pred_discount: True, imag_start_discount: model}
  13 longer horizon:
    settings: {discount: 0.996996997}
  14 critic loss on replay:
    settings: {replay_critic: 0.3, imag_before_step: True, grad_heads: [decoder, reward, discount, critic]}
  15 SiLU and RMSNorm:
    settings:
      rssm: &layers {act: silu, norm: rms}
      encoder: *layers
      decoder: *layers
      reward_head: *layers
      discount_head: *layers
      actor: *layers
      critic: *layers
  16 LeCun initialisation:
    settings: {init: lecun}
  17 block GRU:
    settings: {rssm.core: block_gru}
  18 depths and widths:      # The convolutions change here too, though these tasks have no images.
    configs: [size1m]
    settings:
      rssm.prior_layers: 2
      encoder.type: pooled
      decoder: {type: upsampled, sigmoid: True}
      reward_head.layers: 1
      discount_head.layers: 1
      actor.layers: 3
      critic.layers: 3
  19 LaProp with AGC:
    settings:
      model_opt: &laprop {opt: laprop, lr: 4e-5, eps: 1e-20, clip: 0.0, agc: 0.3, wd: 0.0, warmup: 1000}
      actor_opt: *laprop
      critic_opt: *laprop
  20 stored latent states:
    settings: {replay.states: True}
  21 replay by rows:
    settings:
      replay: {pick: rows, fresh_first: True, capacity: 5e6}
      dataset.length: 64
  22 training ratio:
    settings: {train_ratio: 1024, envs: 16, prefill: 1024, pretrain: 1}
  23 no action repeat:
    settings: {action_repeat: 1, steps: 1.1e6}
report: {baseline: 00 DreamerV2}
