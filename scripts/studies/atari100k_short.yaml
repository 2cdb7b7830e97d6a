# The short tier of Atari100k, for development: the ten games on which the recipe is tuned, with one seed.
configs: [atari100k, small]
seeds: [0]
tasks: [Assault, BankHeist, Boxing, Breakout, Jamesbond, Kangaroo, MsPacman, Pong, Qbert, Seaquest]
variants:
  small:
report: {peers: peers/atari100k.yaml, at: 4e5, baseline: small}  # 100,000 steps are 400,000 frames.
