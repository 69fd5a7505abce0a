"""Least-squares TD, which solves for the weights instead of stepping toward them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates.sums import DoubleWord, compensated_sum
from jaxtd.kernels import accumulating_trace, inner_product
from jaxtd.kernels.backups import weighted
from jaxtd.learners.base import Learner
from jaxtd.learners.documenting import documented
from jaxtd.learners.transition import Transition, cumulant_of, discount_of, required
from jaxtd.parts import number
from jaxtd.values import Representation, values_field

MAX_LSTD_FEATURES = 4096


class Solution(NamedTuple):
    """LSTD's weights, and the inverse of the matrix A in A w = b."""

    representation: Representation
    context: Any
    weights: Array
    remainder: Array  # what rounding has lost of the weights
    # Its entries range from 1 / ridge, where features are redundant, to 1 / steps: too far for one float32.
    inverse: DoubleWord
    trace: Array
    discount: Array  # the last step's


@documented
class LSTD(Learner[Solution]):
    """LSTD(λ): the TD fixed point of all the data so far, on or off policy, kept by rank-one updates.

    z ← ρ (γλ z + x), and w solves (ridge · I + Σ z (x − γ x′)ᵀ) w = ridge · w₀ + Σ z R. w₀ is 0
    unless the task prescribes starting weights.

    Boyan (2002), Technical update: least-squares temporal difference learning.
    """

    lam: float = number(0.0, 0, 1)
    ridge: float = number(0.01, low=1e-6)
    values: Representation = values_field("natural")

    off_policy = True

    def check(self, space: Space) -> None:
        representation = self.values.resolve(space)
        representation.check(space, (), 0.0)
        if not representation.linear:
            raise InputError("LSTD is defined for linear values only; use features, not a network")
        if self.per_action:
            raise InputError("LSTD is defined for state values only; leave per_action false")

    def init(self, space: Space, rng: Rng) -> Solution:
        representation, rng = self.values.resolve(space), Rng.of(rng)
        context = representation.prepare(space, rng.fold_in(0))
        weights = representation.init(context, (), 0.0, rng.fold_in(1))
        if len(weights) > MAX_LSTD_FEATURES:
            raise InputError(f"LSTD holds a square matrix, and takes at most {MAX_LSTD_FEATURES:,} features")
        inverse = DoubleWord.of(jnp.eye(len(weights)) / self.ridge)
        return Solution(representation, context, weights, 0 * weights, inverse, 0 * weights, jnp.zeros(()))

    def discount(self, t: Transition) -> Array:
        """γ times any question's discount, or 0 if the next state is terminal."""
        return discount_of(t, self.gamma)

    def learn(self, state: Solution, t: Transition, rng: Rng) -> Solution:
        x, next_x = self.features(state, t.observation), self.features(state, t.next_observation)
        discount = self.discount(t)
        difference = x - weighted(discount, next_x)
        trace = accumulating_trace(state.trace, x, state.discount * self.lam) * required(t, "ratio")
        # Sherman and Morrison: A⁻¹ ← A⁻¹ − A⁻¹z dᵀA⁻¹ / (1 + dᵀA⁻¹z)
        z, d = DoubleWord.of(trace), DoubleWord.of(difference)
        column = state.inverse.times(z.expanded(0)).sum(axis=1)
        row = state.inverse.times(d.expanded(1)).sum(axis=0)
        gain = column.times(d.times(column).sum(axis=0).plus(DoubleWord.of(jnp.ones(()))).reciprocal())
        inverse = state.inverse.minus(gain.expanded(1).times(row.expanded(0)))
        error = cumulant_of(t) - inner_product(difference, state.weights)
        weights, remainder = compensated_sum(state.weights, state.remainder, gain.high * error)
        return state._replace(
            weights=weights, remainder=remainder, inverse=inverse, trace=trace, discount=discount
        )

    def end_episode(self, state: Solution) -> Solution:
        return state._replace(trace=jnp.zeros_like(state.trace))

    def predict(self, state: Solution, observation: Array) -> Array:
        return state.representation.apply(state.context, state.weights, observation)

    def weights(self, state: Solution) -> Array:
        return state.weights

    def is_linear(self, space: Space) -> bool:
        return True

    def features(self, state: Solution, observation: Array) -> Array:
        return state.representation.gradient(state.context, state.weights, observation, ())
