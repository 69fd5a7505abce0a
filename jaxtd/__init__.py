"""Temporal-difference learning in JAX: thousands of seeds and settings at once.

Names load on first use, so that `jaxtd.kernels` brings in neither matplotlib nor xarray.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
