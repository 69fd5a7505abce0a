"""Parameter studies: grids, study files, resumable runs and labelled results."""

from jaxtd.study.grids import fixed, grid, log_uniform, uniform
from jaxtd.study.result import Result
from jaxtd.study.saved import load_result
from jaxtd.study.study import Study, sweep
from jaxtd.study.study_file import load_study
from jaxtd.study.tuned import Tuned, Winner

__all__ = [
    "Result",
    "Study",
    "Tuned",
    "Winner",
    "fixed",
    "grid",
    "load_result",
    "load_study",
    "log_uniform",
    "sweep",
    "uniform",
]
