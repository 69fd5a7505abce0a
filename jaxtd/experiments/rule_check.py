"""Feeding a learner a short stream of steps, beside the rule that it should follow."""

import dataclasses
import inspect
from collections.abc import Iterable

import jax
import numpy as np

from jaxtd import Agent, Learner, envs
from jaxtd.experiments.rules import Episode, Rule, TableStep

# No two algorithms coincide at these values, as they would at λ = 0 or n = 1.
NUMBERS = {"alpha": 0.2, "gamma": 0.9, "lam": 0.7, "n": 3, "eta": 0.5, "epsilon": 0.3}
STATES = 4  # few enough to be revisited in an episode
LENGTHS = [9, 2, 12, 1, 8]
TARGET_POLICY = np.array([0.7, 0.3])  # The behaviour is even.


def gap_from_rule(learners: Iterable[Learner], rule: Rule) -> float:
    """The most by which the values of any of `learners` differ from the rule's, after the same steps.

    Each learner keeps its kind and its options, but gets a table, and the `NUMBERS` that the rule takes.
    """
    numbers = {name: NUMBERS[name] for name in inspect.signature(rule).parameters if name in NUMBERS}
    changes = numbers | {"values": "table", "initial_value": 0.0}
    gaps = []
    for learner in {jax.tree.structure(each): each for each in learners}.values():
        stream = _stream(continuing=learner.differential)
        fields = {field.name for field in dataclasses.fields(learner)}
        on_table = learner.replace(**{name: changes[name] for name in fields & changes.keys()})
        agent = Agent.start(on_table, envs.random_mdp(STATES, actions=2), capacity=max(LENGTHS))
        agent = agent.feed(**stream)
        learned = np.array([agent.predict(state) for state in range(STATES)])
        table = np.zeros((STATES + 1, *learned.shape[1:]))
        rule(table, _episodes(stream, table.ndim), **numbers)
        gaps.append(abs(learned - table[:-1]).max())
    return float(np.max(gaps))


def _stream(continuing: bool) -> dict[str, np.ndarray]:
    """Random transitions, by the names of a `Transition`'s fields."""
    steps, generator = sum(LENGTHS), np.random.RandomState(0)
    states, actions = generator.randint(STATES, size=steps + 1), generator.randint(2, size=steps + 1)
    return {
        "observation": states[:-1],
        "action": actions[:-1],
        "reward": generator.normal(size=steps),
        "next_observation": states[1:],
        "next_action": actions[1:],
        "terminated": np.isin(np.arange(1, steps + 1), [] if continuing else np.cumsum(LENGTHS)),
        "target_probability": TARGET_POLICY[actions[:-1]],
        "ratio": 2 * TARGET_POLICY[actions[:-1]],
    }


def _episodes(stream: dict[str, np.ndarray], axes: int) -> list[Episode]:
    """The stream as a rule takes it, for a table with one or two `axes`."""
    episodes: list[Episode] = [[]]
    for state, action, reward, next_state, next_action, ends, probability, ratio in zip(
        *stream.values(), strict=True
    ):
        here, there = (state, action), (STATES if ends else next_state, next_action)
        episodes[-1].append(TableStep(here[:axes], reward, there[:axes], ratio, probability))
        if ends:
            episodes.append([])
    return [episode for episode in episodes if episode]
