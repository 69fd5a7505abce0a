"""Study files: TOML that maps straight onto grids."""

import inspect
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from jaxtd.advice import suggest_key
from jaxtd.checks import InputError, blaming, check_integer, check_number, suggest
from jaxtd.core.naming import IMPORT_PATH
from jaxtd.learners import LEARNERS
from jaxtd.study.design import heading
from jaxtd.study.expand import RUN_KEYS
from jaxtd.study.grids import FileBeside, Grid, fixed, grid, log_uniform, uniform
from jaxtd.study.limits import MAX_FILE_CHARACTERS, MAX_SETTINGS
from jaxtd.study.study import Study

_SECTIONS = ("env", "learner", "run")
_RANGES: dict[str, Any] = {"linspace": np.linspace, "geomspace": np.geomspace}
_DISTRIBUTIONS = {"uniform": uniform, "log_uniform": log_uniform}


def load_study(path: str | os.PathLike[str]) -> Study:
    """Read and check a study file. This imports any `module:Class` that it names, which may lie beside it."""
    path = Path(path)
    folder = path.resolve().parent
    with blaming(f"{path}:"):
        text = _read(path)
        document = _parse(text)
        grids: dict[str, Any] = parse_grids(document, folder)
        with _importing_from(folder, modules_named(document)):
            study = Study(**grids, **document["run"])
    study.definition = replace(study.definition, file_path=path, file_text=text)
    return study


def parse_grids(document: dict[str, Any], folder: Path) -> dict[str, list[Grid]]:
    """The `env` and `learner` of a study file that lies in `folder`."""
    envs = [_with_files(env, folder) for env in _grids(document["env"], "env")]
    return {"env": envs, "learner": _grids(document["learner"], "learner")}


def modules_named(value: Any) -> set[str]:
    """The top-level modules that a study file's contents, or any part of them, would import."""
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "label"]
    if isinstance(value, list):
        return set().union(*map(modules_named, value))
    if isinstance(value, str) and (found := IMPORT_PATH.search(value)):
        return {re.split("[.:]", found[0])[0]}
    return set()


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_CHARACTERS + 1)
    except OSError as error:
        raise InputError(
            f"cannot be read ({error.strerror}); give the path of a study's TOML file"
        ) from error
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text; save it with the encoding UTF-8") from error
    if len(text) > MAX_FILE_CHARACTERS:
        raise InputError(
            f"is over the limit of {MAX_FILE_CHARACTERS:,} characters; put large arrays in an .npz file"
        )
    return text


def _parse(text: str) -> dict[str, Any]:
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # Quoting shows characters that cannot be seen, such as a pasted non-breaking space.
        place = re.search(r"at line (\d+)", str(error))
        line = ", in " + repr(text.split("\n")[int(place[1]) - 1][:100]) if place else ""
        raise InputError(f"is not valid TOML: {error}{line}") from error
    _check_keys(document, _SECTIONS, "table")
    for section in _SECTIONS:
        if section not in document:
            raise InputError(f"the table [{section}] is missing; a study needs [env], [learner] and [run]")
    run = document["run"]
    with blaming("[run]"):
        if not isinstance(run, dict):
            raise InputError("must be one table, with single brackets")
        if unknown := [key for key in run if key not in RUN_KEYS]:
            learners = {name for cls in LEARNERS.values() for name in inspect.signature(cls).parameters}
            advice = suggest_key(unknown[0], "run", RUN_KEYS, places={"[learner]": sorted(learners)})
            raise InputError(f"unknown key {unknown[0]!r}; {advice}")
        if "seeds" not in run:
            raise InputError("seeds is missing; add a line such as seeds = 100")
    return document


def _with_files(env: Grid, folder: Path) -> Grid:
    def beside(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(beside, value))
        return FileBeside(value, folder) if isinstance(value, str) else value

    return replace(env, parameters={k: beside(v) if k == "file" else v for k, v in env.parameters.items()})


def _grids(tables: Any, role: str) -> list[Grid]:
    tables = tables if isinstance(tables, list) else [tables]
    grids = []
    for number, table in enumerate(tables):
        with blaming(heading(role, number, len(tables))):
            if not isinstance(table, dict):
                raise InputError(f'must be a table with a line such as name = "...", not {table!r}')
            grids.append(_grid(table))
    return grids


def _grid(table: dict[str, Any]) -> Grid:
    if "name" not in table:
        raise InputError(
            f'the key name is missing; add name = "..." beside {", ".join(table) or "its parameters"}'
        )
    parameters = {key: _value(key, value) for key, value in table.items() if key not in ("name", "label")}
    return grid(table["name"], table.get("label"), **parameters)


def _value(key: str, value: Any) -> Any:
    if isinstance(value, list):
        items = [_tuples(item) if isinstance(item, list) else _value(key, item) for item in value]
        # A range inside a list adds its values to the axis.
        return [x for item in items for x in (item.tolist() if isinstance(item, np.ndarray) else [item])]
    if not isinstance(value, dict) or key == "legend":  # A map's legend is a plain table.
        return value
    with blaming(f"{key}:"):
        return _grid(value) if "name" in value else _range_or_fixed(value)


def _range_or_fixed(table: dict[str, Any]) -> Any:
    forms = [*_RANGES, *_DISTRIBUTIONS, "fixed"]
    _check_keys(table, [*forms, "name", "whole"], "key")
    options = {"whole": table["whole"]} if "whole" in table and table.keys() & _DISTRIBUTIONS.keys() else {}
    if len(table) - len(options) != 1 or not table.keys() & set(forms):
        raise InputError(f"give exactly one of {', '.join(forms)}, or a name")
    form = next(key for key in table if key in forms)
    arguments = table[form]
    if form == "fixed":
        return fixed(_tuples(arguments))
    expected = ["start", "stop", "count"] if form in _RANGES else ["low", "high"]
    if not isinstance(arguments, list) or len(arguments) != len(expected):
        raise InputError(f"{form} takes [{', '.join(expected)}], not {arguments!r}")
    if form in _DISTRIBUTIONS:
        return _DISTRIBUTIONS[form](*arguments, **options)
    start, stop = check_number("start", arguments[0]), check_number("stop", arguments[1])
    if form == "geomspace" and np.sign(start) * np.sign(stop) <= 0:
        raise InputError(f"geomspace cannot reach or cross 0, as from {start} to {stop}; use linspace")
    return _RANGES[form](start, stop, check_integer(f"{form}'s count", arguments[2], 1, MAX_SETTINGS))


def _tuples(value: Any) -> Any:
    """Tuples, unlike lists, can be the static fields of a part."""
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _check_keys(table: dict[str, Any], known: Iterable[str], kind: str) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"unknown {kind} {key!r}; {suggest(key, known)}")


@contextmanager
def _importing_from(folder: Path, modules: Iterable[str]) -> Iterator[None]:
    """Let `modules` be found in `folder`, and refuse any that Python would take from somewhere else."""
    sys.path.append(str(folder))
    try:
        for name in modules:
            beside = getattr(PathFinder.find_spec(name, [str(folder)]), "origin", None)
            used = getattr(find_spec(name), "origin", None) if beside else None
            if beside and used and Path(used).resolve() != Path(beside).resolve():
                raise InputError(
                    f"Python takes the module {name} from {used}, and not from beside this file; "
                    "rename one of the two, or load this study in a new process"
                )
        yield
    finally:
        sys.path.remove(str(folder))
