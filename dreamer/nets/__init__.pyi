from .context import Context
from .decoders import Decoder
from .encoders import Encoder
from .heads import BinaryHead, GaussianHead, TwoHotHead
from .layers import Dense, Layer, Mlp
from .module import Module
from .optimizer import Optimizer

__all__ = [
    "BinaryHead",
    "Context",
    "Decoder",
    "Dense",
    "Encoder",
    "GaussianHead",
    "Layer",
    "Mlp",
    "Module",
    "Optimizer",
    "TwoHotHead",
]
