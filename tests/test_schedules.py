"""Schedules, and the counts that learners run them on."""

import jax
import numpy as np
import optax
import pytest
from feeding import experience, feed, path
from numpy.testing import assert_allclose
from reference_learners import episodes_of

import jaxtd
from jaxtd import InputError, Rng, Space, learners
from jaxtd.schedules import SCHEDULES, Clock, Exponential, Linear, Polynomial, current

CLOCK = Clock(step=np.uint32(9), episode=np.uint32(3))


@pytest.mark.parametrize(
    ("rate", "value"),
    [
        (0.3, 0.3),
        (SCHEDULES["1/t"](), 1 / 10),
        (SCHEDULES["1/episode"](start=2), 2 / 4),
        (SCHEDULES["1/n"](), 1 / 5),
        (Polynomial(start=0.9, end=0.1, power=0.5, scale=3), 0.5),
        (Linear(start=1, end=0.2, duration=12), 0.4),
        (SCHEDULES["exponential"](start=2, rate=0.5, end=0.1, per="episode"), 0.25),
        (Exponential(start=2, rate=0.5, end=0.1), 0.1),
        (learners.TD0(alpha=optax.linear_schedule(1, 0.2, 12)).alpha, 0.4),
        (learners.Sarsa(epsilon=optax.piecewise_constant_schedule(1, {9: 0.5, 10: 0.5})).epsilon, 0.5),
        (Linear(start=0, end=0.2, duration=2, per="episode"), 0.2),
    ],
)
def test_values(rate, value):
    assert_allclose(current(rate, CLOCK, visits=4), value, rtol=1e-6)


def test_a_schedule_by_visits_needs_their_count():
    with pytest.raises(InputError, match="needs their count"):
        current(SCHEDULES["1/n"](), CLOCK)


def test_a_count_past_the_largest_int32():
    assert_allclose(current(Polynomial(), Clock(np.uint32(4e9), np.uint32(0))), 2.5e-10, rtol=1e-6)


def test_constants_can_be_swept_without_compiling_again():
    assert jax.tree.structure(Linear(end=1, duration=5)) == jax.tree.structure(Linear())


@pytest.mark.parametrize("options", [{"start": -1}, {"power": -1}, {"scale": 0}, {"per": "day"}])
def test_bad_constants(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Polynomial(**options)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (optax.linear_schedule(0, 2, 100), "epsilon at step 5"),
        (optax.constant_schedule(-0.1), "epsilon at step 0"),
        (optax.linear_schedule, "from a step to one number"),
        (lambda step: 1 if step else 0, "JAX function"),
    ],
)
def test_a_function_that_gives_no_probability_is_refused(schedule, message):
    with pytest.raises(InputError, match=message):
        learners.Sarsa(epsilon=schedule)


def test_optax_schedules_are_told_apart_saved_and_replayed(tmp_path):
    (file := tmp_path / "study.toml").write_text("""
        env = { name = "random_walk" }
        run = { seeds = 2, episodes = 3 }
        [[learner]]
        name = "td0"
        alpha = [
            { name = "linear", start = 0.5, end = 0.1, duration = 10 },
            { name = "optax:linear_schedule", init_value = 0.5, end_value = 0.1, transition_steps = 10 },
        ]
    """)
    jaxtd.load_study(file).run(tmp_path / "out", figures=False)
    saved = jaxtd.load_result(tmp_path / "out")
    assert_allclose(*(saved.replay(setting, 0).weights for setting in (0, 1)), atol=1e-6)

    def study(end):
        return jaxtd.Study(
            "random_walk", learners.TD0(alpha=optax.linear_schedule(1, end, 9)), seeds=2, episodes=3
        )

    study(0.1).run(tmp_path / "own", figures=False)
    study(0.1).run(tmp_path / "own", figures=False)
    with pytest.raises(InputError):
        study(0.2).run(tmp_path / "own", figures=False)


def test_one_over_n_is_the_mean_of_each_pair():
    t = experience()
    q = feed(learners.MCActionValues(alpha="1/n", gamma=0), t)[-1]
    for state, action in set(zip(t.observation, t.action, strict=True)):
        rewards = t.reward[(t.observation == state) & (t.action == action)]
        assert_allclose(q[state, action], rewards.mean(), atol=1e-6)


@pytest.mark.parametrize("per", ["step", "episode"])
def test_alpha_follows_the_runs_clock(per):
    t, v = experience(), np.zeros(5)
    for number, episode in enumerate(episodes_of(t)):
        for step in episode:
            v[step.observation] += (step.reward - v[step.observation]) / (
                1 + (step.time if per == "step" else number)
            )
    assert_allclose(feed(learners.TD0(alpha=Polynomial(per=per), gamma=0), t)[-1], v, atol=1e-6)


@pytest.mark.parametrize("name", ["q_learning", "double_q_learning", "sarsa_lambda"])
def test_epsilon_counts_a_states_visits_over_all_its_actions(name):
    learner = learners.LEARNERS[name](epsilon="1/n", gamma=1)
    steps = path((0, 0, 1, 0, 1, ""), (0, 1, 1, 1, 0, ""), (1, 0, 1, 0, 0, ""))

    @jax.jit
    def rates(rng):
        state = learner.init(Space(num_states=3, num_actions=2), rng)
        state = jax.lax.scan(lambda state, t: (learner.learn(state, t, rng), None), state, steps)[0]
        return jax.vmap(lambda observation: learner.exploration(state, observation, CLOCK))(np.arange(3))

    assert_allclose(rates(Rng.from_seed(0)), [1 / 3, 1 / 2, 1])


@pytest.mark.parametrize("name", ["td_lambda", "off_policy_td_lambda", "emphatic_td", "gtd"])
def test_one_over_n_along_a_full_trace_is_the_mean_return(name):
    steps = [step for reward in (1, 5) for step in [(0, 0, 0, 1, 0, ""), (1, 0, reward, 2, 0, "end")]]
    learner = learners.LEARNERS[name](alpha="1/n", gamma=1, lam=1)
    assert_allclose(feed(learner, path(*steps, ratio=np.ones(4)))[-1, :2], 3)
