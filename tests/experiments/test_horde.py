"""The horde's checks fail with the nearest wrong learner."""

from jaxtd import learners
from jaxtd.experiments import horde
from jaxtd.experiments.report import Report


class Indifferent(learners.EmphaticTD):
    def learn(self, state, t, rng):
        return super().learn(state, t._replace(interest=None), rng)


class TwoSeeds(Report):
    def size(self, full, *, quick):
        return 2


def test_emphasis_without_interest_fails(monkeypatch):
    monkeypatch.setitem(learners.LEARNERS, "emphatic_td", Indifferent)
    monkeypatch.setattr(horde, "METHODS", {"Emphatic TD(0)": horde.METHODS["Emphatic TD(0)"]})
    monkeypatch.setattr(horde, "_successors", lambda report, ax: None)
    horde.horde(report := TwoSeeds())
    assert [check.holds for check in report.checks] == [True, True, False]
