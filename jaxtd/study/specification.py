"""What storage needs to know of a study: its identity, now and under earlier revisions, and its labels."""

import functools
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from jaxtd.engine.settings import example_of
from jaxtd.identity import own_code
from jaxtd.storage.format1_digests import released_digest
from jaxtd.storage.spec import AsOf, Identity, Spec, metric_attributes
from jaxtd.study.definition import Definition
from jaxtd.study.own_code import Code
from jaxtd.study.recipe import write_recipe
from jaxtd.study.revisions import REVISION, corrected_since


def identity_of(study: Definition, codes: Sequence[Code]) -> Identity:
    """What the study computes, given the users' code in each setting."""
    design = study.design
    fingerprints = _numbered(
        (f + code.words for f, code in zip(design.fingerprints, codes, strict=True)), " "
    )
    names = [code.names for code in codes]
    return Identity(study.terms, study.seeds, fingerprints, design.descriptions, REVISION, names)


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
        "study": {"seeds": study.seeds, "terms": study.terms, "file": study.file_text},
        "recipe": write_recipe(design, study.metrics),
    }
    metrics = {metric.name: metric_attributes(metric) for metric in study.metrics}
    return Spec(identity_of(study, codes), design.columns, metrics, bases, attributes)


def history_of(study: Definition, now: Identity) -> AsOf:
    """The study's identity as each earlier revision would have recorded it."""

    @functools.cache
    def as_of(revision: int) -> Identity:
        if revision >= now.revision:
            return now
        corrected = corrected_since(revision, study.design.settings, study.metrics, study.budget)
        then = replace(now, revision=revision, corrected=corrected)
        return then if revision else replace(then, **format_1_names(study))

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


def _numbered(fingerprints: Iterable[str], separator: str) -> list[str]:
    """Equal parts under different labels are numbered, so that every row has its own fingerprint."""
    seen: Counter[str] = Counter()
    numbered = []
    for text in fingerprints:
        numbered.append(f"{text}{separator}{seen[text]}")
        seen[text] += 1
    return numbered
