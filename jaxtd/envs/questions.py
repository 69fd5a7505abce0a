"""General value functions: a task with something else to predict than its return."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import LARGEST_FLOAT32, InputError
from jaxtd.core.probing import expect, trace
from jaxtd.core.rng import Rng
from jaxtd.envs import signals, tables
from jaxtd.envs.base import Env, Outcome
from jaxtd.envs.family import TaskFamily
from jaxtd.envs.finite import FiniteMDP, possible_outcomes
from jaxtd.envs.signals import Experience, Question, Signal, UserFunction
from jaxtd.envs.variants import Variant
from jaxtd.parts import are_same, is_traced

_RANGES = {
    "cumulant": (-LARGEST_FLOAT32, LARGEST_FLOAT32, "a finite number"),
    "discount": (0.0, 1.0, "from 0 to 1"),
    "interest": (0.0, LARGEST_FLOAT32, "a finite number of at least 0"),
}
_NODES = 48, 65  # of two rules for a normal mean, which agree if the function is smooth


class Answer(NamedTuple):
    """What a question reads off a step, or off each step [S, A, K] of a finite task."""

    cumulant: Any
    discount: Any
    interest: Any


def with_question(task: Any, cumulant: Any = None, discount: Any = None, interest: Any = None) -> Any:
    """The task with another thing to predict: a general value function (Sutton et al., 2011).

    Each argument is a JAX function of `(observation, action, reward, next_observation)` or, where states are
    numbered, an array [S]. On a finite task, a step that ends the episode leads to the number S.

    Args:
        task: Any environment, or a family of them.
        cumulant: What is summed in place of the reward. An array is read at the state entered, and is 0
            if that is terminal.
        discount: A factor from 0 to 1 on the learner's γ. An array is read at the state entered. A 0 ends
            the sum, but not the episode.
        interest: Emphatic TD's i, and a factor in the weights of `value_error`. An array is read at the
            state left.

    >>> from jaxtd import envs, exact
    >>> visits_to_the_middle = with_question(envs.random_walk(), cumulant=[0, 0, 1, 0, 0])
    >>> exact.state_values(visits_to_the_middle).round(9)
    array([1., 2., 2., 2., 1.])
    """
    if not isinstance(task, Env):
        raise InputError(f"with_question needs a task, such as jaxtd.envs.random_walk(), not {task!r}")
    given = dict(zip(Answer._fields, map(UserFunction.of, (cumulant, discount, interest)), strict=True))
    if isinstance(task, TaskFamily):
        family = FamilyWithQuestion(family=task, **given)
        _ = family.example  # A bad question is refused here, not in the first run.
        return family
    changes = {name: _signal(task, name, value) for name, value in given.items() if value is not None}
    question = (question_of(task) or _plain_question(task)).replace(**changes)
    return (task if isinstance(task, FiniteMDP) else Variant.of(task)).evolve(question=question)


class FamilyWithQuestion(TaskFamily):
    """`with_question` of each task of a family."""

    family: TaskFamily
    cumulant: Any
    discount: Any
    interest: Any

    def draw(self, seed: int) -> Env:
        return with_question(self.family.draw(seed), self.cumulant, self.discount, self.interest)


def question_of(env: Env) -> Question | None:
    """The question that `env` asks, if any. Then `env.evolve(question=None)` is the task without it."""
    return env.question if isinstance(env, FiniteMDP | Variant) else None


def asked_of(env: Env) -> list[str]:
    """Which of the cumulant, the discount and the interest are known to differ from their defaults."""
    question = question_of(env)
    if question is None or is_traced(question):
        return []
    plain = _plain_question(env)
    return [name for name in Answer._fields if not are_same(getattr(question, name), getattr(plain, name))]


def ask(env: Env, state: Any, action: Array, outcome: Outcome, rng: Rng) -> Answer | None:
    """What the task's question reads off the step that `env.step(state, action, rng)` made, if it has one."""
    if (question := question_of(env)) is None:
        return None
    seen, next_seen = (env.space.original(env.observe(each)) for each in (state, outcome.state))
    reward, one = jnp.asarray(outcome.reward, float), jnp.ones(())
    slot = env.draw_outcome(state, action, rng)[1] if isinstance(env, FiniteMDP) else None
    step = Experience(seen, action, reward, next_seen, outcome.terminated, slot)
    return Answer(
        reward if question.cumulant is None else question.cumulant.at(step),
        one if question.discount is None else question.discount.at(step),
        one if question.interest is None else question.interest.at(step),
    )


