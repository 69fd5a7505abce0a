"""The moments of targets against known values and against every path of a short task."""

import numpy as np
import pytest

from jaxtd import envs, exact
from jaxtd.checks import InputError


@pytest.mark.parametrize(
    ("target", "bias", "variance"),
    [
        ({"n": 1}, -0.25, 0.0025),
        ({"lam": 0}, -0.25, 0.0025),
        ({"n": 4}, -0.25, 0.01),
        ({"n": 16}, -0.14496, 0.13085),
        ({"n": 64}, -0.01304, 0.37331),
        ({"lam": 0.5}, -0.24862, 0.0036),
        ({"lam": 0.9}, -0.19675, 0.03582),
        ({}, 0, 0.75),
    ],
)
def test_the_nineteen_state_walk_at_half_its_values(target, bias, variance):
    walk = envs.random_walk(19, -1)
    moments = exact.target_moments(walk, exact.state_values(walk) / 2, **target)
    assert (moments.bias[14], moments.variance[14]) == pytest.approx((bias, variance), abs=1e-5)


@pytest.mark.parametrize("kind", ["td", "sarsa", "expected"])
@pytest.mark.parametrize(("n", "lam"), [(1, 1), (2, 1), (3, 0.6), (None, 0.6), (None, 1)])
def test_every_path_of_a_short_task(n, lam, kind):
    generator = np.random.default_rng(0)
    landing = np.broadcast_to(np.arange(4)[:, None, None] + [1, 2], (4, 2, 2))
    policy, q, gamma = generator.dirichlet([1, 1], 4), generator.normal(size=(4, 2)), 0.9
    mdp = envs.finite_mdp(
        generator.dirichlet([1, 1], (4, 2)),
        generator.normal(size=(4, 2, 2)),
        successor=landing,
        terminal=landing > 3,
        reward_noise=generator.random((4, 2, 2)),
    )
    bootstrap = q if kind == "sarsa" else np.tile((policy * q).sum(axis=1)[:, None], 2)

    def paths(state, action, left):
        """Each way to go on, with its chance and its target. Two rewards stand in for the normal noise."""
        for slot, sign in np.ndindex(2, 2):
            index = state, action, slot
            chance, reward = (
                mdp.probability[index] / 2,
                mdp.reward[index] + (2 * sign - 1) * mdp.reward_noise[index],
            )
            if (after := landing[index]) > 3:
                yield chance, reward
                continue
            for chosen in range(2):
                estimate = bootstrap[after, chosen]
                for rest, later in paths(after, chosen, left - 1) if left > 1 else [(1, estimate)]:
                    yield (
                        chance * policy[after, chosen] * rest,
                        reward + gamma * ((1 - lam) * estimate + lam * later),
                    )

    values = bootstrap[:, 0] if kind == "td" else q
    moments = exact.target_moments(
        mdp, values, n=n, lam=lam, gamma=gamma, policy=policy, expected=kind == "expected"
    )
    first, index = (policy[0], 0) if kind == "td" else ([0, 1], (0, 1))
    chances, targets = np.transpose([(first[a] * p, g) for a in range(2) for p, g in paths(0, a, n or 9)])
    truth = (exact.state_values if kind == "td" else exact.action_values)(mdp, gamma, policy)[index]
    mean = chances @ targets
    assert [moment[index] for moment in moments] == pytest.approx(
        [mean, mean - truth, chances @ (targets - mean) ** 2]
    )


def test_expected_sarsa_has_sarsas_bias_and_less_variance():
    task = envs.collision()
    q = exact.action_values(task, policy=task.behaviour_policy) / 2
    sampled, expected = (
        exact.target_moments(task, q, n=1, policy=task.behaviour_policy, expected=flag)
        for flag in (False, True)
    )
    np.testing.assert_allclose(expected.bias, sampled.bias)
    assert np.nanmax(expected.variance) == 0 < np.nanmax(sampled.variance)
    np.testing.assert_array_equal(np.isnan(sampled.mean), ~task.legal_actions)
    with pytest.raises(InputError, match="give action values"):
        exact.target_moments(task, np.zeros(8), expected=True)
