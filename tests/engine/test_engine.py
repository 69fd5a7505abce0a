import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxtd
from jaxtd import engine, envs, learners
from jaxtd.core.indexing import Store, when
from jaxtd.engine import groups, program, sizing
from jaxtd.metrics import choose_metrics

WALK = envs.random_walk(states=7, left_reward=-1.0)
WINDY = envs.windy_gridworld(moves=8, stochastic_wind=True)


def prepared(env, grid, seeds, metrics=None, plan=None, **budget):
    pairs = [engine.Setting(env, learner) for learner in grid]
    chosen = choose_metrics(metrics, pairs)
    return engine.prepare(
        pairs,
        np.asarray(seeds),
        engine.Budget(**budget),
        chosen,
        keep_curves=True,
        keep_weights=True,
        plan=plan,
    )


def gathered(work):
    """Every run's results, by name, as arrays [setting, seed, ...]."""
    runs = {}
    for done in work.execute():
        fields = {name: reduced.curves for name, reduced in done.metrics.items()}
        fields |= done.weights | {"steps": done.steps, "cut": done.cut_episodes, "diverged": done.diverged}
        for i, j in np.ndindex(done.steps.shape):
            runs[done.settings[i], done.seeds[j]] = {name: array[i, j] for name, array in fields.items()}
    shape = np.max(list(runs), axis=0) + 1
    assert len(runs) == shape.prod()
    return {
        n: np.array([[runs[i, j][n] for j in range(shape[1])] for i in range(shape[0])]) for n in runs[0, 0]
    }


def simulate(*arguments, **options):
    return gathered(prepared(*arguments, **options))


def with_alphas(kind, **options):
    # Powers of two make products exact, so that a fused multiply-add cannot flip a tie between actions.
    return [
        kind(alpha=alpha, gamma=gamma, **options) for alpha, gamma in [(0.125, 1.0), (0.5, 0.5), (0.25, 1.0)]
    ]


