import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from simulating import EPISODES, STEPS, WALK, WINDY, gathered, prepared, simulate, with_alphas

import jaxtd
from jaxtd import envs, learners, values
from jaxtd.engine import program
from jaxtd.engine.drivers import Masked, Queued, masked, native, sizing
from jaxtd.engine.drivers.base import Demand
from jaxtd.engine.drivers.obstacles import obstacle
from jaxtd.engine.executables import compile_traced
from jaxtd.engine.footprint import Footprint


@pytest.mark.parametrize(
    ("env", "grid", "budget"),
    [
        (WALK, with_alphas(learners.TDLambda, lam=0.8), EPISODES),
        (WALK, with_alphas(learners.NStepTD, n=3) + with_alphas(learners.NStepTD, n=8), STEPS),
        (WALK, with_alphas(learners.MonteCarlo, visit="first"), EPISODES),
        (WALK, with_alphas(learners.LambdaReturn), {**EPISODES, "record_every": 4}),
        (WINDY, with_alphas(learners.QLearning), EPISODES),
        (WINDY, with_alphas(learners.DoubleQLearning), {**STEPS, "max_episode_steps": 90}),
        (WINDY, with_alphas(learners.NStepSarsa, n=4), EPISODES),
        (WINDY, with_alphas(learners.SarsaLambda, lam=0.5), EPISODES),
    ],
    ids=lambda value: learners.learner_name(value[0]) if isinstance(value, list) else "",
)
def test_the_two_drivers_agree(env, grid, budget):
    narrow, wide = (simulate(env, grid, range(5), driver=driver, **budget) for driver in (Queued(), Masked()))
    assert np.ptp(narrow["weights_first" if "weights_first" in narrow else "weights"]) > 0
    for name in narrow:
        np.testing.assert_allclose(wide[name], narrow[name], rtol=1e-5, atol=1e-6, err_msg=name)


class AsOnAGpu(Masked):
    def target(self, device):
        return "accelerator"


