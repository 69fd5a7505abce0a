"""Figures. Each function draws on the axes `ax`, or on a new figure's, and returns those axes."""

from jaxtd.plot.across import performance_profiles, task_scores
from jaxtd.plot.curves import learning_curves, single_runs
from jaxtd.plot.distributions import score_distribution
from jaxtd.plot.effects import parameter_effects
from jaxtd.plot.figures import save_figures
from jaxtd.plot.grids import grid_path, policy_arrows, value_map, value_surface
from jaxtd.plot.heat import heat_map
from jaxtd.plot.labels import label_lines
from jaxtd.plot.legends import share_legend
from jaxtd.plot.maps import task_map
from jaxtd.plot.parameters import best_per, diverged_share, sensitivity
from jaxtd.plot.styles import horizon_colour, learner_colour
from jaxtd.plot.vectors import vector_metric

__all__ = [
    "best_per",
    "diverged_share",
    "grid_path",
    "heat_map",
    "horizon_colour",
    "label_lines",
    "learner_colour",
    "learning_curves",
    "parameter_effects",
    "performance_profiles",
    "policy_arrows",
    "save_figures",
    "score_distribution",
    "sensitivity",
    "share_legend",
    "single_runs",
    "task_map",
    "task_scores",
    "value_map",
    "value_surface",
    "vector_metric",
]
