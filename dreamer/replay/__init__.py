"""The episode store, its files, and the sampler of sequences."""
