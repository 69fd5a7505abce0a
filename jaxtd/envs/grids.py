"""Gridworlds from ASCII maps. Cells are (row, column) from the top left."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxtd.checks import InputError, check_choice, check_flag, check_number, checking_keywords
from jaxtd.envs import maps, tables
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.graphs import steps_from
from jaxtd.parts import field

DIRECTIONS = {
    "up": (-1, 0),
    "right": (0, 1),
    "down": (1, 0),
    "left": (0, -1),
    "up-right": (-1, 1),
    "down-right": (1, 1),
    "down-left": (1, -1),
    "up-left": (-1, -1),
    "stay": (0, 0),
}
_CLIFF_REWARD = -100.0
_DYNA_MAZE = ".......#G\n..#....#.\nS.#....#.\n..#......\n.....#...\n........."


class Gridworld(FiniteMDP):
    """A finite MDP whose states are the open cells of a map, in reading order."""

    map: str
    moves: tuple[str, ...] = field(static=True)

    @property
    def symbols(self) -> np.ndarray:
        """The map's characters [rows, columns], each the standard one for its kind of cell."""
        return maps.as_grid(self.map.split("\n"))

    @property
    def cells(self) -> np.ndarray:
        """The row and column [S, 2] of each state."""
        return np.argwhere(_is_open(self.symbols))

    @property
    def arrows(self) -> np.ndarray:
        """The change of row and column [A, 2] that each action aims at."""
        return np.array([DIRECTIONS[move] for move in self.moves])

    def state_at(self, row: int, column: int) -> int:
        """The number of the state in a cell."""
        found = np.flatnonzero((self.cells == (row, column)).all(axis=1))
        if not found.size:
            raise InputError(f"cell ({row}, {column}) is not a state; only open cells and starts are")
        return int(found[0])

    def on_grid(self, values: Any) -> np.ndarray:
        """Values [S, ...] laid out as [rows, columns, ...], with NaN in the cells that are not states."""
        is_open = _is_open(self.symbols)
        grid = np.full(is_open.shape + np.shape(values)[1:], np.nan)
        grid[is_open] = values
        return grid


