"""Whether a CPU's runs may use native functions, which rest on XLA's internals."""

import functools
import os
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jaxlib
import numpy as np

from jaxtd import envs, learners, values
from jaxtd.checks import check_choice
from jaxtd.engine.budget import SMALL_STUDY_STEPS, Budget
from jaxtd.engine.drivers import Driver, Masked, Queued
from jaxtd.engine.members import sort_by_program
from jaxtd.engine.provenance import remembered
from jaxtd.engine.settings import Setting
from jaxtd.engine.work import Work
from jaxtd.metrics import choose_metrics

TESTED_JAXLIBS = "0.10.2", "0.12.2"
SWITCH = "JAXTD_FAST_PATH"
# A last bit can send a control run another way. Code that is compiled wrongly spoils nearly every run.
LEAST_AGREEMENT = 0.9


def driver_for(device: Any) -> tuple[Driver, str | None]:
    """The driver that suits a device, and why that is not the fastest one if it is not."""
    if device.platform != "cpu":
        return Masked(), None
    choice = check_choice(SWITCH, os.environ.get(SWITCH, "auto").lower(), ["auto", "on", "off"])
    if choice == "off":
        return Masked(), f"{SWITCH} is off"
    if choice == "on" or jaxlib.__version__ in TESTED_JAXLIBS or paths_agree():
        return Queued(), None
    return Masked(), (
        f"jaxlib {jaxlib.__version__} compiles the fast path wrongly; jaxtd is tested with "
        f"{' and '.join(TESTED_JAXLIBS)}"
    )


@remembered
def paths_agree() -> bool:
    """Whether both drivers give the same results here, for each form of loop that the fast one has."""
    warnings.warn(
        f"jaxtd has not been tested with jaxlib {jaxlib.__version__}, so it now checks its fast path once, "
        f"which can take a minute; {SWITCH}=on skips that",
        stacklevel=1,
    )
    walk, cliff, alphas = envs.random_walk(states=7, left_reward=-1.0), envs.cliff_walking(), (0.125, 0.5)
    lengths = 8000, SMALL_STUDY_STEPS // 250  # The second makes 256 runs too much for a small study.
    short, long = (Budget(steps=steps, record_every=4000, max_episode_steps=50) for steps in lengths)
    trials: list[tuple[Any, Any, int, Budget]] = [
        (cliff, learners.QLearning, 128, short),  # runs that step together
        (cliff, functools.partial(learners.NStepSarsa, n=3), 128, long),  # and that owe updates alone
        (cliff, functools.partial(learners.SarsaLambda, lam=0.5), 8, Budget(steps=24)),  # one run at a time
        (walk, learners.MonteCarlo, 8, Budget(episodes=5)),  # nested loops over lanes
        (cliff, _with_network, 8, Budget(steps=24)),  # weights that are rewritten a few rows at a time
    ]
    for env, kind, seeds, budget in trials:
        settings = [Setting(env, kind(alpha=alpha)) for alpha in alphas]
        fast, plain = (_outcomes(settings, np.arange(seeds), budget, each) for each in (Queued(), Masked()))
        if np.isclose(fast, plain, rtol=1e-4, atol=1e-6, equal_nan=True).all(-1).mean() < LEAST_AGREEMENT:
            return False
    return True


def _with_network(alpha: float) -> learners.Learner[Any]:
    return learners.WatkinsQLambda(alpha=alpha / 1024, values=values.MLP(width=64, depth=2))


def _outcomes(settings: Sequence[Setting], seeds: np.ndarray, budget: Budget, driver: Driver) -> np.ndarray:
    """Each run's records and weights, [setting, seed, number]."""
    metrics, device = choose_metrics(None, settings), jax.local_devices(backend="cpu")[0]
    members = sort_by_program(settings, seeds, budget, metrics, driver.target(device))
    work = Work(members, seeds, budget, metrics, driver, [device], keep_curves=True, keep_weights=True)
    runs = {}
    for done in filter(None, work.execute()):
        arrays = [*(reduced.curves for reduced in done.metrics.values()), *(done.weights or {}).values()]
        for i, j in np.ndindex(done.steps.shape):
            runs[done.settings[i], done.seeds[j]] = np.concatenate([array[i, j].ravel() for array in arrays])
    return np.array([[runs[i, j] for j in range(len(seeds))] for i in range(len(settings))])
