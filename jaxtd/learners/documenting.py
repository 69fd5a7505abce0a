"""What the named learners' parameters mean, written once and added to each one's docstring."""

import dataclasses
import inspect
from typing import TypeVar

Kind = TypeVar("Kind", bound=type)

_MEANINGS = {
    "gamma": "The discount γ. By default it is the task's.",
    "alpha": "The step size α: a number or a schedule.",
    "initial_value": "Every value at the start.",
    "values": "How values are represented: a table, tiles, features or a network.",
    "optimizer": "An update rule or optax optimizer, in place of the plain step.",
    "split_alpha": "Divide α by the number of tilings. With a trace, that is the default if α is left out.",
    "scale_observations": "Standardise observations by their running mean and variance.",
    "scale_rewards": "Divide rewards by the running spread of their discounted sum.",
    "epsilon": "The chance ε of a random action: a number or a schedule.",
    "policy": "How actions are chosen, in place of ε-greedily.",
    "target_epsilon": "The ε of the policy that is learned about, if that is not the one that acts.",
    "n": "The rewards that a return sums before it bootstraps.",
    "lam": "λ, from 0 for one-step returns to 1 for whole ones.",
    "trace": 'A visit is added to the trace if "accumulating", and overwrites it if "replacing".',
    "update": 'With "summed", an episode\'s increments come from its first weights, and apply at its end.',
    "visit": 'Update "every" visit in an episode, or only the "first" to each state or pair.',
    "correction": 'c: min(1, π/b) for "retrace", π for "tree_backup", π/b for "importance" or 1 for "none".',
    "eta": "η, the second step size as a multiple of α.",
    "beta": "β, the pull of the second weights toward zero.",
    "ridge": "The pull of the weights toward their start, which also makes the matrix invertible.",
    "backup": "How the next state is valued.",
    "credit": "Which earlier visits an error reaches.",
}


def documented(cls: Kind) -> Kind:
    """The learner, with a line for each parameter that its docstring does not explain itself."""
    text, _, own = inspect.cleandoc(cls.__doc__ or "").partition("\n\nArgs:")
    names = [spec.name for spec in dataclasses.fields(cls) if f"\n    {spec.name}:" not in own]
    cls.__doc__ = f"{text}\n\nArgs:{own}" + "".join(f"\n    {name}: {_MEANINGS[name]}" for name in names)
    return cls
