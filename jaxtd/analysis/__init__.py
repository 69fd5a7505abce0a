"""Statistics on a study's results, given as a `Result` or as the `xarray.Dataset` that `results.nc` holds."""

from jaxtd.analysis.best import Best, best_settings
from jaxtd.analysis.closing import closing_table
from jaxtd.analysis.comparison import Comparison, compare
from jaxtd.analysis.intervals import confidence_band, confidence_interval, tolerance_band
from jaxtd.analysis.samples import Interval
from jaxtd.analysis.scores import summary
from jaxtd.analysis.settings import select

__all__ = [
    "Best",
    "Comparison",
    "Interval",
    "best_settings",
    "closing_table",
    "compare",
    "confidence_band",
    "confidence_interval",
    "select",
    "summary",
    "tolerance_band",
]
