"""Machines that this one is not, by stand-ins."""

import threading
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
import pytest
from simulating import WALK, gathered, prepared, simulate

import jaxtd
from jaxtd import cli, learners
from jaxtd.engine import fast_path, groups, hardware, program, runner
from jaxtd.engine.drivers import Masked, Queued
from jaxtd.engine.hardware import Hardware

CPU = SimpleNamespace(platform="cpu")
TD = [learners.TD0(alpha=0.125)]


class Card:
    platform = "gpu"

    def __init__(self, **statistics):
        self.memory_stats = lambda: statistics or None


def test_more_than_32_cores_work_on_more_devices(monkeypatch):
    for module in hardware, cli:
        monkeypatch.setattr(module, "cores", lambda: 64)
    assert Hardware.of([CPU, CPU], 1000).workers == 64
    assert "JAX_NUM_CPU_DEVICES=2" in Hardware.of([CPU], 1000).slow_because
    monkeypatch.setattr(cli.os, "environ", variables := {})
    cli._ask_for_cpu_devices()
    assert variables == {"JAX_NUM_CPU_DEVICES": "2"}


def test_large_runs_get_fewer_workers_rather_than_a_refusal(monkeypatch):
    monkeypatch.setattr(hardware, "cores", lambda: 32)
    monkeypatch.setattr(hardware, "available_memory", lambda: 900_000_000)
    found = Hardware.of([CPU], 48_000_000)
    assert (found.workers, found.memory > 48_000_000) == (2, True)
    assert "only 2 of the 32 cores" in found.slow_because


def test_a_card_is_planned_by_what_is_free_on_it():
    assert Hardware.of([Card(bytes_limit=6e9, bytes_in_use=4e9)], 1).memory < 2e9
    assert Hardware.of([Card()], 1).memory < hardware.UNKNOWN_CARD_BYTES


def test_a_cards_checkpoint_is_counted():
    study = jaxtd.Study("mountain_car", "sarsa_lambda", seeds=400_000, episodes=10)
    card = Card(bytes_limit=60e9)
    work = jaxtd.engine.prepare(
        study.settings, study.seed_values(), study.budget, study.metrics, devices=[card]
    )
    assert work.checkpoint_bytes() == pytest.approx(6.6e9, rel=0.1)


def test_a_block_that_exhausts_the_memory_is_halved(monkeypatch):
    arguments, slices, rows = (WALK, TD, range(32), None, Masked()), runner.Runner.slices, []
    whole = simulate(*arguments, episodes=3)

    def short_of_memory(self, *given):
        rows.append(self.shape.rows)
        if self.shape.rows >= rows[0]:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return slices(self, *given)

    monkeypatch.setattr(runner.Runner, "slices", short_of_memory)
    np.testing.assert_allclose(simulate(*arguments, episodes=3)["rmse"], whole["rmse"], rtol=1e-6)
    assert rows[0] / 4 <= rows[-1] < rows[0]


def test_programs_compile_side_by_side(monkeypatch):
    both, fitting = threading.Barrier(2, timeout=60), groups.Group.fitting

    def waiting_for_the_other(self, device):
        if not self._runners:
            both.wait()
        return fitting(self, device)

    monkeypatch.setattr(hardware, "cores", lambda: 2)
    monkeypatch.setattr(groups.Group, "fitting", waiting_for_the_other)
    work = prepared(WALK, [*TD, learners.MonteCarlo()], range(64), episodes=3)
    assert gathered(work)["steps"].shape == (2, 64)
    assert work.standing()[1:] == (2, 2, 0.0)


class Product(learners.TD0):
    def learn(self, state, t, rng):
        precisions.append(jax.default_matmul_precision.value)
        return super().learn(state, t._replace(reward=jnp.ones((2, 3)).dot(jnp.full(3, t.reward))[0]), rng)


precisions = []


def test_products_keep_their_precision_unless_the_caller_lowers_it():
    (group,) = prepared(WALK, [Product()], range(2), None, Masked(), episodes=2).groups
    function, shapes, _ = program.block_function(group.signature(group.plan.tiling.shape, 1), "accelerator")
    assert "HIGHEST" in jax.jit(function).lower(*shapes).as_text()
    with jax.default_matmul_precision("bfloat16"):
        work = prepared(WALK, [Product()], range(2), episodes=2)
        precisions.clear()
        gathered(work)
    assert set(precisions) == {"bfloat16"}


def test_the_fast_path_can_be_turned_off_aloud(monkeypatch):
    fast = simulate(WALK, TD, range(32), episodes=3)
    monkeypatch.setenv("JAXTD_FAST_PATH", "off")
    work = prepared(WALK, TD, range(32), episodes=3, devices=jax.devices("cpu"))
    np.testing.assert_allclose(gathered(work)["rmse"], fast["rmse"], rtol=1e-6)
    assert work.slow_paths == ["the study is on a slow path: JAXTD_FAST_PATH is off"]


def test_an_untested_jax_is_checked_once_and_left_if_it_is_wrong(monkeypatch):
    monkeypatch.setattr(jaxlib, "__version__", "99.0")
    with pytest.warns(UserWarning, match="checks its fast path once"):
        assert fast_path.driver_for(CPU) == (Queued(), None)

    outcomes = fast_path._outcomes
    monkeypatch.setattr(fast_path, "_outcomes", lambda *given: outcomes(*given) * (given[-1] == Masked()))
    assert fast_path.driver_for(CPU) == (Queued(), None)
    monkeypatch.setattr(fast_path, "paths_agree", fast_path.paths_agree.__wrapped__)
    with pytest.warns(UserWarning, match="checks its fast path once"):
        driver, reason = fast_path.driver_for(CPU)
    assert (driver, "99.0 compiles the fast path wrongly" in reason) == (Masked(), True)
