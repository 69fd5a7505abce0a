"""Least-squares TD, which solves for the weights instead of stepping toward them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxtd.checks import InputError
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.kernels.traces import accumulating_trace, inner_product
from jaxtd.learners.base import Learner, Transition
from jaxtd.learners.temporal_difference import unless
from jaxtd.parts import nested, number
from jaxtd.values import REPRESENTATIONS, Representation

MAX_LSTD_FEATURES = 4096


class Solution(NamedTuple):
    """LSTD's weights, and the inverse of the matrix A in A w = b."""

    representation: Representation
    context: Any
    weights: Array
    inverse: Array
    trace: Array


class LSTD(Learner):
    """LSTD(λ): the TD fixed point of all the data so far, on or off policy, kept by rank-one updates."""

    lam: float = number(0.0, 0, 1)
    ridge: float = number(0.01, low=1e-6)
    values: Representation = nested("natural", Representation, REPRESENTATIONS)

    off_policy = True

    def check(self, space: Space) -> None:
        representation = self.values.resolve(space)
        representation.check(space, (), 0.0)
        if not representation.linear:
            raise InputError("LSTD is defined for linear values only; use features, not a network")

    def init(self, space: Space, rng: Rng) -> Solution:
        representation = self.values.resolve(space)
        context = representation.prepare(space, rng.fold_in(0))
        weights = representation.init(context, (), 0.0, rng.fold_in(1))
        if len(weights) > MAX_LSTD_FEATURES:
            raise InputError(f"LSTD holds a square matrix, and takes at most {MAX_LSTD_FEATURES:,} features")
        return Solution(representation, context, weights, jnp.eye(len(weights)) / self.ridge, 0 * weights)

    def learn(self, state: Solution, t: Transition, rng: Rng) -> Solution:
        x = self.features(state, t.observation)
        difference = x - self.gamma * unless(t.terminated, self.features(state, t.next_observation))
        trace = accumulating_trace(state.trace, x, self.gamma * self.lam) * t.ratio
        column = jnp.sum(state.inverse * trace[None, :], axis=1)
        row = jnp.sum(state.inverse * difference[:, None], axis=0)
        gain = column / (1 + inner_product(difference, column))
        weights = state.weights + gain * (t.reward - inner_product(difference, state.weights))
        return state._replace(weights=weights, inverse=state.inverse - jnp.outer(gain, row), trace=trace)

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
