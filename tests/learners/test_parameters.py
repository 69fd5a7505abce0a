"""Every parameter of every built-in learner changes what it does, or is refused."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from feeding import experience, quickly_compiled, task

from jaxtd import InputError, Rng
from jaxtd.learners import LEARNERS
from jaxtd.learners.agent import absorb
from jaxtd.values import Tiles

# Two tilings and a target policy apart from the behaviour, without which theory makes some options equal.
START = {"values": Tiles(tilings=2, tiles=3), "target_epsilon": 0.4, "alpha": 0.1, "gamma": 1.0}
NUMBERS = {"gamma": 0.5, "alpha": 0.05, "initial_value": 1, "epsilon": 0.7, "target_epsilon": 0.9}
NUMBERS |= {"lam": 0.4, "n": 2, "eta": 0.3, "beta": 5, "ridge": 1}
CHOICES = {"values": ["table"], "optimizer": ["adam"], "split_alpha": [True], "policy": ["softmax"]}
CHOICES |= {"backup": ["max"], "credit": ["trace"]}
REFUSED = {("gamma", "differential"), ("optimizer", "true_online"), ("backup", "td")}
STEPS = 48


def behave(learner):
    """Its values and its chances of acting, after some experience."""
    t, space = jax.tree.map(lambda steps: steps[:STEPS], experience()), task().space
    state = learner.init_with_room(space, Rng.from_seed(0), space.blank_observation(), 16)

    def step(state, t):
        return absorb(learner, state, t, Rng.from_seed(t.clock.step)), None

    state, states = jax.lax.scan(step, state, t)[0], jnp.arange(space.num_states)
    values = jax.vmap(lambda s: learner.predict(state, s))(states)
    clock = jax.tree.map(lambda steps: steps[-1], t.clock)
    chances = learner.probabilities(state, states[0], None, clock) if learner.controls else jnp.zeros(0)
    return jnp.append(values, chances)


def variants(name, wanted):
    specs = dataclasses.fields(LEARNERS[name])
    learner = LEARNERS[name](**{spec.name: START[spec.name] for spec in specs if spec.name in START})
    changed = {}
    for spec in specs:
        others = spec.metadata.get("options", [None])[1:] or CHOICES.get(spec.name) or [NUMBERS[spec.name]]
        for value in others if wanted(spec.name) else ():
            try:
                changed[spec.name, value] = learner.replace(**{spec.name: value})
                changed[spec.name, value].check(task().space)
            except InputError:
                changed.pop((spec.name, value), None)
                assert any(spec.name == key and name.startswith(start) for key, start in REFUSED)
    return learner, changed


@pytest.mark.parametrize("name", LEARNERS)
def test_every_number_changes_what_is_learned_or_done(name):
    experience()
    learner, changed = variants(name, lambda key: key in NUMBERS)
    compiled = quickly_compiled(behave)
    usual = compiled(learner)
    assert np.isfinite(usual).all()
    assert [key for key, other in changed.items() if np.allclose(compiled(other), usual, atol=1e-5)] == []


@pytest.mark.parametrize("name", LEARNERS)
def test_every_choice_changes_the_program(name):
    # Compiling each would take minutes. The references test that each choice computes its definition.
    t, space = jax.tree.map(lambda steps: steps[0], experience()), task().space

    def program(learner):
        def step(t, rng):
            state = absorb(learner, learner.init_with_room(space, rng, t.observation, 4), t, rng)
            return state, learner.act(state, t.observation, None, t.clock, rng) if learner.controls else None

        traced = jax.make_jaxpr(step)(t, Rng.from_seed(0))
        return [(each.primitive, len(each.invars)) for each in traced.eqns], traced.out_avals

    learner, changed = variants(name, lambda key: key not in NUMBERS)
    usual = program(learner)
    assert [key for key, other in changed.items() if program(other) == usual] == []
