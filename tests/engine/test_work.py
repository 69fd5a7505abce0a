import jax
import jax.numpy as jnp
import numpy as np
import pytest
from simulating import WALK, WINDY, gathered, prepared, simulate

import jaxtd
from jaxtd import engine, envs, learners
from jaxtd.engine import groups, hardware, program, runner, single
from jaxtd.engine.drivers import Masked, Queued, sizing
from jaxtd.engine.simulation import later
from jaxtd.engine.streams import Streams


def test_one_compilation_serves_every_number_in_a_grid():
    before = program._program.cache_info().misses
    for scale in (1.0, 0.5):
        grid = [
            learners.NStepSarsa(alpha=scale * x, gamma=1 - x * scale, epsilon=scale * x, n=n, initial_value=x)
            for x in (0.1, 0.3)
            for n in (1, 2, 7)
        ]
        simulate(WINDY, grid, range(3), episodes=2, max_episode_steps=21)
    assert program._program.cache_info().misses - before == len(jax.local_devices())


def test_a_run_depends_on_its_seed_and_setting_alone(monkeypatch):
    grid = [learners.Sarsa(alpha=alpha) for alpha in (0.1, 0.3, 0.7)]
    whole = simulate(WINDY, grid, range(12), episodes=5)
    monkeypatch.setattr(sizing, "BLOCK_STEPS", 1)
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
    assert work.groups[0].plan.capacity > 16


def test_an_endless_episode_is_cut_and_counted():
    stuck = learners.QLearning(epsilon=0.0)
    loop = envs.finite_mdp(
        np.array([[[1, 0], [0, 1]], [[0, 1], [0, 1]]]), [[1, -1], [0, 0]], terminal_states=[1]
    )
    outcome = simulate(loop, [stuck], [0], ["episode_length"], episodes=3)
    assert outcome["episode_length"][0, 0, -1] == 100_000
    assert outcome["cut"] == (outcome["episode_length"] == 100_000).sum()


def test_divergence_is_flagged_and_reaches_the_mean():
    grid = [learners.TDLambda(alpha=alpha, lam=1.0) for alpha in (0.01, 30.0)]
    for done in filter(None, prepared(WALK, grid, range(8), episodes=30).execute()):
        for setting, diverged, mean in zip(
            done.settings, done.diverged, done.metrics["rmse"].mean, strict=True
        ):
            assert (diverged == bool(setting)).all()
            assert np.isfinite(mean[-1]) != bool(setting)


def test_reductions_match_numpy_when_the_last_block_is_padded():
    work = prepared(WALK, [learners.TD0(alpha=a) for a in (0.1, 0.2, 0.3)], range(37), episodes=9)
    for done in filter(None, work.execute()):
        reduced = done.metrics["rmse"]
        curves = reduced.curves.astype(float)
        np.testing.assert_allclose(reduced.mean, curves.mean(1), rtol=1e-12)
        np.testing.assert_allclose(reduced.m2, curves.var(1) * curves.shape[1], rtol=1e-9, atol=1e-20)
        np.testing.assert_allclose(reduced.average, curves.mean(2), rtol=1e-6)
        np.testing.assert_array_equal(reduced.final, reduced.curves[..., -1])


def test_counters_do_not_overflow():
    grid = jaxtd.grid("td0", alpha=np.linspace(0.01, 0.1, 125))
    result = jaxtd.sweep(WALK, grid, seeds=80, steps=250_000, record_every=250_000)
    assert result.throughput.steps == 2_500_000_000
    assert (result.dataset["steps"] == 250_000).all()


@pytest.mark.parametrize(
    ("driver", "width"), [(Queued(), 1), (Queued(), 8), (Masked(), 1)], ids=["alone", "together", "masked"]
)
def test_work_that_is_paused_again_and_again_ends_as_if_it_never_was(driver, width, monkeypatch):
    monkeypatch.setattr(sizing, "WIDTH", width)
    monkeypatch.setattr(sizing, "LEAST_STEPS_TOGETHER", 0)
    monkeypatch.setattr(sizing, "SMALL_STUDY_STEPS", 0)
    arguments = WINDY, [learners.NStepSarsa(alpha=0.3, n=3)], range(16), None, driver
    whole = simulate(*arguments, steps=700, max_episode_steps=60)
    monkeypatch.setattr(runner, "FIRST_SLICE_STEPS", 70)
    paused, shares = [], []
    for _ in range(3):
        work = prepared(*arguments, paused, steps=700, max_episode_steps=60)
        (group,) = work.groups
        next(group.run(next(group.blocks()), work.devices[0]))
        paused = [block._replace(state=jax.device_get(block.state)) for block in group.begun.values()]
        shares.append(paused[0].share_done)
    assert 0 < shares[0] < shares[1] < shares[2] < 1
    work = prepared(*arguments, paused, steps=700, max_episode_steps=60)
    assert work.runs_done > 0
    for name, values in gathered(work).items():
        np.testing.assert_array_equal(values, whole[name], err_msg=name)


def test_a_block_that_does_not_fit_is_cut_smaller(monkeypatch):
    arguments = envs.random_walk(states=200), [learners.TD0(values="mlp")], range(64), None, Masked()
    roomy = prepared(*arguments, steps=20, record_every=20)
    needed = roomy.block_bytes()
    monkeypatch.setattr(hardware, "available_memory", lambda: needed // 2)
    tight = prepared(*arguments, steps=20, record_every=20)
    assert tight.block_bytes() <= needed // 2
    np.testing.assert_allclose(gathered(tight)["rmse"], gathered(roomy)["rmse"], rtol=1e-5)


def test_steps_past_two_to_the_32_are_counted_and_get_new_draws():
    alpha = jaxtd.schedules.Linear(start=0.0, end=1.0, duration=2.0**33)
    budget = engine.Budget(episodes=100_000)
    simulation = single.Assembly.of(WALK, learners.TD0(alpha=alpha), 0, budget, None).simulation
    streams = Streams.of(jnp.uint32(0))
    start = simulation.start(streams)
    clock = later(start.world.clock._replace(step=jnp.uint32(2**32 - 2)), jnp.uint32(5))
    assert (clock.step, clock.laps) == (3, 1)
    assert jaxtd.schedules.current(alpha, clock) == pytest.approx(0.5)
    first_lap, second_lap = (streams.at(clock.step, jnp.uint32(lap)).env.bits for lap in (0, 1))
    np.testing.assert_array_equal(first_lap, streams.at(clock.step).env.bits)
    assert (first_lap != second_lap).all()


@pytest.mark.parametrize("kind", [learners.TD0, learners.QLearning])
def test_each_run_of_a_family_gets_the_task_of_its_seed(kind):
    grid = [kind(alpha=alpha, gamma=gamma) for alpha in (0.125, 0.5) for gamma in (0.5, 0.75)]
    metric = "q_rmse" if kind.controls else "rmse"
    drawn = simulate(envs.random_mdp(states=6, seed="run"), grid, range(3, 6), [metric], steps=60)[metric]
    for column, seed in enumerate(range(3, 6)):
        fixed = jaxtd.run(envs.random_mdp(states=6, seed=seed), grid[3], seed, steps=60, metrics=metric)
        np.testing.assert_allclose(drawn[3, column], fixed.records[metric], rtol=1e-5)
