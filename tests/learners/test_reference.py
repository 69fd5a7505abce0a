"""Every learner against its textbook definition, through the sparse, dense and autodiff paths."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from feeding import ACTIONS, GAMMA, STATES, TIME_LIMIT, experience, feed, task
from reference_learners import REFERENCES, Setup, double_updates, episodes_of, epsilon_greedy

import jaxtd
from jaxtd.learners import LEARNERS, Softmax
from jaxtd.learners.traces import CORRECTIONS
from jaxtd.values import Features, Representation

DOUBLE = "double_q_learning", "double_expected_sarsa"
NUMBERS = {"alpha": 0.15, "lam": 0.7, "epsilon": 0.3, "eta": 0.6, "beta": 0.8, "ridge": 0.5, "n": 3}
VARIANTS = [
    *((name, {}) for name in REFERENCES),
    ("mc", {"visit": "first"}),
    ("mc_control", {"visit": "first"}),
    ("lambda_return", {"update": "summed"}),
    ("td_lambda", {"trace": "replacing"}),
    ("td_lambda", {"update": "summed"}),
    ("sarsa_lambda", {"trace": "replacing", "update": "summed"}),
    ("watkins_q_lambda", {"trace": "replacing"}),
    ("expected_sarsa", {"target_epsilon": 0.6}),
    ("n_step_tree_backup", {"target_epsilon": 0.6}),
]
SOFTMAX = {"policy": Softmax(temperature=0.5), "epsilon": None}
VARIANTS += [
    ("mc", {"update": "summed"}),
    ("expected_sarsa", SOFTMAX),
    ("n_step_expected_sarsa", SOFTMAX),
    ("expected_sarsa_lambda", {**SOFTMAX, "target_epsilon": 0.1, "trace": "replacing"}),
    *(("expected_sarsa_lambda", {"target_epsilon": 0.1, "correction": each}) for each in CORRECTIONS),
    *(("td_lambda_action_values", {"correction": each}) for each in CORRECTIONS[1:]),
]
# A learner reaches its weights only through its credit, so each credit tries the other representations,
# on state and action values. A backup only reads values, which the pairs here cover too.
ON_FEATURES = [
    *((name, {}) for name in ["td0", "q_learning", "mc", "n_step_sarsa", "differential_sarsa", "lstd"]),
    *((name, {}) for name in ["lambda_return", "true_online_sarsa_lambda", "emphatic_td", "gtd2", "tdrc"]),
    ("lambda_return", {"update": "summed"}),
    ("td_lambda", {"trace": "replacing"}),
    ("sarsa_lambda", {"trace": "replacing", "update": "summed"}),
    ("expected_sarsa_lambda", {}),
]
OTHER_NUMBERS = {"gamma": 0.5, "alpha": 0.05, "initial_value": 1, "epsilon": 0.7, "target_epsilon": 0.9}
OTHER_NUMBERS |= {"lam": 0.4, "n": 2, "eta": 0.3, "beta": 5, "ridge": 1}
ONE_HOT = np.eye(STATES)
# Overlapping, with some zeros for replacing traces to act on.
OVERLAPPING = 0.6 * ONE_HOT + 0.4 * np.roll(ONE_HOT, 1, axis=1)


class Differentiated(Representation):
    """A table that leaves its gradient to autodiff."""

    def init(self, context, outputs, initial_value, rng):
        return jnp.full((STATES, *outputs), initial_value, float)

    def apply(self, context, weights, observation):
        return weights[observation]


class DifferentiatedLinear(Differentiated):
    linear = True


def build(name, **options):
    fields = {spec.name for spec in dataclasses.fields(LEARNERS[name])}
    common = {**NUMBERS, "gamma": GAMMA, "initial_value": 0.25, "values": "table"}
    return LEARNERS[name](**{key: value for key, value in common.items() if key in fields} | options)


def setup_of(learner, features=ONE_HOT):
    actions = ACTIONS if learner.per_action else None
    weights = np.full((STATES, ACTIONS) if actions else STATES, getattr(learner, "initial_value", 0.0))
    return Setup(**vars(learner), features=features, weights=weights, actions=actions)


def assert_as_defined(name, learner, transitions, weights, features=ONE_HOT):
    ends = transitions.terminated | transitions.truncated
    expected = REFERENCES[name](setup_of(learner, features), episodes_of(transitions))
    np.testing.assert_allclose(weights[ends], expected, atol=2e-5, rtol=2e-5)


def test_every_learner_has_a_reference():
    assert set(LEARNERS) == {*REFERENCES, *DOUBLE, "stream_q_lambda"}  # test_streaming.py has the last.


def test_the_experience_has_all_that_could_go_wrong():
    t = experience()
    lengths = {len(episode) for episode in episodes_of(t)}
    assert {1, 2, TIME_LIMIT} <= lengths
    assert min(t.terminated.sum(), t.truncated.sum()) >= 3
    assert t.ratio.min() < 0.9 < 1.1 < t.ratio.max()
    assert not t.next_legal.all()


def assert_every_number_matters(learner):
    """Each changes what is learned, or for ε how it acts. None of this compiles anew."""
    usual = jax.tree.leaves(feed(learner, experience()))
    for key in (spec.name for spec in dataclasses.fields(learner)):
        if type(getattr(learner, key)) not in (int, float):
            continue
        other = learner.replace(**{key: OTHER_NUMBERS[key]})
        if key == "epsilon":
            assert other.current_policy(None, None, None).epsilon == OTHER_NUMBERS[key]
        else:
            assert not np.allclose(jax.tree.leaves(feed(other, experience())), usual, atol=1e-5), key


@pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
def test_a_table_gives_the_definition_and_every_number_matters(name, options):
    learner = build(name, **options)
    assert_as_defined(name, learner, experience(), feed(learner, experience()))
    assert_every_number_matters(learner)


@pytest.mark.parametrize(("name", "options"), ON_FEATURES, ids=str)
def test_dense_features_and_autodiff_give_the_definition(name, options):
    t, learner = experience(), build(name, **options)
    overlapping = feed(learner.replace(values=Features(matrix=OVERLAPPING)), t)
    assert_as_defined(name, learner, t, overlapping, OVERLAPPING)
    needs_linear = name == "lstd" or learner.credit.needs_linear or options.get("trace") == "replacing"
    autodiff = DifferentiatedLinear() if needs_linear else Differentiated()
    assert_as_defined(name, learner, t, feed(learner.replace(values=autodiff), t))


@pytest.mark.parametrize("name", ["n_step_td", "n_step_sarsa"])
def test_every_n_from_one_to_longer_than_episodes(name):
    for n in [*range(1, TIME_LIMIT + 2), 1000]:
        learner = build(name, n=n)
        assert_as_defined(name, learner, experience(), feed(learner, experience()))


@pytest.mark.parametrize(
    "name", ["lambda_return", "td_lambda", "true_online_td_lambda", "gtd", "emphatic_td"]
)
def test_the_ends_of_the_ranges_of_lambda_and_gamma(name):
    for lam, gamma in (0, 1), (1, 1), (1, 0):
        learner = build(name, lam=lam, gamma=gamma, alpha=0.02)
        assert_as_defined(name, learner, experience(), feed(learner, experience()))


def test_n_step_updates_come_n_steps_late():
    t = experience()
    weights = feed(build("n_step_td", n=3), t)
    changed = np.diff(weights, axis=0, prepend=np.full((1, STATES), 0.25)) != 0
    for episode in episodes_of(t):
        for index, step in enumerate(episode[:-1]):
            due = [episode[index - 2].observation] if index >= 2 else []
            assert np.flatnonzero(changed[step.time]).tolist() == due


@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in DOUBLE), (DOUBLE[1], {"target_epsilon": 0.6})], ids=str
)
def test_a_fair_coin_picks_the_table_that_selects_and_is_updated(name, options):
    t, learner = experience(), build(name, **options)
    p, fed = setup_of(learner), feed(learner, t)
    tables = np.stack([fed["first"], fed["second"]], axis=1)
    before, coins = np.stack([p.weights] * 2), []
    for step, after in zip([step for episode in episodes_of(t) for step in episode], tables, strict=True):
        (coin,) = np.flatnonzero((after != before).any(axis=(1, 2)))
        allowed = double_updates(p, before[coin], before[1 - coin], step, "expected" in name)
        assert any(np.allclose(after[coin], weights, atol=1e-6) for weights in allowed)
        before, coins = after, [*coins, coin]
    for share in np.mean(coins), np.mean(np.diff(coins) != 0):
        assert abs(share - 0.5) < 3 * 0.5 / len(coins) ** 0.5
    assert_every_number_matters(learner)


@pytest.mark.parametrize(
    ("name", "values"), [(DOUBLE[0], Features(matrix=ONE_HOT)), (DOUBLE[1], Differentiated())], ids=DOUBLE
)
def test_double_learning_on_dense_weights_is_that_on_a_table(name, values):
    dense, table = feed(build(name, values=values), experience()), feed(build(name), experience())
    np.testing.assert_allclose(jax.tree.leaves(dense), jax.tree.leaves(table), atol=1e-5)


def whole_run(name, **options):
    """The transitions of a run in the engine and the weights after each, which must fit the definition."""
    learner = build(name, **options)
    run, t, weights = jaxtd.replay(task(), learner, episodes=60, metrics=["episode_length"])
    assert_as_defined(name, learner, t, weights)
    np.testing.assert_allclose(run.weights, weights[-1], atol=1e-5)
    assert t.legal[np.arange(len(t.action)), t.action].all()
    return t, weights


def test_a_whole_run_of_prediction_gives_the_definition():
    whole_run("lambda_return")


def test_which_learners_choose_the_next_action_before_the_update():
    ahead = {name for name, kind in LEARNERS.items() if kind().looks_ahead}
    sarsas = {"sarsa", "n_step_sarsa", "sarsa_lambda", "true_online_sarsa_lambda", "differential_sarsa"}
    assert ahead == {*sarsas, "mc_control"}


@pytest.mark.parametrize(("name", "before"), [("n_step_sarsa", True), ("watkins_q_lambda", False)])
def test_a_whole_run_of_control_chooses_the_next_action_before_or_after_the_update(name, before):
    # Illegal actions keep their high starting value, so they would be both taken and bootstrapped from.
    t, weights = whole_run(name, epsilon=0.0, alpha=0.5, initial_value=5.0)
    going_on = np.flatnonzero(~(t.terminated | t.truncated))[1:]

    def always_greedy(lag):
        return all(
            epsilon_greedy(weights[time - lag, t.next_observation[time]], 0, t.next_legal[time])[action] > 0
            for time, action in zip(going_on, t.action[going_on + 1], strict=True)
        )

    assert (always_greedy(lag=1), always_greedy(lag=0)) == (before, not before)
    if before:
        np.testing.assert_array_equal(t.next_action[going_on], t.action[going_on + 1])
