from . import analysis, envs, exact, kernels, learners, logged, metrics, plot, schedules, values
from .checks import InputError
from .conformance import check_learner
from .core.rng import Rng
from .core.spaces import Space
from .engine import Replay, Run, replay, run
from .envs import check_env, finite_mdp
from .envs.base import Env, Outcome
from .experiments.reproducing import reproduce
from .learners import Agent, Controller, Learner, Transition, optimizer
from .logged import fit
from .metrics import Metric
from .study import Result, Study, fixed, grid, load_result, load_study, log_uniform, sweep, uniform

__version__: str

__all__ = [
    "Agent",
    "Controller",
    "Env",
    "InputError",
    "Learner",
    "Metric",
    "Outcome",
    "Replay",
    "Result",
    "Rng",
    "Run",
    "Space",
    "Study",
    "Transition",
    "analysis",
    "check_env",
    "check_learner",
    "envs",
    "exact",
    "finite_mdp",
    "fit",
    "fixed",
    "grid",
    "kernels",
    "learners",
    "load_result",
    "load_study",
    "log_uniform",
    "logged",
    "metrics",
    "optimizer",
    "plot",
    "replay",
    "reproduce",
    "run",
    "schedules",
    "sweep",
    "uniform",
    "values",
]
