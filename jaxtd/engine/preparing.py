"""From settings and seeds to the work of running them here."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from jaxtd.engine import provenance
from jaxtd.engine.blocks import Paused
from jaxtd.engine.budget import Budget
from jaxtd.engine.drivers import Driver
from jaxtd.engine.fast_path import driver_for
from jaxtd.engine.members import Members, sort_by_program
from jaxtd.engine.settings import Setting
from jaxtd.engine.work import Work
from jaxtd.metrics import Metric

SortedBefore = dict[Any, list[Members]]


def prepare(
    settings: Sequence[Setting],
    seeds: np.ndarray,
    budget: Budget,
    metrics: Sequence[Metric],
    *,
    todo: np.ndarray | None = None,
    paused: Iterable[Paused] = (),
    sorted_before: SortedBefore | None = None,
    keep_curves: bool = False,
    keep_weights: bool = False,
    driver: Driver | None = None,
    devices: Sequence[Any] | None = None,
) -> Work:
    """Plan a run of every setting on every seed, or of those marked in `todo` [settings, seeds].

    All local `devices` are used unless given, with the `driver` that suits them. A caller that prepares one
    study again and again saves time by passing the same dictionary as `sorted_before`.
    """
    provenance.look_again()
    devices, slow_because = list(devices or jax.local_devices()), None
    began = time.perf_counter()
    if driver is None:
        driver, slow_because = driver_for(devices[0])
    checking = time.perf_counter() - began
    target, known = driver.target(devices[0]), {} if sorted_before is None else sorted_before
    key = target, jax.enable_x64.value
    members = known.get(key) or sort_by_program(settings, seeds, budget, metrics, target)
    if not any(each.identity or each.draws_tasks for each in members):  # Users' code may change.
        known[key] = members
    keep = {"keep_curves": keep_curves, "keep_weights": keep_weights}
    work = Work(members, seeds, budget, metrics, driver, devices, todo=todo, paused=paused, **keep)
    work.slow_because = slow_because
    work.planning_seconds += checking
    return work
