"""Running a prediction learner on all the possible steps of a finite task at once."""

from typing import Any, NoReturn

import jax
import numpy as np

from jaxtd.checks import InputError
from jaxtd.core.indexing import select
from jaxtd.core.rng import Rng
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.questions import mean_answers
from jaxtd.exact.chains import check_finite, resolve_gamma
from jaxtd.exact.events import list_events
from jaxtd.exact.questions import cumulant_noise
from jaxtd.learners import Learner, Transition
from jaxtd.schedules import Clock

MAX_ENTRIES = 20_000_000  # possible steps × (learned numbers)², and possible steps × all numbers in the state


class Probe:
    """The task's E possible steps, and compiled functions for learners like the one given."""

    def __init__(self, mdp: FiniteMDP, learner: Any) -> None:
        self.mdp, self.name = check_finite(mdp), type(learner).__name__
        if not isinstance(learner, Learner):
            raise InputError(f"learner must be a learner, such as jaxtd.learners.TD0(), not {learner!r}")
        if learner.controls:
            self.refuse("chooses its actions by what it has learned")
        if learner.defers:
            self.refuse("stores steps and learns from them later")
        learner.check(mdp.space)
        mdp = mdp.at_gamma(resolve_gamma(mdp, learner.gamma))
        followed = mdp.behaviour_policy if learner.off_policy else mdp.target_policy
        self.events = events = list_events(mdp, followed, learner.per_action)
        self.count, self.generator = len(events.chance), np.random.default_rng(0)
        self.deviation = np.zeros(self.count) if mdp.reward_noise is None else events.of(mdp.reward_noise)
        self.check_size(mdp.target_policy.shape[1])
        following, chosen = events.of(mdp.successor), (events.state, events.action)
        fields: dict[str, Any] = {
            "observation": events.state.astype(np.int32),
            "action": events.action.astype(np.int32),
            "reward": events.of(mdp.reward),
            "next_observation": following,
            "terminated": events.of(mdp.terminal),
            "truncated": np.zeros(self.count, bool),
            "clock": Clock(*np.zeros((2, self.count), np.uint32)),
            "legal": None if mdp.legal_actions is None else mdp.legal_actions[events.state],
            "next_legal": None if mdp.legal_actions is None else mdp.legal_actions[following],
            "next_action": events.next_action.astype(np.int32),
            "target_probability": mdp.target_policy[chosen],
            "ratio": mdp.target_policy[chosen] / followed[chosen],
            "next_policy": mdp.target_policy[following],
        }
        self.cumulant_deviation = events.of(cumulant_noise(mdp))
        if mdp.question is not None:
            for name, table in mean_answers(mdp)._asdict().items():
                fields[name] = events.of(np.broadcast_to(table, mdp.reward.shape))
        self.transitions = Transition(**fields)
        states = np.arange(len(mdp.start), dtype=np.int32)
        # Compiled afresh for each probe, so that an edited learner is never mistaken for an earlier one.
        self._advance = jax.jit(jax.vmap(lambda *arguments: _advance(*arguments), (None, 0, 0, 0)))
        self.predict = jax.jit(lambda learner, state: jax.vmap(lambda s: learner.predict(state, s))(states))
        self.init = jax.jit(lambda learner, bits: learner.init(mdp.space, Rng.of_bits(bits)))

    def noisy(self, events: Any, draws: Any) -> Any:
        """The transitions of `events`, with `draws` of the reward's noise in standard deviations."""
        t = jax.tree.map(lambda table: table[events], self.transitions)
        if t.cumulant is not None:
            t = t._replace(cumulant=t.cumulant + draws * self.cumulant_deviation[events])
        return t._replace(reward=t.reward + draws * self.deviation[events])

    def step(self, learner: Any, states: Any, t: Any) -> Any:
        """Each of E states after its transition."""
        if not learner.per_action:  # The map is made without the next action, so it must not matter.
            t = t._replace(
                next_action=np.argmax(self.generator.random(t.next_policy.shape), axis=1).astype(np.int32)
            )
        return self._advance(learner, states, t, self.bits(self.count))

    def copies(self, state: Any) -> Any:
        """`state`, once for each possible step."""
        return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (self.count, *leaf.shape)), state)

    def bits(self, count: int) -> np.ndarray:
        """Fresh random words for `count` draws."""
        return self.generator.integers(2**32, size=(count, 2), dtype=np.uint32)

    def check_size(self, entries: int) -> None:
        """Refuse to hold too many `entries` for each possible step."""
        if self.count * entries > MAX_ENTRIES:
            raise InputError(
                f"this task's {self.count:,} possible steps would each need {entries:,} numbers, over the "
                f"limit of {MAX_ENTRIES:,} in all; use fewer states or features, or run a sweep"
            )

    def refuse(self, reason: str) -> NoReturn:
        """Say why the learner has no exact moments."""
        raise InputError(
            f"{self.name} {reason}, so its moments follow no linear recursion; use a one-step "
            "prediction learner with a constant step size on fixed linear features, or run a sweep"
        )


def _advance(learner: Any, state: Any, t: Transition, bits: jax.Array) -> Any:
    state = learner.learn(state, t, Rng.of_bits(bits))
    return select(t.terminated, learner.end_episode(state), state)
