"""Small inputs with known answers, each of which other TD implementations have got wrong."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from feeding import feed, path
from numpy.testing import assert_allclose

import jaxtd
from jaxtd import Rng, Space, learners
from jaxtd.schedules import Clock

A, B, C = range(3)
SPACE = Space(num_states=3, num_actions=2)
ONE_STEP_AHEAD = [
    learners.TD0(),
    learners.NStepTD(n=3),
    learners.MonteCarlo(),
    learners.LambdaReturn(update="summed"),
    learners.TDLambda(),
    learners.TrueOnlineTDLambda(),
]


def learned(learner, *steps, weights=None, space=SPACE, **fields):
    """The weights after `steps`. Padding these to one length lets a learner's tests share a program."""
    if weights is None:
        weights = np.zeros((space.num_states, *learner.outputs(space)))
    weights = jax.tree.map(np.float32, weights, is_leaf=_is_list)
    padded = jax.tree.map(lambda column: column[np.arange(12) % len(steps)], path(*steps, **fields))
    return jax.tree.map(lambda history: history[len(steps) - 1], feed(learner, padded, space, weights))


def _is_list(node):
    return isinstance(node, list)


@pytest.mark.parametrize("learner", ONE_STEP_AHEAD, ids=learners.learner_name)
def test_a_time_limit_bootstraps_and_a_terminal_state_does_not(learner):
    learner = learner.replace(alpha=1, gamma=0.9)
    assert_allclose(learned(learner, (A, 0, -1, B, 0, "cut"), weights=[-5, -10, 0])[A], -10)
    assert learned(learner, (A, 0, -1, B, 0, "end"), weights=[-5, 7, 0])[A] == -1


@pytest.mark.parametrize("learner", ONE_STEP_AHEAD, ids=learners.learner_name)
def test_a_terminal_value_that_is_not_finite_gives_no_nan(learner):
    learner = learner.replace(alpha=1, gamma=0.9)
    assert learned(learner, (A, 0, -1, B, 0, "end"), weights=[-5, np.inf, 0])[A] == -1


@pytest.mark.parametrize("name", ["q_learning", "expected_sarsa", "watkins_q_lambda"])
def test_a_masked_value_that_is_not_finite_gives_no_nan(name):
    learner, q = learners.LEARNERS[name](alpha=1, gamma=0.5), [[0, 0], [4, np.inf], [0, 0]]
    assert learned(learner, (A, 0, 1, B, 0, ""), weights=q, next_legal=[[True, False]])[A, 0] == 3


def test_n_step_tail():
    steps = (A, 0, 1, B, 0, ""), (B, 0, 2, C, 0, ""), (C, 0, 3, A, 0, "end")
    assert_allclose(learned(learners.NStepTD(n=3, gamma=0.5, alpha=1), *steps), [2.75, 3.5, 3])


def test_short_window():
    learner = learners.NStepTD(n=3, gamma=0.5, alpha=1)
    assert learned(learner, (A, 0, 1, B, 0, "cut"), weights=[0, 8, 0])[A] == 5


def test_a_window_does_not_cross_episodes():
    steps = (A, 0, 1, C, 0, "end"), (B, 0, 100, C, 0, ""), (C, 0, 0, C, 0, "")
    assert_allclose(learned(learners.NStepTD(n=2, gamma=0.5, alpha=1), *steps), [1, 100, 0])


def test_bootstrap_index():
    steps = [(state, 0, 0, state + 1, 0, "cut" if state == 2 else "") for state in range(3)]
    learner, space = learners.LambdaReturn(lam=0, gamma=1, alpha=1), Space(num_states=4, num_actions=1)
    assert_allclose(learned(learner, *steps, weights=[0, 1, 2, 3], space=space)[:3], [1, 2, 3])


def test_integer_rewards():
    class TwoSteps(jaxtd.Env):
        space = Space(num_states=2, num_actions=1)

        def reset(self, rng):
            return jnp.int32(0)

        def step(self, state, action, rng):
            return jaxtd.Outcome(1 - state, reward=jnp.int32(1), terminated=state == 1)

    assert_allclose(
        jaxtd.run(TwoSteps(), learners.MonteCarlo(alpha=1, gamma=0.5), episodes=1).weights, [1.5, 1]
    )


