# mine.yaml
defaults:
  soft_q:
    temperature: 0.1
    opt: {lr: 1e-3, eps: 1e-5, clip: 100.0, wd: 0.0}
soft_q:
  behavior: soft_q:SoftQ
