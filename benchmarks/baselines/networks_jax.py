"""Control with traces and a network in everyday JAX: `jax.grad`, optax and one `lax.scan` for each run."""

import jax
import jax.numpy as jnp
import optax
from jax import lax

from jaxtd import Rng

GAMMA, LAM, EPSILON = 0.99, 0.8, 0.1


def control(env, initialize, forward, optimizer, watkins, steps):
    """A function from a key to a run's number of episodes: of Q(λ) if `watkins`, and else of SARSA(λ)."""

    def choose(values, key):
        noise, explore = jnp.split(jax.random.uniform(key, (len(values) + 1,)), [len(values)])
        return jnp.argmax(noise * ((values == values.max()) | (explore < EPSILON)))

    def step(carry, key):
        weights, trace, moments, state, action, length = carry
        choosing, stepping, resetting = jax.random.split(key, 3)
        values, backward = jax.vjp(lambda weights: forward(weights, env.observe(state)), weights)
        action = jnp.where(watkins or length == 0, choose(values, choosing), action)
        outcome = env.step(state, action, Rng(stepping))
        over = outcome.terminated | (length + 1 == env.default_time_limit)
        state = jax.tree.map(lambda *pair: jnp.where(over, *pair), env.reset(Rng(resetting)), outcome.state)
        next_values = forward(weights, env.observe(outcome.state))
        next_action = next_values.argmax() if watkins else choose(next_values, resetting)
        error = outcome.reward + GAMMA * ~outcome.terminated * next_values[next_action] - values[action]
        decay = GAMMA * LAM * (length > 0) * (values[action] == values.max() if watkins else 1)
        (gradient,) = backward(jax.nn.one_hot(action, len(values)))
        trace = jax.tree.map(lambda z, x: decay * z + x, trace, gradient)
        changes, moments = optimizer.update(jax.tree.map(lambda z: -error * z, trace), moments)
        length = jnp.where(over, 0, length + 1)
        return (optax.apply_updates(weights, changes), trace, moments, state, next_action, length), over

    def run(key):
        initializing, resetting, stepping = jax.random.split(key, 3)
        weights = initialize(initializing)
        trace = jax.tree.map(jnp.zeros_like, weights)
        start = weights, trace, optimizer.init(weights), env.reset(Rng(resetting)), 0, 0
        return lax.scan(step, start, jax.random.split(stepping, steps))[1].sum()

    return run
