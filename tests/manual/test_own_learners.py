"""The manual's update rule and actor-critic, on few and on many states, against plain NumPy."""

import ast
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference_learners import episodes_of

import jaxtd
from jaxtd import learners

GAMMA = 0.9
PAGE = Path(__file__).parents[2] / "docs" / "your-learner.md"


@pytest.fixture(scope="module")
def manual():
    """The page's classes, without its runs."""
    statements = ast.parse(
        "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    ).body
    kept = [each for each in statements if isinstance(each, ast.Import | ast.ImportFrom | ast.ClassDef)]
    exec(compile(ast.Module(kept, []), "your-learner.md", "exec"), namespace := {"__name__": "manual"})
    return namespace


def learned(learner, states):
    """The final state after 600 steps among 19 of the `states`, and those steps' episodes."""
    random, space = np.random.default_rng(0), jaxtd.Space(num_states=states, num_actions=2)
    path = random.choice(random.choice(states, 19, replace=False), 601)
    steps = {"observation": path[:-1], "next_observation": path[1:], "action": random.integers(2, size=600)}
    steps |= {"reward": random.normal(size=600), "terminated": random.random(600) < 0.02}
    t = jaxtd.Transition(**steps, truncated=np.arange(600) % 150 == 149, clock=None)
    return jaxtd.Agent.start(learner, space).feed(t).state, episodes_of(t)


@pytest.mark.parametrize("states", [19, 10_000])
def test_the_update_rule(manual, states):
    state, episodes = learned(learners.TDLambda(gamma=GAMMA, optimizer=manual["Kesten"]()), states)
    v, flips, last = np.zeros((3, states))
    for episode in episodes:
        z = np.zeros(states)
        for t in episode:
            delta = t.reward + GAMMA * v[t.next_observation] * (not t.terminated) - v[t.observation]
            z *= GAMMA * 0.9
            z[t.observation] += 1
            flips[t.observation] += delta * last[t.observation] < 0
            last[t.observation] = delta
            v += 0.1 / (1 + flips / 10) * delta * z
    assert_allclose(state.estimate.weights, v, atol=1e-5)
    assert state.estimate.folds == (states > 19)  # On many states it takes the form that skips most.


@pytest.mark.parametrize("states", [19, 10_000])
def test_the_actor_critic(manual, states):
    state, episodes = learned(manual["ActorCritic"](gamma=GAMMA, alpha=0.2), states)
    h, v = np.zeros((states, 2)), np.zeros(states)
    for episode in episodes:
        actor, critic = 0 * h, 0 * v
        for t in episode:
            delta = t.reward + GAMMA * v[t.next_observation] * (not t.terminated) - v[t.observation]
            actor, critic = GAMMA * 0.8 * actor, GAMMA * 0.8 * critic
            actor[t.observation] += (
                np.eye(2)[t.action] - np.exp(h[t.observation]) / np.exp(h[t.observation]).sum()
            )
            critic[t.observation] += 1
            h, v = h + 0.2 * delta * actor, v + 0.1 * delta * critic
    jax.tree.map(
        lambda ours, theirs: assert_allclose(ours, theirs, atol=1e-5),
        [each.weights for each in state],
        [h, v],
    )
