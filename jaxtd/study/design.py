"""A study's settings, and the columns that tell them apart."""

import copy
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxtd.checks import InputError, blaming
from jaxtd.core.spaces import Space
from jaxtd.engine import Setting
from jaxtd.envs import ENVS
from jaxtd.envs.base import Env
from jaxtd.identity import fingerprint
from jaxtd.learners import LEARNERS, Learner
from jaxtd.study.describe import Description, Key, describe, spell
from jaxtd.study.expand import Expansion
from jaxtd.study.grids import Grid
from jaxtd.study.limits import MAX_ENVS, MAX_SETTINGS, check_tables

# Names that results already use.
_RESERVED = {
    *("setting", "seed", "seeds", "episode", "step", "steps", "tenth", "env", "learner", "table", "weights"),
    *("diverged", "exploded", "cut_episodes", "finished_runs", "fingerprint", "description"),
}
_TABLES_THAT_SURELY_FIT = 10_000_000  # bytes


class _Row(NamedTuple):
    part: Any
    name: str  # the label, or else the part's name
    table: int
    description: Description
    settled: Any  # the part, with the defaults that depend on the tasks written out


def heading(role: str, index: int, count: int) -> str:
    """How messages point to one of `count` tables of environments or learners."""
    return f"[{role}]" if count == 1 else f"[[{role}]] number {index + 1}:"


