"""From a grid to its parts. Names and keys are checked, and points counted, before any is built."""

import dataclasses
import inspect
import itertools
import math
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxtd.advice import suggest_key
from jaxtd.checks import InputError, check_integer, suggest
from jaxtd.core.naming import IMPORT_PATH, resolve
from jaxtd.engine import Budget
from jaxtd.envs import FiniteMDP, with_question
from jaxtd.envs.variants import Variant
from jaxtd.parts import Part
from jaxtd.study.describe import Description, Key, Registry, describe, name_of
from jaxtd.study.grids import Distribution, FileBeside, Fixed, Grid, is_axis
from jaxtd.study.limits import MAX_SETTINGS

POLICY_KEYS = {"policy": None, "behaviour": None, "policy_epsilon": 0.0}
QUESTION_KEYS = {"cumulant": None, "discount": None, "interest": None}
RUN_KEYS = ["seeds", *(spec.name for spec in dataclasses.fields(Budget)), "first_seed", "metrics", "keep"]
_SAMPLING_KEYS = ("samples", "sample_seed")
_NO_DEFAULT = inspect.Parameter.empty


class Point(NamedTuple):
    """One value of a parameter, or one whole part."""

    value: Any
    description: Description


class _Choices(NamedTuple):
    """The `size` points that a parameter or part takes for each random sample."""

    size: int
    random: bool
    points: Callable[[int], Iterable[Point]]  # A whole part's `value` is a function that builds it.


class _Factory(NamedTuple):
    name: str
    build: Callable[..., Any]
    defaults: dict[str, Any]
    nested: dict[str, Registry]
    takes_any_key: bool
    description: Description
    by_state: frozenset[str] = frozenset()  # the keys that take a number for each state
    added: frozenset[str] = frozenset()  # the keys that are jaxtd's, and not its own


