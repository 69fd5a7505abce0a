"""Random walks along a line."""

import numpy as np

from jaxtd.checks import check_choice, check_integer, check_number, checking_keywords
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.tables import MAX_STATES, check_size, unit_rows

MAX_STATES_WITH_FEATURES = 2000


@checking_keywords
def random_walk(states: int = 5, left_reward: float = 0.0, jump: int = 1) -> FiniteMDP:
    """A walk from the middle of a line, up to `jump` states either way; the right exit pays 1."""
    states = check_integer("states", states, 1, MAX_STATES)
    left_reward = check_number("left_reward", left_reward)
    jump = check_integer("jump", jump, 1, MAX_STATES)
    check_size(states, 1, 2 * jump)
    landing = np.arange(states)[:, None, None] + np.r_[-jump:0, 1 : jump + 1]
    left, right = landing < 0, landing >= states
    return finite_mdp(
        np.full(landing.shape, 0.5 / jump),
        np.where(left, left_reward, right),
        successor=landing,
        terminal=left | right,
        start=(states - 1) // 2,
    )


@checking_keywords
def thousand_state_walk() -> FiniteMDP:
    """The random walk over 1,000 states with jumps of up to 100 and exits that pay −1 and 1."""
    return random_walk(states=1000, left_reward=-1.0, jump=100)


@checking_keywords
def two_action_walk(states: int = 5, features: str = "tabular", right: float = 0.6) -> FiniteMDP:
    """A walk by actions left (0) and right (1) to exits that pay −1 and 1; the behaviour is uniform.

    The target policy goes right with probability `right`. `features` is "tabular", "inverted" (all on but the
    state's own) or "dependent" (a sliding window over half as many), the last two scaled to unit length.
    """
    is_tabular = check_choice("features", features, ["tabular", "inverted", "dependent"]) == "tabular"
    states = check_integer("states", states, 2, MAX_STATES if is_tabular else MAX_STATES_WITH_FEATURES)
    right = check_number("right", right, 0, 1)
    state, vectors = np.arange(states)[:, None], None
    if features == "inverted":
        vectors = unit_rows(1 - np.eye(states))
    elif features == "dependent":
        first = np.arange((states + 1) // 2)
        vectors = unit_rows((first <= state) & (state <= first + states // 2))
    landing = (state + np.array([-1, 1]))[..., None]
    return finite_mdp(
        np.ones(landing.shape),
        1.0 * (landing == states) - (landing < 0),
        successor=landing,
        terminal=(landing < 0) | (landing == states),
        start=(states - 1) // 2,
        policy=np.tile([1 - right, right], (states, 1)),
        features=vectors,
    )


@checking_keywords
def boyan_chain() -> FiniteMDP:
    """Twelve states before the end, crossed one or two at a time for −3, with four interpolating features."""
    state = np.arange(12)[:, None]
    landing = (state + np.array([1, 2]))[:, None]
    return finite_mdp(
        np.full(landing.shape, 0.5),
        np.where(state == 11, -2.0, -3.0),
        successor=landing,
        terminal=landing >= 12,
        features=np.maximum(1 - np.abs(state / 4 - np.arange(4)), 0),
    )
