"""Small tasks that each show one way in which learning goes wrong."""

import numpy as np

from jaxtd.checks import check_integer, checking_keywords
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.finite import FiniteMDP

MAX_ACTIONS = 100_000


@checking_keywords
def maximization_bias(b_actions: int = 10) -> FiniteMDP:
    """From A (state 0), right (1) ends with 0; left (0) leads to B, whose actions end with N(−0.1, 1)."""
    b_actions = check_integer("b_actions", b_actions, 1, MAX_ACTIONS)
    state, action = np.indices((2, max(2, b_actions)))[..., None]
    return finite_mdp(
        np.ones(state.shape),
        np.where(state == 1, -0.1, 0.0),
        successor=np.ones(state.shape),
        terminal=(state == 1) | (action == 1),
        reward_noise=state == 1,
        legal_actions=(action < np.where(state == 1, b_actions, 2))[..., 0],
    )


@checking_keywords
def baird() -> FiniteMDP:
    """Baird's counterexample: seven states and eight features on which off-policy TD diverges."""
    dashed, solid = [1 / 6] * 6 + [0], [0] * 6 + [1]
    return finite_mdp(
        [[dashed, solid]] * 7,
        np.zeros((7, 2)),
        start=np.full(7, 1 / 7),
        gamma=0.99,
        policy=[[0, 1]] * 7,
        behaviour=[[6 / 7, 1 / 7]] * 7,
        features=np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]]),
        initial_weights=[1, 1, 1, 1, 1, 1, 10, 1],
    )


@checking_keywords
def collision() -> FiniteMDP:
    """Eight states in a line: the target goes forward (0) to a reward of 1; the behaviour may turn (1)."""
    state, action = np.indices((8, 2))[..., None]
    arrives = (state == 7) & (action == 0)
    return finite_mdp(
        np.ones(state.shape),
        arrives,
        successor=state + 1,
        terminal=arrives | (action == 1),
        start=[0.25] * 4 + [0] * 4,
        gamma=0.9,
        legal_actions=((action == 0) | (state >= 4))[..., 0],
        policy=[0] * 8,
    )


@checking_keywords
def aliased_paths() -> FiniteMDP:
    """Two paths of two states, which end with 1 and 0 and whose second states share a feature.

    MC learns the true values 1 and 0 of the first states. TD bootstraps both from the shared ½.
    """
    state = np.arange(4)[:, None, None]
    return finite_mdp(
        np.ones(state.shape),
        state == 2,
        successor=state + 2,
        terminal=state >= 2,
        start=[0.5, 0.5, 0, 0],
        features=np.eye(3)[[0, 1, 2, 2]],
    )
