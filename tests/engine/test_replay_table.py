"""A replay's table says what the learner did."""

import re

import jax.numpy as jnp
import numpy as np
import pytest

import jaxtd
from jaxtd import envs, learners
from jaxtd.checks import InputError

SCALE = 1.0


def changes(text):
    """Each named value's old and new number."""
    found = re.findall(r"(\w+\([\d, ]+\)): (\S+) → ([^;\s]+)", text)
    return {name: (float(old), float(new)) for name, old, new in found}


def test_td0_is_worked_out_step_by_step():
    replay = jaxtd.replay("random_walk", learners.TD0(alpha=0.5, gamma=0.9, initial_value=0.5), episodes=3)
    table, values = replay.table(), np.full(5, 0.5)
    assert list(table) == ["episode", "S", "A", "R", "S′", "target", "δ", "changes"]
    assert table["episode"][table["S′"] == "terminal"].tolist() == [1, 2, 3]
    for _, state, _, reward, successor, target, error, changed in table.to_numpy():
        wanted = reward + (0 if successor == "terminal" else 0.9 * values[successor])
        assert (target, error) == pytest.approx((wanted, wanted - values[state]), abs=1e-6)
        moved = values[state] + 0.5 * error
        assert changes(changed) == {f"V({state})": pytest.approx((values[state], moved), abs=1e-5)}
        values[state] = moved
    np.testing.assert_allclose(values, replay.weights[-1], atol=1e-6)


@pytest.mark.parametrize(
    ("task", "learner"),
    [
        ("cliff_walking", learners.DoubleQLearning(alpha=0.5)),
        ("access_control", learners.DifferentialSarsa(alpha=0.5)),
        ("cliff_walking", learners.TrueOnlineSarsaLambda(alpha=0.5, lam=0)),
    ],
)
def test_the_error_shown_is_the_one_that_moved_the_value(task, learner):
    table = jaxtd.replay(task, learner, steps=60, metrics="reward_rate").table()
    for row in table[table["δ"].abs() > 1e-3].to_dict("records"):
        ((name, (old, new)),) = changes(row["changes"]).items()
        assert name.endswith(f"({row['S']}, {row['A']})")
        assert (new - old, row["target"] - old) == pytest.approx((0.5 * row["δ"], row["δ"]), abs=2e-3)
    assert table["δ"].abs().gt(1e-3).sum() > 30


def test_monte_carlo_has_no_error_and_changes_values_only_at_the_end():
    table = jaxtd.replay("random_walk", learners.MonteCarlo(initial_value=0.5), episodes=1).table()
    assert "δ" not in table
    assert set(table["changes"][:-1]) == {""}
    assert set(changes(table["changes"].iloc[-1])) == {f"V({state})" for state in table["S"]}


class Clipped(learners.TD0):
    def learn(self, state, t, rng):
        return super().learn(state, t._replace(reward=jnp.minimum(t.reward, 0.5 * SCALE)), rng)


def test_no_error_is_shown_that_the_learner_did_not_use_nor_any_of_edited_code(monkeypatch):
    replay = jaxtd.replay(envs.random_walk, Clipped, episodes=1, max_episode_steps=2)
    assert list(replay.table()) == ["episode", "S", "A", "R", "S′", "cut", "changes"]
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    with pytest.raises(InputError, match="has changed"):
        replay.table()


def test_run_and_replay_take_names():
    named, built = (
        jaxtd.run(*parts, episodes=2)
        for parts in [("random_walk", "td0"), (envs.random_walk(), learners.TD0())]
    )
    np.testing.assert_array_equal(named.weights, built.weights)
    with pytest.raises(InputError, match="did you mean 'td0'"):
        jaxtd.replay("random_walk", "td_0", episodes=1)


def test_scaled_rewards_are_shown_in_the_tasks_units():
    walk, learner = jaxtd.envs.random_walk(left_reward=-100.0), learners.TD0(scale_rewards=True)
    table = jaxtd.replay(walk, learner, episodes=4).table()
    ends = table[table["S′"] == "terminal"]
    assert ends["target"].tolist() == pytest.approx(ends["R"].tolist(), abs=1e-4)
