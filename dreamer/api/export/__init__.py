"""A policy as a SavedModel, which goes from the environment's own observations to its own actions."""
