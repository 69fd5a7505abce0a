"""Whether a run has diverged: its weights are not finite, or its values are far beyond any explanation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtd.identity import own_code
from jaxtd.learners import Transition
from jaxtd.learners.transition import cumulant_of
from jaxtd.metrics.snapshot import Snapshot

_PROBES = 32  # observations at which values are looked at, where states are not numbered


class Scale(NamedTuple):
    """What could explain a run's values."""

    start: Array  # the largest starting weight or value
    reward: Array  # the largest so far on a step that did not terminate
    final_reward: Array  # the largest on one that did, which a return holds only once

    @classmethod
    def at_start(cls, snapshot: Snapshot) -> "Scale":
        """The scale before the first step."""
        learner, state = snapshot.learner, snapshot.state
        values = learner.predict(state, snapshot.env.observe(snapshot.env_state))
        return cls(_largest((learner.weights(state), values)), jnp.zeros(()), jnp.zeros(()))

    def seeing(self, t: Transition) -> "Scale":
        """The scale with one more step."""
        size = abs(cumulant_of(t))
        return self._replace(
            reward=jnp.where(~t.terminated & (size > self.reward), size, self.reward),
            final_reward=jnp.where(t.terminated & (size > self.final_reward), size, self.final_reward),
        )


def has_diverged(snapshot: Snapshot, scale: Scale, horizon: Array, factor: float) -> Array:
    """Whether a run that ends here has diverged. No return sums more than `horizon` rewards."""
    weights = jax.tree.leaves(snapshot.learner.weights(snapshot.state))
    finite = jnp.array([jnp.isfinite(leaf).all() for leaf in weights], bool).all()
    rewards = jnp.minimum(horizon, 1 / (1 - snapshot.learner.gamma))
    # A user's controller may add a bonus to every step, on the scale of the final reward.
    may_add_bonus = snapshot.learner.controls and own_code(snapshot.learner)
    reward = jnp.maximum(scale.reward, scale.final_reward) if may_add_bonus else scale.reward
    explained = scale.start + reward * rewards + scale.final_reward
    # A learner with a bonus has values before it has seen any reward.
    bound = factor * jnp.where(explained > 0, explained, horizon)
    return ~finite | (_largest(_values(snapshot)) > bound)


def _values(snapshot: Snapshot) -> Array:
    """The values of every numbered state, or else of the present observation and some spread round it."""
    space = snapshot.env.space
    if space.num_states is not None:
        return snapshot.all_values()
    here = snapshot.env.observe(snapshot.env_state)
    shares = np.random.RandomState(0).uniform(size=(_PROBES, space.dimensions))
    low, width = jnp.asarray(space.low)[None], jnp.asarray(space.high - space.low)[None]
    spread = (width < 1e30) & (np.arange(_PROBES) > 0)[:, None]
    probes = jnp.where(spread, (low + shares * width).astype(here.dtype), here[None])
    return jax.vmap(lambda observation: snapshot.learner.predict(snapshot.state, observation))(probes)


def _largest(tree: Any) -> Array:
    """The largest finite magnitude. An infinite value can be a learner's mark for an illegal action."""
    floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(jnp.result_type(leaf), jnp.floating)]
    sizes = [jnp.max(jnp.where(jnp.isfinite(leaf), jnp.abs(leaf), 0.0), initial=0.0) for leaf in floats]
    return jnp.array([0.0, *sizes], float).max()
