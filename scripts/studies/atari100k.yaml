# Atari100k: 26 games with 100,000 agent steps each. To compare an idea of your own, add a variant.
configs: [atari100k]
seeds: [11, 12]  # Not used in tuning.
tasks: [
  Alien, Amidar, Assault, Asterix, BankHeist, BattleZone, Boxing, Breakout, ChopperCommand, CrazyClimber, DemonAttack,
  Freeway, Frostbite, Gopher, Hero, Jamesbond, Kangaroo, Krull, KungFuMaster, MsPacman, Pong, PrivateEye, Qbert,
  RoadRunner, Seaquest, UpNDown]
variants:
  medium: {configs: [medium]}
report: {peers: peers/atari100k.yaml, at: 4e5, baseline: medium}  # 100,000 steps are 400,000 frames.
