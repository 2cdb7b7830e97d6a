from .model import Observed, WorldModel

__all__ = ["Observed", "WorldModel"]
