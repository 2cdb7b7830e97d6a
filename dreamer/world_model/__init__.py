"""The world model of DreamerV2 (Hafner et al. 2021, arXiv 2010.02193) and DreamerV3 (arXiv 2301.04104)."""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, so that settings.py can be read without TensorFlow.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
