"""What a study is: settings times seeds, with a budget and metrics, checked whole before any work."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxtd import engine
from jaxtd.checks import SEED_VALUES, InputError, blaming, check_choice, check_integer, check_seed
from jaxtd.core.naming import IMPORT_PATH, resolve
from jaxtd.core.probing import outline
from jaxtd.core.rng import Rng
from jaxtd.engine.settings import check_own_task, with_gamma
from jaxtd.envs.family import example_of
from jaxtd.identity import fingerprint, own_code
from jaxtd.metrics import METRICS, Metric, choose_metrics
from jaxtd.metrics.defaults import natural_rankings
from jaxtd.study.design import Design
from jaxtd.study.limits import Size


@dataclass(frozen=True)
class Definition:
    """A checked study. `define` makes one."""

    design: Design
    budget: engine.Budget
    first_seed: int
    seeds: int
    metrics: tuple[Metric, ...]
    keep: list[str]
    size: Size
    rankings: list[dict[str, Any]]  # each task's own default metrics; empty if the study names its metrics
    file_path: Path | None = None  # the study file, where there is one
    file_text: str | None = None
    interval: str = "adjusted"  # in its figures

    @cached_property
    def terms(self) -> dict[str, Any]:
        """What all runs have in common, and so must stay the same for saved ones to be used."""
        metrics = sorted(self.metrics, key=lambda metric: metric.name)
        return asdict(self.budget) | {
            "record_every": self.budget.interval,
            "first_seed": self.first_seed,
            "metrics": [metric.name for metric in metrics],
            "metric_fingerprints": [fingerprint(metric) for metric in metrics],
            "keep": self.keep,
            "jax_enable_x64": jax.dtypes.canonicalize_dtype(float) == np.float64,
        }

    @cached_property
    def sorted_before(self) -> dict[Any, Any]:
        """Where the engine keeps the settings, sorted by program, from one run to the next."""
        return {}

    @property
    def seed_range(self) -> range:
        """The seeds, as plain numbers."""
        return range(self.first_seed, self.first_seed + self.seeds)

    def seed_values(self) -> np.ndarray:
        """The seeds."""
        return np.arange(self.first_seed, self.first_seed + self.seeds, dtype=np.uint32)


def define(
    env: Any, learner: Any, first_seed: int, seeds: int, metrics: Any, keep: Any, **budget: Any
) -> Definition:
    """Check and build what `Study` was given."""
    with blaming("[run]"):
        first_seed = check_seed(first_seed, "first_seed")
        seeds = check_integer("seeds", seeds, 1, SEED_VALUES)
        if first_seed + seeds > SEED_VALUES:
            raise InputError(f"first_seed + seeds must be at most {SEED_VALUES:,}; lower first_seed")
        length = engine.Budget(**budget)
        keep = sorted({check_choice("keep", item, ["curves", "weights"]) for item in _listed(keep)})
    design = Design(env, learner)
    least = Size(design.size, seeds, length.records, measures=1, keep_curves="curves" in keep)
    least.check_memory()  # before the parts are built, which can take long
    settings = design.settings
    for task in {outline(env): env for env in map(example_of, design.envs) if own_code(env)}.values():
        check_own_task(task, length, any(learner.controls for learner in design.learners))
    rankings = natural_rankings(settings, range(first_seed, first_seed + seeds)) if metrics is None else []
    with blaming("[run]"):
        metrics = choose_metrics(_requested_metrics(metrics), settings)
        for metric in metrics:
            if not metric.name.isidentifier():
                raise InputError(f"the metric name {metric.name!r} may hold only letters, digits and _")
    for setting in settings:
        engine.check_setting(setting, length, metrics)
    numbers = [max(_numbers(metric, example_of(env)) for env in design.envs) for metric in metrics]
    size = replace(
        least,
        settings=len(settings),
        measures=sum(numbers),
        scalars=numbers.count(1),
        weights=_most_weights(settings) if "weights" in keep else 0,
        table_bytes=design.table_bytes,
    )
    size.check_memory()
    return Definition(design, length, first_seed, seeds, metrics, keep, size, rankings)


def _numbers(metric: Metric, env: Any) -> int:
    """The numbers in one record."""
    return 1 if metric.concludes(env) else math.prod(metric.shape(env))


def _most_weights(settings: Sequence[engine.Setting]) -> int:
    """The size of the largest setting's weights."""

    def size(setting: engine.Setting) -> int:
        learner, space = with_gamma(setting), setting.env.space
        weights = jax.eval_shape(lambda: learner.weights(learner.init(space, Rng.from_seed(0))))
        return sum(leaf.size for leaf in jax.tree.leaves(weights))

    distinct = {(id(setting.env), outline(setting.learner)): setting for setting in settings}
    return max(map(size, distinct.values()))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _requested_metrics(metrics: Any) -> list[str | Metric] | None:
    """`metrics` with users' own, given as classes or as `module:Class`, made into objects."""

    def built(metric: Any) -> Any:
        if isinstance(metric, str) and IMPORT_PATH.fullmatch(metric):
            metric = resolve(metric, "metric", METRICS)
        return metric() if isinstance(metric, type) and issubclass(metric, Metric) else metric

    return None if metrics is None else [built(metric) for metric in _listed(metrics)]
