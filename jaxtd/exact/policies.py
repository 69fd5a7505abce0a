"""A task with another target policy or behaviour."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxtd.checks import InputError, check_choice, check_number
from jaxtd.core.indexing import pick
from jaxtd.core.probing import describe, trace
from jaxtd.envs import tables
from jaxtd.envs.base import Env
from jaxtd.envs.check import check_policies
from jaxtd.envs.family import TaskFamily
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.signals import UserFunction
from jaxtd.envs.variants import GivenPolicy, Variant
from jaxtd.exact.chains import legal_mask
from jaxtd.exact.control import exploring, optimal_policy

_NAMES = "uniform", "optimal"


def with_policy(mdp: Any, policy: Any = None, behaviour: Any = None, policy_epsilon: float = 0.0) -> Any:
    """The task with another target `policy`, or another `behaviour` for off-policy learners to follow.

    Args:
        mdp: Any environment. A family of tasks gives a family, in which each has its own optimal policy.
        policy: "uniform", or a JAX function from an observation to probabilities [A] or to an action.
            Numbered states also take probabilities [S, A] or actions [S], and a finite task "optimal".
        behaviour: The same. It must try every action that `policy` takes.
        policy_epsilon: The share of the target policy's steps that are uniformly random instead.
    """
    policy, behaviour = UserFunction.of(policy), UserFunction.of(behaviour)
    epsilon = check_number("policy_epsilon", policy_epsilon, 0, 1)
    if isinstance(mdp, TaskFamily):
        family = FamilyWithPolicy(family=mdp, policy=policy, behaviour=behaviour, policy_epsilon=epsilon)
        _ = family.example  # A bad policy is refused here, not in the first run.
        return family
    if isinstance(mdp, Env) and not isinstance(mdp, FiniteMDP):
        return _variant(Variant.of(mdp), policy, behaviour, epsilon)
    legal = legal_mask(mdp)
    target = mdp.target_policy if policy is None else _table(mdp, "policy", policy)
    followed = mdp.behaviour_policy if behaviour is None else _table(mdp, "behaviour", behaviour)
    target = exploring(target, legal, epsilon)
    tables.check_coverage(target, followed)
    return mdp.replace(target_policy=target, behaviour_policy=followed)


class FamilyWithPolicy(TaskFamily):
    """`with_policy` of each task of a family."""

    family: TaskFamily
    policy: Any
    behaviour: Any
    policy_epsilon: float

    def draw(self, seed: int) -> Env:
        return with_policy(self.family.draw(seed), self.policy, self.behaviour, self.policy_epsilon)


def _table(mdp: FiniteMDP, name: str, given: Any) -> np.ndarray:
    legal = legal_mask(mdp)
    if isinstance(given, str):
        is_optimal = check_choice(name, given, _NAMES) == "optimal"
        return optimal_policy(mdp) if is_optimal else tables.uniform_over(legal)
    if callable(given):
        _check_function(mdp, name, given)
        with jax.enable_x64(True):
            states = np.arange(len(legal), dtype=np.int32)
            given = np.asarray(jax.vmap(lambda state: jnp.asarray(given(state)))(states))
    return tables.policy_table(name, given, legal)


def _variant(env: Variant, policy: Any, behaviour: Any, epsilon: float) -> Variant:
    target = env.target if policy is None else _given(env, "policy", policy)
    if epsilon:
        target = target or GivenPolicy()
        target = target.replace(epsilon=target.epsilon + epsilon * (1 - target.epsilon))
    followed = env.behaviour if behaviour is None else _given(env, "behaviour", behaviour)
    env = env.replace(target=target, behaviour=followed)
    check_policies(env)
    return env


def _given(env: Env, name: str, given: Any) -> GivenPolicy:
    space = env.space
    if callable(given):
        _check_function(env, name, given)
        return GivenPolicy(function=given)
    if isinstance(given, str) and check_choice(name, given, _NAMES) == "uniform":
        return GivenPolicy(epsilon=1.0)
    if isinstance(given, str) or space.num_states is None:
        raise InputError(
            f'{name} needs a finite task unless it is "uniform" or a function from an observation to the '
            "actions' probabilities"
        )
    table = tables.policy_table(name, given, np.ones((space.num_states, space.num_actions), bool))
    return GivenPolicy(function=UserFunction(function=pick, arguments=(table,)))


def _check_function(env: Env, name: str, function: Any) -> None:
    space = env.space
    result = trace(name, lambda seen: jnp.asarray(function(seen)), space.original(space.blank_observation()))
    if result.shape != (space.num_actions,) and (result.shape or result.dtype.kind not in "biu"):
        raise InputError(
            f"{name} must return {space.num_actions} probabilities or an action's number, "
            f"not {describe(result)}"
        )
