"""`check_env` passes what is right and names what is wrong."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxtd
from jaxtd.checks import InputError
from jaxtd.core.spaces import Space
from jaxtd.envs import ENVS, Env, Outcome, check_env, contextual_bandit
from jaxtd.envs.check import _check_description as check_description


class Corridor(Env):
    length: int = 4

    @property
    def space(self):
        return Space(num_actions=2, num_states=self.length)

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        state = state + action
        return Outcome(state, -1.0, state == self.length)


# Finite tasks share their code. These have between them masks, noise, two policies, features and no end.
FINITE = ["cliff_walking", "maximization_bias", "baird"]
RIGHT = [ENVS[name] for name in (*FINITE, "mountain_car", "puddle_world", "acrobot", "cart_pole")]


@pytest.mark.parametrize("make", [*RIGHT, Corridor, lambda: contextual_bandit(drift=0.1)])
def test_right_environments_pass(make):
    assert check_env(make()) is None


def test_every_built_in_task_has_a_valid_description():
    made = [factory() for name, factory in ENVS.items() if name not in ("gymnax", "npz")]
    assert [check_description(env) for env in made] == [None] * len(made)


def stepping(result):
    return {"step": lambda self, state, action, rng: result(state)}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"space": lambda self: None}, "@property"),
        ({"space": Space(num_actions=2)}, "either num_states"),
        ({"__annotations__": {"names": list}, "names": ("a",)}, "field names holds a str"),
        ({"reset": Env.reset}, "must define `reset"),
        ({"reset": lambda self: 0}, "`reset` failed with TypeError"),
        ({"reset": lambda self, rng: np.random.randint(2**30)}, "not a pure function"),
        (stepping(lambda s: (s, 0.0, False)), "must return an Outcome"),
        (stepping(lambda s: Outcome(s, 1.0 if s > 2 else 0.0, False)), "jnp.where"),
        (stepping(lambda s: Outcome(s + 0.5, 0.0, False)), r"float32\[\] and `reset` gives int32\[\]"),
        (stepping(lambda s: Outcome(s, jnp.zeros(1), False)), "reward must be one number"),
        (stepping(lambda s: Outcome(s, 0.0, 1)), "`terminated` must be one boolean"),
        (stepping(lambda s: Outcome(s + 1, 0.0, False)), "reached state 4"),
        (stepping(lambda s: Outcome(s, jnp.log(s - 1.0), False)), "reward is not finite"),
        ({"observe": lambda self, state: state / 4}, "a state's number"),
        ({"legal": lambda self, state: jnp.ones(3, bool)}, "a boolean for each action"),
        ({"legal": lambda self, state: jnp.zeros(2, bool)}, "no legal action"),
        ({"follow": lambda self, state, rng, behaviour=False: jnp.int32(1)}, "does not draw from"),
        ({"continuing": True}, "an episode terminated"),
    ],
)
def test_mistakes_are_named(members, message):
    with pytest.raises(InputError, match=f"Faulty: .*{message}"):
        check_env(type("Faulty", (Corridor,), members)())


def test_a_class_is_not_an_instance():
    with pytest.raises(InputError, match="an instance"):
        check_env(Corridor)


class Outgrowing(Corridor):
    def step(self, state, action, rng):
        return Outcome(state + action, -1.0, state == 9)


class Bare(Corridor):
    def step(self, state, action, rng):
        return state, -1.0, True


class Undecorated(Corridor):
    def continuing(self):
        return False


@pytest.mark.parametrize(
    ("task", "message"), [(Outgrowing, "reached state 4"), (Bare, "an Outcome"), (Undecorated, "@property")]
)
def test_a_study_refuses_the_gravest_mistakes_unasked(task, message):
    with pytest.raises(InputError, match=message):
        jaxtd.Study(task(), "td0", seeds=1, steps=10)


def test_a_study_takes_loose_types_and_states_that_only_its_limit_bounds():
    class Timed(Corridor):
        def step(self, state, action, rng):
            return Outcome(state.astype(int) + 1, -1.0, 0)

    assert len(jaxtd.Study(Timed(), "sarsa", seeds=1, episodes=1, max_episode_steps=3).settings) == 1
    with pytest.raises(InputError, match="reached state 3"):
        jaxtd.Study(jaxtd.grid(Timed, length=[3, 5]), "sarsa", seeds=1, episodes=1, max_episode_steps=3)


def test_a_policy_needs_no_default_for_its_flag():
    class Forward(Corridor):
        def policy(self, state, behaviour):
            return jnp.array([0.0, 1.0])

    assert jaxtd.run(Forward(), "off_policy_td0", episodes=1).steps == 4


def test_a_state_may_hold_a_key():
    class Keyed(Corridor):
        def reset(self, rng):
            return 0, rng.key

        def observe(self, state):
            return state[0]

        def step(self, state, action, rng):
            return Outcome((state[0] + 1, rng.key), -1.0, state[0] == 3)

    assert jaxtd.run(Keyed(), "td0", episodes=1).steps == 4
