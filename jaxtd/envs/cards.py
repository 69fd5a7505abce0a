"""Blackjack with cards drawn with replacement."""

from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np

from jaxtd.checks import check_integer, checking_keywords
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.finite import FiniteMDP

STICK, HIT = 0, 1
_CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}

Hand = tuple[int, bool]  # The total, and whether an ace in it counts as 11.


@checking_keywords
def blackjack(threshold: int = 20) -> FiniteMDP:
    """Blackjack, where the policy sticks (0) from `threshold` up and hits (1) below it.

    The first 200 states reshape to [usable ace, total 12 to 21, dealer's card 1 to 10]. Ten more hold a
    natural against each card, because it pays differently from any other 21. `labels` has the total,
    the dealer's card, and flags for a usable ace and a natural.
    """
    threshold = check_integer("threshold", threshold, 12, 22)
    labels = [
        (total, card, soft, False) for soft, total, card in product([False, True], range(12, 22), _CARDS)
    ]
    labels += [(21, card, True, True) for card in _CARDS]
    number = {label: state for state, label in enumerate(labels)}

    outcomes = np.zeros((len(labels), 2, len(_CARDS), 4))  # probability, successor, reward, terminal
    for state, (total, shown, soft, natural) in enumerate(labels):
        for slot, (reward, chance) in enumerate(_showdown(total, shown, natural).items()):
            outcomes[state, STICK, slot] = chance, 0, reward, True
        if natural:  # It is settled at once, whatever the action.
            outcomes[state, HIT] = outcomes[state, STICK]
            continue
        for slot, (card, chance) in enumerate(_CARDS.items()):
            new_total, new_soft = add_card((total, soft), card)
            successor = number.get((new_total, shown, new_soft, False))
            bust = successor is None
            outcomes[state, HIT, slot] = chance, successor or 0, -1 if bust else 0, bust

    start = np.zeros(len(labels))
    for shown, first, second in product(_CARDS, repeat=3):
        hand = add_card(add_card((0, False), first), second)
        for (total, soft), chance in _draw_until(hand, 12).items():
            dealt = _CARDS[shown] * _CARDS[first] * _CARDS[second]
            start[number[total, shown, soft, hand[0] == 21]] += dealt * chance

    probability, successors, rewards, terminal = np.moveaxis(outcomes, -1, 0)
    table = np.array(labels)
    return finite_mdp(
        probability,
        rewards,
        successor=successors,
        terminal=terminal,
        start=start,
        policy=np.where(table[:, 0] >= threshold, STICK, HIT),
        coordinates=(table[:, :3] - [11.5, 0.5, -0.5]) / [10, 10, 2],
    ).replace(labels=table)


def add_card(hand: Hand, card: int) -> Hand:
    """The hand after one more card; an ace is 1."""
    total, soft = hand
    low = (total - 10 if soft else total) + card
    return (low + 10, True) if (soft or card == 1) and low <= 11 else (low, False)


@cache
def _draw_until(hand: Hand, enough: int) -> dict[Hand, float]:
    if hand[0] >= enough:
        return {hand: 1.0}
    ends: dict[Hand, float] = defaultdict(float)
    for card, chance in _CARDS.items():
        for end, later in _draw_until(add_card(hand, card), enough).items():
            ends[end] += chance * later
    return ends


def _showdown(total: int, shown: int, natural: bool) -> dict[int, float]:
    """The chance of each reward for sticking."""
    rewards = dict.fromkeys([-1, 0, 1], 0.0)
    for hidden, chance in _CARDS.items():
        hand = add_card(add_card((0, False), shown), hidden)
        if natural:
            rewards[0 if hand[0] == 21 else 1] += chance
            continue
        for (dealer, _), later in _draw_until(hand, 17).items():
            rewards[1 if dealer > 21 else int(np.sign(total - dealer))] += chance * later
    return rewards
