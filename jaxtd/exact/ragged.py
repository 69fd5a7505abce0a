"""Optimal values where pairs differ too much in their numbers of outcomes for a task's padded tables."""

import numpy as np
from scipy import sparse

from jaxtd.checks import InputError
from jaxtd.envs.tables import uniform_over
from jaxtd.exact.chains import Chain
from jaxtd.exact.iteration import Backups

MOST_ENTRIES = 30_000_000  # in a table of the states by the most actions of one


class RaggedModel(Backups):
    """The backups of P pairs of a state and an action. Each state's pairs fill its row from the left.

    Args:
        state: Each pair's state [P], in ascending order, of `states`. One without a pair ends at once.
        rewards: Each pair's mean reward [P].
        moves: The edges from pairs to states, and each pair's chance of ending.
        allowed: The mask [P] of the pairs that a policy may take.
        first: The pairs of a policy that ends if any does.
    """

    def __init__(
        self,
        state: np.ndarray,
        states: int,
        rewards: np.ndarray,
        moves: Chain,
        allowed: np.ndarray,
        first: np.ndarray,
        gamma: float,
    ) -> None:
        column = np.arange(len(state)) - np.searchsorted(state, state)
        if states * (width := column.max() + 1) > MOST_ENTRIES:
            raise InputError(f"{states:,} states by {width:,} actions are over the limit of {MOST_ENTRIES:,}")
        self.pair = np.full((states, width), len(state))  # The padding is one more pair, which ends unpaid.
        self.pair[state, column] = np.arange(len(state))
        self.state, self.column, self.moves = state, column, moves
        self.onward = sparse.csr_array((moves.weight, (moves.source, moves.target)), (len(state) + 1, states))
        self.reward, self.ending = np.append(rewards, 0)[self.pair], np.append(moves.ending, 1)[self.pair]
        self.start = np.zeros(states, int)
        self.start[state[first]] = column[first]
        self.legal = np.append(allowed, False)[self.pair]
        self.legal[np.arange(states), self.start] = True
        self.gamma, self.epsilon = gamma, 0.0
        self.absolute_reward, self.uniform = abs(self.reward), uniform_over(self.legal)

    def later(self, values: np.ndarray, states: np.ndarray | slice = np.s_[:]) -> np.ndarray:
        pairs = self.pair[states]
        return self.gamma * (self.onward[pairs.ravel()] @ values).reshape(pairs.shape)

    def chain(self, policy: np.ndarray) -> Chain:
        pair, target, weight, _ = self.moves
        chance = weight * policy[self.state, self.column][pair]
        taken = chance > 0
        return Chain(
            self.state[pair[taken]], target[taken], chance[taken], (policy * self.ending).sum(axis=1)
        )

    def first_actions(self) -> np.ndarray:
        return self.start

    def pair_values(self, values: np.ndarray) -> np.ndarray:
        """Each pair's value [P], from the next states' `values`."""
        return (self.reward + self.later(values))[self.state, self.column]
