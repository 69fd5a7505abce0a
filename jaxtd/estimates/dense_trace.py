"""A trace that is kept as a whole vector like the weights, and so suits every representation."""

from functools import partial
from typing import Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxtd.core.indexing import Index, Store, rewritten
from jaxtd.estimates.estimate import Estimate, Gradient, held_in
from jaxtd.estimates.sums import compensated_sum
from jaxtd.estimates.vectors import Weights, added, scaled, zeros_like
from jaxtd.kernels import inner_product, replacing_trace
from jaxtd.schedules import Clock


class DenseTrace(Estimate):
    """An estimate with a trace, and with second weights if a gradient method wants them."""

    eligibility: Weights  # z, flat if the weights are
    second: Weights | None = None
    second_remainder: Weights | None = None

    @classmethod
    def of(cls, estimate: Estimate, second: bool) -> Self:
        """`estimate`, with an empty trace."""
        zeros = zeros_like(estimate.stored.value)
        return cls.unchecked(
            **vars(estimate),
            eligibility=zeros,
            second=zeros if second else None,
            second_remainder=zeros if second and estimate.compensated else None,
        )

    @property
    def trace(self) -> Weights:
        return self.eligibility if self.shape is None else self.eligibility.reshape(self.shape)

    def decay_trace(self, factor: ArrayLike) -> Self:
        return self.evolve(eligibility=scaled(factor, self.eligibility))

    def add_to_trace(self, observation: Array, output: Index = (), scale: ArrayLike = 1.0) -> Self:
        trace = self._plus(self.eligibility, Gradient(scale, observation, output))
        return self.evolve(eligibility=trace)._count(observation, output)

    def replace_in_trace(self, observation: Array, output: Index = ()) -> Self:
        if self.shape is None:
            trace = replacing_trace(self.eligibility, self.gradient(observation, output), 1.0)
        else:
            trace = rewritten(self.eligibility, self._entries(observation, output), lambda _: 1.0)
        return self.evolve(eligibility=trace)._count(observation, output)

    def trace_dot(self, observation: Array, output: Index = ()) -> Array:
        return self._dot(self.eligibility, observation, output)

    def update_traced(self, clock: Clock, error: ArrayLike, *terms: Gradient) -> Self:
        if terms or self.optimizer is None:
            return self._follow(clock, self._plus(scaled(error, self.eligibility), *terms))
        gradient = None if self.latest is None else self._flat(self.gradient(*self.latest))
        return self._step(clock, error, self.eligibility, gradient)

    def add_to_weights(self, of_trace: ArrayLike, *terms: Gradient) -> Self:
        return self._add_everywhere(self._plus(scaled(of_trace, self.eligibility), *terms))

    def end_episode(self) -> Self:
        return super().end_episode().evolve(eligibility=zeros_like(self.eligibility))

    def second_dot(self, observation: Array, output: Index = ()) -> Array:
        if self.second is None:
            return super().second_dot(observation, output)
        return self._dot(self.second, observation, output)

    def trace_dot_second(self) -> Array:
        if self.second is None:
            return super().trace_dot_second()
        return inner_product(self.eligibility, self.second)

    def update_second(
        self, step: ArrayLike, error: ArrayLike, *terms: Gradient, leak: ArrayLike | None = None
    ) -> Self:
        if self.second is None:
            return super().update_second(step, error)
        direction = scaled(error, self.eligibility)
        direction = direction if leak is None else added(direction, scaled(jnp.negative(leak), self.second))
        terms = tuple(term._replace(scale=step * term.scale) for term in terms)
        if self.second_remainder is None:
            return self.evolve(second=self._plus(added(self.second, scaled(step, direction)), *terms))
        increments = self._plus(scaled(step, direction), *terms)
        second, rest = compensated_sum(self.second, self.second_remainder, increments)
        return self.evolve(second=second, second_remainder=rest)

    def _dot(self, vector: Weights, observation: Array, output: Index) -> Array:
        if self.shape is None:
            return inner_product(vector, self.gradient(observation, output))
        return self._sum(held_in(Store(vector)), observation, output)

    def _plus(self, vector: Weights, *terms: Gradient) -> Weights:
        for scale, observation, output in terms:
            if self.shape is None:
                vector = added(vector, scaled(scale, self.gradient(observation, output)))
            else:
                vector = rewritten(vector, self._entries(observation, output), partial(jnp.add, scale))
        return vector
