"""Finite MDPs from arrays."""

import warnings
from typing import Any

import numpy as np

from jaxtd.checks import InputError, check_choice, check_integer, check_number
from jaxtd.core.spaces import Space
from jaxtd.envs import tables
from jaxtd.envs.finite import FiniteMDP, TerminalRewards
from jaxtd.envs.matrices import Matrices

_RESIDUE = 2**-52  # what rounding leaves of a probability such as 1 - 0.7 - 0.3


def finite_mdp(
    probability: Any,
    reward: Any,
    *,
    successor: Any = None,
    terminal: Any = None,
    terminal_states: Any = None,
    start: Any = 0,
    gamma: float = 1.0,
    time_limit: int | None = None,
    legal_actions: Any = None,
    policy: Any = None,
    behaviour: Any = None,
    reward_noise: Any = None,
    features: Any = None,
    initial_weights: Any = None,
    coordinates: Any = None,
    afterstates: Any = None,
    action_first: bool | None = None,
    s_indices: Any = None,
    a_indices: Any = None,
) -> FiniteMDP:
    """A validated finite MDP from a transition matrix or from outcome lists.

    Args:
        probability: [S, A, S] over next states or, with `successor`, [S, A, K] over outcomes.
            A list of sparse matrices [S, S] has one for each action.
        reward: [S, A], or the shape of `probability`; −inf makes an action illegal. Rewards [S] are paid in
            each state, terminal ones included. In the other shapes no step would pay a terminal state's
            rewards, so they must be 0 or repeat what the moves into it pay.
        successor: [S, A, K], the state that each outcome leads to.
        terminal: Flags in the shape of `probability` for the outcomes that end the episode.
        terminal_states: The states in which an episode ends, as numbers, a mask, or "absorbing" for those
            that are never left and pay nothing, which is the default at gamma = 1 without `terminal`. Their
            rows are removed; the other states are renumbered in order, and `labels` has their old numbers.
        start: A state, or probabilities [S].
        gamma: The discount of learners that name none.
        time_limit: The steps after which an episode is cut.
        legal_actions: Flags [S, A]. The outcomes of illegal actions are ignored.
        policy: What prediction evaluates, as probabilities [S, A] or actions [S]. Uniform by default.
        behaviour: What off-policy learners follow, in the same form. It must try every action of `policy`.
        reward_noise: The standard deviation of normal noise on the reward, shaped like `reward`.
        features: [S, F], which learners then use in place of a table.
        initial_weights: [F], for `features`.
        coordinates: [S, D] in [0, 1], for tiles and bases.
        afterstates: [S, A], a number from 0 for the position that each move makes.
        action_first: Whether arrays of three axes are [A, S, ...]. By default their shape decides, which
            it cannot where A = S. With `successor` the state comes first.
        s_indices: [L], the state of each row, where `probability` is [L, S] and `reward` is [L].
        a_indices: [L], the action of each such row. Pairs without a row are illegal.

    >>> mdp = finite_mdp([[[0.5, 0.5]], [[0.0, 1.0]]], [[-1.0], [0.0]], terminal_states=[1])
    >>> mdp.space.num_states, mdp.continuing
    (1, False)
    """
    gamma = check_number("gamma", gamma, 0, 1)
    given = Matrices(probability, successor, action_first, (s_indices, a_indices))
    shape = states, actions, slots = given.probability.shape
    reward = given.read("reward", reward, (states,), (states, actions))
    noise, flagged = None, np.zeros(shape, bool)
    if reward_noise is not None:
        noise = given.read("reward_noise", reward_noise, (states,), (states, actions))
    if terminal is not None:
        flagged = tables.flags("terminal", given.read("terminal", terminal), shape)
    is_by_state, as_given = reward.ndim == 1, (reward, noise, flagged)
    reward, noise = _per_outcome(reward, shape), None if noise is None else _per_outcome(noise, shape)

    possible, forbidden = given.probability > 0, np.isneginf(reward)
    legal = given.listed & ~(forbidden.all(axis=-1) | (forbidden & possible).any(axis=-1))
    if legal_actions is not None:
        legal &= tables.flags("legal_actions", legal_actions, legal.shape)
    reward = np.where(forbidden, 0.0, reward) if forbidden.any() else reward

    is_presuming = terminal_states is None
    if is_presuming:
        terminal_states = "absorbing" if gamma == 1 and terminal is None else ()
    if isinstance(terminal_states, str):
        check_choice("terminal_states", terminal_states, ["absorbing"])
        pays = reward != 0 if noise is None else (reward != 0) | (noise != 0)
        terminal_states = _absorbing(given, legal, pays)
    ended = _ended(terminal_states, states)
    # Rewards that a terminal state's rows state: of their outcomes, or alike all along a row without any.
    stated = legal[..., None] & (possible | (reward == reward[..., :1]).all(axis=-1, keepdims=True))
    legal = _playable(legal, ended)
    unused = ended[:, None] | ~legal
    given.check_one_reading(unused, *as_given)
    probability = tables.numbers("probability", given.probability, shape, ignored=unused)
    probability[unused] = np.arange(slots) == 0
    probability = tables.distributions("probability", probability)

    live = ~unused[..., None] & (probability > 0)
    onward = live & ~flagged
    if is_by_state and successor is None:
        _check_flags_drop_nothing(reward[:, 0, 0], given.successor, live & flagged)
    successor = tables.indices(
        "successor", tables.numbers("successor", given.successor, shape, ignored=~onward), states
    )
    arrives, kept = onward & ended[successor], ~ended
    late = np.where(arrives, reward[successor, 0, 0], 0.0) if is_by_state else np.zeros(())
    if is_by_state:
        reward = reward + gamma * late
    elif ended.any():
        _check_nothing_is_dropped(reward, stated, np.where(arrives, successor, -1), ended)
    outcomes: dict[str, Any] = {
        "probability": probability,
        "successor": np.where(kept, np.cumsum(kept) - 1, 0).astype(np.int32)[successor],
        "reward": _finite("reward", reward, unused),
        "terminal": live & flagged | arrives,
    }
    if late.any():
        outcomes["terminal_rewards"] = late
    if noise is not None:
        outcomes["reward_noise"] = noise = _finite("reward_noise", noise, unused)
        tables.require("reward_noise", noise, noise >= 0, "at least 0")

    target, watched = (
        tables.uniform_over(legal) if table is None else tables.policy_table(name, table, legal, ended)
        for name, table in [("policy", policy), ("behaviour", behaviour)]
    )
    tables.check_coverage(target, watched)
    outcomes = _compact({name: table[kept] for name, table in outcomes.items()})
    if "terminal_rewards" in outcomes:
        outcomes["terminal_rewards"] = TerminalRewards(outcomes["terminal_rewards"], gamma)
    return FiniteMDP(
        **outcomes,
        start=_start(start, ended)[kept],
        target_policy=target[kept],
        behaviour_policy=watched[kept],
        legal_actions=None if legal.all() else legal[kept],
        labels=np.flatnonzero(kept) if ended.any() else None,
        layout=_space(kept, actions, features, initial_weights, coordinates, afterstates),
        gamma=gamma,
        has_presumed_ends=is_presuming and bool(ended.any()),
        time_limit=None if time_limit is None else check_integer("time_limit", time_limit, 1),
    )


