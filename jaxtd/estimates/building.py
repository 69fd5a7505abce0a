"""An estimate at its starting weights, in the form that is fastest for its size."""

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxtd.core.compiling import current_target
from jaxtd.core.indexing import Store
from jaxtd.core.rng import Rng
from jaxtd.core.spaces import Space
from jaxtd.estimates.dense_trace import DenseTrace
from jaxtd.estimates.estimate import Estimate
from jaxtd.estimates.moments import RunningMoments
from jaxtd.estimates.rules import UpdateRule
from jaxtd.estimates.scaled_rule import ScaledRule
from jaxtd.estimates.scaled_second import ScaledSecond
from jaxtd.estimates.scaled_trace import ScaledTrace
from jaxtd.estimates.vectors import zeros_like
from jaxtd.schedules import Clock, Schedule, counts_visits
from jaxtd.values import Representation

FEWEST_SCALED = 128  # With fewer weights, passing over them all at every step is as fast as a scaled trace.
MOST_SWEPT = 400  # weights for each active one, up to which a fold passes over all rather than keep a list


def new_estimate(
    values: Representation,
    space: Space,
    rng: Rng,
    *,
    alpha: ArrayLike | Schedule,
    per_action: bool = False,
    initial_value: ArrayLike = 0.0,
    optimizer: UpdateRule | None = None,
    trace: bool = False,
    second: bool = False,
    split_alpha: bool = False,
    scale_observations: bool = False,
    count_visits: bool = False,
    summed: bool = False,
    compensated: bool = True,
    in_lanes: bool = True,
) -> Estimate:
    """An estimate of state values, or of action values if `per_action`. The options are a learner's.

    Args:
        trace: Keep a trace z.
        second: Keep the second weights h of gradient TD as well.
        count_visits: Count visits even if `alpha` does not run on them.
        summed: Hold increments back until `end_episode`.
        compensated: Carry rounding errors forward, so that small steps add up.
        in_lanes: Many settings may share its steps, as in prediction. That affects only its speed.
    """
    representation, outputs, rng = (
        values.resolve(space),
        (space.num_actions,) if per_action else (),
        Rng.of(rng),
    )
    context = representation.prepare(_standardised(space) if scale_observations else space, rng.fold_in(0))
    weights = representation.init(context, outputs, initial_value, rng.fold_in(1))
    blank = space.blank_observation(), (jnp.int32(0),) * len(outputs)
    shape = weights.shape if representation.sparse else None
    active = 0 if shape is None else len(representation.entries(context, *blank))
    weights = weights if shape is None else weights.ravel()
    estimate = Estimate(
        representation=representation,
        context=context,
        outputs=outputs,
        stored=Store(weights),
        shape=shape,
        alpha=alpha,
        alpha_shares=active if split_alpha else 1,
        optimizer=optimizer,
        remainder=Store(zeros_like(weights)) if summed or compensated else None,
        summed=summed,
        compensated=compensated,
        observed=RunningMoments.empty(blank[0].shape) if scale_observations else None,
    )
    if count_visits or counts_visits(alpha):
        estimate = _counting(estimate, space)
    if optimizer is not None and not optimizer.takes_plain_steps:
        first_alpha = estimate.step_size(Clock(jnp.uint32(0), jnp.uint32(0)), *blank)
        estimate = estimate.evolve(optimizer_state=Store(optimizer.init_all(weights, first_alpha)))
    if not (trace or second):
        return estimate
    if optimizer is not None and optimizer.reads_gradient:
        estimate = estimate.evolve(latest=blank)
    return _with_trace(estimate, second, active, in_lanes)


def _standardised(space: Space) -> Space:
    """The bounds under which a network's inputs are the standardised observations as they are."""
    return space.evolve(low=-np.ones(space.dimensions), high=np.ones(space.dimensions))


def _counting(estimate: Estimate, space: Space) -> Estimate:
    estimate = estimate.evolve(visits=Store(jnp.zeros(estimate.stored.value.shape, jnp.uint32)))
    # Afterstates share their weights among states, whose visits must then be counted separately.
    if estimate.outputs and estimate.shape and estimate.shape[1:] != estimate.outputs and space.num_states:
        return estimate.evolve(state_visits=Store(jnp.zeros(space.num_states, jnp.uint32)))
    return estimate


def _with_trace(estimate: Estimate, second: bool, active: int, in_lanes: bool) -> Estimate:
    # A GPU would ask the host about every turn of the loop that folds a scaled trace.
    can_scale = estimate.steps_sparsely and current_target() != "accelerator"
    if not can_scale or len(estimate.stored.value) < FEWEST_SCALED or (second and estimate.optimizer):
        return DenseTrace.of(estimate, second)
    listed = len(estimate.stored.value) > MOST_SWEPT * active
    if estimate.optimizer_state is not None:  # Across lanes, XLA would transpose a sweep of the rule.
        return ScaledRule.of(estimate, listed or in_lanes)
    return (ScaledSecond if second else ScaledTrace).of(estimate, listed)
