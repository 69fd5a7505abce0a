"""Which states lead to which."""

import numpy as np

_FEW_STATES = 1024  # Up to here, loading SciPy takes longer than the search.


def steps_from(roots: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The fewest edges [S] from any state of the mask `roots` to each state, or inf if there is no path."""
    size = len(roots)
    if size > _FEW_STATES and roots.any():
        from scipy import sparse
        from scipy.sparse import csgraph

        ends = source.astype(np.int32), target.astype(np.int32)
        graph = sparse.csr_array((np.ones(len(source)), ends), shape=(size, size))
        return csgraph.dijkstra(graph, indices=np.flatnonzero(roots), unweighted=True, min_only=True)
    order = np.argsort(source, kind="stable")
    bounds, targets = np.searchsorted(source[order], np.arange(size + 1)).tolist(), target[order]
    queue = np.flatnonzero(roots).tolist()
    found = dict.fromkeys(queue, 0)
    for state in queue:
        fresh = set(targets[bounds[state] : bounds[state + 1]].tolist()).difference(found)
        found.update(dict.fromkeys(fresh, found[state] + 1))
        queue += fresh
    steps = np.full(size, np.inf)
    steps[list(found)] = list(found.values())
    return steps
