"""Learners and environments outside the engine."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from feeding import experience, feed, path, task
from numpy.testing import assert_allclose

import jaxtd
from jaxtd import Agent, InputError, Rng, Space, envs, kernels, learners

SPACE = Space(num_states=3, num_actions=2)
STEP = {"observation": 0, "reward": 1, "next_observation": 1, "terminated": False}


@pytest.mark.parametrize("name", ["n_step_expected_sarsa", "lambda_return"])
def test_whole_episodes_and_single_steps_in_a_scan_learn_alike(name):
    learner, t = learners.LEARNERS[name](), experience()
    agent, wanted = Agent.start(learner, task(), capacity=16), feed(learner, t)[-1]

    @jax.jit
    def both_ways(agent):
        return agent.feed(t), jax.lax.scan(lambda agent, step: (agent.feed(step), None), agent, t)[0]

    for fed in both_ways(agent):
        assert_allclose(fed.weights, wanted, atol=1e-5)


def test_plain_numbers_bring_the_owed_updates():
    agent = Agent.start(learners.NStepTD(n=3, gamma=0.5, alpha=1), SPACE)
    for state in range(3):
        agent = agent.feed(
            observation=state, reward=state + 1, next_observation=state + 1, terminated=state == 2
        )
    assert agent.weights.tolist() == [2.75, 3.5, 3]
    assert agent.predict([2, 0]).tolist() == [3, 2.75]
    assert agent.clock[:2] == (3, 1)


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("td0", {"reward": None}, "`reward`, which is missing"),
        ("td0", {"terminated": None}, "`terminated` is missing"),
        ("q_learning", {}, "`action`, which is missing"),
        ("n_step_sarsa", {"action": 0}, "`next_action`, which is missing"),
        ("vtrace", {}, "`ratio`, which is missing"),
        ("tree_backup", {"ratio": 1}, "`target_probability`, which is missing"),
        ("td_action_values", {"action": 0}, "`next_policy`, which is missing"),
        ("td0", {"next_state": 1}, "unknown field 'next_state'"),
        ("td0", {"observation": 3}, "observation must be whole numbers from 0 to 2"),
        ("td0", {"next_observation": 3}, "next_observation must be whole numbers from 0 to 2"),
        ("td0", {"reward": np.nan}, "reward must be finite"),
        ("td0", {"reward": "high"}, "reward must be numbers"),
        ("td0", {"reward": [1, 2], "observation": [0, 1, 2]}, "the same number of steps"),
        ("differential_td", {"terminated": True}, "a task that goes on"),
        ("mc", {"reward": [1] * 5}, "outgrew the room for 4 steps"),
    ],
)
def test_what_is_missing_or_wrong_is_named(name, fields, message):
    with pytest.raises(InputError, match=message):
        Agent.start(learners.LEARNERS[name](gamma=1), SPACE, capacity=4).feed(**STEP | fields)


def test_a_task_with_illegal_actions_needs_its_masks():
    agent, key = Agent.start(learners.QLearning(alpha=1, initial_value=9), task()), jax.random.key(0)
    with pytest.raises(InputError, match="pass legal="):
        agent.act(0, key)
    with pytest.raises(InputError, match="`next_legal`, which is missing"):
        agent.feed(**STEP, action=1)
    assert agent.act(0, key, legal=[False, False, True]) == 2
    assert agent.feed(**STEP | {"terminated": True}, action=1).weights[0, 1] == 1


@pytest.mark.parametrize(("field", "value"), [("observation", 14), ("action", 5), ("next_observation", -1)])
def test_a_step_out_of_range_under_jit_changes_nothing_and_shows(field, value):
    agent = Agent.start(learners.QLearning(gamma=1), SPACE)
    fed = jax.jit(lambda step: agent.feed(**step))(STEP | {"action": 0, field: value})
    assert not fed.learner.weights(fed.state).any()
    assert np.isnan(fed.weights).all()
    assert np.isnan(fed.predict(0)).all()
    with pytest.raises(InputError, match=f"^{field} must be whole numbers"):
        fed.feed(**STEP, action=0)


def test_a_state_out_of_range_under_jit_has_no_value():
    assert np.isnan(jax.jit(Agent.start(learners.TD0(gamma=1), SPACE).predict)(14))


def test_a_tasks_question_must_be_fed():
    agent = Agent.start(learners.TD0(alpha=1), envs.with_question(envs.random_walk(), cumulant=np.eye(5)[1]))
    with pytest.raises(InputError, match="`cumulant`, which is missing"):
        agent.feed(**STEP)
    assert agent.feed(**STEP, cumulant=3, discount=1).weights[0] == 3


def test_an_average_reward_is_not_learned_from_an_end_even_under_jit():
    agent, ending = Agent.start(learners.DifferentialTD(), SPACE), STEP | {"terminated": True}
    with pytest.raises(InputError, match="a task that goes on"):
        agent.feed(**ending)
    fed = jax.jit(lambda agent, step: agent.feed(**step))(agent, ending)
    assert "a task that goes on" in fed.problem
    assert np.isnan(fed.weights).all()


def test_credit_does_not_cross_from_one_environment_to_another():
    steps = {"observation": [0, 2], "reward": [0, 1], "next_observation": [1, 3], "terminated": [0, 0]}
    space, learner = Space(num_states=4, num_actions=1), learners.TDLambda(alpha=1, gamma=1, lam=1)
    agent = Agent.start(learner, space)
    first, second = ({name: column[i] for name, column in steps.items()} for i in range(2))
    for feed_both in lambda: agent.feed(**steps), lambda: agent.feed(**first).feed(**second):
        with pytest.raises(InputError, match="does not start where the last one led"):
            feed_both()
    assert agent.feed(**steps, truncated=True).weights.tolist() == [0, 0, 1, 0]
    assert Agent.start(learners.TD0(alpha=1, gamma=1), space).feed(**steps).weights.tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("CliffWalking-v1", learners.NStepExpectedSarsa(gamma=1)),
        ("MountainCar-v0", learners.WatkinsQLambda(gamma=1, values="tiles")),
    ],
)
def test_nothing_compiles_after_the_first_step_beside_a_live_task(name, learner, caplog):
    env = gymnasium.make(name, max_episode_steps=7)
    agent, (state, _) = Agent.start(learner, env), env.reset(seed=0)
    for step in range(30):
        with jax.log_compiles(step > 0), jax.numpy_dtype_promotion("strict"):
            action = int(agent.act(state))
            reached, reward, _, truncated, _ = env.step(action)
            agent = agent.feed(
                observation=state,
                action=action,
                reward=reward,
                next_observation=reached,
                terminated=step == 10,
                truncated=truncated,
            )
        state = env.reset()[0] if truncated or step == 10 else reached
    assert [record.message for record in caplog.records] == []
    with jax.log_compiles():
        agent.predict(state)
    assert "_predict" in caplog.text
    assert np.min(agent.weights) < 0


def test_without_a_key_it_explores_afresh_or_acts_greedily():
    agent = Agent.start(learners.QLearning(gamma=1, epsilon=0.5), SPACE, weights=[[0, 1], [0, 0], [0, 0]])
    assert np.mean([int(agent.act(0)) for _ in range(400)]) == pytest.approx(0.75, abs=0.07)
    assert [{int(agent.act(state, greedy=True)) for _ in range(30)} for state in (0, 1)] == [{1}, {0, 1}]
    with pytest.raises(InputError, match=r"needs a jax\.random key"):
        jax.jit(agent.act)(0)


def test_a_double_learner_needs_both_starting_weights():
    with pytest.raises(InputError, match='"first"'):
        Agent.start(learners.DoubleQLearning(gamma=1), SPACE, weights=np.zeros((3, 2)))


def test_an_episode_that_outgrows_its_room_under_jit_gives_nan():
    agent = Agent.start(learners.MonteCarlo(gamma=1), SPACE, capacity=4)
    fed = jax.jit(lambda agent: agent.feed(**STEP | {"terminated": np.arange(5) == 4}))(agent)
    assert np.isnan(fed.weights[0])


@pytest.mark.parametrize("visit", ["every", "first"])
def test_monte_carlo_by_hand_learns_or_says_what_it_lacks(visit):
    learner, rng = learners.MonteCarlo(alpha=0.5, gamma=1, visit=visit), Rng.from_seed(0)
    state, t = learner.init(SPACE, rng), jax.tree.map(lambda steps: steps[0], path((0, 0, 4, 1, 0, "end")))
    with pytest.raises(InputError, match="reserve"):
        learner.learn(state, t, rng)
    episode = jax.jit(lambda state: learner.end_episode(learner.learn(state, t, rng)))
    assert learner.weights(episode(episode(learner.reserve(state, jnp.int32(0), 4))))[0] == 3


class Coin(jaxtd.Env):
    space = Space(num_states=2, num_actions=1)

    def reset(self, rng):
        return (rng.uniform() < 0.5).astype(int)

    def step(self, state, action, draw):
        return jaxtd.Outcome(self.reset(rng=draw), 0.0, False)


@pytest.mark.parametrize("make", [jax.random.key, jax.random.PRNGKey, lambda i: Rng(jax.random.PRNGKey(i))])
def test_environments_take_keys(make):
    def outcomes(seed):
        key = make(seed)
        return (
            Coin().reset(key),
            Coin().step(0, 0, draw=key).state,
            envs.random_walk().step(2, 0, key).state == 3,
        )

    assert_allclose(np.mean(jax.jit(jax.vmap(outcomes))(jnp.arange(2000)), axis=1), 0.5, atol=0.04)


def test_a_seed_is_no_key():
    with pytest.raises(InputError, match=r"jax\.random\.key\(0\)"):
        Coin().reset(0)


def forward_view(name, q, t, pi):
    """A kernel's errors over an episode, from values that stay fixed."""
    before, after, discount = q[t.observation], q[t.next_observation], 0.9 * ~t.terminated
    acted = before, t.action, t.reward, discount, after
    stepwise = {"sarsa": (t.next_action,), "q_learning": (), "expected_sarsa": (pi[t.next_observation],)}
    if name in stepwise:
        return jax.vmap(getattr(kernels, name))(*acted, *stepwise[name])
    ratio = pi[t.next_observation, t.next_action] * 2
    return {
        "td0": lambda: jax.vmap(kernels.td_learning)(before, t.reward, discount, after),
        "n_step_td": lambda: kernels.n_step_bootstrapped_returns(t.reward, discount, after, 3) - before,
        "mc": lambda: kernels.discounted_returns(t.reward, discount, after) - before,
        "lambda_return": lambda: kernels.lambda_returns(t.reward, discount, after, 0.9) - before,
        "td_lambda": lambda: kernels.td_lambda(before, t.reward, discount, after, 0.9),
        "true_online_td_lambda": lambda: kernels.td_lambda(before, t.reward, discount, after, 0.9),
        "sarsa_lambda": lambda: kernels.sarsa_lambda(*acted, t.next_action, 0.9),
        "watkins_q_lambda": lambda: kernels.q_lambda(*acted, 0.9 * (after.argmax(axis=1) == t.next_action)),
        "vtrace": lambda: kernels.vtrace(before, after, t.reward, discount, t.ratio, 0.9, np.inf),
        "td_lambda_action_values": lambda: (
            kernels.general_off_policy_returns_from_action_values(
                after, t.next_action, t.reward, discount, 0.9 * np.minimum(ratio, 1), pi[t.next_observation]
            )
            - before[np.arange(len(before)), t.action]
        ),
    }[name]()


