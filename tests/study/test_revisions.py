"""Runs from before a correction are never mixed with later ones."""

import jax
import optax
import pytest

from jaxtd import Space, envs, learners
from jaxtd.engine import Budget, Setting
from jaxtd.study.revisions import corrected_since


class Gauge(envs.Env):
    space = Space(num_actions=1, low=(0.0, 1.0), high=(1.0, 1.0))


@pytest.mark.parametrize(
    ("env", "options", "x64", "corrected"),
    [
        (envs.random_walk(), {"optimizer": learners.optimizer(optax.rprop)}, False, "learning rate"),
        (envs.random_walk(), {"optimizer": "adam", "values": "mlp"}, False, None),
        (envs.random_walk(), {"values": "mlp"}, True, "starting weights"),
        (Gauge(), {}, False, "constant entry"),
    ],
)
def test_only_the_settings_whose_numbers_changed_are_named(env, options, x64, corrected):
    with jax.enable_x64(x64):
        found = corrected_since(1, [Setting(env, learners.TD0(**options))], [], Budget(episodes=1))
    assert [corrected in what for what in found.values()] == ([True] if corrected else [])
