"""Every option of every built-in learner changes its program, or is refused.

Compiling each would take minutes. test_reference.py checks the numbers, and what the options compute.
"""

import dataclasses

import jax
import pytest
from feeding import experience, task

from jaxtd import InputError, Rng
from jaxtd.identity.programs import program_digest
from jaxtd.learners import LEARNERS, TDLearner
from jaxtd.learners.agent import absorb
from jaxtd.values import Tiles

# Two tilings and a target policy apart from the behaviour, without which theory makes some options equal.
START = {"values": Tiles(tilings=2, tiles=3), "target_epsilon": 0.4, "alpha": 0.1, "gamma": 1.0}
COMMON = {"values": "table", "optimizer": "adam", "split_alpha": True, "policy": "softmax"}
REFUSED = {("true_online_sarsa_lambda", "optimizer")}


def step_code(learner):
    """What decides the code of a learner's step. Where it is equal, the common options work alike."""
    if not isinstance(learner, TDLearner):
        return type(learner)
    return type(learner).learn, type(learner.backup).learn, type(learner.credit)


# Of equals this keeps the last, which is a controller where there is one.
REPRESENTATIVES = {
    step_code(kind()): name for name, kind in LEARNERS.items() if name not in ("td", "stream_q_lambda")
}.values()


def own_options(name):
    specs = dataclasses.fields(LEARNERS[name])
    return [(spec.name, value) for spec in specs for value in spec.metadata.get("options", ())[1:]]


def program(learner):
    t, space = jax.tree.map(lambda steps: steps[0], experience()), task().space
    learner.check(space)

    def step(learner, t, rng):
        state = absorb(learner, learner.init_with_room(space, rng, t.observation, 4), t, rng)
        return state, learner.act(state, t.observation, None, t.clock, rng) if learner.controls else None

    return program_digest(jax.make_jaxpr(step)(learner, t, Rng.from_seed(0)))


@pytest.mark.parametrize("name", [name for name in LEARNERS if name in REPRESENTATIVES or own_options(name)])
def test_every_option_changes_the_program(name):
    fields = {spec.name for spec in dataclasses.fields(LEARNERS[name])}
    learner = LEARNERS[name](**{key: START[key] for key in fields & START.keys()})
    common = [(key, value) for key, value in COMMON.items() if key in fields and name in REPRESENTATIVES]
    usual = program(learner)
    for key, value in own_options(name) + common:
        if (name, key) in REFUSED:
            with pytest.raises(InputError):
                learner.replace(**{key: value})
        else:
            assert program(learner.replace(**{key: value})) != usual, key


def test_no_option_is_left_out():
    specs = [spec for kind in LEARNERS.values() for spec in dataclasses.fields(kind)]
    others = {spec.name for spec in specs if "options" not in spec.metadata} - COMMON.keys()
    numbers = {"gamma", "alpha", "initial_value", "epsilon", "target_epsilon", "lam", "n", "eta", "beta"}
    tried_elsewhere = "backup", "credit", "scale_observations", "scale_rewards"
    assert others == {*numbers, "ridge", *tried_elsewhere}
