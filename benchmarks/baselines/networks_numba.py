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


@njit(fastmath=True)
def _forward(state, weights, biases, activity):
    for entry in range(4):
        activity[0][entry] = state[entry] / BOUNDS[entry]
    for layer in range(3):
        matrix, inputs, outputs = weights[layer], activity[layer], activity[layer + 1]
        for unit in range(len(outputs)):
            total = biases[layer][unit]
            for entry in range(len(inputs)):
                total += matrix[unit, entry] * inputs[entry]
            outputs[unit] = total if layer == 2 or total > 0 else 0


@njit(fastmath=True)
def _choose(values):
    if values[0] == values[1] or np.random.random() < EPSILON:
        return np.random.randint(2)
    return np.argmax(values)


@njit(fastmath=True)
def _learn(matrix, bias, trace, bias_trace, inputs, slopes, slopes_below, decay, step):
    """A layer's backward pass, trace and step, in one pass over its weights."""
    slopes_below[:] = 0
    for unit in range(len(slopes)):
        slope, row, faded = slopes[unit], matrix[unit], trace[unit]
        bias_trace[unit] = decay * bias_trace[unit] + slope
        bias[unit] += step * bias_trace[unit]
        for entry in range(len(inputs)):
            slopes_below[entry] += slope * row[entry]
            new = decay * faded[entry] + slope * inputs[entry]
            faded[entry] = new if abs(new) > FAINTEST else F32(0)
            row[entry] += step * new
    for entry in range(len(inputs)):
        if inputs[entry] <= 0:
            slopes_below[entry] = 0


@njit(fastmath=True)
def _run(alpha, width, steps):
    sizes, scales = [4, width, width, 2], [0.5, width**-0.5, 0.0]
    weights = [(scales[i] * np.random.randn(sizes[i + 1], sizes[i])).astype(F32) for i in range(3)]
    biases = [(scales[i] * np.random.randn(sizes[i + 1])).astype(F32) for i in range(3)]
    traces, bias_traces = [np.zeros_like(w) for w in weights], [np.zeros_like(b) for b in biases]
    here, there = [np.zeros(size, F32) for size in sizes], [np.zeros(size, F32) for size in sizes]
    slopes = [np.zeros(size, F32) for size in sizes]
    state, action, length, episodes = np.zeros(4), 0, 0, 0
    for _ in range(steps):
        if length == 0:
            state = np.random.uniform(-0.05, 0.05, 4)
        _forward(state, weights, biases, here)
        action = action if length else _choose(here[3])
        _push(state, action)
        _forward(state, weights, biases, there)
        following, failed = _choose(there[3]), abs(state[0]) > 2.4 or abs(state[2]) > 0.2094
        step = F32(alpha * (1 + (0 if failed else GAMMA * there[3][following]) - here[3][action]))
        decay = GAMMA * LAM if length else F32(0)
        slopes[3][action], slopes[3][1 - action] = 1, 0
        for i in range(2, -1, -1):
            _learn(
                weights[i],
                biases[i],
                traces[i],
                bias_traces[i],
                here[i],
                slopes[i + 1],
                slopes[i],
                decay,
                step,
            )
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
