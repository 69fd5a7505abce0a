"""Policy iteration that needs few solves, however far the rewards are.

On its own, policy iteration may carry news of a reward only one step further with each solve. So it
starts from the shortest ways to the best end, and between solves passes each improvement back along the
states that it changes.
"""

from typing import NamedTuple, Protocol

import numpy as np

from jaxtd.checks import InputError
from jaxtd.envs.finite import FiniteMDP, possible_outcomes
from jaxtd.envs.graphs import steps_from
from jaxtd.envs.tables import uniform_over
from jaxtd.exact.chains import Chain, legal_mask, policy_chain
from jaxtd.exact.solvers import NEGLIGIBLE, totals

_IMPROVEMENT = 1e-12  # A smaller share of an action value's magnitude is taken for rounding.
_SWEEPS_A_SOLVE = 64  # the backups between two solves, in passes over all states
_IDLE_COST = 8  # Backups that change no action count this many times, since a solve does their work better.


class Optimum(NamedTuple):
    """Optimal values, and the size of the terms that they sum, to which their rounding is proportional."""

    values: np.ndarray  # [S]
    magnitudes: np.ndarray  # [S, A]: the action values if all rewards were positive


class Backups(Protocol):
    """What `optimise` needs of a model, for an agent that explores with probability `epsilon`."""

    gamma: float
    epsilon: float
    legal: np.ndarray  # [S, A], as are the next three
    uniform: np.ndarray
    reward: np.ndarray
    absolute_reward: np.ndarray

    def later(self, values: np.ndarray, states: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        """The discounted mean [states, A] of `values` after each action."""

    def chain(self, policy: np.ndarray) -> Chain:
        """The undiscounted chain of `policy` [S, A]."""

    def first_actions(self) -> np.ndarray:
        """The actions [S] of a policy that ends if any does."""

    def state_values(
        self, q: np.ndarray, chosen: np.ndarray, states: np.ndarray | slice = np.s_[:]
    ) -> np.ndarray:
        """The values of `states` whose action values are `q`, and whose greedy action is worth `chosen`."""
        if not self.epsilon:
            return chosen
        return (1 - self.epsilon) * chosen + self.epsilon * np.einsum("sa,sa->s", self.uniform[states], q)


class Model(Backups):
    """A task's backups."""

    def __init__(self, mdp: FiniteMDP, gamma: float, epsilon: float) -> None:
        self.mdp, self.gamma, self.epsilon, self.legal = mdp, gamma, epsilon, legal_mask(mdp)
        self.uniform = uniform_over(self.legal)
        chance = mdp.probability / mdp.probability.sum(axis=-1, keepdims=True)
        self.reward = np.einsum("sak,sak->sa", chance, mdp.reward)
        self.absolute_reward = np.einsum("sak,sak->sa", chance, np.abs(mdp.reward))
        self.onward = gamma * chance * ~mdp.terminal

    def later(self, values: np.ndarray, states: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        return np.einsum("sak,sak->sa", self.onward[states], values[self.mdp.successor[states]])

    def chain(self, policy: np.ndarray) -> Chain:
        return policy_chain(self.mdp, policy)

    def first_actions(self) -> np.ndarray:
        return shortest_ways(self.mdp)[0].argmax(axis=1)


def optimise_within(model: Model, steps: int) -> np.ndarray:
    """The best values [S] of the next `steps` steps, by backward induction."""
    values = np.zeros(len(model.legal))
    for _ in range(steps):
        q = model.reward + model.later(values)
        earlier, values = values, model.state_values(q, np.where(model.legal, q, -np.inf).max(axis=1))
        if np.array_equal(values, earlier):
            break
    return values


def optimise(model: Backups) -> Optimum:
    """The values of the best policy; at γ = 1, of the best that ends."""
    predecessors = _Predecessors(model.chain(model.uniform))
    # This policy ends if any does, and strict improvements keep that unless a loop pays forever.
    actions, problem = model.first_actions(), "no policy ends an episode"
    while True:
        policy = model.epsilon * model.uniform
        policy[np.arange(len(actions)), actions] += 1 - model.epsilon
        chain = model.chain(policy)
        if model.gamma == 1 and (traps := chain.traps()).size:
            raise InputError(
                f"{problem} from state {traps[0]}, so there are no optimal values at gamma = 1; "
                "use a gamma below 1"
            )
        paid = np.column_stack(
            [np.sum(policy * table, axis=1) for table in (model.reward, model.absolute_reward)]
        )
        values, magnitudes = totals(chain.discounted(model.gamma), paid).T.copy()
        optimum = Optimum(values, model.absolute_reward + model.later(magnitudes))
        improved = _improve(model, predecessors, optimum, actions)
        if np.array_equal(improved, actions):
            return optimum
        actions, problem = improved, "a policy can collect rewards forever"


def shortest_ways(mdp: FiniteMDP) -> tuple[np.ndarray, np.ndarray]:
    """The actions [S, A] that head for the best-paying end, or else for any, and the steps [S] to the best.

    In a task without ends they head for the highest reward.
    """
    legal, size = legal_mask(mdp), len(mdp.start)
    possible = possible_outcomes(mdp)
    ends, moves = possible & mdp.terminal, possible & ~mdp.terminal
    goals = ends if ends.any() else possible
    best = goals & (mdp.reward == mdp.reward[goals].max())
    edges = mdp.successor[moves], np.nonzero(moves)[0]
    to_best = steps = steps_from(best.any(axis=(1, 2)), *edges)
    if (cut_off := np.isinf(to_best)).any():
        to_any = steps_from(np.asarray(goals.any(axis=(1, 2))), *edges)
        steps = np.where(cut_off, size + np.minimum(to_any, size), to_best)
    change = np.where(mdp.terminal, 1, steps[mdp.successor] - steps[:, None, None])
    change[best | ends & cut_off[:, None, None]] = -1
    nearer = (possible & (change < 0)).any(axis=-1)
    allowed = np.where(nearer.any(axis=1, keepdims=True), nearer, legal)
    drift = np.where(allowed, np.einsum("sak,sak->sa", mdp.probability, change), np.inf)
    return drift == drift.min(axis=1, keepdims=True), to_best


class _Predecessors:
    """The states from which some action leads to given ones."""

    def __init__(self, moves: Chain) -> None:
        self.size = moves.size
        self.states = moves.source[np.argsort(moves.target, kind="stable")]
        self.counts = np.bincount(moves.target, minlength=self.size)
        self.ends = self.counts.cumsum()

    def of(self, states: np.ndarray) -> np.ndarray:
        counts = self.counts[states]
        found = self.states[np.repeat(self.ends[states] - counts.cumsum(), counts) + np.arange(counts.sum())]
        is_many = 16 * len(found) > self.size
        return np.flatnonzero(np.bincount(found)) if is_many else np.unique(found)


def _improve(model: Backups, predecessors: _Predecessors, start: Optimum, actions: np.ndarray) -> np.ndarray:
    """Better `actions` [S] than those that earn `start`, by value iteration where values have risen."""
    values, actions = start.values.copy(), actions.copy()
    states, budget = np.arange(len(values)), _SWEEPS_A_SOLVE * len(values)
    while states.size and budget > 0:
        rows, held = np.arange(len(states)), actions[states]
        q = model.reward[states] + model.later(values, states)
        rounding = _IMPROVEMENT * (start.magnitudes[states] + np.abs(q)) + NEGLIGIBLE
        at_least = np.where(model.legal[states], q - rounding, -np.inf)
        rival = at_least.argmax(axis=1)
        switches = at_least[rows, rival] > q[rows, held] + rounding[rows, held]
        actions[states] = held = np.where(switches, rival, held)
        backed_up = model.state_values(q, q[rows, held], states)
        rises = switches | (backed_up > values[states] + rounding[rows, held])
        values[states[rises]] = backed_up[rises]
        budget -= len(states) * (1 if switches.any() else _IDLE_COST)
        states = predecessors.of(states[rises])
    return actions
