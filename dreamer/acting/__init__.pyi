from .base import Acting

__all__ = ["Acting"]
