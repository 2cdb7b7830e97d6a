"""Datasets: episodes from arrays, tables, Minari and run folders, without an environment."""
