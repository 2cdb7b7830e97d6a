"""A trained model as a simulator: sampled futures, an environment, and the return that it expects."""
