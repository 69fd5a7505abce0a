"""From an environment and a learner to a `Simulation`, with the checks on the way."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxtd.checks import InputError, blaming
from jaxtd.engine import store
from jaxtd.engine.budget import Budget, Timetable
from jaxtd.engine.provenance import recipe_key
from jaxtd.engine.reading import check_reading
from jaxtd.engine.simulation import Simulation
from jaxtd.envs import Env, FiniteMDP
from jaxtd.envs.check import check_outcome, check_states
from jaxtd.envs.family import example_of
from jaxtd.identity import fingerprint, own_code, role_digests, tracing_as
from jaxtd.learners import TD0, Learner, learner_name
from jaxtd.metrics import Metric, RolloutError
from jaxtd.parts import is_traced


class Setting(NamedTuple):
    """A point of a study."""

    env: Env
    learner: Learner


def check_setting(setting: Setting, budget: Budget, metrics: Sequence[Metric]) -> None:
    """Raise `InputError` if these do not fit together."""
    env, learner = setting
    if not isinstance(env, Env) or not isinstance(learner, Learner):
        kinds = f"{type(env).__name__} and {type(learner).__name__}"
        raise InputError(f"a run needs a jaxtd.Env and a jaxtd.Learner, in that order, not {kinds}")
    env = example_of(env)
    try:
        _check_fit(env, learner, budget)
        check_reading(env, with_gamma(Setting(env, learner)))
        for metric in metrics:
            metric.check(env, learner)
    except InputError as error:
        raise InputError(f"{learner_name(learner)}: {error}") from None


def check_own_task(env: Env, budget: Budget, controls: bool) -> None:
    """Try a user's environment for the gravest mistakes. Play needs compiling, so a pass is stored."""
    if isinstance(env, FiniteMDP):
        return
    with blaming(f"{type(env).__name__}:"):
        check_outcome(env)
        if env.space.num_states is not None:
            code, limit = role_digests(env, TD0(), ()).get("env"), budget.episode_limit(env)
            key = recipe_key("states", code, fingerprint(env), limit, controls)
            if not store.load(key):
                check_states(env, limit, controls)
                store.save(key, True)


def with_gamma(setting: Setting) -> Any:
    """The learner, with the environment's discount if it names none."""
    env, learner = setting
    return learner.evolve(gamma=float(env.default_gamma)) if learner.gamma is None else learner


def references_of(env: Env, learner: Learner, budget: Budget, metrics: Sequence[Metric]) -> tuple[Any, ...]:
    """The metrics' exact references, for the task as the run's limit on episodes makes it."""
    limited = env.evolve(time_limit=budget.episode_limit(env)) if isinstance(env, FiniteMDP) else env
    time_limit = budget.max_episode_steps or env.default_time_limit
    return tuple(
        _rolled_out(metric, limited, learner, time_limit)
        if isinstance(metric, RolloutError)
        else metric.reference_within(limited, learner, time_limit)
        for metric in metrics
    )


def _rolled_out(metric: RolloutError, env: Env, learner: Learner, time_limit: int | None) -> Any:
    """Rollouts take seconds, so those of a built-in task are stored. A user's may have been edited."""
    ingredients = metric, env, learner.gamma, learner.per_action, time_limit
    key = None if own_code((metric, env)) or is_traced(ingredients) else recipe_key("rollouts", ingredients)
    if (visits := store.load(key)) is None:
        with tracing_as(role_digests(env, learner, ()).get("env")):
            visits = metric.reference_within(env, learner, time_limit)
        if key and not np.isnan(visits.returns).any():  # A failure must be reported each time.
            store.save(key, visits)
    return visits


def simulation_of(
    env: Env, learner: Learner, references: Any, budget: Budget, metrics: Sequence[Metric], capacity: int
) -> Simulation:
    """A simulation in which a deferring learner can hold `capacity` steps."""
    return Simulation(
        env=env,
        references=references,
        learner=learner,
        metrics=tuple(metrics),
        budget=Timetable.of(budget, env),
        capacity=capacity,
    )


def steps_to_hold(env: Env, learner: Any, budget: Budget) -> int:
    """The most steps that the learner could have to store."""
    if not learner.defers:
        return 1
    longest = min(budget.episode_limit(env), budget.steps or budget.episode_limit(env))
    span: Any = learner.span
    return longest if is_traced(span) else min(int(span), longest)


def capacity_for(steps: int) -> int:
    """The smallest power of two that holds `steps`."""
    return 1 << (steps - 1).bit_length()


def _check_fit(env: Env, learner: Learner, budget: Budget) -> None:
    if callable(env.continuing):
        raise InputError(f"`continuing` of {type(env).__name__} must be a @property")
    learner.check(env.space)
    if learner.controls and env.space.num_actions == 1:
        raise InputError(
            "this environment has no actions to choose among; use a prediction learner such as td0"
        )
    if env.continuing and not (budget.max_episode_steps or env.default_time_limit):
        if budget.episodes:
            raise InputError(
                "this task never ends an episode; give steps instead of episodes, or max_episode_steps"
            )
        holds_whole_run = steps_to_hold(env, learner, budget) == budget.length > 1
        if holds_whole_run or learner.waits_for_episode_end:
            raise InputError(
                "it would wait for an episode's end, which this task never has; set max_episode_steps"
            )