class Design:
    """Every environment with every learner. `size` is known at once; parts are built on first use."""

    def __init__(self, env: Any, learner: Any) -> None:
        self.written = {"env": env, "learner": learner}
        self.chosen: list[int] | None = None  # the only settings that it holds, if it is part of a search
        self._tables = {"env": _tables(env, "env", ENVS), "learner": _tables(learner, "learner", LEARNERS)}
        envs, learners = (sum(table.size for table in tables.values()) for tables in self._tables.values())
        self.size = envs * learners
        for count, limit, what in (self.size, MAX_SETTINGS, "settings"), (envs, MAX_ENVS, "environments"):
            if count > limit:
                raise InputError(
                    f"the axes multiply to {count:,} {what}, over the limit of {limit:,}; "
                    "use fewer values, or random search"
                )

    def part(self, chosen: Sequence[int]) -> "Design":
        """Only some of the settings, with all the columns of the whole."""
        part = copy.copy(self)
        part.chosen, part.size = list(chosen), len(chosen)
        part.settings = [self.settings[row] for row in chosen]
        part.columns = {name: column[part.chosen] for name, column in self.columns.items()}
        part.fingerprints = [self.fingerprints[row] for row in chosen]
        part.descriptions = [self.descriptions[row] for row in chosen]
        return part

    @cached_property
    def settings(self) -> list[Setting]:
        """The settings, in the order of the results."""
        return [Setting(env.part, learner.part) for env, learner in self._pairs()]

    @property
    def envs(self) -> list[Env]:
        """The environments, each of which meets all the `learners`."""
        return [row.part for row in self._envs]

    @property
    def learners(self) -> list[Learner]:
        """The learners as they are identified, with the defaults that depend on the tasks written out."""
        return [row.settled for row in self._learners]

    @property
    def table_bytes(self) -> int:
        """The memory that the environments hold."""
        return sum(map(_bytes, self.envs))

    def built(self, role: str) -> Iterator[Grid]:
        """A grid of one part for each environment or learner, which give these same settings."""
        for number, row in enumerate(self._envs if role == "env" else self._learners):
            yield Grid(row.part, f"{row.name} {number}", {})

    def check_keys_are_read(self) -> None:
        """Refuse a task's key that would change no learner's runs."""
        predictors = [learner for learner in self.learners if not learner.controls]
        unread = dict.fromkeys([] if predictors else ["policy", "policy_epsilon", "interest"], "prediction")
        if not any(learner.off_policy for learner in predictors):
            unread["behaviour"] = "off-policy prediction"
        for name, kind in unread.items():
            if any(name in table.variations for table in self._all_tables()):
                raise InputError(f"[env] only {kind} learners read {name}; add one, or remove the key")

    @cached_property
    def parameters(self) -> dict[str, Key]:
        """Each column's name and source: what was swept, and what differs between rows of one kind."""
        swept = [key for table in self._all_tables() for key in table.swept]
        differing = _differing(self._envs, "env") + _differing(self._learners, "learner")
        named = [("env",)] if len({row.name for row in self._envs}) > 1 else []
        keys = sorted(dict.fromkeys([*named, *swept, *differing]), key=lambda key: key[0] != "env")
        # A swept table of values, such as a map's legend, is described by its entries instead.
        described = {key for row in self._envs + self._learners for key in row.description}
        left_out = ({key[:-1] for key in keys} - described) | {("learner",)}
        return _column_names([key for key in keys if key not in left_out])

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """The learner, its table and the `parameters`, for each setting."""
        envs, learners = self._envs, self._learners
        columns = {
            "learner": np.tile(_column([row.name for row in learners]), len(envs)),
            "table": np.tile([row.table for row in learners], len(envs)),
        }
        for name, key in self.parameters.items():
            if key[0] == "env":
                columns[name] = np.repeat(_column([row.description.get(key) for row in envs]), len(learners))
            else:
                columns[name] = np.tile(_column([row.description.get(key) for row in learners]), len(envs))
        return columns

    @property
    def random_parameters(self) -> list[str]:
        """The `parameters` that were drawn at random."""
        drawn = {key for table in self._all_tables() for key in table.random}
        return [name for name, key in self.parameters.items() if key in drawn]

    @cached_property
    def fingerprints(self) -> list[str]:
        """What identifies each setting's fields and tables between one command and the next."""
        envs, learners = (list(map(fingerprint, parts)) for parts in (self.envs, self.learners))
        return [f"{env}/{learner}" for env in envs for learner in learners]

    @cached_property
    def descriptions(self) -> list[str]:
        """Each setting in full, defaults included, as JSON."""
        whole = (env.description | learner.description for env, learner in self._pairs())
        return [json.dumps({".".join(key): value for key, value in each.items()}) for each in whole]

    @cached_property
    def _envs(self) -> list[_Row]:
        rows = _distinct(_built(self._tables["env"], "env", Env), "env")
        return [row._replace(description=row.description | {("env",): row.name}) for row in rows]

    @cached_property
    def _learners(self) -> list[_Row]:
        rows = _built(self._tables["learner"], "learner", Learner)
        return _distinct(list(map(self._as_run, rows)), "learner")

    def _as_run(self, row: _Row) -> _Row:
        """A learner's row without the defaults that it sets aside, and with those that the tasks decide."""
        learner, settled = row.part, self._settled(row.part)
        unset = {("learner", name) for name, value in vars(learner).items() if value is None}
        description = {key: value for key, value in row.description.items() if key not in unset}
        if settled is not learner:
            changed = {key: value for key, value in vars(settled).items() if value is not vars(learner)[key]}
            description |= describe(changed, ("learner",), {})
        return row._replace(description=description, settled=settled)

    def _settled(self, learner: Learner) -> Learner:
        with suppress(Exception):  # Each setting is checked later, with a message that names its fault.
            for space in self._spaces:
                if (settled := learner.settled(space)) is not learner:
                    return settled
        return learner

    @cached_property
    def _spaces(self) -> list[Space]:
        return [env.space for env in self.envs]

    def _pairs(self) -> Iterator[tuple[_Row, _Row]]:
        return ((env, learner) for env in self._envs for learner in self._learners)

    def _all_tables(self) -> list[Expansion]:
        return [table for tables in self._tables.values() for table in tables.values()]


def _tables(specs: Any, role: str, named: Mapping[str, Any]) -> dict[str, Expansion]:
    """Each of `specs` as a table, under its heading."""
    specs = specs if isinstance(specs, list | tuple) else [specs]
    if not specs:
        raise InputError(f"a study needs at least one {role}")
    tables = {}
    for number, spec in enumerate(specs):
        place = heading(role, number, len(specs))
        with blaming(place):
            tables[place] = Expansion(spec, role, named)
    return tables


