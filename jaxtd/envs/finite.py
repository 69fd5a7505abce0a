"""A finite MDP as tables, which feed both the simulator and the exact solvers."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtd.checks import InputError
from jaxtd.core.compiling import computed_once
from jaxtd.core.indexing import pick
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.envs.base import Env, Outcome
from jaxtd.envs.sampling import draw, thresholds
from jaxtd.envs.signals import Question
from jaxtd.parts import field

LONG_ROW = 16  # outcomes, from which a large task's steps wait for memory unless states share their rows
UNKNOWN_START = (
    "this task starts at random and does not say how, so only its values and optimal policies are known; "
    "give the Gymnasium environment an `initial_state_distrib`"
)


class TerminalRewards(NamedTuple):
    """Terminal states' own rewards. They come a step after the moves into them, so depend on the discount."""

    values: np.ndarray  # [S, A, K]
    gamma: float  # the discount at which the task's `reward` includes them


class FiniteMDP(Env):
    """Padded outcome lists [state, action, outcome] over the non-terminal states, made by `finite_mdp`.

    The tables are NumPy arrays in double precision. A terminal outcome's successor is any valid state.
    """

    probability: Any  # [S, A, K]
    successor: Any  # [S, A, K]
    reward: Any  # [S, A, K]: the mean, where there is noise
    terminal: Any  # [S, A, K]
    start: Any  # [S]; NaN if it is not known
    target_policy: Any  # [S, A]
    behaviour_policy: Any  # [S, A]
    legal_actions: Any = None  # [S, A]
    reward_noise: Any = None  # [S, A, K]: the standard deviation of a normal reward
    terminal_rewards: TerminalRewards | None = None
    labels: Any = None  # [S, ...]: what each state is in the terms of the task
    layout: Space
    gamma: float = field(1.0, static=True)
    time_limit: int | None = None
    question: Question | None = None  # what is predicted, if not the return
    has_presumed_ends: bool = False  # Absorbing states were taken for terminal ones, unasked.
    states_in_use: Any = None  # Where the engine has padded the tables, only the first so many are states.
    endless: bool = False  # Set from the tables.
    samplers: Any = None  # Set from the tables.

    def validate(self) -> None:
        start_states = np.flatnonzero(self.start).astype(np.int32)
        is_alike = (self.probability == self.probability[:1, :1]).all()  # One row then stays in the cache.
        is_long = self.reward.shape[-1] >= LONG_ROW
        # A long row gives its successors as distances, so that the states along a chain have equal rows.
        origin = np.arange(len(self.start))[:, None, None] if is_long else 0
        arrival = (2 * (self.successor - origin) + self.terminal).astype(np.int32)  # one look-up for both
        samplers = {
            "outcome": thresholds(self.probability[0, 0] if is_alike else self.probability),
            "target": thresholds(self.target_policy),
            "behaviour": thresholds(self.behaviour_policy),
            "start": None if np.isnan(self.start).any() else thresholds(self.start[start_states]),
            "start_states": start_states,
            "reward": self.reward.ravel(),  # Flattened in a run, each look-up would work out three indices.
            "arrival": arrival.ravel(),
            "row": self._shared_rows(arrival) if is_long else None,
        }
        vars(self).update(samplers=samplers, endless=not np.any(self.terminal & (self.probability > 0)))

    def _shared_rows(self, arrival: np.ndarray) -> np.ndarray:
        """For each state, the first of the neighbouring states whose outcomes are the same as its own."""
        tables = arrival, self.probability, self.reward, self.reward_noise
        changes = [(table[1:] != table[:-1]).any(axis=(1, 2)) for table in tables if table is not None]
        firsts = np.arange(len(arrival), dtype=np.int32) * np.r_[True, np.any(changes, axis=0)]
        return np.maximum.accumulate(firsts)

    def __repr__(self) -> str:
        counts = {"state": self.layout.num_states, "action": self.layout.num_actions}
        facts = [f"1 {noun}" if count == 1 else f"{count:,} {noun}s" for noun, count in counts.items()]
        facts.append(f"γ = {self.gamma:g}")
        if self.time_limit:
            facts.append(f"time limit {self.time_limit:,}")
        if self.endless:
            facts.append("continuing")
        if self.question is not None:
            facts.append("with a question")
        return f"<{type(self).__name__}: {', '.join(facts)}>"

    @property
    def space(self) -> Space:
        return self.layout

    def reset(self, rng: Rng) -> Array:
        if self.samplers["start"] is None:
            raise InputError(UNKNOWN_START)
        return pick(self.samplers["start_states"], draw(self.samplers["start"], (), rng.words[0]))

    def step(self, state: Array, action: Array, rng: Rng) -> Outcome:
        _, actions, outcomes = self.reward.shape
        origin = 0 if self.samplers["row"] is None else state
        row, outcome = self.draw_outcome(state, action, rng)
        index = (row * actions + action) * outcomes + outcome
        index = computed_once(index) if outcomes > 1 else index
        arrival, reward = pick(self.samplers["arrival"], index), pick(self.samplers["reward"], index)
        if self.reward_noise is not None:
            centred = 2 * rng.uniform(1) - (1 - 2.0**-24)  # symmetric, and never ±1
            reward += pick(self.reward_noise.ravel(), index) * 2**0.5 * lax.erf_inv(centred.astype(float))
        return Outcome(origin + (arrival >> 1), reward, arrival & 1 == 1)

    def draw_outcome(self, state: Array, action: Array, rng: Rng) -> tuple[Array, Array]:
        """The state whose row `step` reads, and which of the action's outcomes it draws there."""
        bounds = self.samplers["outcome"]
        row = state if self.samplers["row"] is None else pick(self.samplers["row"], state)
        return row, draw(bounds, (row, action) if bounds.ndim > 1 else (), rng.words[0])

    def at_gamma(self, gamma: Any) -> Self:
        """The task for exact answers under `gamma`, which decides what terminal states' rewards are worth."""
        if (late := self.terminal_rewards) is None:
            return self
        return self.evolve(reward=self.reward + (gamma - late.gamma) * late.values, terminal_rewards=None)

    def reward_at_gamma(self, gamma: Any, state: Array, action: Array, reward: Array, rng: Rng) -> Array:
        """The `reward` of a step, as `at_gamma` would have it."""
        if (late := self.terminal_rewards) is None:
            return reward
        _, outcome = self.draw_outcome(state, action, rng)
        return reward + (gamma - late.gamma) * pick(late.values, state, action, outcome)

    def legal(self, state: Array) -> Array | None:
        return None if self.legal_actions is None else pick(self.legal_actions, state)

    def policy(self, state: Array, behaviour: bool = False) -> Array:
        return pick(self.behaviour_policy if behaviour else self.target_policy, state)

    def follow(self, state: Array, rng: Rng, behaviour: bool = False) -> Array:
        bounds = self.samplers["behaviour" if behaviour else "target"]
        return draw(bounds, (jnp.asarray(state),), rng.words[0])

    @property
    def default_gamma(self) -> float:
        return self.gamma

    @property
    def default_time_limit(self) -> int | None:
        return self.time_limit

    @property
    def continuing(self) -> bool:
        return self.endless


def possible_outcomes(mdp: FiniteMDP) -> np.ndarray:
    """The mask [S, A, K] of the outcomes that a legal action can have."""
    possible = mdp.probability > 0
    return possible if mdp.legal_actions is None else possible & mdp.legal_actions[..., None]
