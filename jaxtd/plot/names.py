"""Learners, tasks, parameters and numbers as a paper prints them."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from jaxtd.analysis.settings import Where, format_value, is_numeric

SYMBOLS = {
    "alpha": "α",
    "beta": "β",
    "epsilon": "ε",
    "eta": "η",
    "gamma": "γ",
    "kappa": "κ",
    "lam": "λ",
    "theta": "θ",
}
# A learner's place in its list fixes its colour, so add new ones at the end.
STATE_LEARNERS = {
    "td0": "TD(0)",
    "mc": "Monte Carlo",
    "td_lambda": "TD(λ)",
    "true_online_td_lambda": "True online TD(λ)",
    "n_step_td": "n-step TD",
    "lambda_return": "λ-return",
    "off_policy_td0": "Off-policy TD(0)",
    "gtd": "GTD(λ)",
    "tdrc": "TDRC",
    "gtd2": "GTD2",
    "emphatic_td": "Emphatic TD(λ)",
    "off_policy_td_lambda": "Off-policy TD(λ)",
    "tree_backup": "Tree Backup",
    "vtrace": "V-trace",
    "lstd": "LSTD(λ)",
    "differential_td": "Differential TD",
    "td": "TD",
}
ACTION_LEARNERS = {
    "sarsa": "SARSA",
    "q_learning": "Q-learning",
    "expected_sarsa": "Expected SARSA",
    "double_q_learning": "Double Q-learning",
    "sarsa_lambda": "SARSA(λ)",
    "n_step_sarsa": "n-step SARSA",
    "mc_control": "Monte Carlo control",
    "watkins_q_lambda": "Watkins's Q(λ)",
    "true_online_sarsa_lambda": "True online SARSA(λ)",
    "double_expected_sarsa": "Double Expected SARSA",
    "expected_sarsa_lambda": "Expected SARSA(λ)",
    "n_step_expected_sarsa": "n-step Expected SARSA",
    "differential_sarsa": "Differential SARSA",
    "differential_q_learning": "Differential Q-learning",
    "afterstate_learning": "Afterstate learning",
    "mc_action_values": "Monte Carlo for q",
    "td_action_values": "TD(0) for q",
    "td_lambda_action_values": "TD(λ) for q",
    "n_step_tree_backup": "n-step Tree Backup",
    "stream_q_lambda": "Stream Q(λ)",
}
TASKS = {
    "access_control": "Access control",
    "acrobot": "Acrobot",
    "aliased_paths": "Aliased paths",
    "baird": "Baird's counterexample",
    "blackjack": "Blackjack",
    "boyan_chain": "Boyan's chain",
    "cart_pole": "Cart-pole",
    "cliff_walking": "Cliff walking",
    "collision": "Collision",
    "contextual_bandit": "Contextual bandit",
    "gridworld": "Gridworld",
    "maximization_bias": "Maximization bias",
    "mountain_car": "Mountain car",
    "noisy_mrp": "Noisy MRP",
    "puddle_world": "Puddle world",
    "random_mdp": "Random MDP",
    "random_mrp": "Random MRP",
    "random_walk": "Random walk",
    "thousand_state_walk": "1,000-state walk",
    "tic_tac_toe": "Tic-tac-toe",
    "two_action_walk": "Two-action walk",
    "windy_gridworld": "Windy gridworld",
}
_PRINTED = {"learner": STATE_LEARNERS | ACTION_LEARNERS, "env": TASKS, "task": TASKS}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def symbol(name: str) -> str:
    """A parameter's name as it is written in a paper.

    >>> symbol("lam"), symbol("target_epsilon")
    ('λ', 'target ε')
    """
    return " ".join(SYMBOLS.get(word, word) for word in name.split("_")).strip()


def symbols(names: Collection[Any]) -> str:
    """Several parameters' names.

    >>> symbols(["learner", "lam", "n"])
    'learner, λ and n'
    """
    return " and ".join(", ".join(map(symbol, names)).rsplit(", ", 1))


def printed(name: Any, value: Any, as_power: bool = False, digits: int = 4) -> str:
    """A value of the parameter `name`.

    >>> printed("learner", "td_lambda"), printed("alpha", 1 / 32), printed("alpha", 1 / 32, as_power=True)
    ('TD(λ)', '0.03125', '2⁻⁵')
    """
    if as_power and value > 0:
        return "2" + str(round(np.log2(value))).translate(_RAISED)
    return _PRINTED.get(name, {}).get(value) or format_value(value, digits)


def caption(values: Where, powers: Collection[str] = ()) -> str:
    """A setting as it is written in a legend, with the parameters `powers` as powers of two."""
    return ", ".join(
        ("" if name in _PRINTED else f"{symbol(name)} = ") + printed(name, value, name in powers)
        for name, value in values.items()
    )


def reads_as_powers(column: pd.Series) -> bool:
    """Whether every value but 0 is a power of two, and some would be long in decimals.

    >>> [reads_as_powers(pd.Series(x)) for x in ([1 / 8, 1], [0.25, 0.5], [1, 512], [1 / 8, 0.3])]
    [True, False, False, False]
    """
    if not is_numeric(column) or (column < 0).any():
        return False
    exponents = np.log2(column[column > 0].to_numpy(float))
    whole = exponents.round()
    return bool(np.allclose(exponents, whole, rtol=0, atol=1e-5) and ((whole < -2) | (whole > 10)).any())


def powers_in(table: pd.DataFrame) -> list[str]:
    """The parameters that read as powers of two."""
    return [name for name in table.columns if reads_as_powers(table[name])]