def _absorbing(given: Matrices, legal: np.ndarray, pays: np.ndarray) -> np.ndarray:
    """The mask of the states in which nothing ever happens again, unless that is all of them."""
    if given.successor.shape != pays.shape:
        raise InputError(f"successor must have shape {pays.shape}, not {given.successor.shape}")
    happens = legal[..., None] & (given.probability > _RESIDUE)
    leaves = given.successor != np.arange(len(legal))[:, None, None]
    absorbing = happens.any(axis=(1, 2)) & ~(happens & (leaves | pays)).any(axis=(1, 2))
    return np.zeros_like(absorbing) if absorbing.all() else absorbing


def _ended(terminal_states: Any, states: int) -> np.ndarray:
    listed = tables.as_array("terminal_states", terminal_states)
    if listed.dtype == bool:
        ended = tables.flags("terminal_states", listed, (states,))
    elif listed.shape == (states,) and states > 2 and np.isin(listed, (0, 1)).all():
        raise InputError(
            "terminal_states looks like a mask; give it as booleans, or list the states' numbers"
        )
    else:
        ended = np.isin(np.arange(states), tables.indices("terminal_states", listed, states))
    if ended.all():
        raise InputError("terminal_states names every state; leave one out, or give a mask as booleans")
    return ended


def _playable(legal: np.ndarray, ended: np.ndarray) -> np.ndarray:
    legal = legal | ended[:, None]
    if not legal.any(axis=1).all():
        stuck = np.argmin(legal.any(axis=1))
        raise InputError(
            f"state {stuck} has no legal action; allow one, or list the state in terminal_states"
        )
    return legal