@pytest.mark.parametrize(
    "name",
    [
        "td0",
        "n_step_td",
        "mc",
        "lambda_return",
        "td_lambda",
        "true_online_td_lambda",
        "vtrace",
        "td_lambda_action_values",
        "sarsa",
        "q_learning",
        "expected_sarsa",
        "sarsa_lambda",
        "watkins_q_lambda",
    ],
)
def test_an_episode_that_revisits_nothing_moves_each_value_by_its_kernels_error(name):
    random, states = np.random.default_rng(0), np.arange(8)
    learner = learners.LEARNERS[name](alpha=1, gamma=0.9, **({"n": 3} if name == "n_step_td" else {}))
    q = random.normal(size=(9, 2) if learner.per_action else 9).astype(np.float32)
    pi = np.asarray(kernels.epsilon_greedy(q, 0.1)) if learner.controls else random.dirichlet([2, 2], 9)
    actions = random.integers(2, size=9)
    steps = [(s, actions[s], random.normal(), s + 1, actions[s + 1], "cut" * (s == 7)) for s in range(8)]
    t = path(*steps, ratio=2 * pi[states, actions[:-1]], next_policy=pi[1:])
    moved = feed(learner, t, Space(num_states=9, num_actions=2), q)[-1] - q
    moved = moved[states, t.action] if learner.per_action else moved[states]
    assert_allclose(moved, jax.jit(lambda: forward_view(name, q, t, pi))(), atol=1e-5)
