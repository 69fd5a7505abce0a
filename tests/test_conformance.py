"""`check_learner` passes what is right and names each usual mistake."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import pytest

import jaxtd
from jaxtd import InputError, check_learner, envs
from jaxtd.learners import LEARNERS, SarsaLambda
from jaxtd.parts import field


class Plain(jaxtd.Learner):
    alpha: float = 0.1

    def init(self, space, rng):
        return jnp.zeros(space.num_states)

    def learn(self, v, t, rng):
        return v.at[t.observation].add(self.alpha * (t.reward + self.future(v, t, rng) - v[t.observation]))

    def future(self, v, t, rng):
        return self.gamma * jnp.where(t.terminated, 0.0, v[t.next_observation])

    def predict(self, v, observation):
        return v[observation]


class Acting(jaxtd.Controller):
    def init(self, space, rng):
        return jnp.zeros((space.num_states, space.num_actions))

    def learn(self, q, t, rng):
        return q.at[t.observation, t.action].set(t.reward)

    def predict(self, q, observation):
        return q[observation]


def variant(base, annotations=(), **members):
    return type("Mine", (base,), {"__annotations__": dict(annotations), **members})()


# One for each credit, and for each backup of a controller. The other learners only pair these differently.
BUILT_IN = """afterstate_learning n_step_sarsa mc lambda_return expected_sarsa_lambda true_online_sarsa_lambda
    emphatic_td tdrc lstd double_q_learning double_expected_sarsa differential_td td_action_values"""


@pytest.mark.parametrize("name", BUILT_IN.split())
def test_built_in_learners_pass(name):
    assert check_learner(LEARNERS[name]()) is None


def test_correct_learners_of_ones_own_pass():
    assert check_learner(Plain()) is check_learner(Acting()) is None


class Standardising(jaxtd.Learner):
    """Linear TD(0) on observations less their running mean, which terminal ones go into."""

    def init(self, space, rng):
        return jnp.zeros(space.dimensions), jnp.zeros(space.dimensions)

    def learn(self, state, t, rng):
        w, mean = state[0], state[1] + 0.01 * (t.next_observation - state[1])
        future = self.gamma * jnp.where(t.terminated, 0.0, self.predict((w, mean), t.next_observation))
        error = t.reward + future - self.predict((w, mean), t.observation)
        return w + 0.01 * error * (t.observation - mean), mean

    def predict(self, state, observation):
        return state[0] @ (observation - state[1])


def test_a_terminal_observation_may_go_into_statistics():
    assert check_learner(Standardising(), envs.cart_pole()) is None


def test_a_field_may_be_called_start():
    assert check_learner(variant(Plain, {"start": float}, start=0.5)) is None


def test_a_task_with_vectors_and_no_terminal_state_in_reach():
    assert check_learner(SarsaLambda(alpha=0.01), envs.mountain_car()) is None


calls = itertools.count()
MISTAKES = {
    "must define `learn": variant(Plain, learn=jaxtd.Learner.learn),
    "must define `predict": variant(Plain, predict=jaxtd.Learner.predict),
    "`init` must return the state": variant(Plain, init=lambda self, space, rng: None),
    "`learn` failed with TypeError": variant(Plain, learn=lambda self, v, t: v),
    "`learn` gives the state None": variant(Plain, learn=lambda self, v, t, rng: None),
    r"`learn` gives the state float32\[6\]": variant(Plain, learn=lambda self, v, t, rng: jnp.append(v, 0)),
    r"`init` gives int32\[5\]": variant(
        Plain, init=lambda self, space, rng: jnp.full(5, 0), learn=lambda self, v, t, rng: v + t.reward
    ),
    "`end_episode` gives the state": variant(Plain, end_episode=lambda self, v: (v,)),
    "`learn` needs a traced value": variant(Plain, future=lambda self, v, t, rng: 0 if t.terminated else 1),
    "annotate fields that set a shape as `int`": variant(
        Plain, {"size": float}, size=5.0, init=lambda self, space, rng: jnp.zeros(int(self.size))
    ),
    "`predict` must be one float": variant(Plain, predict=lambda self, v, observation: v),
    "`predict` must be a float for each action": variant(Acting, predict=lambda self, q, s: q[s].max()),
    "`act` must be an action's number": variant(Acting, act=lambda self, q, s, *rest: q[s].max()),
    "an action from 0 to 2": variant(Acting, act=lambda self, q, s, *rest: q[s].argmax() + 3),
    "illegal action": variant(Acting, act=lambda self, q, s, *rest: q[s].argmax()),
    "terminal state": variant(Plain, future=lambda self, v, t, rng: self.gamma * v[t.next_observation]),
    "not finite": variant(Plain, future=lambda self, v, t, rng: v[0] / v[1]),
    "not a pure function": variant(Plain, future=lambda self, v, t, rng: next(calls)),
    "a key of its own": variant(Plain, future=lambda self, v, t, rng: jax.random.normal(jax.random.key(0))),
    "the field mode holds a str": variant(Plain, {"mode": Any}, mode="fast"),
    "give epsilon a schedule by step": Acting(epsilon="1/n"),
    "needs an instance": Plain,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_usual_mistake_is_named(message):
    with pytest.raises(InputError, match=message):
        check_learner(MISTAKES[message])


def test_the_advice_on_a_field_that_cannot_be_traced_works():
    assert check_learner(variant(Plain, {"mode": Any}, mode=field("fast", static=True))) is None


@pytest.mark.parametrize("name", ["clip", "alpha"])
def test_a_number_without_an_annotation_is_refused_at_once(name):
    with pytest.raises(InputError, match=f"write `{name}: float = 0.5`"):
        variant(Plain, **{name: 0.5})
