"""Agents join a source of experience with behaviours and reward modules."""
