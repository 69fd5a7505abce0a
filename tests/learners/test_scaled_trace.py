"""The scaled trace in float32, against the dense one in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxtd
from jaxtd import envs, exact, learners, values
from jaxtd.estimates import building
from jaxtd.estimates.dense_trace import DenseTrace
from jaxtd.estimates.scaled_trace import ScaledTrace
from jaxtd.learners.agent import absorb

STEPS, LAMBDAS = 1500, [0.0, 0.3, 0.9, 1.0]
RANDOM = np.random.default_rng(0)
TASK = exact.with_policy(
    envs.random_mdp(states=150, actions=2, termination=0.01, gamma=1.0),
    policy=np.where(RANDOM.random((150, 1)) < 0.02, [0.0, 1.0], [0.48, 0.52]),
)


@pytest.fixture(scope="module")
def transitions():
    options = {"steps": STEPS, "max_episode_steps": 200, "metrics": "episode_length"}
    return jaxtd.replay(TASK, learners.OffPolicyTD0(), **options).transitions


def learned(learner, transitions, form):
    """The weights [λ, step, ...], with all the λ as lanes."""

    def with_lambda(lam):
        own, rng = learner.evolve(lam=lam, gamma=1.0), jaxtd.Rng.from_seed(0)

        def step(state, t):
            state = absorb(own, state, t, rng)
            return state, own.weights(state)

        start = own.init(TASK.space, rng)
        assert isinstance(start.estimate, form)
        return jax.lax.scan(step, start, transitions)[1]

    return np.asarray(jax.jit(jax.vmap(with_lambda))(jnp.array(LAMBDAS)))


@pytest.mark.parametrize(
    "learner",
    [
        learners.TDLambda(alpha=0.05, initial_value=3.0),
        learners.TDLambda(alpha=0.02, trace="replacing", values=values.Tiles(tilings=3, tiles=50)),
        learners.TDLambda(alpha="1/n", trace="replacing"),
        learners.TDLambda(alpha=0.02, update="summed"),
        learners.TrueOnlineTDLambda(alpha=0.2),
        learners.TrueOnlineTDLambda(alpha=1e-6),
        learners.WatkinsQLambda(alpha=0.1),
        learners.SarsaLambda(alpha=0.5, optimizer="obgd"),
        learners.SarsaLambda(alpha=0.01, optimizer="tidbd"),
        learners.TDLambda(alpha=0.01, optimizer="tidbd", values=values.Tiles(tilings=2, tiles=70)),
        learners.EmphaticTD(alpha=0.002),
        learners.GTD2(alpha=0.01, values=values.Tiles(tilings=2, tiles=70)),
        learners.TDRC(alpha=0.02, beta=5.0),
    ],
    ids=repr,
)
def test_it_is_the_dense_trace_to_rounding(learner, transitions, monkeypatch):
    scaled = learned(learner, transitions, ScaledTrace)
    monkeypatch.setattr(building, "FEWEST_SCALED", np.inf)
    with jax.enable_x64(True):
        precise = jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, transitions)
        dense = learned(learner, precise, DenseTrace)
    for ours, theirs in zip(scaled, dense, strict=True):
        assert np.ptp(theirs) > 0
        np.testing.assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


def test_a_weight_that_no_error_reaches_stays_exactly_where_it_was():
    learner = learners.TDLambda(alpha=0.3, lam=0.9, gamma=1.0, initial_value=0.7)
    estimate = learner.init(TASK.space, jaxtd.Rng.from_seed(0)).estimate
    for state, error in (5, 1.3), (6, 0.0), (7, 0.0):
        estimate = estimate.decay_trace(0.9).add_to_trace(jnp.int32(state)).add_to_weights(error)
    assert estimate.weights[5] == pytest.approx(2.0)
    assert (estimate.weights[6:] == np.float32(0.7)).all()


def test_runs_under_vmap_and_their_derivatives_are_those_of_the_dense_trace(monkeypatch):
    def errors(alpha, lam):
        def one(seed):
            learner = learners.TDLambda(alpha=alpha, lam=lam, gamma=0.95)
            return jaxtd.run(TASK, learner, seed, steps=300, record_every=300).records["rmse"][0]

        return jax.vmap(one)(jnp.arange(3)).sum()

    def at_both_lambdas():
        slope = jax.jit(jax.value_and_grad(errors, (0, 1)))
        return np.array([jax.tree.leaves(slope(0.1, lam)) for lam in (0.0, 0.6)])

    scaled = at_both_lambdas()
    monkeypatch.setattr(building, "FEWEST_SCALED", np.inf)
    jax.clear_caches()
    np.testing.assert_allclose(scaled, at_both_lambdas(), rtol=2e-4)
