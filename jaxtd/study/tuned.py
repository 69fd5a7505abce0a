"""What a search gives: its winners' results, and how they were found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jaxtd.study.result import Result

if TYPE_CHECKING:
    from jaxtd.analysis import Interval

FIRST_ROUND, WINNERS = "round-1", "winners"  # folders


@dataclass(frozen=True)
class Winner:
    """A learner's chosen setting on one task.

    Attributes:
        group: The learner, the task, and what the score is measured against.
        parameters: The setting's values, as `Result.setting` takes them; empty if every setting is out.
        metric: The metric that chose it.
        score: Its score with a 95% confidence interval, on seeds that took no part in the choice.
        edges: `"lowest"` or `"highest"` for each parameter whose value ends the range that was tried.
        top: Whether no other learner on this task can be shown to be better.
        diverged: How many of the runs behind `score` diverged.
    """

    group: dict[str, Any]
    parameters: dict[str, Any]
    metric: str
    score: "Interval | None"
    edges: dict[str, str]
    top: bool
    diverged: int


class Tuned(Result):
    """What `Study.tune` returns: the `Result` of the winners on fresh seeds. It prints as a table of them.

    Attributes:
        winners: A `Winner` for each learner on each task.
        rounds: Each round's `Result`.
        runs: The number of runs that the search took, the winners' included.
        full_runs: The number that a full sweep takes.
    """

    def __init__(
        self, final: Result, winners: Sequence[Winner], rounds: Sequence[Result], full_runs: int, table: str
    ) -> None:
        super().__init__(lambda: final.dataset, final.throughput, lambda: final.study)
        self.winners, self.rounds, self.full_runs, self._table = list(winners), list(rounds), full_runs, table
        self.runs = sum(each.dataset["diverged"].size for each in [*rounds, final])

    def __repr__(self) -> str:
        rounds = "1 round" if len(self.rounds) == 1 else f"{len(self.rounds)} rounds"
        share = self.runs / self.full_runs
        cost = f"{self.runs:,} runs in {rounds}, {share:.1%} of a full sweep's {self.full_runs:,}"
        if self.runs < self.full_runs:
            return f"{self._table}\n{cost}: {self.full_runs - self.runs:,} runs saved."
        return f"{self._table}\n{cost}: with so few settings, no runs are saved."
