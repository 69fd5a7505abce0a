"""List environments, learners, metrics and experiments, with their parameters and defaults."""

import argparse
import dataclasses
import inspect
import json
import textwrap
from collections.abc import Mapping
from typing import Any

from jaxtd.checks import check_choice

_INDENT = " " * 6
_TITLES = {
    "environments": (
        "Environments (each also takes policy, behaviour, policy_epsilon, cumulant, discount and interest)"
    ),
    "learners": "Learners",
    "representations": "Representations, for a learner's values",
    "schedules": "Schedules, for alpha and epsilon",
    "optimizers": "Optimizers",
    "metrics": "Metrics",
    "experiments": "Experiments",
}


def configure(parser: argparse.ArgumentParser) -> None:
    about = f"only this: a name such as td_lambda, or one of {', '.join(_TITLES)}"
    parser.add_argument("name", nargs="?", metavar="NAME", help=about)


def execute(arguments: argparse.Namespace) -> int:
    sections, wanted = _sections(), arguments.name
    if wanted is not None:
        names = dict.fromkeys([*sections, *(name for entries in sections.values() for name in entries)])
        check_choice("name", wanted, names)
    for kind, entries in sections.items():
        if wanted in (None, kind):
            _print_section(_TITLES[kind], entries)
        elif wanted in entries:
            _print_section(_TITLES[kind], {wanted: entries[wanted]})
    return 0


def _sections() -> dict[str, dict[str, list[str]]]:
    from jaxtd.envs import ENVS
    from jaxtd.experiments import EXPERIMENTS
    from jaxtd.learners import LEARNERS, OPTIMIZERS
    from jaxtd.metrics import METRICS
    from jaxtd.schedules import SCHEDULES
    from jaxtd.values import REPRESENTATIONS

    return {
        "environments": _described(ENVS),
        "learners": _described(LEARNERS),
        "representations": _described(REPRESENTATIONS),
        "schedules": _described(SCHEDULES),
        "optimizers": _described(OPTIMIZERS),
        "metrics": {name: [metric.description] for name, metric in METRICS.items()},
        "experiments": {name: [each.summary] for name, each in EXPERIMENTS.items()},
    }


def _described(factories: Mapping[str, Any]) -> dict[str, list[str]]:
    return {name: [_summary(each), _parameters(each)] for name, each in factories.items()}


def _print_section(title: str, entries: Mapping[str, list[str]]) -> None:
    print(title)
    for name, lines in entries.items():
        print(f"  {name}")
        for line in filter(None, lines):
            print(textwrap.fill(line, 110, initial_indent=_INDENT, subsequent_indent=_INDENT))
    print()


def _summary(definition: Any) -> str:
    return (inspect.getdoc(definition) or "").partition("\n")[0]


def _parameters(factory: Any) -> str:
    from jaxtd.parts import Part
    from jaxtd.study.describe import name_of

    specs = dataclasses.fields(factory) if dataclasses.is_dataclass(factory) else ()
    metadata: dict[str, Mapping[str, Any]] = {spec.name: spec.metadata for spec in specs}
    described = []
    for name, parameter in inspect.signature(factory).parameters.items():
        default, about = parameter.default, metadata.get(name, {})
        if parameter.kind is parameter.VAR_KEYWORD:
            continue
        if default is parameter.empty:
            described.append(f"{name} (required)")
        elif default is None:
            described.append(f"{name} (optional)")
        else:
            shown = name_of(type(default), about.get("named", {})) if isinstance(default, Part) else default
            options = about.get("options", [shown])
            described.append(f"{name}={'|'.join(json.dumps(option, default=str) for option in options)}")
    return ", ".join(described)
