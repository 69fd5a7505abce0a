"""A continuing task for average-reward methods."""

import math

import numpy as np

from jaxtd.checks import check_integer, check_number, checking_keywords
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.finite import FiniteMDP

MAX_SERVERS = 500
_PAY = np.array([1, 2, 4, 8])


@checking_keywords
def access_control(servers: int = 10, free_probability: float = 0.06) -> FiniteMDP:
    """Reject (0) or accept (1) customers who pay 1, 2, 4 or 8, while busy servers free at random.

    Accepting is illegal where no server is free. `labels` has each state's free servers and pay.
    """
    servers = check_integer("servers", servers, 1, MAX_SERVERS)
    chance = check_number("free_probability", free_probability, 0, 1)
    # From the number of free servers after a decision to that before the next.
    release = np.zeros((servers + 1, servers + 1))
    for free, later in zip(*(index.tolist() for index in np.triu_indices(servers + 1)), strict=True):
        freed, still_busy = later - free, servers - later
        release[free, later] = math.comb(servers - free, freed) * chance**freed * (1 - chance) ** still_busy

    free, pay = np.repeat(np.arange(servers + 1), len(_PAY)), np.tile(_PAY, servers + 1)
    served = np.outer(free > 0, [0, 1])
    return finite_mdp(
        release[free[:, None] - served].repeat(len(_PAY), axis=-1) / len(_PAY),
        served * pay[:, None],
        terminal_states=[],
        legal_actions=np.column_stack([free >= 0, free > 0]),
        start=(free == servers) / len(_PAY),
    ).replace(labels=np.column_stack([free, pay]))
