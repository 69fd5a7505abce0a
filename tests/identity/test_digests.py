"""Parts are known by their fields, and users' code by what it computes."""

import functools
import sys
import types

import jax
import numpy as np
import optax
import pytest

from jaxtd.envs import ENVS, random_walk
from jaxtd.identity import code_digest, fingerprint, own_code
from jaxtd.identity.programs import program_digest
from jaxtd.learners import LEARNERS, OPTIMIZERS, TD0, TDLambda, optimizer
from jaxtd.metrics import METRICS
from jaxtd.study import Study
from jaxtd.study.own_code import identify_code
from jaxtd.values import FeatureFunction

SOURCE = """
import pathlib, types
import jax, jax.numpy as jnp, numpy as np
import jaxtd, util
from jaxtd.learners import TD0, optimizer
from jaxtd.schedules import Schedule
from jaxtd.values import FeatureFunction

OPTIONS, TABLE, scaled = types.SimpleNamespace(k=1.5), np.zeros(5000), lambda x: 2.5 * x
TABLE[2500] = 3.5

@jax.jit
def helper(x): return x * util.JITTED
def body(total, _): return total * util.SCANNED, None
def on_host(x): return np.minimum(x, util.CAP)

class Mine(jaxtd.Learner):
    off_policy = False
    def init(self, space, rng): return jnp.zeros(space.num_states)
    def predict(self, state, observation): return state[observation]
    def learn(self, state, t, rng):
        delta = t.reward + self.gamma * state[t.next_observation] - state[t.observation]  # the error
        delta = jax.lax.scan(body, helper(util.f(scaled(delta))), length=2)[0] * OPTIONS.k
        delta += jnp.asarray(TABLE)[t.action] + float(pathlib.Path(util.FILE).read_text())
        return state.at[t.observation].add(jax.pure_callback(on_host, delta, delta))

class Task(jaxtd.Env):
    space = jaxtd.Space(num_actions=1, num_states=3)
    default_time_limit = property(lambda self: 70)
    def reset(self, rng): return jnp.int32(0)
    def step(self, state, action, rng): return jaxtd.Outcome(state + 1, 4.5, state == 1)

class Score(jaxtd.Metric):
    better = "lower"
    def reference(self, env, learner): return np.float32(5.5)
    def measure(self, snapshot, reference): return reference + snapshot.last_episode.length

class Late(jaxtd.Metric):
    def shape(self, env): return (3,)
    def measure(self, snapshot, reference): return jnp.ones(3)
    def conclude(self, env, learner, measured): return np.minimum(measured.sum(axis=1), 600.5)

class Decay(Schedule):
    def after(self, count): return 0.75 / (1 + count)

def descent(learning_rate):
    import optax
    return optax.sgd(0.25 * learning_rate)

features = FeatureFunction(function=lambda state: jnp.stack([7.5, state]))
parts = Task(), [Mine(), TD0(alpha=Decay()), TD0(values=features), TD0(optimizer=optimizer(descent))]
"""
UTIL = "JITTED, SCANNED, CAP = 1.25, 1.75, 900.0\ndef f(x): return 8.5 * x"


def load(folder, old="", new="", name="mine"):
    """The study in the sources above, after an edit."""
    util, mine = types.ModuleType("util"), types.ModuleType(name)
    assert old in SOURCE + UTIL + "9.5"
    util.FILE = folder / "data.txt"
    util.FILE.write_text("9.5".replace(old, new))
    exec(UTIL.replace(old, new), vars(util))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "util", util)
        patch.setitem(sys.modules, name, mine)
        exec(SOURCE.replace(old, new), vars(mine))
    return mine, util


def words(mine, row):
    env, learners = mine.parts
    study = Study(env, learners[row], seeds=1, episodes=1, metrics=[mine.Score(), mine.Late()])
    return set(identify_code(study.settings, study.metrics)[0].words.split())


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    mine, _ = load(tmp_path_factory.mktemp("original"))
    return [words(mine, row) for row in range(4)]


