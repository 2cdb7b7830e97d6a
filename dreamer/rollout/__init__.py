"""Collecting rows: a policy is handed in, so nothing here needs TensorFlow."""
