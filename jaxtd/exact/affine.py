"""A learner's update as an affine map for each possible step, read off the learner's own functions.

The state is opaque. Its entries are moved one at a time, in double precision, to see what `learn` and
`predict` make of each; the map is then held against what they do at random states and along whole runs.
"""

from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from jaxtd.checks import InputError
from jaxtd.core.indexing import select
from jaxtd.core.rng import Rng
from jaxtd.envs.finite import FiniteMDP
from jaxtd.exact.chains import check_finite
from jaxtd.exact.events import list_events
from jaxtd.learners import Learner, Transition
from jaxtd.schedules import Clock

MAX_ENTRIES = 20_000_000  # possible steps × (learned numbers)², and possible steps × all numbers in the state
_ROUNDING = 64  # Smaller differences than this many units in the last place are taken for rounding.
_AGREEMENT = 1e-6  # the share of a change by which the map may miss it


class AffineUpdate(NamedTuple):
    """y ← (A + σε · noise · e₀ᵀ) y at each step, where y is 1 followed by the change in what is learned."""

    maps: np.ndarray  # [E, D, D]: A
    noise: np.ndarray  # [E, D]: what one standard deviation of the reward adds
    readout: np.ndarray  # [S, D] or [S, A, D]: the estimates are readout · y


class Probe:
    """Runs learners of one kind on all a task's possible steps at once. Use it under `jax.enable_x64`."""

    def __init__(self, mdp: FiniteMDP, learner: Any) -> None:
        self.mdp, self.name = check_finite(mdp), type(learner).__name__
        if not isinstance(learner, Learner):
            raise InputError(f"learner must be a learner, such as jaxtd.learners.TD0(), not {learner!r}")
        if learner.controls:
            self._refuse("chooses its actions by what it has learned")
        if learner.defers:
            self._refuse("stores steps and learns from them later")
        learner.check(mdp.space)
        followed = mdp.behaviour_policy if learner.off_policy else mdp.target_policy
        self.events = events = list_events(mdp, followed, learner.per_action)
        self.count, self.generator = len(events.chance), np.random.default_rng(0)
        self.deviation = np.zeros(self.count) if mdp.reward_noise is None else events.of(mdp.reward_noise)
        self._check_size(mdp.target_policy.shape[1])
        following, chosen = events.of(mdp.successor), (events.state, events.action)
        self.transitions = Transition(
            observation=events.state.astype(np.int32),
            action=events.action.astype(np.int32),
            reward=events.of(mdp.reward),
            next_observation=following,
            terminated=events.of(mdp.terminal),
            truncated=np.zeros(self.count, bool),
            clock=Clock(*np.zeros((2, self.count), np.uint32)),
            legal=None if mdp.legal_actions is None else mdp.legal_actions[events.state],
            next_legal=None if mdp.legal_actions is None else mdp.legal_actions[following],
            next_action=events.next_action.astype(np.int32),
            target_probability=mdp.target_policy[chosen],
            ratio=mdp.target_policy[chosen] / followed[chosen],
            next_policy=mdp.target_policy[following],
        )
        states = np.arange(len(mdp.start), dtype=np.int32)
        # Compiled afresh for each probe, so that an edited learner is never mistaken for an earlier one.
        self._advance = jax.jit(jax.vmap(lambda *arguments: _advance(*arguments), (None, 0, 0, 0)))
        self._predict = jax.jit(lambda learner, state: jax.vmap(lambda s: learner.predict(state, s))(states))
        self._init = jax.jit(lambda learner, bits: learner.init(mdp.space, Rng(bits)))

    def update(self, learner: Any, checked_steps: int) -> AffineUpdate:
        """The learner's map, which must hold for runs of `checked_steps`."""
        learner = learner.evolve(gamma=self.mdp.gamma) if learner.gamma is None else learner
        first, *others = (_in_double_precision(self._init(learner, bits)) for bits in self._bits(4))
        if not all(jax.tree.all(jax.tree.map(np.array_equal, first, other)) for other in others):
            self._refuse("starts each run from other weights or features")
        self._check_size(sum(leaf.size for leaf in jax.tree.leaves(first)))
        unit = max(1.0, np.abs(self.transitions.reward).max())
        view, epsilon = self._moving_part(learner, first, unit)
        self._check_size(len(view.origin) ** 2)
        size = len(view.origin)
        unit = max(unit, np.abs(view.origin).max(initial=0))

        def learned(shift: np.ndarray, noise: Any = 0.0) -> np.ndarray:
            steps = self.transitions._replace(reward=self.transitions.reward + noise * self.deviation)
            return view.read(self._step(learner, self._copies(view.shifted(shift)), steps))

        def predicted(shift: np.ndarray) -> np.ndarray:
            return np.asarray(self._predict(learner, view.shifted(shift)), float)

        maps, readout = (_affine_map(function, size, unit) for function in (learned, predicted))
        noise = learned(np.zeros(size), 1.0) - maps[..., 0]
        live = _influential(maps, readout, _ROUNDING * epsilon)
        columns = np.append(True, live)
        maps, noise, readout = maps[:, live][..., columns], noise[:, live], readout[..., columns]
        floor = _ROUNDING * epsilon * unit

        def agrees(before: np.ndarray, after: np.ndarray, steps: np.ndarray, draws: np.ndarray) -> bool:
            y, before = np.column_stack([np.ones(self.count), before[:, live]]), before[:, live]
            expected = np.einsum("eij,ej->ei", maps[steps], y) + draws[:, None] * noise[steps]
            return _is_close(
                after[:, live], expected, expected - before, floor * np.abs(y).sum(axis=1, keepdims=True)
            )

        for scale in [1e-3, 1.0, 1e3] if checked_steps else []:
            shift, draws = (scale * self.generator.normal(size=count) for count in (size, self.count))
            expected, before = (
                readout @ np.append(1, unit * shift[live]),
                np.tile(unit * shift, (self.count, 1)),
            )
            if not _is_close(predicted(unit * shift), expected, np.abs(expected).max(), floor):
                self._refuse("has values that are not linear in its state")
            if not agrees(before, learned(unit * shift, draws), np.arange(self.count), draws):
                self._refuse("has an update that is not affine in its state, as with traces, or is random")
        if not all(agrees(*move) for move in self._runs(learner, view, checked_steps)):
            self._refuse("has an update that changes as a run goes on, as with a schedule")
        constant = np.broadcast_to(np.eye(1, maps.shape[-1]), (self.count, 1, maps.shape[-1]))
        return AffineUpdate(np.hstack([constant, maps]), np.pad(noise, ((0, 0), (1, 0))), readout)

    def _moving_part(self, learner: Any, first: Any, unit: float) -> tuple["_View", float]:
        """The arrays of real numbers that learning changes by more than rounding, and their precision."""
        view = _View(first, [])
        while True:
            state = view.shifted(unit * self.generator.normal(size=len(view.origin)))
            after = self._step(learner, self._copies(state), self.transitions)
            leaves = enumerate(zip(jax.tree.leaves(state), jax.tree.leaves(after), strict=True))
            reals = {index: (old, np.asarray(new)) for index, (old, new) in leaves if old.dtype == float}
            epsilon = max(
                [np.finfo(float).eps, *(float(jnp.finfo(new.dtype).eps) for _, new in reals.values())]
            )
            floor = _ROUNDING * np.finfo(float).eps * max(unit, np.abs(view.origin).max(initial=0))
            moving = {index for index, (old, new) in reals.items() if np.any(np.abs(new - old) > floor)}
            if moving <= set(view.indices):
                return view, epsilon
            view = _View(first, sorted(moving.union(view.indices)))

    def _runs(self, learner: Any, view: "_View", length: int) -> Any:
        """The moves of real runs, in which counters and the clock advance too."""
        states, steps, episode = self._copies(view.first), None, np.zeros(self.count, np.uint32)
        after = view.read(states)
        for step in range(length):
            steps, draws = self.events.draw(steps, self.generator), self.generator.normal(size=self.count)
            t = jax.tree.map(lambda table, steps=steps: table[steps], self.transitions)
            t = t._replace(
                reward=t.reward + draws * self.deviation[steps],
                clock=Clock(np.full_like(episode, step), episode),
            )
            states = _in_double_precision(self._step(learner, states, t))
            before, after, episode = after, view.read(states), episode + t.terminated
            if not np.abs(after).max(initial=0) < 1e100:  # It diverges, and the rest would be overflow.
                return
            yield before, after, steps, draws

    def _step(self, learner: Any, states: Any, t: Any) -> Any:
        if not learner.per_action:  # The map is made without the next action, so it must not matter.
            t = t._replace(
                next_action=np.argmax(self.generator.random(t.next_policy.shape), axis=1).astype(np.int32)
            )
        return self._advance(learner, states, t, self._bits(self.count))

    def _copies(self, state: Any) -> Any:
        return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (self.count, *leaf.shape)), state)

    def _bits(self, count: int) -> np.ndarray:
        return self.generator.integers(2**32, size=(count, 2), dtype=np.uint32)

    def _check_size(self, entries: int) -> None:
        if self.count * entries > MAX_ENTRIES:
            raise InputError(
                f"this task's {self.count:,} possible steps would each need {entries:,} numbers, over the "
                f"limit of {MAX_ENTRIES:,} in all; use fewer states or features, or run a sweep"
            )

    def _refuse(self, reason: str) -> NoReturn:
        raise InputError(
            f"{self.name} {reason}, so its moments follow no linear recursion; use a one-step "
            "prediction learner with a constant step size on fixed linear features, or run a sweep"
        )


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


def _advance(learner: Any, state: Any, t: Transition, bits: jax.Array) -> Any:
    state = learner.learn(state, t, Rng(bits))
    return select(t.terminated, learner.end_episode(state), state)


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


def _is_close(actual: np.ndarray, expected: np.ndarray, change: Any, floor: Any) -> bool:
    return bool(np.all(np.abs(actual - expected) <= _AGREEMENT * np.abs(change) + floor))
