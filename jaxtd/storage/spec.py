"""All that storage knows of a study."""

import json
import platform
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jaxlib
import numpy as np

import jaxtd
from jaxtd.engine import Budget
from jaxtd.identity import fingerprint
from jaxtd.metrics import Metric
from jaxtd.storage.format1_digests import released_digest

Versions = dict[str, str]


@dataclass(frozen=True)
class Identity:
    """What a study computes."""

    terms: dict[str, Any]  # the budget, metrics and options that all its runs share
    seeds: int
    fingerprints: list[str]  # by setting
    descriptions: list[str]
    revision: int = 0  # of what the numbers mean; format 1 has revision 0
    # By setting, for messages: the user's own code in each role, and why runs of this revision are unusable.
    own_code: Sequence[Mapping[str, str]] = field(default=(), compare=False)
    corrected: Mapping[int, str] = field(default_factory=dict, compare=False)
    # The settings whose runs of this revision are made again, since it did not record all of their tasks.
    unproven: Container[int] = field(default=(), compare=False)

    @property
    def budget(self) -> Budget:
        """The runs' length and records."""
        return Budget(**{name: self.terms[name] for name in ("episodes", "steps", "record_every")})

    def usable_rows(self) -> dict[str, int]:
        """By fingerprint, the settings for which runs of this revision can be kept."""
        rows = enumerate(self.fingerprints)
        return {name: row for row, name in rows if row not in self.corrected and row not in self.unproven}

    @property
    def terms_digest(self) -> str:
        """How a checkpoint names the terms."""
        return fingerprint(self.terms) if self.revision else released_digest(self.terms)


AsOf = Callable[[int, int], Identity]  # a study's identity as of some revision, with that many seeds


@dataclass(frozen=True)
class Spec:
    """A study's identity, and the labels of its results."""

    identity: Identity
    columns: Mapping[str, np.ndarray]  # the settings' coordinates
    metrics: Mapping[str, Mapping[str, str]]  # each one's attributes
    bases: Mapping[str, list[str]]  # what each metric is measured against, by setting, as JSON
    attributes: Mapping[str, Any]  # to be written as JSON


@dataclass(frozen=True)
class Throughput:
    """The work of one call, which leaves out what was already saved. `seconds` leaves out compiling."""

    runs: int = 0
    steps: int = 0
    seconds: float = 0.0
    compile_seconds: float = 0.0
    compilations: int = 0
    device: str = ""
    resumed: float = 0.0  # the part of `runs` that an earlier call had done
    slow_paths: Sequence[str] = ()

    @property
    def runs_per_second(self) -> float:
        """Finished runs a second."""
        return (self.runs - self.resumed) / self.seconds if self.runs else 0.0

    @property
    def steps_per_second(self) -> float:
        """Environment steps a second, counted once for each setting."""
        return self.steps / self.seconds if self.runs else 0.0

    def __str__(self) -> str:
        if not self.runs:
            return "Every run was already saved."
        runs = f"{self.runs_per_second:{',.0f' if self.runs_per_second >= 10 else '.2g'}}"
        rates = f"{runs} runs/s, {self.steps_per_second:,.0f} steps/s"
        compiling = f"Compiling took another {self.compile_seconds:.1f} s."
        notes = " ".join([compiling, *(f"{sentence.rstrip('.')}." for sentence in self.slow_paths)])
        return f"{self.runs:,} runs in {self.seconds:.2f} s on {self.device}: {rates}. {notes}"


def present_versions() -> Versions:
    """What makes runs in this process."""
    packages = {package.__name__: package.__version__ for package in (jaxtd, jax, jaxlib, np)}
    return packages | {"python": platform.python_version(), "backend": jax.default_backend()}


def metric_attributes(metric: Metric) -> dict[str, str]:
    """The attributes of a metric's variables."""
    return {
        "long_name": metric.label,
        "better": metric.better or "none",
        "discounted": json.dumps(metric.discounted),
    }