@pytest.mark.parametrize(
    ("old", "new", "row", "role"),
    [
        *[(number, "0.125", 0, "learner") for number in ("1.5", "2.5", "3.5", "8.5", "9.5", "1.75")],
        ("900.0", "800.0", 0, "learner"),
        (
            "state[t.next_observation] - state[t.observation]",
            "state[t.observation] - state[t.next_observation]",
            0,
            "learner",
        ),
        ("off_policy = False", "off_policy = True", 0, "learner"),
        ("4.5", "0.125", 0, "env"),
        ("self: 70", "self: 71", 0, "env"),
        ("5.5", "0.125", 0, "metric:score"),
        ("last_episode.length", "last_episode.first_action", 0, "metric:score"),
        ("600.5", "700.5", 0, "metric:late"),
        ("0.75 /", "0.5 /", 1, "learner"),
        ("7.5", "0.125", 2, "learner"),
        ("0.25 *", "0.5 *", 3, "learner"),
    ],
)
def test_an_edit_changes_the_digest_of_its_part_alone(tmp_path, original, old, new, row, role):
    changed = words(load(tmp_path, old, new)[0], row) - original[row]
    assert [word.rpartition(":")[0] for word in changed] == [role]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# the error", "\n        unused = 2 * delta  # with a new comment, and on another line"),
        ("delta", "error"),
        ("@jax.jit", ""),
        ("def on_host(x): return np.minimum(x,", 'def on_host(y):\n    "Capped."\n    return np.minimum(y,'),
        ('"lower"', '"higher"'),
    ],
)
def test_what_changes_no_number_changes_no_digest(tmp_path, original, old, new):
    assert words(load(tmp_path, old, new, name="moved.elsewhere")[0], 0) == original[0]


@pytest.mark.parametrize("constant", ["JITTED", "SCANNED"])
def test_jax_does_not_answer_from_its_caches(tmp_path, constant):
    mine, util = load(tmp_path)
    first, again = (code_digest(random_walk(), mine.Mine(gamma=gamma), []) for gamma in (0.5, 0.9))
    setattr(util, constant, 0.125)
    assert first == again != code_digest(random_walk(), mine.Mine(), [])


def test_a_digest_is_the_same_in_every_process_and_version_of_jax():
    def program(pair, x):
        first, second = pair
        return jax.lax.scan(lambda total, _: (jax.nn.relu(total * first), None), x + second, length=3)[0]

    assert program_digest(jax.make_jaxpr(program)(np.zeros(2), 0.0)) == "0473e44f600e2e8038715a5a"


def test_a_function_may_close_over_a_traced_value():
    def digest(scale):
        learner = TD0(values=FeatureFunction(function=lambda state: scale * state[None]))
        found.append(code_digest(random_walk(), learner, []))

    found = []
    for _ in range(2):
        jax.eval_shape(lambda scale: digest(scale), 1.0)
    assert len(set(found)) == 2


@pytest.mark.parametrize("name", ["td0", "n_step_sarsa"])
def test_every_method_that_the_digest_calls_can_be_traced(name, monkeypatch):
    monkeypatch.setattr("jaxtd.identity.tracing.bytecode_digest", lambda _: pytest.fail("a method failed"))
    car, learner = (type("Mine", (cls,), {})() for cls in (type(ENVS["mountain_car"]()), LEARNERS[name]))
    assert code_digest(car, learner, [])


def test_built_in_parts_need_no_tracing():
    learners = [cls() for cls in LEARNERS.values()] + [TD0(optimizer=OPTIMIZERS["nadam"](), alpha="1/t")]
    envs = [ENVS["mountain_car"](), ENVS["cliff_walking"](), ENVS["random_mdp"](seed="run")]
    assert own_code([*learners, *envs, *METRICS.values()]) == ()
    assert code_digest(envs[0], learners[0], []) is None


def test_a_wrapper_that_takes_a_librarys_name_is_still_the_users():
    halved = functools.wraps(optax.sgd)(lambda learning_rate: optax.sgd(learning_rate / 2))
    assert own_code(TD0(optimizer=optimizer(halved))) == ("sgd",)


def test_fields_and_tables_tell_parts_apart():
    def distinct():
        values = [TD0(), TD0(alpha=0.2), TD0(alpha="1/n"), TDLambda(), TDLambda(trace="replacing")]
        values += [
            random_walk(),
            random_walk(left_reward=-1),
            np.zeros(4),
            np.zeros((2, 2)),
            (1, 2),
            ((1,), 2),
        ]
        return list(map(fingerprint, values))

    assert distinct() == distinct()
    assert len(set(distinct())) == len(distinct())


def test_a_release_can_add_a_field_but_a_users_default_counts():
    def made(module, **defaults):
        members = {"__module__": module, "__annotations__": dict.fromkeys(defaults, float), **defaults}
        return fingerprint(type("TD0", (TD0,), members)())

    assert made("jaxtd.learners", added=1.0) == fingerprint(TD0())
    assert made("mine", added=1.0) != made("mine", added=2.0)