def test_trace_decay_and_a_trace_after_truncation():
    learner = learners.TDLambda(gamma=0.9, lam=1, alpha=0.1)
    assert_allclose(learned(learner, (A, 0, 0, B, 0, ""), (B, 0, 1, C, 0, "end")), [0.09, 0.1, 0], rtol=1e-6)
    assert_allclose(learned(learner, (A, 0, 0, C, 0, "cut"), (B, 0, 1, C, 0, "end")), [0, 0.1, 0], rtol=1e-6)


def test_watkins_cut():
    learner, q = learners.WatkinsQLambda(alpha=0.5, gamma=1, lam=1), [[0, 0], [0, -1], [0, 0]]
    assert not learned(learner, (A, 0, 0, B, 1, ""), (B, 1, 1, C, 0, "end"), weights=q).any()
    assert learned(learner, (A, 0, 0, B, 0, ""), (B, 0, 1, C, 0, "end"), weights=q)[A, 0] == 0.5


def test_true_online_correction():
    learner = learners.TrueOnlineTDLambda(alpha=0.5, gamma=1, lam=1)
    assert learned(learner, (A, 0, 1, A, 0, ""), (A, 0, 1, B, 0, "end"))[A] == 1


@pytest.mark.parametrize(("visit", "value"), [("first", 2), ("every", 1.5)])
def test_visits(visit, value):
    learner = learners.MonteCarlo(alpha="1/n", gamma=1, visit=visit)
    assert learned(learner, (A, 0, 1, A, 0, ""), (A, 0, 1, B, 0, "end"))[A] == value


def test_ties_are_even_and_near_ties_are_not_ties():
    @jax.jit
    def share_of_second(learner, second):
        state = learner.init(SPACE, Rng.from_seed(0))
        estimate = state.estimate.with_weights(jnp.zeros((3, 2)).at[A, 1].set(second))
        rngs = jax.vmap(Rng.from_seed)(jnp.arange(10_000))
        act = jax.vmap(learner.act, (None, None, None, None, 0))
        return act(state._replace(estimate=estimate), jnp.int32(A), None, Clock(0, 0), rngs).mean()

    assert_allclose(share_of_second(learners.QLearning(epsilon=0.1), 0.0), 0.5, atol=0.02)
    assert_allclose(share_of_second(learners.QLearning(epsilon=0.1), 1.0), 0.95, atol=0.01)
    assert share_of_second(learners.QLearning(epsilon=0), 5e-7) == pytest.approx(1, abs=1e-6)


def test_expected_sarsa_splits_ties():
    learner, space = learners.ExpectedSarsa(alpha=1, gamma=1), Space(num_states=2, num_actions=4)
    q = learned(learner, (A, 0, 0, B, 0, ""), weights=[[0] * 4, [2, 2, 0, -1]], space=space)
    assert_allclose(q[A, 0], 1.875, rtol=1e-6)


@pytest.mark.parametrize(("ending", "targets"), [("", (3, 1)), ("end", (0, 0))])
def test_double_q_selects_with_one_table_and_evaluates_with_the_other(ending, targets):
    tables = {"first": [[9, 0], [1, 2], [0, 0]], "second": [[9, 0], [5, 3], [0, 0]]}
    q = learned(learners.DoubleQLearning(alpha=1, gamma=1), *[(A, 0, 0, B, 0, ending)] * 12, weights=tables)
    assert (q["first"][A, 0], q["second"][A, 0]) == targets


def test_an_action_that_the_target_never_takes_is_still_learned():
    learner, policies = learners.TDActionValues(alpha=0.5), {"ratio": [0.0], "next_policy": [[1.0, 0.0]]}
    assert learned(learner, (A, 1, 1, B, 0, "end"), **policies)[A, 1] == 0.5


@pytest.mark.parametrize(
    "learner", [learners.TD0(alpha="1/n"), learners.TDLambda(alpha="1/t")], ids=["n", "t"]
)
def test_a_long_average_still_moves(learner):
    steps, rewards = 600_000, np.repeat(np.float32([100, 101]), 300_000)
    t = jax.tree.map(lambda column: np.repeat(column, steps), path((A, 0, 0, B, 0, "end")))
    t = t._replace(reward=rewards, clock=Clock(*[np.arange(steps, dtype=np.uint32)] * 2))

    # The compiler's optimizations must not undo the compensated sum.
    @functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 3})
    def average(learner):
        def step(state, t):
            return learner.end_episode(learner.learn(state, t, None)), None

        return learner.weights(jax.lax.scan(step, learner.init(SPACE, Rng.from_seed(0)), t)[0])[A]

    assert_allclose(average(learner.replace(gamma=1)), 100.5, atol=1e-4)
