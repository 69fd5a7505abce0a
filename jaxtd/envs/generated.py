"""Tasks drawn at random. A number as `seed` picks one for all runs, and "run" gives each run its own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.checks import check_choice, check_integer, check_number, check_seed
from jaxtd.core.indexing import pick
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.base import Env, Outcome
from jaxtd.envs.family import seeded
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.tables import check_size, unit_rows
from jaxtd.parts import number

MAX_DISTINCT_SUCCESSORS = 1000


@seeded
def random_mdp(
    states: int = 100,
    actions: int = 4,
    branching: int = 3,
    termination: float = 0.05,
    gamma: float = 0.9,
    seed: int = 0,
) -> FiniteMDP:
    """Each action has `branching` random outcomes with random rewards, or ends with chance `termination`.

    One outcome is always the next state round a ring, so every policy can reach every state.
    """
    states, actions = check_integer("states", states, 1), check_integer("actions", actions, 1)
    branching = check_integer("branching", branching, 1)
    termination = check_number("termination", termination, 0, 1)
    check_size(states, actions, branching + 1)
    generator = _generator(seed)
    shape = states, actions, branching + 1
    onward = generator.dirichlet(np.ones(branching), shape[:2]) * (1 - termination)
    successor = generator.randint(states, size=shape)
    successor[..., 0] = (np.arange(states)[:, None] + 1) % states
    return finite_mdp(
        np.dstack([onward, np.full(shape[:2], termination)]),
        generator.normal(size=shape),
        successor=successor,
        terminal=np.broadcast_to(np.arange(branching + 1) == branching, shape),
        start=np.full(states, 1 / states),
        gamma=gamma,
    )


@seeded
def random_mrp(states: int = 10, branching: int = 3, gamma: float = 0.9, seed: int = 0) -> FiniteMDP:
    """A continuing Markov reward process: `random_mdp` with one action and no end."""
    return random_mdp(states, actions=1, branching=branching, termination=0.0, gamma=gamma, seed=seed)


@seeded
def noisy_mrp(
    states: int = 10,
    branching: int = 3,
    noise: float = 0.1,
    features: str = "tabular",
    gamma: float = 0.99,
    seed: int = 0,
) -> FiniteMDP:
    """A continuing chain with `branching` distinct successors a state, and normal `noise` on its rewards.

    `features` is "tabular", "binary" (the code of the state's number from 1) or "normal" (five random
    numbers), the last two scaled to unit length. A seed has the same chain under all three.
    """
    states, noise = check_integer("states", states, 1), check_number("noise", noise, 0)
    branching = check_integer("branching", branching, 1, min(states, MAX_DISTINCT_SUCCESSORS))
    check_size(states, 1, branching)
    generator, shape = _generator(seed), (states, 1, branching)
    successor = np.zeros(shape, int)
    for taken, last in enumerate(range(states - branching, states)):  # Floyd's sampling without replacement
        drawn = generator.randint(last + 1, size=shape[:2])
        repeated = (successor[..., :taken] == drawn[..., None]).any(axis=-1)
        successor[..., taken] = np.where(repeated, last, drawn)
    cuts = np.sort(generator.uniform(size=(states, 1, branching - 1)))
    reward = generator.normal(size=shape)
    vectors = None
    if check_choice("features", features, ["tabular", "binary", "normal"]) == "binary":
        vectors = unit_rows(np.arange(1, states + 1)[:, None] >> np.arange(states.bit_length())[::-1] & 1)
    elif features == "normal":
        vectors = unit_rows(generator.normal(size=(states, 5)))
    return finite_mdp(
        np.diff(cuts, prepend=0, append=1),
        reward,
        successor=successor,
        terminal_states=[],
        gamma=gamma,
        reward_noise=np.full(shape, noise) if noise else None,
        features=vectors,
    )


@seeded
def contextual_bandit(
    contexts: int = 4, actions: int = 3, noise: float = 1.0, drift: float = 0.0, seed: int = 0
) -> Env:
    """One-step episodes in a random context, with normal `noise` around means that may `drift`."""
    contexts, actions = check_integer("contexts", contexts, 1), check_integer("actions", actions, 1)
    noise, drift = check_number("noise", noise, 0), check_number("drift", drift, 0)
    check_size(contexts, actions, 1)
    means = _generator(seed).normal(size=(contexts, actions))
    if drift:
        return DriftingBandit(means=means, noise=noise, drift=drift)
    ones = np.ones((contexts, actions, 1))
    return finite_mdp(
        ones,
        means,
        successor=0 * ones,
        terminal=ones,
        start=np.full(contexts, 1 / contexts),
        reward_noise=noise * ones if noise else None,
    )


class BanditState(NamedTuple):
    context: Array
    means: Array  # [contexts, actions]: the true action values at this moment


class DriftingBandit(Env):
    """A contextual bandit whose means each take a normal step of size `drift` after every action."""

    means: Any  # [contexts, actions] at the start of a run
    noise: float = number(1.0, low=0)
    drift: float = number(0.01, low=0)

    @property
    def space(self) -> Space:
        contexts, actions = self.means.shape
        return Space(num_actions=actions, num_states=contexts)

    def reset(self, rng: Rng) -> BanditState:
        return BanditState(self._context(rng), jnp.asarray(self.means, float))

    def restart(self, state: BanditState, rng: Rng) -> BanditState:
        return state._replace(context=self._context(rng))

    def step(self, state: BanditState, action: Array, rng: Rng) -> Outcome:
        normal = jax.random.normal(rng.key, (1 + state.means.size,))
        reward = pick(state.means, state.context, action) + self.noise * normal[0]
        means = state.means + self.drift * normal[1:].reshape(state.means.shape)
        return Outcome(state._replace(means=means), reward, terminated=True)

    def observe(self, state: BanditState) -> Array:
        return state.context

    def _context(self, rng: Rng) -> Array:
        return jax.random.randint(rng.key, (), 0, len(self.means), jnp.int32)


def _generator(seed: int) -> np.random.RandomState:
    """NumPy promises that this generator's streams never change, so neither does a task."""
    return np.random.RandomState(check_seed(seed))
