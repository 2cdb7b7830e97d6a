from .cores import Core
from .latents import Latents
from .model import WorldModel
from .objectives import Objective, Observed, Reconstruction
from .sequence import SequenceModel

__all__ = ["Core", "Latents", "Objective", "Observed", "Reconstruction", "SequenceModel", "WorldModel"]
