"""An experiment fails when the nearest wrong learner is swapped in."""

import contextlib
from functools import partial

import pytest

import jaxtd
from jaxtd import learners
from jaxtd.experiments import EXPERIMENTS, rules
from jaxtd.experiments.report import Report
from jaxtd.experiments.rule_check import gap_from_rule
from jaxtd.learners import LEARNERS

# Within a family, each learner follows its own rule and no other.
FAMILIES = {
    "on-policy": {
        rules.one_step: learners.TD0(),
        rules.n_step: learners.NStepTD(),
        rules.every_visit_mc: learners.MonteCarlo(),
        rules.first_visit_mc: learners.MonteCarlo(visit="first"),
        rules.offline_lambda_return: learners.LambdaReturn(),
        rules.online_lambda_return: learners.TrueOnlineTDLambda(),
        rules.accumulating_trace: learners.TDLambda(),
        rules.replacing_trace: learners.TDLambda(trace="replacing"),
        rules.off_policy_td0: learners.OffPolicyTD0(),
    },
    "off-policy": {
        rules.off_policy_td: learners.OffPolicyTDLambda(),
        rules.tree_backup: learners.TreeBackup(),
        rules.vtrace: learners.VTrace(),
        rules.emphatic_td: learners.EmphaticTD(),
        rules.gtd: learners.GTD(),
        rules.gtd2: learners.GTD2(),
        rules.tdrc: learners.TDRC(),
    },
    "control": {
        rules.one_step: learners.Sarsa(),
        rules.q_learning: learners.QLearning(),
        rules.expected_sarsa: learners.ExpectedSarsa(),
        rules.replacing_trace: learners.SarsaLambda(trace="replacing"),
    },
}


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_a_learner_follows_its_rule_and_not_its_neighbours(family):
    for own, learner in family.items():
        for rule in family:
            gap = gap_from_rule([learner], rule)
            assert gap < 1e-5 if rule is own else gap > 1e-3, (learner, rule.__name__)


class Enough(Exception):
    pass


class Glimpse(Report):
    """Runs a moment of a recipe's first study, with the learners of some labels alone, and stops."""

    def __init__(self, labels):
        super().__init__(quick=True)
        self.labels = labels

    def sweep(self, name, env, learner, *, rules, **study):
        chosen = [each for each in learner if each.label in self.labels]
        budget = {"steps": 2} if "steps" in study else {"episodes": 1}
        kept = {label: rules[label] for label in self.labels}
        super().sweep(name, env, chosen, rules=kept, **study | budget | {"seeds": 2, "may_diverge": True})
        raise Enough


def off_policy_td(values=None, alpha=0.1, lam=0.0, eta=1.0):
    return learners.OffPolicyTDLambda(values=values, alpha=alpha, lam=lam)


@pytest.mark.parametrize(
    ("experiment", "labels", "swaps"),
    [
        ("td-lambda", ["TD(λ)"], {"td_lambda": learners.TrueOnlineTDLambda}),
        ("true-online", ["True online TD(λ)"], {"true_online_td_lambda": learners.LambdaReturn}),
        ("collision", ["GTD", "GTD2", "TDRC"], dict.fromkeys(["gtd", "gtd2", "tdrc"], off_policy_td)),
    ],
)
def test_a_neighbour_with_the_same_published_errors_fails(monkeypatch, experiment, labels, swaps):
    for name, wrong in swaps.items():
        monkeypatch.setitem(LEARNERS, name, wrong)
    report = Glimpse(labels)
    with contextlib.suppress(Enough):
        EXPERIMENTS[experiment](report)
    assert [check.holds for check in report.checks] == [False] * len(labels)


def test_summed_updates_fail_every_row_in_which_they_explode(monkeypatch):
    monkeypatch.setitem(LEARNERS, "td_lambda", partial(learners.TDLambda, update="summed"))
    rows = [check for check in jaxtd.reproduce("td-lambda", quick=True).checks if check.source == "published"]
    exploded = [check for check in rows if not check.ours < 0.55]
    assert exploded
    assert not any(check.holds for check in exploded)
    assert max(check.tolerance for check in rows) < 0.06
