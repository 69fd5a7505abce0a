"""One contract for every policy, backup and credit together, and for what users put in their place."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from feeding import GAMMA, experience, feed, task
from numpy.testing import assert_allclose

import jaxtd
from jaxtd import Agent, InputError, Rng, Space, exact, kernels, learners
from jaxtd.learners import BACKUPS, CREDITS, LEARNERS, TD, EpsilonGreedy, Softmax, TaskPolicy
from jaxtd.schedules import Clock, Linear
from jaxtd.values import FeatureFunction, Features, Tiles

POLICIES = {
    "states": TaskPolicy(),
    "states off policy": TaskPolicy(off_policy=True),
    "actions": TaskPolicy(per_action=True),
    "actions off policy": TaskPolicy(per_action=True, off_policy=True),
    "control": Softmax(),
}
CORRECTING = [name for name in CREDITS if name != "dutch_trace"]
SOUND = {
    ("states", "sampled"): CREDITS,
    ("states off policy", "importance_sampled"): CORRECTING,
    ("actions", "sampled"): CREDITS,
    ("actions", "expected"): CREDITS,
    ("actions off policy", "expected"): CORRECTING,
    ("control", "sampled"): CREDITS,
    ("control", "expected"): CREDITS,
    ("control", "max"): CORRECTING,
    ("control", "double_max"): ["one_step"],
    ("control", "double_expected"): ["one_step"],
}
ACCEPTED = [(*pair, credit) for pair, credits in SOUND.items() for credit in credits]
CLOCK = Clock(np.uint32(0), np.uint32(0))


def test_every_other_combination_is_refused():
    for policy, backup, credit in set(itertools.product(POLICIES, BACKUPS, CREDITS)) - set(ACCEPTED):
        with pytest.raises(InputError):
            TD(policy=POLICIES[policy], backup=backup, credit=credit).check(task().space)


def corridor(policy):
    """Three steps to the end, whichever action is taken, so that a sweep of all paths is an expectation."""
    moves = np.broadcast_to(np.eye(4)[[1, 2, 3, 3], None], (4, 2, 4))
    rewards = [[0.0, 1.0], [2.0, -1.0], [1.0, 3.0], [0.0, 0.0]]
    return jaxtd.finite_mdp(moves, rewards, terminal_states=[3], gamma=GAMMA, policy=np.tile(policy, (4, 1)))


@pytest.mark.parametrize(("policy", "backup", "credit"), ACCEPTED)
def test_every_accepted_combination_finds_the_values_of_its_target_policy(policy, backup, credit):
    # The behaviour is uniform. So is the target, unless it is greedy or the learner is off policy.
    part = EpsilonGreedy(epsilon=1) if policy == "control" else POLICIES[policy]
    target = np.array([0.2, 0.8] if "off" in policy else [0.5, 0.5])
    env, paths = corridor(target), np.tile(list(itertools.product(range(2), repeat=3)), (150, 1))
    action, state = paths.ravel(), np.tile(np.arange(3), len(paths))
    learner = TD(policy=part, backup=backup, credit=credit, alpha=Linear(start=0.1, duration=action.size))
    steps = {
        "observation": state,
        "action": action,
        "reward": np.asarray(env.reward)[state, action, 0],
        "next_observation": state + 1,
        "next_action": np.roll(action, -1),
        "terminated": state > 1,
        "ratio": target[action] / 0.5,
        "target_probability": target[action],
        "next_policy": target,
    }

    @jax.jit
    def learned():
        return jax.vmap(Agent.start(learner, env, capacity=4).feed(**steps).predict)(np.arange(3))

    solve = exact.action_values if learner.per_action else exact.state_values
    wanted = (exact.optimal_action_values if "max" in backup else solve)(env)
    assert_allclose(learned(), wanted, atol=0.04)


@pytest.mark.parametrize("name", ["sarsa", "n_step_sarsa", "sarsa_lambda", "true_online_sarsa_lambda"])
def test_an_overridden_bootstrap_takes_effect_under_every_credit(name):
    class Expecting(LEARNERS[name]):
        def bootstrap(self, state, t):
            q = state.estimate.values(t.next_observation)
            return kernels.expected_value(q, kernels.epsilon_greedy(q, 0.1, t.next_legal))

    composed = TD(policy="epsilon_greedy", backup="expected", credit=Expecting().credit)
    assert_allclose(feed(Expecting(), experience()), feed(composed, experience()), atol=1e-6)


@pytest.mark.parametrize("name", ["mc", "lambda_return", "double_q_learning"])
def test_an_overridden_bootstrap_sees_the_whole_transition(name):
    class Hopeful(LEARNERS[name]):
        def bootstrap(self, state, t):
            return super().bootstrap(state, t) + 10 * t.reward + t.clock.step

    step = {"observation": 0, "action": 0, "reward": 1, "next_observation": 1, "terminated": False}
    learner, space = Hopeful(alpha=1, gamma=0.5), task().space
    agent = jax.jit(lambda: Agent.start(learner, space, capacity=1).feed(**step, truncated=True))()
    assert np.sum(jax.tree.leaves(agent.weights)) == 6


@pytest.mark.parametrize(
    ("base", "member", "message"),
    [
        ("n_step_td", "td_error", "never calls the overridden `td_error`"),
        ("true_online_td_lambda", "td_error", "never calls the overridden `td_error`"),
        ("td0", "decay", "never calls the overridden `decay`"),
        ("mc", "decay", "never calls the overridden `decay`"),
        ("q_learning", "evaluate", "never calls the overridden `evaluate`"),
        ("expected_sarsa_lambda", "continuation", "never calls the overridden `continuation`"),
        ("expected_sarsa", "act", "overrides `act`"),
        ("n_step_expected_sarsa", "act", "overrides `act`"),
        ("double_expected_sarsa", "probabilities", "cannot follow an overridden"),
        ("emphatic_td", "per_action", "state values"),
        ("lstd", "per_action", "state values"),
        ("td0", "off_policy", "evaluates the behaviour"),
    ],
)
def test_an_override_that_would_be_ignored_is_refused(base, member, message):
    with pytest.raises(InputError, match=message):
        type("Mine", (LEARNERS[base],), {member: lambda *arguments: 0})().check(task().space)


def test_a_backup_that_cannot_take_effect_is_refused():
    weighing = type("Mine", (learners.Sampled,), {"weigh": lambda self, error, t: error / 2})()
    with pytest.raises(InputError, match="never calls the overridden `weigh`"):
        TD(backup=weighing, credit="n_step").check(task().space)
    with pytest.raises(InputError, match="give TaskPolicy to TD"):
        TD(policy="softmax", backup=learners.Expected(target=TaskPolicy())).check(task().space)


def test_the_hooks_of_traces_and_double_learning_take_effect():
    def variant(base, **members):
        return feed(type("Mine", (base,), members)(), experience())

    for ours, theirs in [
        (variant(learners.TDLambda, decay=lambda self, state, t: 0.0), learners.TD0()),
        (variant(learners.VTrace, continuation=lambda self, t: t.ratio), learners.OffPolicyTDLambda()),
        (variant(learners.DoubleQLearning, evaluate=lambda *_: 0.0), learners.DoubleQLearning(gamma=0)),
        (
            variant(learners.TreeBackup, per_action=True),
            learners.TDLambdaActionValues(correction="tree_backup"),
        ),
    ]:
        jax.tree.map(assert_allclose, ours, feed(theirs, experience()))


class Boltzmann(learners.ExpectedSarsa):
    def probabilities(self, state, observation, legal, clock):
        return kernels.softmax(self.predict(state, observation), 0.5, legal)


def test_backups_and_metrics_follow_overridden_probabilities():
    softmax = learners.ExpectedSarsa(policy=Softmax(temperature=0.5))
    assert_allclose(feed(Boltzmann(), experience()), feed(softmax, experience()), atol=1e-6)
    run = jaxtd.run(task(), Boltzmann(), episodes=20, metrics=["epsilon_greedy_value"])
    policy = np.asarray(kernels.softmax(run.weights, 0.5, task().legal_actions), float)
    value = exact.policy_outcome(task(), policy, GAMMA)[0]
    assert_allclose(run.records["epsilon_greedy_value"][-1], value, rtol=1e-4)


def test_a_metric_of_the_policy_refuses_an_overridden_act():
    learner = type("Mine", (learners.QLearning,), {"act": lambda *arguments: 0})()
    with pytest.raises(InputError, match="overrides `act`"):
        jaxtd.run(task(), learner, episodes=1, metrics=["epsilon_greedy_value"])


@pytest.mark.parametrize(
    ("learner", "wanted"),
    [
        (learners.Sarsa(policy=EpsilonGreedy(epsilon=0.3)), [2, 9, 0, 9]),
        (learners.Sarsa(policy=Softmax(temperature=Linear(start=2))), np.exp([0.5, 1, -np.inf, 1])),
        (Boltzmann(), np.exp([2, 4, -np.inf, 4])),
    ],
)
def test_actions_are_drawn_from_the_probabilities(learner, wanted):
    learner, legal = learner.replace(gamma=1), jnp.array([True, True, False, True])
    state = Agent.start(learner, Space(num_states=1, num_actions=4), weights=[[1, 2, 9, 2]]).state
    draws = jax.vmap(Rng.from_seed)(jnp.arange(20_000))
    actions = jax.jit(jax.vmap(lambda rng: learner.act(state, jnp.int32(0), legal, CLOCK, rng)))(draws)
    wanted = wanted / np.sum(wanted)
    assert_allclose(learner.probabilities(state, jnp.int32(0), legal, CLOCK), wanted, rtol=1e-6)
    assert_allclose(np.bincount(actions) / len(actions), wanted, atol=0.01)


def test_epsilon_beside_a_policy_is_refused_even_at_its_default_value():
    with pytest.raises(InputError, match="epsilon has no effect"):
        learners.Sarsa(epsilon=0.1, policy="softmax")
    softmax = learners.Sarsa().replace(policy="softmax").replace(alpha=0.5)
    assert (softmax.epsilon, softmax.replace(policy=None).epsilon) == (None, 0.1)


def test_epsilon_counts_a_states_own_updates_where_afterstates_are_shared():
    space = Space(
        num_states=3, num_actions=2, afterstates=np.array([[0, 1], [1, 0], [2, 0]]), num_afterstates=3
    )
    for kind in learners.QLearning, learners.DoubleQLearning:
        agent = Agent.start(kind(values="afterstates", epsilon="1/n", gamma=1), space)
        agent = agent.feed(observation=0, action=[0, 1, 0], reward=1, terminated=True)
        rates = [agent.learner.exploration(agent.state, jnp.int32(state), CLOCK) for state in range(3)]
        assert rates == [0.25, 1, 1]


@pytest.mark.parametrize(
    ("values", "allowed"),
    [
        (Features(matrix=np.random.default_rng(0).random((5, 3))), False),
        (FeatureFunction(function=lambda s: jnp.array([1.0, s + 1.0, 0.0])), False),
        (Features(matrix=1 - np.eye(5)), True),
        (FeatureFunction(function=lambda s: 0.5 * (jnp.arange(5) <= s)), True),
        ("random_binary", True),
    ],
)
def test_a_replacing_trace_needs_features_that_switch_off(values, allowed):
    learner = learners.SarsaLambda(values=values, trace="replacing")
    if allowed:
        assert jax.jit(lambda: learner.check(task().space))() is None
    else:
        with pytest.raises(InputError, match="switch on and off"):
            jax.jit(lambda: learner.check(task().space))()


@pytest.mark.parametrize("name", ["td0", "true_online_td_lambda", "gtd"])
def test_a_split_alpha_is_that_share_for_each_tiling(name):
    learner = LEARNERS[name](values=Tiles(tilings=4, tiles=2))
    split = feed(learner.replace(alpha=0.2, split_alpha=True), experience())
    assert_allclose(split, feed(learner.replace(alpha=0.05), experience()), atol=1e-6)


def test_only_a_trace_on_several_tilings_splits_an_alpha_that_was_left_out():
    def splits(kind, **options):
        return bool(kind(**{"values": "tiles"} | options).settled(task().space).split_alpha)

    assert splits(learners.SarsaLambda)
    assert not splits(learners.Sarsa)
    for given in {"alpha": 0.1}, {"split_alpha": False}, {"values": "table"}:
        assert not splits(learners.SarsaLambda, **given)