def mean_answers(mdp: FiniteMDP) -> Answer:
    """The mean of what the question reads off each outcome, in shapes that broadcast to [S, A, K]."""
    if mdp.question is None:
        return Answer(mdp.reward, 1.0, 1.0)
    steps = _all_steps(mdp)
    means = {name: getattr(mdp.question, name).table(steps) for name in Answer._fields}
    for name, table in means.items():
        if table is None:
            raise InputError(
                f"the {name} is not a smooth function of this task's noisy reward, so there are no exact "
                "values; use the metric rollout_error"
            )
    return Answer(**means)


def _plain_question(task: Env) -> Question:
    """The return. On numbered states it is written as arrays, so that all such questions share a program."""
    if (states := task.space.num_states) is None:
        return Question()
    return Question(
        cumulant=signals.OnEntering(values=np.zeros(states), at_end=0.0, reward_weight=1.0),
        discount=signals.OnEntering(values=np.ones(states), at_end=1.0),
        interest=signals.OnLeaving(values=np.ones(states)),
    )


def _signal(task: Env, name: str, given: Any) -> Signal:
    if callable(given):
        seen = task.space.original(task.space.blank_observation())
        result = trace(name, lambda *step: jnp.asarray(given(*step)), seen, jnp.int32(0), jnp.zeros(()), seen)
        expect(f"the {name}", result, (), "biuf", "one number")
        if isinstance(task, FiniteMDP):
            return _tabulated(task, name, given)
        return signals.Computed(function=given)
    if (states := task.space.num_states) is None or np.isscalar(given):
        or_array = f", or a number for each of the {states} states" if states else ""
        or_gamma = "; one discount for every step is `gamma`" if name == "discount" else ""
        raise InputError(
            f"{name} must be a function of (observation, action, reward, next_observation)"
            f"{or_array}{or_gamma}"
        )
    values = _in_range(name, tables.numbers(name, given, (states,)))
    if name == "interest":
        return signals.OnLeaving(values=values)
    return signals.OnEntering(values=values, at_end=float(name == "discount"))


def _tabulated(mdp: FiniteMDP, name: str, function: Any) -> Signal:
    """`function` as a table of the outcomes, which has exact values and needs no program of its own."""
    steps, possible = _all_steps(mdp), possible_outcomes(mdp)
    steps = steps._replace(next_observation=np.where(mdp.terminal, len(mdp.start), mdp.successor))
    state, action, reward, following = (
        np.broadcast_to(entry, possible.shape)[possible] for entry in steps[:4]
    )

    def table(noise: Any) -> np.ndarray:
        values = np.zeros(possible.shape)
        with jax.enable_x64(True):
            evaluate = jax.vmap(lambda *step: jnp.asarray(function(*step), float))
            values[possible] = evaluate(state, action, reward + noise, following.astype(np.int32))
        return values

    if mdp.reward_noise is None:
        return signals.ByOutcome(values=_in_range(name, table(0.0)))
    central, is_constant, means = table(0.0), True, []
    for nodes, weights in map(np.polynomial.hermite_e.hermegauss, _NODES):
        means.append(np.zeros(possible.shape))
        for node, weight in zip(nodes, weights / weights.sum(), strict=True):
            values = table(node * mdp.reward_noise[possible])
            means[-1] += weight * _in_range(name, values)
            is_constant &= np.array_equal(values, central)
    if is_constant:
        return signals.ByOutcome(values=central)
    is_smooth = np.allclose(means[0], means[1], rtol=1e-6, atol=1e-9)
    return signals.OfNoisyReward(function=function, means=means[1] if is_smooth else None, end=len(mdp.start))


def _all_steps(mdp: FiniteMDP) -> Experience:
    state, action, slot = np.indices(mdp.reward.shape, np.int32, sparse=True)
    return Experience(state, action, mdp.reward, mdp.successor, mdp.terminal, slot)


def _in_range(name: str, values: np.ndarray) -> np.ndarray:
    low, high, wanted = _RANGES[name]
    tables.require(name, values, (values >= low) & (values <= high), wanted)
    if name == "interest" and values.ndim == 1 and not values.any():
        raise InputError("interest is 0 in every state; give some state an interest above 0")
    return values
