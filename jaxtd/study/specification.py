"""What storage needs to know of a study: its identity, now and under earlier revisions, and its labels."""

import functools
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from jaxtd.envs.family import SeededTasks, TaskFamily, example_of
from jaxtd.identity import own_code
from jaxtd.storage.format1_digests import released_digest
from jaxtd.storage.spec import AsOf, Identity, Spec, metric_attributes
from jaxtd.study.definition import Definition
from jaxtd.study.design import Design
from jaxtd.study.own_code import Code, identify_code
from jaxtd.study.recipe import write_recipe
from jaxtd.study.revisions import REVISION, corrected_since


def identity_of(study: Definition, codes: Sequence[Code]) -> Identity:
    """What the study computes, given the users' code in each setting."""
    fingerprints, names = _fingerprints(study, codes, study.seeds), [code.names for code in codes]
    return Identity(study.terms, study.seeds, fingerprints, study.design.descriptions, REVISION, names)


def spec_of(study: Definition, codes: Sequence[Code]) -> Spec:
    """All that is needed to save and label the study's results."""
    design, spell = study.design, functools.cache(lambda items: json.dumps(dict(items)))
    settings = [(example_of(env), learner) for env, learner in design.settings]
    bases = {
        metric.name: [spell(tuple(metric.basis(*setting).items())) for setting in settings]
        for metric in study.metrics
    }
    attributes = {
        "parameters": list(design.parameters),
        "random_parameters": design.random_parameters,
        "env_parameters": [name for name, key in design.parameters.items() if key[0] == "env"],
        "rankings": study.rankings,
        "families": _own_families(design),
        "chosen": design.chosen,
        "study": {"seeds": study.seeds, "terms": study.terms, "file": study.file_text},
        "recipe": write_recipe(design, study.metrics),
    }
    metrics = {metric.name: metric_attributes(metric) for metric in study.metrics}
    return Spec(identity_of(study, codes), design.columns, metrics, bases, attributes)


def history_of(study: Definition, codes: Sequence[Code]) -> AsOf:
    """The study's identity as each revision would have recorded it, when it had some number of seeds."""
    settings, now = study.design.settings, identity_of(study, codes)
    families = {row for row, code in enumerate(codes) if code.tasks}

    @functools.cache
    def as_of(revision: int, seeds: int) -> Identity:
        revision = min(revision, now.revision)
        corrected = corrected_since(revision, settings, study.metrics, study.budget)
        then = replace(now, revision=revision, corrected=corrected)
        if not revision:
            return replace(then, **format_1_names(study))
        if not families:
            return then
        if revision > 1:
            return replace(then, fingerprints=_fingerprints(study, codes, seeds))
        by_first_tasks = identify_code(settings, study.metrics)
        return replace(then, fingerprints=_fingerprints(study, by_first_tasks, seeds), unproven=families)

    return as_of


def format_1_names(study: Definition) -> dict[str, Any]:
    """The terms and fingerprints of format 1. Those of users' own parts match nothing."""

    def digests(parts: Iterable[Any]) -> list[str]:
        return ["own" if own_code(part) else released_digest(part) for part in parts]

    envs, learners = (_numbered(digests(parts), ".") for parts in (study.design.envs, study.design.learners))
    terms = {name: value for name, value in study.terms.items() if name != "divergence_factor"}
    return {
        "terms": terms | {"metric_fingerprints": digests(sorted(study.metrics, key=lambda m: m.name))},
        "fingerprints": [f"{env}/{learner}" for env in envs for learner in learners],
    }


def _own_families(design: Design) -> list[str]:
    """The names of the user's own families of tasks."""
    names = set()
    for (env, _), description in zip(design.settings, design.descriptions, strict=True):
        if isinstance(env, TaskFamily) and not isinstance(env, SeededTasks):
            names.add(json.loads(description)["env"])
    return sorted(names)


def _fingerprints(study: Definition, codes: Sequence[Code], seeds: int) -> list[str]:
    pairs = zip(study.design.fingerprints, codes, strict=True)
    return _numbered((fields + code.words_for(seeds) for fields, code in pairs), " ")


def _numbered(fingerprints: Iterable[str], separator: str) -> list[str]:
    """Equal parts under different labels are numbered, so that every row has its own fingerprint."""
    seen: Counter[str] = Counter()
    numbered = []
    for text in fingerprints:
        numbered.append(f"{text}{separator}{seen[text]}")
        seen[text] += 1
    return numbered