class Expansion:
    """One grid of environments or learners: an `[env]` or `[[learner]]` table of a study file."""

    def __init__(self, spec: Any, role: str, named: Registry) -> None:
        spec = spec if isinstance(spec, Grid) else Grid(spec, None, {})
        self.label = spec.label
        self.swept: dict[Key, None] = {}  # an ordered set
        self.random: set[Key] = set()
        parameters = dict(spec.parameters)
        self.variations: set[str] = set()  # the keys given for another policy or question
        self._samples, self._sample_seed = 1, 0
        if _has_distribution(spec):
            if "samples" not in parameters:
                raise InputError("a random range needs the number of draws beside it, such as samples = 50")
            self._samples = check_integer("samples", parameters.pop("samples"), 1, MAX_SETTINGS)
            self._sample_seed = check_integer("sample_seed", parameters.pop("sample_seed", 0))
        self._choices = self._parts(Grid(spec.source, None, parameters), (role,), named)
        self.size = sum(choices.size * self._draws(choices) for choices in self._choices)

    def points(self) -> Iterator[Point]:
        """Every part, as a function that builds it."""
        for choices in self._choices:
            for sample in range(self._draws(choices)):
                yield from choices.points(sample)

    def _draws(self, choices: _Choices) -> int:
        return self._samples if choices.random else 1

    def _parts(self, spec: Grid, key: Key, named: Registry) -> list[_Choices]:
        sources = self._axis(spec.source, key) if is_axis(spec.source) else [spec.source]
        factories = [_factory(source, key, named) for source in sources]
        known = dict.fromkeys(name for factory in factories for name in factory.defaults)
        for name in spec.parameters:
            if name not in known and not any(factory.takes_any_key for factory in factories):
                owners = " or ".join(factory.name for factory in factories)
                sampling = "it needs a uniform or log_uniform parameter, in this table or one inside it"
                advice = sampling if name in _SAMPLING_KEYS else _advice(name, owners, known, key, named)
                raise InputError(f"unknown key {name!r} for {owners}; {advice}")
        if spec.label:  # This is a part inside another. `Design` applies the label of a whole table.
            for factory in factories:
                factory.description[key] = (
                    f"{spec.label} {factory.name}" if len(factories) > 1 else spec.label
                )
        return [self._product(factory, spec.parameters, key) for factory in factories]

    def _product(self, factory: _Factory, parameters: Mapping[str, Any], key: Key) -> _Choices:
        given = {k: v for k, v in parameters.items() if k in factory.defaults or factory.takes_any_key}
        self.variations |= {name for name in factory.added if given.get(name) is not None}
        given |= {name: _as_one_array(given[name]) for name in factory.by_state & given.keys()}
        for name, default in factory.defaults.items():
            if default is _NO_DEFAULT and name not in given:
                raise InputError(f"{factory.name} needs the key {name!r}")
        axes = [self._parameter(given[name], (*key, name), factory.nested.get(name, {})) for name in given]
        replaced = {(*key, name) for name in given}
        unchanged = {k: v for k, v in factory.description.items() if k[: len(key) + 1] not in replaced}

        def points(sample: int) -> Iterator[Point]:
            for combination in itertools.product(*(axis.points(sample) for axis in axes)):
                arguments = {name: point.value for name, point in zip(given, combination, strict=True)}
                described = {k: v for point in combination for k, v in point.description.items()}
                build = partial(_build, factory, arguments, given, key)
                yield Point(build if len(key) == 1 else build(), unchanged | described)

        return _Choices(math.prod(axis.size for axis in axes), any(axis.random for axis in axes), points)

    def _parameter(self, value: Any, key: Key, named: Registry) -> _Choices:
        values = self._axis(value, key) if is_axis(value) and not _is_one_map(value, key) else [value]
        options = [choices for item in values for choices in self._options(item, key, named)]
        return _Choices(
            sum(option.size for option in options),
            any(option.random for option in options),
            lambda sample: (point for option in options for point in option.points(sample)),
        )

    def _options(self, value: Any, key: Key, named: Registry) -> list[_Choices]:
        if isinstance(value, str) and named:
            value = Grid(value, None, {})
        if isinstance(value, Grid):
            return self._parts(value, key, named)
        if isinstance(value, Distribution):
            return [self._sampled(value, key)]
        value = value.value if isinstance(value, Fixed) else value
        if isinstance(value, FileBeside):
            point = Point(str(value.folder / Path(value.written).expanduser()), {key: value.written})
        else:
            point = Point(value, describe(value, key, named))
        return [_Choices(1, False, lambda _: [point])]

    def _sampled(self, distribution: Distribution, key: Key) -> _Choices:
        self.swept[key] = None
        self.random.add(key)
        # Each parameter has its own stream, so more samples or parameters leave earlier draws alone.
        stream = np.random.default_rng([self._sample_seed, zlib.crc32(".".join(key).encode())])
        draws = distribution.quantiles(stream.random(self._samples)).tolist()
        return _Choices(1, True, lambda sample: [Point(draws[sample], {key: float(draws[sample])})])

    def _axis(self, values: Any, key: Key) -> list[Any]:
        name = "name" if len(key) == 1 else key[-1]
        if len(values[: MAX_SETTINGS + 1]) > MAX_SETTINGS:
            raise InputError(f"{name} has more than the limit of {MAX_SETTINGS:,} values; use fewer")
        if len(values) == 0:
            raise InputError(f"{name} is an empty list; give it at least one value")
        self.swept[key] = None
        return values.tolist() if hasattr(values, "tolist") else list(values)


