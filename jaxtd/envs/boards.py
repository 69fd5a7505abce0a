"""Tic-tac-toe against a fixed opponent."""

from functools import cache

import numpy as np

from jaxtd.checks import check_choice, check_flag, checking_keywords
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.finite import FiniteMDP

Board = tuple[int, ...]  # Nine cells in reading order: 1 for the agent, −1 for the opponent, 0 if empty.

_LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
_EMPTY: Board = (0,) * 9


@checking_keywords
def tic_tac_toe(opponent: str = "random", agent_starts: bool = True) -> FiniteMDP:
    """Tic-tac-toe against a "random" or "perfect" opponent: 1 for a win, 0 for a draw and −1 for a loss.

    An action is a cell in reading order, and a step includes the reply. `labels` has the boards.
    """
    perfect = check_choice("opponent", opponent, ["random", "perfect"]) == "perfect"
    boards = [_EMPTY] if check_flag("agent_starts", agent_starts) else _replies(_EMPTY, perfect)
    openings = len(boards)
    number = {board: state for state, board in enumerate(boards)}
    afterstates: dict[Board, int] = {}
    rows = []
    for state, board in enumerate(boards):  # The list grows as new positions turn up.
        for cell, after in _moves(board, 1).items():
            position = afterstates.setdefault(after, len(afterstates))
            replies = _replies(after, perfect) if _result(after) is None else [after]
            for slot, reply in enumerate(replies):
                result = _result(reply)
                if result is None and reply not in number:
                    number[reply] = len(boards)
                    boards.append(reply)
                outcome = 1 / len(replies), number.get(reply, 0), result or 0, result is not None, position
                rows.append((state, cell, slot, *outcome))

    listed = np.array(rows).T
    outcomes = np.zeros((5, len(boards), 9, 8))
    outcomes[:, *listed[:3].astype(int)] = listed[3:]
    probability, successor, reward, terminal, positions = outcomes
    labels = np.array(boards)
    return finite_mdp(
        probability,
        reward,
        successor=successor,
        terminal=terminal,
        start=(np.arange(len(boards)) < openings) / openings,
        legal_actions=labels == 0,
        afterstates=positions[..., 0],
    ).replace(labels=labels)


def _moves(board: Board, player: int) -> dict[int, Board]:
    return {cell: (*board[:cell], player, *board[cell + 1 :]) for cell in range(9) if not board[cell]}


def _replies(board: Board, perfect: bool) -> list[Board]:
    """The opponent's equally likely moves."""
    replies = _moves(board, -1).values()
    return [reply for reply in replies if not perfect or _minimax(reply, 1) == _minimax(board, -1)]


@cache
def _result(board: Board) -> int | None:
    """The agent's reward if the game is over."""
    for a, b, c in _LINES:
        if board[a] == board[b] == board[c] != 0:
            return board[a]
    return None if 0 in board else 0


@cache
def _minimax(board: Board, player: int) -> int:
    result = _result(board)
    if result is not None:
        return result
    return player * max(player * _minimax(after, -player) for after in _moves(board, player).values())