@pytest.mark.parametrize(("env", "learner"), [(WINDY, learners.QLearning()), (WALK, learners.NStepTD(n=3))])
def test_the_program_for_a_gpu_agrees_when_it_runs_on_a_cpu(env, learner):
    ours, theirs = (simulate(env, [learner], range(5), driver=d, **EPISODES) for d in (Queued(), AsOnAGpu()))
    for name in ours:
        np.testing.assert_allclose(theirs[name], ours[name], rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.fixture
def together(monkeypatch):
    """Makes a small study step eight runs at a time."""
    monkeypatch.setattr(sizing, "WIDTH", 8)
    monkeypatch.setattr(sizing, "LEAST_BLOCKS", 1)
    monkeypatch.setattr(sizing, "LEAST_STEPS_TOGETHER", 0)
    monkeypatch.setattr(sizing, "SMALL_STUDY_STEPS", 0)


def two(kind, **options):
    return [kind(alpha=alpha, gamma=0.95, **options) for alpha in (0.03, 0.11)]


@pytest.mark.parametrize(
    ("env", "grid", "budget"),
    [
        (WINDY, two(learners.ExpectedSarsa, epsilon="1/n"), EPISODES),
        (envs.maximization_bias(), two(learners.DoubleQLearning), STEPS),
        (WINDY, two(learners.NStepSarsa, n=4), {**STEPS, "max_episode_steps": 90}),
        (envs.mountain_car(), two(learners.Sarsa), EPISODES),
        (WALK, two(learners.TDLambda, lam=0.7)[:1], EPISODES),
        # Newer versions of XLA would rather spread arrays of this size over threads.
        (
            envs.random_mdp(states=10_000, termination=0.05),
            two(learners.DoubleQLearning),
            {**STEPS, "metrics": ["episode_return"]},
        ),
    ],
    ids=lambda value: learners.learner_name(value[0]) if isinstance(value, list) else "",
)
def test_runs_that_step_together_are_the_runs_made_alone(env, grid, budget, request):
    alone = simulate(env, grid, range(45), **budget)
    request.getfixturevalue("together")
    work = prepared(env, grid, range(45), **budget)
    assert work.groups[0].plan.tiling.shape.width == 8
    for name, found in gathered(work).items():
        rounding = 3e-7 if name == "rmse" else 0  # A sum over states may be taken in another order.
        np.testing.assert_allclose(found, alone[name], rtol=rounding, err_msg=name)
    assert work.slow_paths == []


@pytest.mark.parametrize(
    ("env", "grid", "budget"),
    [
        (WINDY, two(learners.ExpectedSarsa, epsilon="1/n"), EPISODES),
        (envs.maximization_bias(), two(learners.Sarsa), STEPS),
    ],
)
def test_a_small_study_that_never_steps_alone_makes_the_same_runs(env, grid, budget, request, monkeypatch):
    alone = simulate(env, grid, range(45), **budget)
    request.getfixturevalue("together")
    monkeypatch.setattr(sizing, "SMALL_STUDY_STEPS", np.inf)
    work = prepared(env, grid, range(45), **budget)
    assert work.groups[0].plan.tiling.shape.never_alone
    for name, found in gathered(work).items():
        np.testing.assert_array_equal(found, alone[name], err_msg=name)


def test_networks_of_action_values_step_together(together):
    learner = learners.QLearning(values=values.MLP(width=4), alpha=0.01)
    work = prepared(WINDY, [learner], range(16), **STEPS)
    alone = jaxtd.run(WINDY, learner, 3, **STEPS).weights["last"]["bias"]
    np.testing.assert_allclose(gathered(work)["weights_last_bias"][0, 3], alone, rtol=1e-4)
    assert (work.groups[0].plan.tiling.shape.width, work.slow_paths) == (8, [])


class PlainTD(jaxtd.Learner):
    def init(self, space, rng):
        return jnp.zeros(space.num_states)

    def learn(self, v, t, rng):
        target = t.reward + jnp.where(t.terminated, 0.0, v[t.next_observation])
        return v.at[t.observation].add(0.125 * (target - v[t.observation]))

    def predict(self, v, observation):
        return v[observation]


class KeyedTD(learners.TD0):
    def init(self, space, rng):
        return super().init(space, rng)._replace(memory=rng.key)

    def learn(self, state, t, rng):
        key, noise = jax.random.split(state.memory)
        return (
            super()
            .learn(state, t._replace(reward=t.reward + jax.random.normal(noise)), rng)
            ._replace(memory=key)
        )


def test_a_state_may_hold_a_random_key(together):
    swept = simulate(WALK, [KeyedTD()], range(16), **EPISODES)["weights"]
    np.testing.assert_allclose(swept[0, 3], jaxtd.run(WALK, KeyedTD(), 3, **EPISODES).weights, atol=1e-6)


class MedianTD(PlainTD):
    def predict(self, v, observation):
        return jnp.sort(v)[observation]


class RoomyTD(PlainTD):
    def init(self, space, rng):
        return jnp.zeros(5000)

    def weights(self, v):
        return v[:7]


class ShuffledTD(PlainTD):
    def init(self, space, rng):
        return 0.0 * jnp.linalg.qr(jax.random.permutation(rng.key, jnp.eye(space.num_states)))[0][0]


SORTING_LINE = f"test_drivers.py:{MedianTD.predict.__code__.co_firstlineno + 1}"


@pytest.mark.parametrize(
    ("learner", "reasons"),
    [
        (PlainTD(), []),
        (ShuffledTD(), []),
        (RoomyTD(), [r"RoomyTD.*one at a time, since a part uses a scatter.*test_drivers.py:\d+ .*Store"]),
        (MedianTD(), [rf"MedianTD.*a sort at .*{SORTING_LINE} \(use max"]),
    ],
)
def test_a_slow_path_names_its_line_and_the_remedy_and_a_start_causes_none(learner, reasons, together):
    work = prepared(WALK, [learner], range(20), **EPISODES)
    weights = gathered(work)["weights"]
    assert all(re.search(reason, line) for reason, line in zip(reasons, work.slow_paths, strict=True))
    np.testing.assert_allclose(
        weights, simulate(WALK, [learners.TD0(alpha=0.125)], range(20), **EPISODES)["weights"], atol=1e-6
    )


def test_a_loop_that_is_left_to_the_runtime_is_noticed():
    def halve(x):
        return native.inner_loop(lambda x: x[0] > 1, lambda x: jnp.sort(x / 2), x)

    traced = jax.jit(halve).trace(jnp.ones(100_000))
    assert native.dispatches_inner_loop(compile_traced(traced, {}, jax.devices("cpu")[0]))


def test_a_long_walk_with_traces_is_native():
    env = envs.random_walk(5000, jump=20)
    work = prepared(env, with_alphas(learners.TDLambda, lam=0.8), range(2), ["rmse"], steps=50)
    assert np.isfinite(gathered(work)["weights"]).all()
    assert work.slow_paths == []


@pytest.mark.parametrize("name", learners.LEARNERS)
def test_no_built_in_learner_needs_the_runtime_to_step_alone_or_together(name, together):
    learner = learners.LEARNERS[name]()
    env = envs.tic_tac_toe() if name == "afterstate_learning" else envs.random_mdp(states=5, actions=2)
    (group,) = prepared(env, [learner], range(20), ["episode_return"], steps=50, max_episode_steps=8).groups
    signature = group.signature(group.plan.tiling.shape._replace(width=8), group.plan.capacity)
    function, shapes, _ = program.block_function(signature, "native")
    assert obstacle(jax.jit(function).trace(*shapes)) is None


@pytest.mark.parametrize("kind", [learners.QLearning, learners.NStepSarsa, learners.TDActionValues])
def test_a_gpu_gets_a_program_whose_steps_never_touch_a_whole_table(kind):
    (group,) = prepared(WINDY, with_alphas(kind), range(11), ["episode_return"], Masked(), episodes=5).groups
    signature = group.signature(group.plan.tiling.shape, group.plan.capacity)
    function, shapes, _ = program.block_function(signature, target="accelerator")
    module = jax.export.export(jax.jit(function), platforms=["cuda"])(*shapes).mlir_module()
    loop = module[module.index("stablehlo.while") : module.rindex("stablehlo.scatter")]
    on_tables = [
        line for line in loop.splitlines() if f"x{group.members.simulation.env.space.num_states * 8}x" in line
    ]
    assert any("gather" in line for line in on_tables)
    assert not any("select" in line for line in on_tables)
    assert "custom_call" not in module
    assert "inlineable" not in module


@pytest.mark.parametrize(
    ("wide", "sparse", "seeds", "width"),
    [(True, True, 30, 64), (False, True, 30, 1), (False, True, 3000, 64), (False, False, 30, 64)],
)
def test_narrow_vectors_need_a_larger_sparse_study_to_step_together(monkeypatch, wide, sparse, seeds, width):
    monkeypatch.setattr(sizing, "has_wide_vectors", lambda: wide)
    run = Footprint(
        600, 700, 32, 4, shares_trajectory=False, sparse=sparse, often_alone=False, pacing_fields=()
    )
    assert Queued().tiling(run, Demand(9, seeds, 10_000, 200, 2, 18, 1 << 30)).shape.width == width


@pytest.mark.parametrize("cards", [3, 4, 8])
@pytest.mark.parametrize(("settings", "seeds"), [(10, 1000), (1000, 2), (7, 3_000_001)])
def test_cards_get_even_shares(cards, settings, seeds):
    run = Footprint(
        600, 700, 32, 4, shares_trajectory=False, sparse=True, often_alone=False, pacing_fields=()
    )
    across, down, shape = Masked().tiling(run, Demand(settings, seeds, 4000, 100, cards, 1, 50 << 30))
    blocks = -(-settings // across) * -(-seeds // down)
    assert across * down <= shape.rows <= min(masked.MAX_RUNS, max(masked.FEW_RUNS, 1.04 * across * down))
    assert -(-blocks // cards) * across * down <= 1.01 * settings * seeds / cards
