"""A search: rounds of ordinary studies, each with fewer settings, and then the winners on fresh seeds."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr

from jaxtd.analysis.best import edges_of
from jaxtd.analysis.closing import EDGE_WARNING, TOP_MARK, marked_setting, row_heads, table_lines
from jaxtd.analysis.normalising import SCALES, Normalise
from jaxtd.analysis.samples import method_name
from jaxtd.analysis.scores import all_equal, ranked_scores
from jaxtd.analysis.settings import contest_columns, groups, listed, settings_table, shortened, values_of
from jaxtd.analysis.standings import Criterion, Standings
from jaxtd.analysis.statistics import Statistic, statistic_name
from jaxtd.analysis.text import with_interval, wrap
from jaxtd.checks import SEED_VALUES, InputError, check_choice, check_flag
from jaxtd.identity import bytecode_digest, fingerprint
from jaxtd.storage.atomic import write_atomically
from jaxtd.study.definition import Definition
from jaxtd.study.halving import halve, opening_seeds
from jaxtd.study.result import Result
from jaxtd.study.tuned import FIRST_ROUND, WINNERS, Tuned, Winner

RECORD = "search.json"
RunPart = Callable[[str, np.ndarray, range], Result]  # runs some settings on some seeds, under a name


class Choice(NamedTuple):
    """The keywords of `Study.tune` that say how settings are chosen."""

    metric: str | None
    statistic: Statistic | None
    aggregate: str
    shared: bool
    normalise: Normalise | None


def tune(study: Definition, choice: Choice, interval: str, out: Path | None, run_part: RunPart) -> Tuned:
    """Run the search, in the folder `out` if there is one."""
    _check(study, choice, interval)
    record = _record(study, choice)
    if out is not None:
        _check_same_search(out / RECORD, record)
    design, seeds = study.design, study.seed_range
    learners = Counter(design.columns["learner"].tolist())
    begun = opening_seeds(max(learners.values()) // len(design.envs), study.seeds)
    rounds = [run_part(FIRST_ROUND, np.arange(len(design.settings)), seeds[:begun])]
    first, normalise = rounds[0].dataset, (choice.normalise or "percentile") if choice.shared else None
    standings = Standings(first, study.seeds, choice.metric, choice.statistic, choice.aggregate, normalise)
    if out is not None and jax.process_index() == 0:
        write_atomically(out / RECORD, lambda path: path.write_text(json.dumps(record, indent=1)))

    def run(candidates: np.ndarray, some: range) -> None:
        settings = np.sort(standings.members[candidates], axis=None)
        rounds.append(run_part(f"round-{len(rounds) + 1}", settings, seeds[some.start : some.stop]))
        standings.add(rounds[-1].dataset, settings, some)

    contests = standings.contests()
    found = halve(contests, study.seeds, begun, run, standings.rank)
    if found.count(None) == len(found):
        raise InputError(
            "every setting has a diverged, missing or infinite run, so none can win; try smaller step sizes, "
            "or a budget in which episodes end"
        )
    chosen = np.sort(standings.members[[winner for winner in found if winner is not None]], axis=None)
    final = run_part(WINNERS, chosen, range(seeds.stop, seeds.stop + study.seeds))
    # On each task, a contest's settings and the one that won.
    outcomes = [
        (standings.members[contest, task], None if winner is None else int(standings.members[winner, task]))
        for task in range(standings.members.shape[1])
        for contest, winner in zip(contests, found, strict=True)
    ]
    report = _Report(first, final.dataset, chosen, choice, interval, standings.opens_with_few)
    for criterion in standings.criteria:
        report.add(criterion, [each for each in outcomes if criterion.ranking.settings[each[0][0]]])
    return Tuned(final, report.winners, rounds, len(design.settings) * study.seeds, report.text())


class _Report:
    """The winners with their scores, and the table that shows them."""

    def __init__(
        self,
        first: xr.Dataset,
        final: xr.Dataset,
        chosen: np.ndarray,
        choice: Choice,
        interval: str,
        opens_with_few: bool,
    ) -> None:
        self._first, self._final, self._chosen = first, final, chosen
        self._choice, self._interval, self._opens_with_few = choice, interval, opens_with_few
        self._tables: dict[str, list[dict[str, str]]] = {}
        self._marks_top = False
        self.winners: list[Winner] = []

    def add(self, criterion: Criterion, outcomes: list[tuple[np.ndarray, int | None]]) -> None:
        """Score the contests that were decided by one `criterion`."""
        (ranking, statistic), first, aggregate = criterion, self._first, self._choice.aggregate
        scores = ranked_scores(self._final, ranking, statistic, aggregate, self._interval)
        opening = ranked_scores(first, ranking, statistic, aggregate).centres()
        table, fixed = settings_table(first, ranking.metric), contest_columns(first, ranking.metric)
        shown, sound = shortened(table), scores.sound()
        top, rivalled = np.zeros((2, len(self._chosen)), bool)
        for rivals in groups(table.iloc[self._chosen], fixed[1:]):
            rivalled[rivals] = len(rivals) > 1
            if len(eligible := rivals[sound[rivals]]):
                top[eligible] = scores.take(eligible).sample().leaders(scores.sign, 0.95)
        rows = self._tables.setdefault(f"Tuned for {scores.title} ({scores.better} is better)", [])
        for settings, setting in outcomes:
            group = values_of(table[fixed], settings[0])
            winner, score = Winner(group, {}, ranking.metric, None, {}, False, 0), "-"
            if setting is not None:
                place = int(np.searchsorted(self._chosen, setting))
                bounds, tuned = scores.interval_of(place, 0.95), table.iloc[settings].drop(columns=fixed)
                winner = Winner(
                    group=group,
                    parameters=values_of(table, setting),
                    metric=ranking.metric,
                    score=bounds,
                    edges={}
                    if all_equal(opening[settings]) and not self._opens_with_few
                    else edges_of(first, tuned, setting),
                    top=bool(top[place]),
                    diverged=int(scores.diverged[place].sum()),
                )
                score = with_interval(bounds)
                if top[place] and rivalled[place]:
                    self._marks_top, score = True, f"{score} *"
            self.winners.append(winner)
            rows.append(
                row_heads(values_of(shown[fixed], settings[0]), listed(first, "env_parameters"))
                | {"best setting": marked_setting(shown.drop(columns=fixed), setting, winner.edges)}
                | {"held out": score, "diverged runs": f"{winner.diverged:,}"}
            )

    def text(self) -> str:
        """The tables, with notes."""
        tables = "\n\n".join("\n".join([title, *table_lines(rows)]) for title, rows in self._tables.items())
        return "\n".join([tables, *map(wrap, self._notes())])

    def _notes(self) -> Iterator[str]:
        seeds, method = self._final.sizes["seed"], method_name(self._interval, self._choice.aggregate)
        yield f"held out: on {seeds:,} seeds that took no part in the choice (95% {method} interval)."
        if self._choice.shared:
            yield "Each learner has one setting for all tasks."
        if self._marks_top:
            yield TOP_MARK
        if any(winner.edges for winner in self.winners):
            yield EDGE_WARNING
        if any(winner.diverged for winner in self.winners):
            yield "Warning: a winner diverged on held-out seeds, so it is not safe. Tune with more seeds."
        if any(winner.score is None for winner in self.winners):
            yield "none: every setting had a diverged, missing or infinite run."


def _check(study: Definition, choice: Choice, interval: str) -> None:
    """Refuse before any run what would otherwise fail after some."""
    method_name(interval, choice.aggregate)
    statistic_name(choice.statistic or "average")
    if callable(choice.statistic) and "curves" not in study.keep:
        raise InputError('a function of a run needs every run\'s curve; give the study keep = ["curves"]')
    # Which way an episode's length is better can depend on the task.
    ranking = [metric.name for metric in study.metrics if metric.better or metric.name == "episode_length"]
    if choice.metric is not None:
        check_choice("metric", choice.metric, [metric.name for metric in study.metrics])
    if not ranking or choice.metric not in (None, *ranking):
        name = choice.metric or study.metrics[0].name
        raise InputError(f"neither lower nor higher {name} is better; tune by another metric")
    if not check_flag("shared", choice.shared) and choice.normalise is not None:
        raise InputError("normalise is for one setting on all tasks; ask for shared too")
    if not (choice.normalise is None or callable(choice.normalise) or isinstance(choice.normalise, Mapping)):
        check_choice("normalise", choice.normalise, SCALES)
    if study.design.chosen is not None:
        raise InputError("this study is a part of a search; tune the study that it came from")
    if study.first_seed + 2 * study.seeds > SEED_VALUES:
        raise InputError(f"to tune, first_seed + 2 × seeds must be at most {SEED_VALUES:,}; lower first_seed")


def _record(study: Definition, choice: Choice) -> dict[str, Any]:
    """What decides the rounds after the first. The first round's folder guards the rest."""
    spelled = {
        name: bytecode_digest(value) if callable(value) else str(value)
        for name, value in choice._asdict().items()
    }
    settings = fingerprint([study.design.fingerprints, study.design.columns["learner"].tolist()])
    return {"settings": settings, "seeds": study.seeds, "metrics": [m.name for m in study.metrics], **spelled}


def _check_same_search(path: Path, record: dict[str, Any]) -> None:
    if not path.exists():
        return
    try:
        saved = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not the record of a search; use another folder") from error
    if changed := [name for name, value in record.items() if saved.get(name) != value]:
        raise InputError(
            f"{path.parent} holds a search that differs in its {' and '.join(changed)}, and so could keep "
            "other settings in its rounds; use another folder"
        )
