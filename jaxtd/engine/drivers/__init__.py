"""The two ways of stringing a simulation's moves together. Each runs on any backend."""

from jaxtd.engine.drivers.base import Driver
from jaxtd.engine.drivers.masked import Masked
from jaxtd.engine.drivers.queued import Queued

__all__ = ["Driver", "Masked", "Queued"]
