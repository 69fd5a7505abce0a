"""A learner's update as an affine map for each possible step, read off the learner's own functions.

The state is opaque. Its entries are moved one at a time, in double precision, to see what `learn` and
`predict` make of each; the map is then checked against what they do at random states and along whole runs.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxtd.exact.probe import Probe
from jaxtd.schedules import Clock

_ROUNDING = 64  # Smaller differences than this many units in the last place are taken for rounding.
_AGREEMENT = 1e-6  # the share of a change by which the map may miss it


class AffineUpdate:
    """y ← Ay + ε · noise for each possible step, where y is 1 followed by the change in what is learned.

    Make and verify it under `jax.enable_x64`.
    """

    maps: np.ndarray  # [E, D, D]: A
    noise: np.ndarray  # [E, D]: what one standard deviation of the reward adds
    readout: np.ndarray  # [S, D] or [S, A, D]: the estimates are readout · y

    def __init__(self, probe: Probe, learner: Any) -> None:
        self._probe = probe
        self._learner = learner.evolve(gamma=probe.mdp.gamma) if learner.gamma is None else learner
        starts = [probe.init(self._learner, bits) for bits in probe.bits(4)]
        if any(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) for leaf in jax.tree.leaves(starts)):
            probe.refuse("keeps a random key in its state")
        first, *others = _in_double_precision(starts)
        if not all(jax.tree.all(jax.tree.map(np.array_equal, first, other)) for other in others):
            probe.refuse("starts each run from other weights or features")
        probe.check_size(sum(leaf.size for leaf in jax.tree.leaves(first)))
        self._view, self._unit, self._rounding = self._learned_part(first)
        size = len(self._view.origin)
        probe.check_size(size**2)

        maps, readout = (
            _affine_map(function, size, self._unit) for function in (self._learned, self._predicted)
        )
        noise = self._learned(np.zeros(size), 1.0) - maps[..., 0]
        self._live = live = _influential(maps, readout, self._rounding)
        columns, constant = np.append(True, live), np.tile(np.eye(1, 1 + size), (probe.count, 1, 1))
        self.maps = np.ascontiguousarray(np.hstack([constant, maps[:, live]])[..., columns])
        self.noise, self.readout = np.pad(noise[:, live], ((0, 0), (1, 0))), readout[..., columns]

    def verify(self, steps: int) -> None:
        """Refuse a learner that the map does not describe in every state, and throughout runs of `steps`."""
        probe, view, normal = self._probe, self._view, self._probe.generator.normal
        for scale in 1e-3, 1.0, 1e3:
            shift = scale * self._unit * normal(size=len(view.origin))
            draws = scale * normal(size=probe.count)
            if not self._readout_agrees(shift, view.shifted(shift)):
                probe.refuse("has values that are not linear in its state")
            before = np.tile(shift, (probe.count, 1))
            if not self._update_agrees(before, self._learned(shift, draws), np.s_[:], draws):
                probe.refuse("has an update that is random, or not affine in its state, as with traces")
        if not self._holds_along_runs(steps):
            probe.refuse("has an update that changes as a run goes on, as with a schedule")

    def _learned_part(self, first: Any) -> tuple["_View", float, float]:
        """The arrays of real numbers that learning changes, their rough size, and their relative rounding."""
        probe, view = self._probe, _View(first, [])
        while True:
            unit = max(1.0, np.abs(probe.transitions.reward).max(), np.abs(view.origin).max(initial=0))
            state = view.shifted(unit * probe.generator.normal(size=len(view.origin)))
            after = probe.step(self._learner, probe.copies(state), probe.transitions)
            leaves = enumerate(zip(jax.tree.leaves(state), jax.tree.leaves(after), strict=True))
            reals = {index: (old, np.asarray(new)) for index, (old, new) in leaves if old.dtype == float}
            floor = _ROUNDING * np.finfo(float).eps * unit
            moving = {index for index, (old, new) in reals.items() if not np.all(np.abs(new - old) <= floor)}
            if moving <= set(view.indices):
                epsilon = max((float(jnp.finfo(reals[index][1].dtype).eps) for index in moving), default=0.0)
                return view, unit, max(_ROUNDING * epsilon, floor / unit)
            view = _View(first, sorted(moving.union(view.indices)))

    def _holds_along_runs(self, length: int) -> bool:
        """Follow E real runs, in which counters and the clock advance too."""
        probe, view = self._probe, self._view
        states, events, episode = probe.copies(view.first), None, np.zeros(probe.count, np.uint32)
        after = view.read(states)
        for step in range(length):
            events = probe.events.draw(events, probe.generator)
            draws = probe.generator.normal(size=probe.count)
            clock = Clock(*np.stack([np.full_like(episode, step), episode]))
            t = probe.noisy(events, draws)._replace(clock=clock)
            states = _in_double_precision(probe.step(self._learner, states, t))
            before, after, episode = after, view.read(states), episode + t.terminated
            if not self._update_agrees(before, after, events, draws):
                return False
            if np.abs(after).max(initial=0) > 1e100:  # It diverges, and the rest would be overflow.
                break
        ends = (jax.tree.map(lambda leaf, run=run: leaf[run], states) for run in range(probe.count))
        return all(map(self._readout_agrees, after[:16], ends))

    def _learned(self, shift: np.ndarray, draws: Any = 0.0) -> np.ndarray:
        """The vectors [E, size] after each possible step from `shift`, with `draws` of the reward's noise."""
        probe = self._probe
        t = probe.noisy(np.s_[:], draws)
        return self._view.read(probe.step(self._learner, probe.copies(self._view.shifted(shift)), t))

    def _predicted(self, shift: np.ndarray) -> np.ndarray:
        return np.asarray(self._probe.predict(self._learner, self._view.shifted(shift)), float)

    def _update_agrees(self, before: np.ndarray, after: np.ndarray, events: Any, draws: np.ndarray) -> bool:
        """Whether the maps of `events` take the vectors `before` to those `after`."""
        y = np.column_stack([np.ones(len(before)), before[:, self._live]])
        expected = np.einsum("eij,ej->ei", self.maps[events], y) + draws[:, None] * self.noise[events]
        size = self._unit + np.abs(y).sum(axis=1, keepdims=True) + np.abs(draws[:, None]) * self._unit
        allowed = _AGREEMENT * np.abs(expected - y) + self._rounding * size
        return bool(np.all(np.abs(after[:, self._live] - expected[:, 1:]) <= allowed[:, 1:]))

    def _readout_agrees(self, shift: np.ndarray, state: Any) -> bool:
        """Whether `readout` gives the estimates of `state`, whose vector is `shift`."""
        y = np.append(1, shift[self._live])
        allowed = _AGREEMENT * (np.abs(self.readout) @ np.abs(y)) + self._rounding * self._unit
        return bool(np.all(np.abs(self._probe.predict(self._learner, state) - self.readout @ y) <= allowed))