def _factory(source: Any, key: Key, named: Registry) -> _Factory:
    target = resolve(source, key[-1], named) if isinstance(source, str) else source
    specs = dataclasses.fields(target) if dataclasses.is_dataclass(target) else ()
    nested = {spec.name: spec.metadata.get("named", {}) for spec in specs}
    if isinstance(target, Part):
        description = describe(target, key, named)
        settable = [] if isinstance(target, FiniteMDP | Variant) else specs
        defaults = {spec.name: getattr(target, spec.name) for spec in settable}
        factory = _Factory(
            str(description[key]), partial(_vary, target), defaults, nested, False, description
        )
    elif callable(target):
        name = source if isinstance(source, str) and source in named else name_of(target, named)
        signature = inspect.signature(target).parameters.values()
        defaults = {p.name: p.default for p in signature if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        description = {key: name}
        for parameter, default in defaults.items():
            if default is not _NO_DEFAULT:
                description |= describe(default, (*key, parameter), nested.get(parameter, {}))
        takes_any_key = any(p.kind is p.VAR_KEYWORD for p in signature)
        factory = _Factory(name, target, defaults, nested, takes_any_key, description)
    else:
        raise InputError(f"the {key[-1]} must be given by its name, not {source!r}; {suggest(source, named)}")
    return _taking_variations(factory) if key == ("env",) else factory


def _advice(name: str, owner: str, known: Collection[str], key: Key, named: Registry) -> str:
    """What a parameter that `owner` lacks may be: another part's, or another table's."""
    relatives = {each: list(_factory(each, key, named).defaults) for each in named}
    taken = {each for keys in relatives.values() for each in keys}
    places: dict[str, Collection[str]] = {"[run]": RUN_KEYS}
    if key == ("env",):
        places["[learner]"] = "gamma", "alpha", "epsilon", "lam", "values"
    for each in owner.split(" or "):
        inner = _factory(each, key, named).nested if each in named else {}
        for field, parts in inner.items():
            for part in parts:
                keys = _factory(part, (*key, field), parts).defaults.keys() - taken
                places[f'{field} = {{ name = "{part}", ... }}'] = sorted(keys)
    return suggest_key(name, owner, known, relatives, places)


def _vary(part: Part, **changes: Any) -> Part:
    return part.replace(**changes) if changes else part


def _taking_variations(factory: _Factory) -> _Factory:
    """A task's factory that also takes other policies and a question, unless it has such keys of its own."""
    extra = {
        name: value for name, value in (POLICY_KEYS | QUESTION_KEYS).items() if name not in factory.defaults
    }

    def build(**arguments: Any) -> Any:
        given = {name: _imported(arguments.pop(name), name) for name in extra if name in arguments}
        env = factory.build(**arguments)
        if policies := {name: value for name, value in given.items() if name in POLICY_KEYS}:
            from jaxtd.exact import with_policy

            env = with_policy(env, **policies)
        question = {name: value for name, value in given.items() if name in QUESTION_KEYS}
        return with_question(env, **question) if question else env

    asks = QUESTION_KEYS.keys() & (factory.defaults if factory.build is with_question else extra)
    return factory._replace(
        build=build, defaults=factory.defaults | extra, by_state=frozenset(asks), added=frozenset(extra)
    )


def _imported(value: Any, name: str) -> Any:
    """`value`, or the function that it names as `module:function`."""
    return resolve(value, name, {}) if isinstance(value, str) and IMPORT_PATH.fullmatch(value) else value


def _as_one_array(value: Any) -> Any:
    """Of a key that takes a number for each state: a list of numbers is one value, and a matrix an axis."""
    if getattr(value, "ndim", None) == 2:
        return list(value)
    is_flat = (
        is_axis(value)
        and len(value)
        and all(getattr(x, "ndim", None) == 0 or isinstance(x, int | float) for x in value)
    )
    return Fixed(value) if is_flat else value


def _build(factory: _Factory, arguments: dict[str, Any], given: Mapping[str, Any], key: Key) -> Any:
    try:
        return factory.build(**arguments)
    except InputError as error:
        message = f"{key[-1]}: {error}" if len(key) > 1 else str(error)
        for name, value in arguments.items():
            if isinstance(value, list | tuple) and is_axis(given[name]) and name not in factory.by_state:
                message += f" (a list is an axis: for one array, write {name} = {{ fixed = [...] }})"
        raise InputError(message) from error


def _is_one_map(values: Any, key: Key) -> bool:
    """Whether a list is the rows of a map. In a list of maps, each would have its start."""
    are_lines = key == ("env", "map") and all(isinstance(row, str) and "\n" not in row for row in values)
    return are_lines and not all("S" in row for row in values)


def _has_distribution(value: Any) -> bool:
    if isinstance(value, Grid):
        return any(map(_has_distribution, value.parameters.values()))
    if type(value) in (list, tuple):
        return any(map(_has_distribution, value))
    return isinstance(value, Distribution)