@checking_keywords
def gridworld(
    map: Any = _DYNA_MAZE,
    moves: int | str = 4,
    step_reward: float = -1.0,
    goal_reward: float | None = None,
    cliff_reward: float = _CLIFF_REWARD,
    blocked: str = "stay",
    wind: str | Sequence[int] | None = None,
    stochastic_wind: bool = False,
    gamma: float = 1.0,
    *,
    slip: float = 0.0,
    hole_reward: float | None = None,
    legend: Mapping[str, str | float] | str | None = None,
    file: str | os.PathLike[str] | None = None,
) -> Gridworld:
    """A grid from an ASCII map: `.` open, `S` start, `G` goal, `H` hole, `#` wall, `C` cliff.

    Args:
        map: Text with a line for each row, or a list of rows.
        moves: 4, 8 or 9, or names from `DIRECTIONS` such as "right down".
        step_reward: What a move pays.
        goal_reward: What a move into a goal pays instead of `step_reward`.
        cliff_reward: What a move into the cliff pays instead. It leads back to a start.
        blocked: Whether a move into a wall or off the map is allowed ("stay") or "illegal".
        wind: The cells by which each column blows upward, such as "0 1 2 0".
        stochastic_wind: Whether a windy column's push is equally often one less, the same or one more.
        gamma: The discount of learners that name none.
        slip: The chance that a move goes at a right angle instead, half of it to each side.
        hole_reward: What a move into a hole pays instead of `step_reward`. It is −100 if no other reward
            tells the map's holes from its goals.
        legend: For further symbols, a kind of cell such as "wall", or a number for a terminal cell that pays
            that on top of `step_reward`, or both, as in "open:-5".
        file: A text file that holds the map.
    """
    if file is not None and map is not _DYNA_MAZE:
        raise InputError("give either a map or its file, not both")
    symbols, extras = maps.read_map(map if file is None else maps.read_file(file), legend)
    goals, holes = symbols == "G", symbols == "H"
    is_unpriced = goal_reward is None and hole_reward is None and np.isnan(extras[goals | holes]).all()
    if is_unpriced and goals.any() and holes.any():
        hole_reward = _CLIFF_REWARD  # Otherwise a hole would be as good as a goal.
    instead = {"goal": goal_reward, "hole": hole_reward, "cliff": cliff_reward}
    pay = _rewards(symbols, check_number("step_reward", step_reward), instead) + np.nan_to_num(extras)
    names, gamma = _move_names(moves), check_number("gamma", gamma, 0, 1)
    may_bump = check_choice("blocked", blocked, ["stay", "illegal"]) == "stay"
    headings, chances = _headings(names, check_number("slip", slip, 0, 1))
    is_open = _is_open(symbols)
    cells, starts = np.argwhere(is_open), symbols[is_open] == "S"
    lift = _lift(wind, stochastic_wind, symbols.shape[1])[cells[:, 1], None, None]  # [S, 1, 1, gusts]
    restarts = np.flatnonzero(starts) if (symbols == "C").any() else np.flatnonzero(starts)[:1]
    chances = chances.repeat(lift.shape[-1] * len(restarts)) / (lift.shape[-1] * len(restarts))
    tables.check_size(len(cells), len(names), len(chances))

    aim = cells[:, None, None, None] + headings[:, :, None]  # [S, A, slips, 1, 2]
    blown = np.clip(aim - lift[..., None] * [1, 0], 0, np.array(symbols.shape) - 1)
    landing = blown[..., 0], blown[..., 1]
    ground = symbols[landing][..., None]  # [S, A, slips, gusts, 1]
    numbering = np.cumsum(is_open).reshape(is_open.shape) - 1
    successor = np.where(
        ground == "#", np.arange(len(cells)).reshape(-1, 1, 1, 1, 1), numbering[landing][..., None]
    )
    # A fall has an outcome for each start; the other moves repeat theirs.
    successor, reward, terminal = (
        table.reshape(len(cells), len(names), -1)
        for table in np.broadcast_arrays(
            np.where(ground == "C", restarts, successor),
            pay[landing][..., None],
            (ground == "G") | (ground == "H"),
        )
    )
    ahead = cells[:, None] + np.array([DIRECTIONS[name] for name in names]) + 1
    legal = may_bump | (np.pad(symbols, 1, constant_values="#")[ahead[..., 0], ahead[..., 1]] != "#")
    sealed = _sealed_off(successor, terminal, legal, starts, gamma)
    if (stuck := ~legal.any(axis=1) & ~sealed).any():
        row, column = cells[np.argmax(stuck)]
        raise InputError(
            f"every move from cell ({row}, {column}) is blocked; add a move, or set blocked = 'stay'"
        )

    mdp = finite_mdp(
        np.broadcast_to(chances, successor.shape),
        np.where(sealed[:, None, None], 0.0, reward),
        successor=successor,
        terminal=terminal,
        terminal_states=sealed,
        start=tables.uniform_over(starts),
        gamma=gamma,
        legal_actions=legal,
        coordinates=(cells + 0.5) / symbols.shape,
    )
    symbols[tuple(cells[sealed].T)] = "#"
    text = "\n".join("".join(row) for row in symbols.tolist())
    return Gridworld(**vars(mdp.evolve(labels=None)), map=text, moves=names)


@checking_keywords
def cliff_walking() -> Gridworld:
    """A 4 × 12 grid at −1 a step, where the cliff between start and goal costs 100 and a new start."""
    return gridworld("............\n" * 3 + "SCCCCCCCCCCG")