EPISODES, STEPS = {"episodes": 6, "max_episode_steps": 40}, {"steps": 300, "record_every": 70}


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
def test_the_two_plans_agree(env, grid, budget):
    narrow, wide = (simulate(env, grid, range(5), plan=plan, **budget) for plan in ("cpu", "wide"))
    assert np.ptp(narrow["weights_first" if "weights_first" in narrow else "weights"]) > 0
    for name in narrow:
        np.testing.assert_allclose(wide[name], narrow[name], rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("kind", [learners.QLearning, learners.NStepSarsa, learners.TDActionValues])
def test_the_wide_plan_lowers_for_cuda_and_never_selects_a_whole_table(kind):
    work = prepared(WINDY, with_alphas(kind), range(11), ["episode_return"], plan="wide", episodes=5)
    signature = work._groups[0].signature
    lowered = jax.export.export(jax.jit(program.block_function(signature)), platforms=["cuda"])
    module = lowered(*program.argument_shapes(signature)).mlir_module()
    on_tables = [line for line in module.splitlines() if f"x{WINDY.space.num_states * 8}x" in line]
    assert any("gather" in line for line in on_tables)
    assert not any("select" in line for line in on_tables)
    assert "custom_call" not in module


def test_one_compilation_serves_every_number_in_a_grid():
    before = program.compile_block.cache_info().misses
    for scale in (1.0, 0.5):
        grid = [
            learners.NStepSarsa(alpha=scale * x, gamma=1 - x * scale, epsilon=scale * x, n=n, initial_value=x)
            for x in (0.1, 0.3)
            for n in (1, 2, 7)
        ]
        simulate(WINDY, grid, range(3), episodes=2, max_episode_steps=21)
    assert program.compile_block.cache_info().misses - before == len(jax.local_devices())


def test_a_run_depends_on_its_seed_and_setting_alone(monkeypatch):
    grid = [learners.Sarsa(alpha=alpha) for alpha in (0.1, 0.3, 0.7)]
    whole = simulate(WINDY, grid, range(12), episodes=5)
    monkeypatch.setattr(sizing, "CPU_BLOCK_STEPS", 1)
    part = simulate(WINDY, grid[:0:-1], [9, 4], episodes=5)
    for name in whole:
        np.testing.assert_array_equal(part[name], whole[name][:0:-1][:, [9, 4]])
    assert len(set(whole["steps"][0])) == 12


def test_prediction_learners_see_the_same_trajectories():
    grid = [learners.TD0(alpha=0.1), learners.TD0(alpha=0.9), learners.MonteCarlo()]
    lengths = simulate(WALK, grid, range(200), ["episode_length"], episodes=20)["episode_length"]
    assert (lengths == lengths[0]).all()
    assert lengths.mean() == pytest.approx(16, abs=0.8)  # 4 · 4 steps from the middle of seven states
    assert abs(np.corrcoef(lengths[0, :-1].ravel(), lengths[0, 1:].ravel())[0, 1]) < 0.06


def test_episodes_that_outgrow_their_room_are_run_again(monkeypatch):
    grid = [learners.MonteCarlo(alpha=0.05), learners.MonteCarlo(alpha=0.2)]
    roomy = simulate(WALK, grid, range(40), episodes=5)
    monkeypatch.setattr(groups, "FIRST_CAPACITY", 16)
    work = prepared(WALK, grid, range(40), episodes=5)
    np.testing.assert_array_equal(gathered(work)["weights"], roomy["weights"])
    assert work._groups[0].capacity > 16


def test_an_endless_episode_is_cut_and_counted():
    stuck = learners.QLearning(epsilon=0.0)
    loop = envs.finite_mdp(
        np.array([[[1, 0], [0, 1]], [[0, 1], [0, 1]]]), [[1, -1], [0, 0]], terminal_states=[1]
    )
    outcome = simulate(loop, [stuck], [0], ["episode_length"], plan="cpu", episodes=3)
    assert outcome["episode_length"][0, 0, -1] == 100_000
    assert outcome["cut"] == (outcome["episode_length"] == 100_000).sum()


def test_records_are_missing_until_an_episode_ends():
    work = prepared(WINDY, [learners.Sarsa()], range(4), steps=100, record_every=30, max_episode_steps=5 + 30)
    for done in work.execute():
        lengths = done.metrics["episode_length"]
        assert np.isnan(lengths.curves[..., 0]).all()
        assert (lengths.average == 35).all()
        assert (done.steps == 100).all()


def test_divergence_is_flagged_and_reaches_the_mean():
    grid = [learners.TDLambda(alpha=alpha, lam=1.0) for alpha in (0.01, 30.0)]
    for done in prepared(WALK, grid, range(8), episodes=30).execute():
        for setting, diverged, mean in zip(
            done.settings, done.diverged, done.metrics["rmse"].mean, strict=True
        ):
            assert (diverged == bool(setting)).all()
            assert np.isfinite(mean[-1]) != bool(setting)


def test_reductions_match_numpy_when_the_last_block_is_padded():
    work = prepared(WALK, [learners.TD0(alpha=a) for a in (0.1, 0.2, 0.3)], range(37), episodes=9)
    for done in work.execute():
        reduced = done.metrics["rmse"]
        curves = reduced.curves.astype(float)
        np.testing.assert_allclose(reduced.mean, curves.mean(1), rtol=1e-12)
        np.testing.assert_allclose(reduced.m2, curves.var(1) * curves.shape[1], rtol=1e-9, atol=1e-20)
        np.testing.assert_allclose(reduced.average, curves.mean(2), rtol=1e-6)
        np.testing.assert_array_equal(reduced.final, reduced.curves[..., -1])


@pytest.mark.parametrize(
    ("env", "learner", "budget", "cause"),
    [
        (WALK, learners.Sarsa(), {"episodes": 1}, "no actions to choose"),
        (envs.random_mrp(), learners.TD0(), {"episodes": 1}, "never ends"),
        (envs.random_mrp(), learners.MonteCarlo(), {"steps": 99}, "max_episode_steps"),
        (WALK, learners.TD0(), {"episodes": 1, "steps": 1}, "exactly one"),
        (WALK, learners.TD0(), {"episodes": 2.5}, "whole number"),
        (WALK, learners.TD0(), {"episodes": 10**9}, "record_every"),
        (WALK, learners.TD0(), {"episodes": 1, "seed": jax.random.key(0)}, "not a key"),
        (learners.TD0(), WALK, {"episodes": 1}, "in that order"),
    ],
)
def test_what_does_not_fit_is_refused(env, learner, budget, cause):
    with pytest.raises(jaxtd.InputError, match=cause):
        jaxtd.run(env, learner, **budget)


def test_run_under_jit_and_vmap_is_the_run_of_a_sweep():
    @jax.jit
    @functools.partial(jax.vmap, in_axes=(None, 0, None))
    @functools.partial(jax.vmap, in_axes=(None, None, 0))
    def errors(env, gamma, seed):
        learner = learners.NStepTD(alpha=0.3, n=3, gamma=gamma)
        return jaxtd.run(env, learner, seed, episodes=4).records["rmse"]

    swept = simulate(
        WALK, [learners.NStepTD(alpha=0.3, n=3, gamma=g) for g in (1.0, 0.9)], range(3), episodes=4
    )
    np.testing.assert_allclose(errors(WALK, jnp.array([1.0, 0.9]), jnp.arange(3)), swept["rmse"], rtol=1e-5)


@pytest.mark.parametrize("kind", [learners.TDLambda, learners.LambdaReturn])
def test_gradients_match_finite_differences(kind):
    def loss(numbers):
        learner = kind(alpha=numbers[0], lam=numbers[1])
        runs = jax.vmap(lambda seed: jaxtd.run(WALK, learner, seed, episodes=5, max_episode_steps=64))(
            jnp.arange(4)
        )
        return runs.records["rmse"].mean()

    with jax.enable_x64(True):
        point, both = np.array([0.2, 0.6]), jax.jit(jax.value_and_grad(loss))
        differences = [(both(point + step)[0] - both(point - step)[0]) / 2e-6 for step in 1e-6 * np.eye(2)]
        np.testing.assert_allclose(both(point)[1], differences, rtol=1e-5)


def test_replay_shows_the_run_step_by_step():
    replay = jaxtd.replay(WINDY, learners.NStepSarsa(n=3), 7, episodes=3, max_episode_steps=60)
    ends = np.flatnonzero(replay.transitions.terminated | replay.transitions.truncated) + 1
    np.testing.assert_array_equal(np.diff(ends, prepend=0), replay.run.records["episode_length"])
    np.testing.assert_allclose(replay.weights[-1], replay.run.weights, rtol=1e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1), st.integers(0, 2**32 - 1))
def test_draws_are_those_of_jax(seed, counter):
    rng = jaxtd.Rng.from_seed(seed)
    expected = jax.random.key_data(jax.random.fold_in(rng.key, np.uint32(counter)))
    np.testing.assert_array_equal(rng.fold_in(counter).bits, expected)


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_when_holds_stores_and_plain_arrays_still(outer, inner):
    def change(state):
        return state[0].set((1,), 5.0), state[1] + 1, Store(state[2].value + 1)

    start = Store(jnp.zeros(3)), jnp.zeros(()), Store(jnp.zeros(()))
    written, plain, rebuilt = when(jnp.bool_(outer), lambda s: when(jnp.bool_(inner), change, s), start)
    went = float(outer and inner)
    assert (written.value.tolist(), plain, rebuilt.value) == ([0, 5 * went, 0], went, went)


def test_counters_do_not_overflow():
    grid = jaxtd.grid("td0", alpha=np.linspace(0.01, 0.1, 125))
    result = jaxtd.sweep(WALK, grid, seeds=80, steps=250_000, record_every=250_000)
    assert result.throughput.steps == 2_500_000_000
    assert (result.dataset["steps"] == 250_000).all()