class _View:
    """Some of a state's arrays as one vector, measured from their values in the `first` state."""

    def __init__(self, first: Any, indices: list[int]) -> None:
        self.first, self.indices = first, indices
        self.origin = np.concatenate(
            [np.zeros(0), *(jax.tree.leaves(first)[index].ravel() for index in indices)]
        )

    def shifted(self, shift: np.ndarray) -> Any:
        leaves, structure = jax.tree.flatten(self.first)
        for index in self.indices:
            own, shift = np.split(shift, [leaves[index].size])
            leaves[index] = leaves[index] + own.reshape(leaves[index].shape)
        return jax.tree.unflatten(structure, leaves)

    def read(self, states: Any) -> np.ndarray:
        """The vectors [E, size] of a batch of states."""
        leaves = jax.tree.leaves(states)
        count = len(leaves[0])
        flat = [np.asarray(leaves[index]).reshape(count, -1) for index in self.indices]
        return np.hstack([np.zeros((count, 0)), *flat]) - self.origin


def _in_double_precision(state: Any) -> Any:
    return jax.tree.map(
        lambda leaf: np.asarray(leaf, float if jnp.issubdtype(leaf.dtype, jnp.floating) else None), state
    )


def _affine_map(function: Any, size: int, unit: float) -> np.ndarray:
    """[..., 1 + size]: the value at 0, and the slopes. Differences see through `stop_gradient`."""
    offset = function(np.zeros(size))
    return np.stack([offset, *((function(unit * axis) - offset) / unit for axis in np.eye(size))], axis=-1)


def _influential(maps: np.ndarray, readout: np.ndarray, rounding: float) -> np.ndarray:
    """The mask of the entries that ever reach the estimates. A trace at λ = 0 is kept but never read."""
    feeds = (np.abs(maps[..., 1:]) > rounding).any(axis=0)
    live = (readout[..., 1:] != 0).any(axis=tuple(range(readout.ndim - 1)))
    while not np.array_equal(wider := live | feeds[live].any(axis=0), live):
        live = wider
    return live