@checking_keywords
def windy_gridworld(moves: int = 4, stochastic_wind: bool = False) -> Gridworld:
    """A 7 × 10 grid at −1 a step with an upward wind; 8 moves add the diagonals and 9 standing still."""
    rows = "..........\n" * 3
    return gridworld(
        f"{rows}S......G..\n{rows}",
        moves=check_choice("moves", moves, [4, 8, 9]),
        wind=[0, 0, 0, 1, 1, 1, 2, 2, 1, 0],
        stochastic_wind=stochastic_wind,
    )


def _is_open(symbols: np.ndarray) -> np.ndarray:
    return (symbols == ".") | (symbols == "S")


def _rewards(symbols: np.ndarray, step_reward: float, instead: dict[str, float | None]) -> np.ndarray:
    """What a move into each cell pays."""
    pay = np.full(symbols.shape, step_reward)
    for kind, reward in instead.items():
        if reward is None and kind != "cliff":
            continue
        cells = symbols == maps.KINDS[kind]
        pay[cells] = check_number(f"{kind}_reward", reward)
        if not cells.any() and (kind, reward) != ("cliff", _CLIFF_REWARD):
            raise InputError(
                f"{kind}_reward is given, but the map has no {kind}; mark one with {maps.KINDS[kind]!r}"
            )
    return pay


def _headings(names: tuple[str, ...], slip: float) -> tuple[np.ndarray, np.ndarray]:
    """The ways [A, slips, 2] that each move may go, and their chances [slips]."""
    ahead = np.array([DIRECTIONS[name] for name in names])
    aside = ahead[:, ::-1] * [1, -1]
    chances = np.array([1 - slip, slip / 2, slip / 2])
    return np.stack([ahead, aside, -aside], axis=1)[:, chances > 0], chances[chances > 0]


def _sealed_off(
    successor: np.ndarray, terminal: np.ndarray, legal: np.ndarray, starts: np.ndarray, gamma: float
) -> np.ndarray:
    """The mask of the cells that no start leads to and that have no defined value, which become walls."""
    moves = legal[..., None] & ~terminal
    source, target = np.nonzero(moves)[0], successor[moves]
    unreached = np.isinf(steps_from(starts, source, target))
    if not unreached.any():
        return unreached
    valueless, ends = ~legal.any(axis=1), (legal[..., None] & terminal).any(axis=(1, 2))
    if gamma == 1 and ends.any():
        valueless |= np.isinf(steps_from(ends, target, source))
    return np.isfinite(steps_from(unreached & valueless, target, source))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", text.lower())


def _move_names(moves: Any) -> tuple[str, ...]:
    if not isinstance(moves, str):
        return tuple(DIRECTIONS)[: int(check_choice("moves", moves, [4, 8, 9]))]
    names = tuple(check_choice("move", name, DIRECTIONS) for name in _words(moves))
    if not names or len(set(names)) < len(names):
        raise InputError(f"moves must name each of its directions once, such as 'right down', not {moves!r}")
    return names


def _lift(wind: Any, stochastic: bool, columns: int) -> np.ndarray:
    """The equally likely upward pushes [columns, gusts]."""
    strength = (np.zeros(columns, int) if wind is None else _wind(wind, columns))[:, None]
    if check_flag("stochastic_wind", stochastic) and not strength.any():
        raise InputError("stochastic_wind varies the wind, and there is none; give `wind` too")
    return np.where(strength != 0, strength + np.array([-1, 0, 1] if stochastic else [0]), 0)


def _wind(wind: Any, columns: int) -> np.ndarray:
    try:
        strengths = [float(word) for word in (_words(wind) if isinstance(wind, str) else wind)]
    except (TypeError, ValueError):
        strengths = []
    are_whole = all(strength.is_integer() and abs(strength) <= tables.MAX_STATES for strength in strengths)
    if len(strengths) != columns or not are_whole:
        raise InputError(f"wind must be a whole number for each of the map's {columns} columns, not {wind!r}")
    return np.array(strengths, int)
