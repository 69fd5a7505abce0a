"""The checks of reward centering and of streaming fail with the nearest wrong learners."""

from functools import partial

import pytest

from jaxtd import learners
from jaxtd.experiments import centering, streaming
from jaxtd.experiments.report import Report


class Enough(Exception):
    pass


class RulesAlone(Report):
    """Checks the update rule of a recipe's last learner, and stops before any study."""

    def sweep(self, name, env, learner, *, rules=None, **study):
        if rules:
            label, rule = rules.popitem()
            self.follows(label, [learners.LEARNERS[learner[-1].source]()], rule)
        raise Enough


class SimpleCentering(learners.DifferentialQLearning):
    """R̄ follows the rewards, and not the TD errors."""

    def learn(self, state, t, rng):
        average = state.average_reward + self.eta * self.alpha * (t.reward - state.average_reward)
        return super().learn(state, t, rng)._replace(average_reward=average)


class OnPolicyStream(learners.StreamQLambda):
    backup, looks_ahead = learners.Sarsa.backup, True


@pytest.mark.parametrize(
    ("recipe", "name", "learner", "holds"),
    [
        (centering.reward_centering, "differential_q_learning", learners.DifferentialQLearning, True),
        (centering.reward_centering, "differential_q_learning", SimpleCentering, False),
        (streaming.stream_cart_pole, "stream_q_lambda", learners.StreamQLambda, True),
        (streaming.stream_cart_pole, "stream_q_lambda", OnPolicyStream, False),
        (
            streaming.stream_cart_pole,
            "stream_q_lambda",
            partial(learners.StreamQLambda, optimizer=None),
            False,
        ),
    ],
)
def test_only_the_right_learner_follows_the_rule(monkeypatch, recipe, name, learner, holds):
    monkeypatch.setitem(learners.LEARNERS, name, learner)
    report = RulesAlone(quick=True)
    with pytest.raises(Enough):
        recipe(report)
    assert [check.holds for check in report.checks] == [holds]
