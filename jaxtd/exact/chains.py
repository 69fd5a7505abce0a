"""The Markov chain that a policy makes of a finite MDP, and what can reach what in it.

A trap is a recurrent class: a set of states that all lead to each other, is never left and never ends.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from jaxtd.checks import LARGEST_INT32, InputError, check_integer, check_number
from jaxtd.envs.family import TaskFamily, refuse_family
from jaxtd.envs.finite import UNKNOWN_START, FiniteMDP
from jaxtd.envs.graphs import steps_from
from jaxtd.envs.tables import policy_table


class Chain(NamedTuple):
    """Transitions between non-terminal states as a list of edges, and each state's chance of ending.

    `ending` is kept apart because one minus the sum of the edges would lose a small chance to rounding.
    """

    source: np.ndarray  # [E]
    target: np.ndarray  # [E]
    weight: np.ndarray  # [E]
    ending: np.ndarray  # [S]

    @property
    def size(self) -> int:
        return len(self.ending)

    def discounted(self, gamma: float) -> "Chain":
        """The chain that also ends with probability 1 − γ at each step."""
        return self._replace(weight=gamma * self.weight, ending=(1 - gamma) + gamma * self.ending)

    def ending_at(self, states: np.ndarray) -> "Chain":
        """The chain that ends on leaving any of `states`."""
        stops = np.zeros(self.size, bool)
        stops[states] = True
        kept = ~stops[self.source]
        return Chain(
            self.source[kept], self.target[kept], self.weight[kept], np.where(stops, 1.0, self.ending)
        )

    def within(self, closed: np.ndarray) -> "Chain":
        """The chain on the states of a mask that no edge leaves, renumbered in order."""
        number, kept = np.cumsum(closed) - 1, closed[self.source]
        return Chain(
            number[self.source[kept]], number[self.target[kept]], self.weight[kept], self.ending[closed]
        )

    def reversed(self) -> "Chain":
        """The same edges, pointing the other way."""
        return self._replace(source=self.target, target=self.source)

    def expect(self, values: np.ndarray) -> np.ndarray:
        """P·values for values [S] or [S, F]."""
        if values.ndim == 2:
            return np.column_stack([self.expect(column) for column in values.T])
        return np.bincount(self.source, self.weight * values[self.target], self.size).astype(float)

    def matrix(self) -> Any:
        """P as a `scipy.sparse.csr_array`."""
        from scipy import sparse

        return sparse.csr_array((self.weight, (self.source, self.target)), shape=(self.size, self.size))

    def dense(self) -> np.ndarray:
        """P as an array [S, S]."""
        flat = np.bincount(self.source * self.size + self.target, self.weight, self.size**2)
        return flat.astype(float).reshape(self.size, self.size)

    def reached(self, roots: np.ndarray) -> np.ndarray:
        """The mask of the states that can be reached from those of the mask `roots`."""
        return np.isfinite(steps_from(roots, self.source, self.target))

    def search(self, roots: Iterable[int]) -> np.ndarray:
        """For each state, the first of `roots` from which it can be reached, or −1."""
        order = np.argsort(self.source, kind="stable")
        bounds = np.searchsorted(self.source[order], np.arange(self.size + 1)).tolist()
        targets, found = self.target[order], [-1] * self.size
        for root in roots:
            pending = [root]
            while pending:
                if found[state := pending.pop()] < 0:
                    found[state] = root
                    pending += targets[bounds[state] : bounds[state + 1]].tolist()
        return np.array(found)

    def traps(self) -> np.ndarray:
        """One state from each trap."""
        backward = self.reversed()
        stuck = np.flatnonzero(~backward.reached(self.ending > 0))
        if not stuck.size:
            return stuck
        # Each trap holds one root of this search, and every other root leads to a later one.
        roots = stuck[backward.search(stuck)[stuck] == stuck]
        return roots[backward.search(roots[::-1])[roots] == roots]


def policy_chain(mdp: FiniteMDP, policy: np.ndarray, discount: np.ndarray | None = None) -> Chain:
    """The chain of `policy` [S, A], undiscounted unless each outcome has a `discount` [S, A, K]."""
    chance = policy[..., None] * mdp.probability
    ending = np.sum(chance, axis=(1, 2), where=mdp.terminal)
    if discount is not None:
        ending += np.sum(chance * (1 - discount), axis=(1, 2), where=~mdp.terminal)
        chance *= discount
    edges = (chance > 0) & ~mdp.terminal
    return Chain(np.nonzero(edges)[0], mdp.successor[edges].astype(np.intp), chance[edges], ending)


def expected_reward(mdp: FiniteMDP, policy: np.ndarray) -> np.ndarray:
    """The mean reward [S] of a step under `policy`."""
    return np.einsum("sa,sak,sak->s", policy, mdp.probability, mdp.reward)


def legal_mask(mdp: FiniteMDP) -> np.ndarray:
    """The actions [S, A] that are allowed."""
    legal = check_finite(mdp).legal_actions
    return np.ones(mdp.target_policy.shape, bool) if legal is None else legal


def known_start(mdp: FiniteMDP) -> np.ndarray:
    """The start distribution [S], for an answer that depends on it."""
    if np.isnan(mdp.start).any():
        raise InputError(UNKNOWN_START)
    return mdp.start


def check_finite(mdp: Any) -> FiniteMDP:
    """Return `mdp` if it has tables."""
    if isinstance(mdp, TaskFamily):
        refuse_family()
    if isinstance(mdp, str):
        raise InputError(f"pass the task itself, such as jaxtd.envs.random_walk(), and not the name {mdp!r}")
    if not isinstance(mdp, FiniteMDP):
        raise InputError(
            f"{type(mdp).__name__} has no tables to solve or to hold a policy; use a finite task"
        )
    return mdp


def resolve_gamma(mdp: FiniteMDP, gamma: float | None) -> float:
    """`gamma`, or the task's own for `None`."""
    check_finite(mdp)
    return mdp.gamma if gamma is None else check_number("gamma", gamma, 0, 1)


def resolve_limit(time_limit: int | None) -> int | None:
    """`time_limit`, checked. The largest stands for none, as in a run."""
    if time_limit is None or (time_limit := check_integer("time_limit", time_limit, 1)) == LARGEST_INT32:
        return None
    return time_limit


def resolve_policy(mdp: FiniteMDP, policy: Any) -> np.ndarray:
    """`policy` as checked probabilities [S, A], or the task's target policy for `None`."""
    legal = legal_mask(mdp)
    if isinstance(policy, str):
        raise InputError(
            f"policy must be probabilities or actions, not {policy!r}; exact.with_policy takes a name, "
            "and exact.optimal_policy gives the optimal probabilities"
        )
    return mdp.target_policy if policy is None else policy_table("policy", policy, legal)
