"""Finite MDPs from arrays."""

from typing import Any

import numpy as np

from jaxtd.checks import InputError, check_integer, check_number
from jaxtd.core.spaces import Space
from jaxtd.envs import tables
from jaxtd.envs.finite import FiniteMDP


def finite_mdp(
    probability: Any,
    reward: Any,
    *,
    successor: Any = None,
    terminal: Any = None,
    terminal_states: Any = (),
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
) -> FiniteMDP:
    """A validated finite MDP from a transition matrix or from outcome lists.

    Args:
        probability: [S, A, S] over next states or, with `successor`, [S, A, K] over outcomes.
        reward: [S, A], or the shape of `probability`.
        successor: [S, A, K], the state that each outcome leads to.
        terminal: Flags in the shape of `probability` for the outcomes that end the episode.
        terminal_states: The states in which an episode ends, as numbers or a mask. Their rows are
            removed; the other states are renumbered in order, and `labels` has their old numbers.
        start: A state, or probabilities [S].
        gamma: The discount of learners that name none.
        time_limit: The steps after which an episode is cut.
        legal_actions: Flags [S, A]. The outcomes of illegal actions are ignored.
        policy: What prediction evaluates, as probabilities [S, A] or actions [S]. Uniform by default.
        behaviour: What off-policy learners watch, in the same form. Uniform by default.
        reward_noise: The standard deviation of normal noise on the reward, shaped like `reward`.
        features: [S, F], which learners then use in place of a table.
        initial_weights: [F], for `features`.
        coordinates: [S, D] in [0, 1], for tiles and bases.
        afterstates: [S, A], a number from 0 for the position that each move makes.

    >>> mdp = finite_mdp([[[0.5, 0.5]], [[0.0, 1.0]]], [[-1.0], [0.0]], terminal_states=[1])
    >>> mdp.space.num_states, mdp.continuing
    (1, False)
    """
    probability = tables.as_array("probability", probability)
    shape = _check_shape(probability.shape, is_matrix=successor is None)
    states, actions, slots = shape
    ended = _ended(terminal_states, states)
    legal = _legal(legal_actions, ended, actions)
    unused = ended[:, None] | ~legal
    probability = tables.numbers("probability", probability, shape, ignored=unused)
    probability[unused] = np.arange(slots) == 0
    probability = tables.distributions("probability", probability)

    live = ~unused[..., None] & (probability > 0)
    terminal = live & (False if terminal is None else tables.flags("terminal", terminal, shape))
    onward = live & ~terminal
    successor = np.broadcast_to(np.arange(states), shape) if successor is None else successor
    successor = tables.indices(
        "successor", tables.numbers("successor", successor, shape, ignored=~onward), states
    )
    kept = ~ended
    outcomes = {
        "probability": probability,
        "successor": np.where(kept, np.cumsum(kept) - 1, 0).astype(np.int32)[successor],
        "reward": _per_outcome("reward", reward, shape, unused),
        "terminal": terminal | onward & ended[successor],
    }
    if reward_noise is not None:
        outcomes["reward_noise"] = noise = _per_outcome("reward_noise", reward_noise, shape, unused)
        tables.require("reward_noise", noise, noise >= 0, "at least 0")

    target, watched = (
        tables.uniform_over(legal) if given is None else tables.policy_table(name, given, legal, ended)
        for name, given in [("policy", policy), ("behaviour", behaviour)]
    )
    tables.check_coverage(target, watched)
    return FiniteMDP(
        **_compact({name: table[kept] for name, table in outcomes.items()}),
        start=_start(start, ended)[kept],
        target_policy=target[kept],
        behaviour_policy=watched[kept],
        legal_actions=None if legal.all() else legal[kept],
        labels=np.flatnonzero(kept) if ended.any() else None,
        layout=_space(kept, actions, features, initial_weights, coordinates, afterstates),
        gamma=check_number("gamma", gamma, 0, 1),
        time_limit=None if time_limit is None else check_integer("time_limit", time_limit, 1),
    )


def _check_shape(shape: tables.Shape, is_matrix: bool) -> tables.Shape:
    if len(shape) != 3 or 0 in shape or (is_matrix and shape[0] != shape[2]):
        raise InputError(
            f"probability must have shape [states, actions, states], or [states, actions, outcomes] "
            f"together with `successor`, not {shape}; a Markov reward process has one action"
        )
    tables.check_size(*shape)
    return shape


def _ended(terminal_states: Any, states: int) -> np.ndarray:
    listed = tables.as_array("terminal_states", terminal_states)
    if listed.dtype == bool:
        ended = tables.flags("terminal_states", listed, (states,))
    else:
        ended = np.isin(np.arange(states), tables.indices("terminal_states", listed, states))
    if ended.all():
        raise InputError("terminal_states names every state; leave one out, or give a mask as booleans")
    return ended


def _legal(legal_actions: Any, ended: np.ndarray, actions: int) -> np.ndarray:
    shape = len(ended), actions
    if legal_actions is None:
        return np.ones(shape, bool)
    legal = tables.flags("legal_actions", legal_actions, shape) | ended[:, None]
    if not legal.any(axis=1).all():
        stuck = np.argmin(legal.any(axis=1))
        raise InputError(
            f"state {stuck} has no legal action; allow one, or list the state in terminal_states"
        )
    return legal


def _per_outcome(name: str, value: Any, shape: tables.Shape, unused: np.ndarray) -> np.ndarray:
    table = tables.numbers(name, value, shape[:2], shape, ignored=unused)
    return np.broadcast_to(table.reshape(*shape[:2], -1), shape)


def _start(start: Any, ended: np.ndarray) -> np.ndarray:
    start = tables.numbers("start", start, (), ended.shape)
    if start.ndim == 0:
        start = np.arange(len(ended)) == tables.indices("start", start, len(ended))
    start = tables.distributions("start", start.astype(float))
    if start[ended].any():
        raise InputError(
            f"an episode cannot start in terminal state {np.argmax(start * ended)}; change `start`"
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
