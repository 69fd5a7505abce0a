"""Environments: the interface, finite MDPs from arrays, and the built-in tasks."""

from collections.abc import Callable

from jaxtd.envs.archives import npz
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.base import Env, Outcome
from jaxtd.envs.boards import tic_tac_toe
from jaxtd.envs.car import mountain_car
from jaxtd.envs.cards import blackjack
from jaxtd.envs.check import check_env
from jaxtd.envs.examples import aliased_paths, baird, collision, maximization_bias
from jaxtd.envs.family import TaskFamily
from jaxtd.envs.finite import FiniteMDP
from jaxtd.envs.generated import contextual_bandit, noisy_mrp, random_mdp, random_mrp
from jaxtd.envs.grids import Gridworld, cliff_walking, gridworld, windy_gridworld
from jaxtd.envs.gymnasium_tables import gymnasium
from jaxtd.envs.gymnax_adapter import from_gymnax, gymnax
from jaxtd.envs.pendulums import acrobot, cart_pole
from jaxtd.envs.puddles import puddle_world
from jaxtd.envs.questions import with_question
from jaxtd.envs.queues import access_control
from jaxtd.envs.walks import boyan_chain, random_walk, thousand_state_walk, two_action_walk

_BUILT_IN: list[Callable[..., Env]] = [
    random_walk,
    thousand_state_walk,
    two_action_walk,
    boyan_chain,
    cliff_walking,
    windy_gridworld,
    gridworld,
    maximization_bias,
    blackjack,
    contextual_bandit,
    tic_tac_toe,
    random_mrp,
    random_mdp,
    noisy_mrp,
    access_control,
    mountain_car,
    puddle_world,
    acrobot,
    cart_pole,
    baird,
    collision,
    aliased_paths,
    npz,
    gymnasium,
    gymnax,
]
ENVS = {factory.__name__: factory for factory in _BUILT_IN}

__all__ = [
    "ENVS",
    "Env",
    "FiniteMDP",
    "Gridworld",
    "Outcome",
    "TaskFamily",
    "access_control",
    "acrobot",
    "aliased_paths",
    "baird",
    "blackjack",
    "boyan_chain",
    "cart_pole",
    "check_env",
    "cliff_walking",
    "collision",
    "contextual_bandit",
    "finite_mdp",
    "from_gymnax",
    "gridworld",
    "gymnasium",
    "gymnax",
    "maximization_bias",
    "mountain_car",
    "noisy_mrp",
    "npz",
    "puddle_world",
    "random_mdp",
    "random_mrp",
    "random_walk",
    "thousand_state_walk",
    "tic_tac_toe",
    "two_action_walk",
    "windy_gridworld",
    "with_question",
]
