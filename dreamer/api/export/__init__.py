"""A policy or a world model for other programs, which goes from the environment's own observations to its actions."""
