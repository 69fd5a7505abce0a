"""Running the engine without a study."""

import numpy as np

from jaxtd import engine, envs
from jaxtd.metrics import choose_metrics

WALK = envs.random_walk(states=7, left_reward=-1.0)
WINDY = envs.windy_gridworld(moves=8, stochastic_wind=True)


def prepared(env, grid, seeds, metrics=None, driver=None, paused=(), devices=None, **budget):
    pairs = [engine.Setting(env, learner) for learner in grid]
    chosen = choose_metrics(metrics, pairs)
    return engine.prepare(
        pairs,
        np.asarray(seeds),
        engine.Budget(**budget),
        chosen,
        keep_curves=True,
        keep_weights=True,
        driver=driver,
        paused=paused,
        devices=devices,
    )


def gathered(work):
    """Every run's results, by name, as arrays [setting, seed, ...]."""
    runs = {}
    for done in filter(None, work.execute()):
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
