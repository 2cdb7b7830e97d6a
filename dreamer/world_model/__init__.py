"""DreamerV2's world model (Hafner et al. 2021, arXiv 2010.02193)."""

from dreamer.world_model.model import Observed, WorldModel

__all__ = ["Observed", "WorldModel"]
