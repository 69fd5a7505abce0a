"""Runs: one as a pure function, or millions over cores and devices. Only this layer knows about layout."""

from jaxtd.engine.blocks import Finished, Paused
from jaxtd.engine.budget import Budget
from jaxtd.engine.preparing import prepare
from jaxtd.engine.reduction import Reduced
from jaxtd.engine.replaying import Replay, replay
from jaxtd.engine.settings import Setting, check_setting
from jaxtd.engine.single import Run, run
from jaxtd.engine.work import Standing, Work

__all__ = [
    "Budget",
    "Finished",
    "Paused",
    "Reduced",
    "Replay",
    "Run",
    "Setting",
    "Standing",
    "Work",
    "check_setting",
    "prepare",
    "replay",
    "run",
]
