"""Reward modules. Each wraps `experience` and replaces its rewards."""
