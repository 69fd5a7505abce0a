"""Driving a learner straight from transitions, which compiles far faster than a whole run."""

import functools

import jax
import numpy as np

import jaxtd
from jaxtd.learners import OffPolicyTD0
from jaxtd.learners.agent import absorb
from jaxtd.schedules import Clock

STATES, ACTIONS, GAMMA, TIME_LIMIT = 5, 3, 0.9, 9


@functools.cache
def task():
    """Stochastic, with distinct rewards, an illegal action in three states, and a time limit that bites."""
    random = np.random.default_rng(1)
    legal = np.arange(STATES + 1)[:, None] != np.arange(ACTIONS)
    policy, behaviour = (legal * random.uniform(0.4, 1, legal.shape) for _ in range(2))
    return jaxtd.finite_mdp(
        random.dirichlet(np.full(STATES + 1, 2.0), legal.shape),
        random.normal(size=(*legal.shape, STATES + 1)) * (np.arange(STATES + 1) < STATES)[:, None, None],
        terminal_states=[STATES],
        start=[0.5, 0.3, 0.2, 0, 0, 0],
        gamma=GAMMA,
        time_limit=TIME_LIMIT,
        legal_actions=legal,
        policy=policy / policy.sum(axis=1, keepdims=True),
        behaviour=behaviour / behaviour.sum(axis=1, keepdims=True),
    )


@functools.cache
def experience():
    """The transitions of 30 episodes of the task under its behaviour policy."""
    return jaxtd.replay(task(), OffPolicyTD0(), episodes=30, metrics=["episode_length"]).transitions


def path(*steps, **fields):
    """Transitions from (state, action, reward, next state, next action, "" or "end" or "cut")."""
    state, action, reward, next_state, next_action, ending = map(np.array, zip(*steps, strict=True))
    episode = np.cumsum(ending != "") - (ending != "")
    return jaxtd.Transition(
        observation=state,
        action=action,
        reward=reward.astype(np.float32),
        next_observation=next_state,
        next_action=next_action,
        terminated=ending == "end",
        truncated=ending == "cut",
        clock=Clock(np.arange(len(steps), dtype=np.uint32), episode.astype(np.uint32)),
        **{name: np.asarray(column) for name, column in fields.items()},
    )


def feed(learner, transitions, space=None, weights=None):
    """The learner's weights after each transition, starting from its own or from `weights`."""
    learner = learner if learner.gamma is not None else learner.replace(gamma=GAMMA)
    space = space or task().space
    learner.check(space)
    bits = np.random.default_rng(0).integers(2**32, size=(1 + len(transitions.reward), 2), dtype=np.uint32)
    return jax.device_get(_feed(learner, space, transitions, bits, weights))


@jax.jit
def _feed(learner, space, transitions, bits, weights):
    state = learner.init_with_room(space, jaxtd.Rng.of_bits(bits[0]), space.blank_observation(), 16)
    if weights is not None:
        state = state._replace(estimate=state.estimate.with_weights(weights))

    def step(state, inputs):
        state = absorb(learner, state, inputs[0], jaxtd.Rng.of_bits(inputs[1]))
        return state, learner.weights(state)

    return jax.lax.scan(step, state, (transitions, bits[1:]))[1]
