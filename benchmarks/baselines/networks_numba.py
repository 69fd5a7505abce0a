"""SARSA(λ) on the cart-pole with two hidden layers of ReLUs: Numba, float32, fast math, all cores.

It follows the same update rule as jaxtd, and so evaluates each state again once the weights have changed.
"""

import numpy as np
from numba import njit, prange

F32 = np.float32
GAMMA, LAM, EPSILON = F32(0.99), F32(0.8), 0.1
BOUNDS = np.array([2.5, 4.0, 0.29, 4.0], F32)
FAINTEST = F32(1e-25)  # A fainter trace would soon be subnormal, which is slow.


@njit(fastmath=True)
def _push(state, action):
    position, velocity, angle, spin = state
    sin, cos = np.sin(angle), np.cos(angle)
    thrust = ((10.0 if action else -10.0) + 0.05 * spin * spin * sin) / 1.1
    spin_rate = (9.8 * sin - thrust * cos) / (2 / 3 - cos * cos / 22)
    state[0], state[1] = position + 0.02 * velocity, velocity + 0.02 * (thrust - spin_rate * cos / 22)
    state[2], state[3] = angle + 0.02 * spin, spin + 0.02 * spin_rate


@njit(fastmath=True, inline="always")
def _layer(numbers, inputs, outputs, least):
    """`numbers` holds the weights and then the trace, each with a row for each unit and the biases last."""
    for unit in range(len(outputs)):
        total = F32(0)
        for entry in range(len(inputs)):
            total += numbers[0, unit, entry] * inputs[entry]
        outputs[unit] = max(total + numbers[0, -1, unit], least)


@njit(fastmath=True, inline="always")
def _forward(state, first, second, last, inputs, lower, upper, values):
    for entry in range(4):
        inputs[entry] = state[entry] / BOUNDS[entry]
    _layer(first, inputs, lower, F32(0))
    _layer(second, lower, upper, F32(0))
    _layer(last, upper, values, F32(-1e30))


@njit(fastmath=True)
def _choose(values):
    if values[0] == values[1] or np.random.random() < EPSILON:
        return np.random.randint(2)
    return np.argmax(values)


@njit(fastmath=True, inline="always")
def _learn(numbers, inputs, slopes, slopes_below, decay, step):
    """A layer's backward pass, trace and step, in one pass over its weights."""
    weights, trace = numbers[0], numbers[1]
    slopes_below[:] = 0
    for unit in range(len(slopes)):
        slope = slopes[unit]
        trace[-1, unit] = decay * trace[-1, unit] + slope
        weights[-1, unit] += step * trace[-1, unit]
        for entry in range(len(inputs)):
            slopes_below[entry] += slope * weights[unit, entry]
            new = decay * trace[unit, entry] + slope * inputs[entry]
            trace[unit, entry] = new if abs(new) > FAINTEST else F32(0)
            weights[unit, entry] += step * new
    for entry in range(len(inputs)):
        slopes_below[entry] *= inputs[entry] > 0


@njit
def _numbers(inputs, units, scale):
    numbers = np.zeros((2, units + 1, max(inputs, units)), F32)
    numbers[0] = scale * np.random.randn(units + 1, max(inputs, units))
    return numbers


@njit
def _vectors(width):
    return np.zeros(4, F32), np.zeros(width, F32), np.zeros(width, F32), np.zeros(2, F32)


@njit(fastmath=True)
def _run(alpha, width, steps):
    first, second, last = (
        _numbers(4, width, 0.5),
        _numbers(width, width, width**-0.5),
        _numbers(width, 2, 0.0),
    )
    inputs, lower, upper, values = _vectors(width)
    next_inputs, next_lower, next_upper, next_values = _vectors(width)
    input_slopes, lower_slopes, upper_slopes, value_slopes = _vectors(width)
    state, action, length, episodes = np.zeros(4), 0, 0, 0
    for _ in range(steps):
        if length == 0:
            for entry in range(4):
                state[entry] = np.random.uniform(-0.05, 0.05)
        _forward(state, first, second, last, inputs, lower, upper, values)
        action = action if length else _choose(values)
        _push(state, action)
        _forward(state, first, second, last, next_inputs, next_lower, next_upper, next_values)
        following, failed = _choose(next_values), abs(state[0]) > 2.4 or abs(state[2]) > 0.2094
        step = F32(alpha * (1 + (0 if failed else GAMMA * next_values[following]) - values[action]))
        decay = GAMMA * LAM if length else F32(0)
        value_slopes[action], value_slopes[1 - action] = 1, 0
        _learn(last, upper, value_slopes, upper_slopes, decay, step)
        _learn(second, lower, upper_slopes, lower_slopes, decay, step)
        _learn(first, inputs, lower_slopes, input_slopes, decay, step)
        action, length = following, 0 if failed or length == 499 else length + 1
        episodes += length == 0
    return episodes


@njit(parallel=True)
def sarsa_lambda(alpha, runs, width, steps):
    """Each run's number of episodes."""
    episodes = np.zeros(runs)
    for run in prange(runs):
        episodes[run] = _run(alpha, width, steps)
    return episodes