def _check_nothing_is_dropped(
    reward: np.ndarray, stated: np.ndarray, arrival: np.ndarray, ended: np.ndarray
) -> None:
    """A terminal state's rows may hold 0, or repeat what every move into that state pays."""
    arrives = arrival >= 0
    least, most = np.full(len(ended), np.inf), np.full(len(ended), -np.inf)
    np.minimum.at(least, arrival[arrives], reward[arrives])
    np.maximum.at(most, arrival[arrives], reward[arrives])
    differs = (reward > least[:, None, None]) | (reward < most[:, None, None])
    dropped = ended[:, None, None] & stated & (reward != 0) & differs
    if dropped.any():
        state = np.argmax(dropped.any(axis=(1, 2)))
        problem = (
            f"terminal state {state} has the reward {reward[state][dropped[state]][0]:g}, which no step "
            "would pay; if reaching it pays that, give rewards by state, [S], or move it to the steps that "
            "reach it, and if not, set its rewards to 0"
        )
        if np.ptp(reward[state][stated[state]]) == 0:  # One reward throughout was meant as the state's own.
            raise InputError(problem)
        warnings.warn(problem, stacklevel=3)


def _check_flags_drop_nothing(reward: np.ndarray, successor: np.ndarray, flagged: np.ndarray) -> None:
    """An outcome that is flagged terminal enters no state, so it collects no state's reward."""
    states = np.arange(len(reward))
    named = np.isin(states, successor[flagged & (successor != states[:, None, None])])
    if (dropped := named & (reward != 0)).any():
        state = np.argmax(dropped)
        raise InputError(
            f"state {state} has the reward {reward[state]:g}, which the moves into it that are flagged "
            "`terminal` would not pay; list the ends in `terminal_states` instead, or give rewards as [S, A]"
        )


def _per_outcome(table: np.ndarray, shape: tables.Shape) -> np.ndarray:
    return np.broadcast_to(table.reshape(table.shape + (1,) * (3 - table.ndim)), shape)


def _finite(name: str, table: np.ndarray, unused: np.ndarray) -> np.ndarray:
    """`table` [S, A, K], checked under the indices that it was given with."""
    given = table[..., 0] if table.strides[-1] == 0 else table
    return _per_outcome(tables.numbers(name, given, given.shape, ignored=unused), table.shape)


def _start(start: Any, ended: np.ndarray) -> np.ndarray:
    start = tables.numbers("start", start, (), ended.shape)
    if start.ndim == 0:
        start = np.arange(len(ended)) == tables.indices("start", start, len(ended))
    start = tables.distributions("start", start.astype(float))
    if start[ended].any():
        raise InputError(
            f"an episode cannot start in terminal state {np.argmax(start * ended)}; change `start`, which is "
            "state 0 unless given"
        )
    return start


def _compact(outcomes: dict[str, np.ndarray]) -> dict[str, Any]:
    """The tables without the padding that no action needs."""
    impossible = outcomes["probability"] == 0
    order = np.argsort(impossible, axis=-1, kind="stable")[..., : (~impossible).sum(axis=-1).max()]
    return {name: np.take_along_axis(table, order, axis=-1) for name, table in outcomes.items()}


def _space(
    kept: np.ndarray, actions: int, features: Any, weights: Any, coordinates: Any, afterstates: Any
) -> Space:
    extras: dict[str, Any] = {}
    if features is not None:
        extras["features"] = tables.per_state("features", features, len(kept))[kept]
    if weights is not None:
        if features is None:
            raise InputError("initial_weights belong to features; give `features` too")
        extras["initial_weights"] = tables.numbers("initial_weights", weights, extras["features"].shape[1:])
    if coordinates is not None:
        coordinates = tables.per_state("coordinates", coordinates, len(kept))
        tables.require("coordinates", coordinates, (coordinates >= 0) & (coordinates <= 1), "from 0 to 1")
        extras["coordinates"] = coordinates[kept]
    if afterstates is not None:
        afterstates = tables.numbers("afterstates", afterstates, (len(kept), actions))
        extras["afterstates"] = tables.indices("afterstates", afterstates, afterstates.size)[kept]
        extras["num_afterstates"] = int(extras["afterstates"].max()) + 1
    return Space(num_actions=actions, num_states=int(kept.sum()), **extras)
