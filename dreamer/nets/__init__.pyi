from .heads import BinaryHead, GaussianHead, TwoHotHead
from .layers import Dense, Mlp
from .module import Context, Module
from .optimizer import Optimizer

__all__ = ["BinaryHead", "Context", "Dense", "GaussianHead", "Mlp", "Module", "Optimizer", "TwoHotHead"]
