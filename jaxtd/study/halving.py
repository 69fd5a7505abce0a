"""Successive halving (Karnin, Koren and Somekh, 2013): twice the seeds for half the candidates."""

from collections.abc import Callable, Sequence

import numpy as np

ROUNDS = 6
SHARE = 0.118  # of a full sweep's runs, the winner's own included
FEWEST_BUDGETED = 64  # A smaller contest gets the budget of one this large, and so as much care.

Run = Callable[[np.ndarray, range], None]  # runs these candidates on these of the seeds
Rank = Callable[[np.ndarray, int], np.ndarray]  # their ranks on so many seeds; infinite once out


def round_seeds(seeds: int) -> list[int]:
    """How many seeds a candidate has had after each round.

    >>> round_seeds(100)
    [3, 6, 12, 25, 50, 100]
    """
    return sorted({max(1, seeds >> halvings) for halvings in range(ROUNDS)})


def round_sizes(candidates: int, seeds: int, taken: Sequence[int] = ()) -> list[int]:
    """How many candidates take part in each round. The rounds after the first cost about the same.

    `taken` has the sizes so far. Where ties have swelled those, the rest shrink, by half at most.

    >>> round_sizes(128, 256), round_sizes(9, 256), round_sizes(128, 256, [128, 128])
    ([128, 64, 32, 16, 8, 4], [9, 9, 9, 7, 3, 2], [128, 128, 24, 12, 6, 3])
    """
    first, *later = np.diff(round_seeds(seeds), prepend=0).tolist()
    budgeted = max(candidates, FEWEST_BUDGETED)
    # With very few seeds the first round alone takes the share, and the others must still run.
    budget = max(SHARE * budgeted * seeds - budgeted * first - seeds, budgeted * len(later) / 4)
    sizes, least = [candidates], budget / max(len(later), 1) / 2
    for number, new_seeds in enumerate(later, 1):
        size = max(2, int(max(budget / (len(later) + 1 - number), least) / new_seeds))
        size = max([size, *taken[number : number + 1]])
        budget -= size * new_seeds
        sizes.append(min(size, sizes[-1]))
    return sizes


def opening_seeds(candidates: int, seeds: int) -> int:
    """The seeds of the first round, into which go any rounds that would drop none of the `candidates`."""
    merged = round_sizes(candidates, seeds).count(candidates) if candidates > 1 else 1
    return round_seeds(seeds)[merged - 1]


def halve(contests: Sequence[np.ndarray], seeds: int, begun: int, run: Run, rank: Rank) -> list[int | None]:
    """Each contest's winner, or None if all are out. Every candidate has had `begun` seeds already.

    Candidates of equal rank go on together. If all of a contest's leaders drop out, the best of those that
    were left behind go on in their place.
    """
    totals = round_seeds(seeds)
    winners: dict[int, int | None] = {}
    reached = [np.full(len(contest), totals.index(begun)) for contest in contests]  # -1 once out
    while len(winners) < len(contests):
        ready = {}
        for number, (contest, rounds) in enumerate(zip(contests, reached, strict=True)):
            if number in winners:
                continue
            leaders, ranks = _leaders(contest, rounds, totals, rank)
            if not len(leaders):
                winners[number] = None
            elif totals[rounds.max()] == seeds or np.count_nonzero(rounds >= 0) == 1:
                winners[number] = int(contest[leaders[0]])
            else:
                taken = [int(np.sum(rounds >= done)) for done in range(rounds.max() + 1)]
                size = round_sizes(len(contest), seeds, taken)[len(taken)]
                ready[number] = leaders[ranks <= ranks[:size].max()]
        if ready:
            # The contests that are furthest behind go first, so that the others can share their later rounds.
            last = min(reached[number].max() for number in ready)
            going = {number: places for number, places in ready.items() if reached[number].max() == last}
            candidates = np.concatenate([contests[number][places] for number, places in going.items()])
            run(np.sort(candidates), range(totals[last], totals[last + 1]))
            for number, places in going.items():
                reached[number][places] += 1
    return [winners[number] for number in range(len(contests))]


def _leaders(
    contest: np.ndarray, reached: np.ndarray, totals: list[int], rank: Rank
) -> tuple[np.ndarray, np.ndarray]:
    """The places and ranks of those that have come furthest, best first. Any that are out get -1."""
    while (furthest := reached.max()) >= 0:
        places = np.flatnonzero(reached == furthest)
        ranks = rank(contest[places], totals[furthest])
        reached[places[np.isinf(ranks)]] = -1
        if sound := np.count_nonzero(np.isfinite(ranks)):
            order = np.argsort(ranks, kind="stable")[:sound]
            return places[order], ranks[order]
    return np.array([], int), np.array([])
