from .intrinsic import IntrinsicReward

__all__ = ["IntrinsicReward"]
