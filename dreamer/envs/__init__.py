"""Atari, dm-control and any Gymnasium environment, all giving rows of one format."""
