"""Layers, encoder, decoder, heads, distributions and the optimiser."""

from dreamer.nets.heads import BinaryHead, GaussianHead, TwoHotHead
from dreamer.nets.layers import Dense, Mlp
from dreamer.nets.module import Context, Module
from dreamer.nets.optimizer import Optimizer

__all__ = ["BinaryHead", "Context", "Dense", "GaussianHead", "Mlp", "Module", "Optimizer", "TwoHotHead"]
