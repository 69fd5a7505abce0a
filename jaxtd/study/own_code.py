"""What users' own code computes in each setting of a study, at this moment."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd.engine import Setting
from jaxtd.engine.settings import with_gamma
from jaxtd.envs import TaskFamily
from jaxtd.envs.family import example_of
from jaxtd.identity import bytecode_digest, fingerprint, own_code, role_digests
from jaxtd.identity.fields import digest
from jaxtd.identity.programs import host_digest, rounded_digest, sample
from jaxtd.metrics import Metric


class Code(NamedTuple):
    """The users' code in one setting."""

    words: str  # " ROLE:DIGEST" for each role that has some, as in a fingerprint
    names: dict[str, str]  # of those roles, for messages
    tasks: Sequence[str] = ()  # what a user's family draws: for each seed, a digest of the tasks so far

    def words_for(self, seeds: int) -> str:
        """Its part of the fingerprint of the runs of the first `seeds` seeds."""
        if not self.tasks:
            return self.words
        return f"{self.words} tasks:{self.tasks[min(seeds, len(self.tasks)) - 1]}"


_NONE = Code("", {})


def identify_code(
    settings: Sequence[Setting], metrics: Sequence[Metric], seeds: Sequence[int] = ()
) -> list[Code]:
    """Each setting's code. It is traced once for each structure, and asked for references once for each γ.

    A family is known by the tasks that it draws for `seeds`. Without those it is known as in revision 1.
    """
    envs = {id(env): env for env, _ in settings}
    own_envs = {key for key, env in envs.items() if own_code(env)}
    own_learners = {key for key, one in {id(one): one for _, one in settings}.items() if own_code(one)}
    own_metrics = list(filter(own_code, metrics))
    if not (own_envs or own_learners or own_metrics):
        return [_NONE] * len(settings)
    forms = {key: _form(example_of(env)) for key, env in envs.items()}
    tasks = {key: _drawn(envs[key], seeds) for key in own_envs if isinstance(envs[key], TaskFamily)}
    facts = {key: _host_facts(envs[key]) for key in own_envs if not tasks.get(key)}
    traced: dict[Any, dict[str, str]] = {}
    codes: dict[Any, Code] = {}

    def code_of(setting: Setting) -> Code:
        env, task, learner = setting.env, example_of(setting.env), with_gamma(setting)
        form = forms[id(env)], _form(learner)
        if form not in traced:
            traced[form] = role_digests(task, learner, metrics)
        key = id(env), form[1], learner.gamma if own_metrics else None
        if key not in codes:
            parts = {"env": env, "learner": learner} | {f"metric:{m.name}": m for m in own_metrics}
            hosts = {f"metric:{m.name}": _host_results(m, task, learner) for m in own_metrics}
            hosts["env"] = facts.get(id(env), "")
            names = {role: _name(role, part) for role, part in sorted(parts.items()) if own_code(part)}
            words = (f" {role}:{fingerprint((traced[form].get(role), hosts.get(role)))}" for role in names)
            drawn = {"tasks": names["env"]} if id(env) in tasks else {}
            codes[key] = Code("".join(words), names | drawn, tasks.get(id(env), ()))
        return codes[key]

    return [
        code_of(one) if own_metrics or id(one.env) in own_envs or id(one.learner) in own_learners else _NONE
        for one in settings
    ]


def _form(part: Any) -> tuple[Any, ...]:
    leaves, structure = jax.tree.flatten(part)
    return structure, *((np.shape(leaf), getattr(leaf, "dtype", type(leaf))) for leaf in leaves)


def _drawn(family: Any, seeds: Sequence[int]) -> tuple[str, ...]:
    return tuple(itertools.accumulate((fingerprint(family.draw(seed)) for seed in seeds), digest))


def _host_facts(env: Any) -> str:
    """What the engine asks of an environment outside its traced program."""
    if isinstance(env, TaskFamily):
        return fingerprint((env.draw(0), env.draw(1), bytecode_digest(env.draw)))
    return fingerprint((env.default_gamma, env.default_time_limit, env.continuing, env.space))


def _host_results(metric: Metric, env: Any, learner: Any) -> str:
    results = [rounded_digest(metric.reference(env, learner))]
    if metric.concludes(env):
        measured = sample((2, *metric.shape(env)), np.float32)
        results.append(host_digest(metric.conclude, [env, learner, measured]))
    return fingerprint(results)


def _name(role: str, part: Any) -> str:
    """Such as "the learner Mine", or "forward, in values of the learner TD0,"."""
    role, kind, names = role.partition(":")[0], type(part).__name__, own_code(part)
    if names[0] == kind:
        return f"the {role} {' or its '.join(names)}"
    holders = [spec.name for spec in dataclasses.fields(part) if own_code(getattr(part, spec.name))]
    return f"{' or '.join(names)}, in {' or '.join(holders) or 'a field'} of the {role} {kind},"
