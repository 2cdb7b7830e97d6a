# What each ingredient of the recipe is worth, on tasks that it was tuned on.
seeds: [0]
tasks:
  Assault: &game {configs: [atari100k, small], settings: {eval_eps: 10}}
  BankHeist: *game
  Pong: *game
  InvertedDoublePendulum-v5: {configs: [gym], settings: {steps: 15000}}
  walker_walk: {configs: [dmc_proprio, small], settings: {steps: 2e4}}
variants:
  recipe:
  squared errors:
    settings: {reward_head.dist: mse, critic.dist: mse}
  no leveling: {settings: {level_images: 0}, tasks: &games [Assault, BankHeist, Pong]}
  gray: {settings: {atari_grayscale: True}, tasks: *games}
  no lives: {settings: {atari_lives: False}, tasks: *games}
  no preference for rewards: {settings: {replay.prioritize_rewards: 0.0}, tasks: *games}
  a near view: {settings: {discount: 0.98, imag_horizon: 8, imag_every: 2}, tasks: *games}
  more entropy: {settings: {actor_ent: 7e-4, actor_ent_target: 0.5}, tasks: *games}
  no preference for recent rows: {settings: {replay.pick: rows}}
  gamma in the discount head:
    settings: {discount_head.target: discount}
    tasks: [Assault, BankHeist, Pong, InvertedDoublePendulum-v5]
  no random actions: {settings: {actor.epsilon: 0.0}}
  dynamics gradient: {settings: {actor_grad: dynamics}, tasks: &bodies [InvertedDoublePendulum-v5, walker_walk]}
  REINFORCE: {settings: {actor_grad: reinforce}, tasks: *bodies}
  sampled latents: {settings: {rssm.soft_share: 0.0}}
report: {baseline: recipe}
