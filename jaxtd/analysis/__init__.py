"""Statistics on a study's results, given as a `Result` or as the `xarray.Dataset` that `results.nc` holds."""

from jaxtd.analysis.across import compare_across_tasks, performance_profile, task_table
from jaxtd.analysis.best import Best, best_settings
from jaxtd.analysis.bias import bias_variance
from jaxtd.analysis.closing import closing_table
from jaxtd.analysis.comparison import Comparison, compare
from jaxtd.analysis.intervals import confidence_band, confidence_interval, tolerance_band
from jaxtd.analysis.samples import Interval
from jaxtd.analysis.scores import summary
from jaxtd.analysis.settings import select
from jaxtd.analysis.tables import best_table, format_table

__all__ = [
    "Best",
    "Comparison",
    "Interval",
    "best_settings",
    "best_table",
    "bias_variance",
    "closing_table",
    "compare",
    "compare_across_tasks",
    "confidence_band",
    "confidence_interval",
    "format_table",
    "performance_profile",
    "select",
    "summary",
    "task_table",
    "tolerance_band",
]