def _built(tables: Mapping[str, Expansion], role: str, kind: type) -> list[_Row]:
    """A row for each part in `tables`."""
    points = []
    for number, (place, table) in enumerate(tables.items()):
        with blaming(place):
            points += [(place, number, table.label, point) for point in table.points()]
    # Tasks are built in a shuffled order, so that the first few show whether all their tables will fit.
    order = np.random.default_rng(0).permutation(len(points)) if role == "env" else range(len(points))
    rows, sizes = {}, []
    for index in order:
        place, number, label, (build, description) = points[index]
        name = str(description[role,])
        with blaming(place):
            if not isinstance(part := build(), kind):
                raise InputError(f"{name} must give a subclass of jaxtd's {kind.__name__}, and does not")
        rows[index] = _Row(part, label or name, number, description, part)
        if role == "env":
            sizes.append(_bytes(part))
            if len(points) > 1 and sum(sizes) * len(points) > _TABLES_THAT_SURELY_FIT * len(sizes):
                check_tables(sizes, len(points))
    return [rows[index] for index in range(len(points))]


def _distinct(rows: Sequence[_Row], role: str) -> list[_Row]:
    """`rows` without repeats. A label that covers several kinds of part is put before each one's name."""
    kinds = defaultdict(set)
    for row in rows:
        kinds[row.name].add(row.description[role,])
    kept: dict[Any, _Row] = {}
    for row in rows:
        kind = row.description[role,]
        if len(kinds[row.name]) > 1 and row.name != kind:
            row = row._replace(name=f"{row.name} {kind}")
        first = kept.setdefault((row.name, _spelled(row.description)), row)
        # A built-in task is told by its parameters, since its tables would differ by their rounding.
        if first is not row and kind not in ENVS and not _are_alike(first.settled, row.settled):
            raise InputError(
                f"two different {role}s are both called {row.name}, with the same parameters; "
                "give each its own label"
            )
    return list(kept.values())


def _spelled(description: Description) -> frozenset[tuple[Key, str]]:
    return frozenset((key, spell(value)) for key, value in description.items())


def _are_alike(first: Any, second: Any) -> bool:
    one, other = (_spelled(describe(part, (), {})) for part in (first, second))
    return type(first) is type(second) and one == other


def _bytes(part: Any) -> int:
    return sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(part))


def _differing(rows: Sequence[_Row], role: str) -> list[Key]:
    """Keys that take several values among rows of one kind, or that only some rows of a name have."""
    values, holders = defaultdict(set), defaultdict(set)
    for row in rows:
        group = row.description[role,]
        for key, value in row.description.items():
            values[group, key].add(spell(value))
        holders[group, row.name].add(frozenset(row.description))
    keys = [key for (_, key), seen in values.items() if len(seen) > 1]
    for key_sets in holders.values():
        shared = frozenset.intersection(*key_sets)
        # A parameter left at None is missing from its row; one inside another part is explained by that part.
        uneven = frozenset.union(*key_sets) - shared
        keys += sorted(key for key in uneven if key[:-1] in shared and key[:-1] not in keys)
    return keys


def _column_names(keys: list[Key]) -> dict[str, Key]:
    """Bare names, with the owner's name in front where they would clash or are only a map's symbol."""
    uses = Counter(key[-1] for key in keys)

    def name(key: Key) -> str:
        is_free = key[-1] not in _RESERVED and (uses[key[-1]] == 1 or key[:-1] == ("learner",))
        if len(key) == 1 or (is_free and key[-1].isidentifier()):
            return key[-1]
        return "_".join(key[1:] if len(key) > 2 else key).replace("/", "slash")  # netCDF forbids it.

    return {name(key): key for key in keys}


def _column(values: Sequence[float | str | None]) -> np.ndarray:
    if any(isinstance(value, str) for value in values):
        return np.array(["" if value is None else spell(value) for value in values], object)
    numbers = np.array([math.nan if value is None else value for value in values], float)
    # Ranges such as geomspace(1, 512, 10) give whole numbers only to rounding.
    return np.where(np.isclose(numbers, numbers.round(), rtol=1e-13, atol=0), numbers.round(), numbers)
