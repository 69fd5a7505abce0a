"""The settings of a result: their table, their names, and subsets of them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from jaxtd.checks import InputError, check_choice, check_number

Where = Mapping[str, Any]

# Wide enough that a value copied from a table, which prints six digits, finds its setting.
PRINTED_PRECISION = 1e-5
UNFINISHED = "This study is unfinished: only the runs saved so far are counted."
_DECIMAL = re.compile(r"-?\d\.\d{6,}(e-?\d+)?")
_DIGEST = re.compile("#[0-9a-f]{6,8}$")


class _HasDataset(Protocol):
    @property
    def dataset(self) -> xr.Dataset: ...


Results = xr.Dataset | _HasDataset


def as_dataset(results: Results) -> xr.Dataset:
    """The dataset of a `Result`, or the dataset itself."""
    dataset = results if isinstance(results, xr.Dataset) else getattr(results, "dataset", None)
    if not isinstance(dataset, xr.Dataset) or "metrics" not in dataset.attrs:
        kind = type(results).__name__
        raise InputError(f"give the Result of jaxtd.sweep or load_result, or its dataset, not this {kind}")
    for name in ("setting", "seed"):
        if not dataset.sizes.get(name):
            raise InputError(f"these results have no {name} dimension; select with a list, as in {name}=[0]")
    return dataset


def is_unfinished(dataset: xr.Dataset) -> bool:
    """Whether the study has runs still to make."""
    return dataset.attrs.get("unfinished") == "true"


def listed(dataset: xr.Dataset, attribute: str) -> list[str]:
    """The names in `metrics`, `parameters`, `random_parameters` or `env_parameters`."""
    return json.loads(dataset.attrs[attribute])


def settings_table(dataset: xr.Dataset, metric: str | None = None) -> pd.DataFrame:
    """A row per setting: its learner and swept parameters, with NaN or "" where one does not apply.

    With a `metric`, it also has the `basis_table`'s columns.
    """
    table = pd.DataFrame({name: dataset[name].values for name in ["learner", *listed(dataset, "parameters")]})
    return table if metric is None else table.assign(**basis_table(dataset, metric))


def basis_table(dataset: xr.Dataset, metric: str) -> dict[str, np.ndarray]:
    """What each setting's `metric` is measured against, such as `gamma`, where that differs within a task."""
    table, envs = settings_table(dataset), listed(dataset, "env_parameters")
    if f"{metric}_basis" in dataset:
        codes, texts = pd.factorize(dataset[f"{metric}_basis"].values)
        bases = pd.DataFrame([json.loads(text or "{}") for text in texts]).iloc[codes]
    else:  # A file of format 1, opened without jaxtd, says only this much.
        discounted = dataset[f"{metric}_average"].attrs.get("discounted") == "true"
        bases = table.filter(["gamma"] if discounted else [])
    tasks, columns = groups(table, envs), {}
    for key, column in bases.items():
        values = column.to_numpy(float) if is_numeric(column) else column.fillna("").astype(str).to_numpy()
        codes = pd.factorize(values)[0]
        if any(np.ptp(codes[task]) for task in tasks):
            given = applies(table[key]) if key in table else None
            clashes = given is not None and (key in envs or (table[key].to_numpy() != values)[given].any())
            columns[f"{metric}_{key}" if clashes else str(key)] = values
    return columns


def contest_columns(dataset: xr.Dataset, metric: str) -> list[str]:
    """The columns that are never tuned: the learner, the task, and what `metric` is measured against."""
    return ["learner", *listed(dataset, "env_parameters"), *basis_table(dataset, metric)]


def task_rows(dataset: xr.Dataset) -> list[np.ndarray]:
    """The positions of each task's settings."""
    return groups(settings_table(dataset), listed(dataset, "env_parameters"))


def shortened(table: pd.DataFrame) -> pd.DataFrame:
    """A table of settings with the `short_names` of its parameters' values."""
    named = [name for name in table if name != "learner" and not is_numeric(table[name])]
    return table.assign(**{name: table[name].map(short_names(table[name])) for name in named})


def is_numeric(column: pd.Series) -> bool:
    """Whether a parameter's values are numbers, as opposed to names."""
    return pd.api.types.is_numeric_dtype(column)


def numbers_in(column: pd.Series) -> pd.Series:
    """A parameter's numbers, with NaN for names. An axis such as [0.1, 0.2, "1/n"] holds both, as text."""
    return pd.to_numeric(column, errors="coerce")


def applies(column: pd.Series) -> np.ndarray:
    """Which settings have this parameter."""
    return (column.notna() if is_numeric(column) else column != "").to_numpy()


def varying(table: pd.DataFrame) -> list[str]:
    """The columns in which the settings differ."""
    return [name for name in table.columns if table[name].nunique(dropna=False) > 1]


def groups(table: pd.DataFrame, by: Sequence[str]) -> list[np.ndarray]:
    """The row positions that share each combination of the columns `by`, in order of first appearance."""
    if not by:
        return [np.arange(len(table))]
    codes = table.groupby(list(by), sort=False, dropna=False).ngroup().to_numpy()
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def values_of(table: pd.DataFrame, row: int) -> dict[str, Any]:
    """One setting's values, without the parameters that it lacks."""
    values = dict(zip(table.columns, table.iloc[row], strict=True))
    return {
        name: str(value) if isinstance(value, str) else float(value)
        for name, value in values.items()
        if value != "" and pd.notna(value)
    }


def format_value(value: Any, digits: int = 6) -> str:
    """A parameter's value on one line, with whole numbers as integers.

    >>> format_value(1048576.0), format_value(0.1 + 0.2), format_value("1/n")
    ('1048576', '0.3', '1/n')
    """
    if isinstance(value, str):
        return "".join(letter if letter.isprintable() else " " for letter in value)
    if 0.9 < value < 1:  # A γ or a rate of decay is told by its distance from 1.
        digits = min(max(digits, 2 - int(np.log10(1 - value))), 9)
    return f"{value:.0f}" if float(value).is_integer() and abs(value) < 1e12 else f"{value:.{digits}g}"


def short_names(values: Iterable[Any]) -> dict[Any, Any]:
    """What to show for each of a parameter's values. Digests and maps give way to numbers, where needed.

    >>> list(short_names(["Gridworld#96877e23", "cliff", "Gridworld#0a1b2c3d", "MLP#4e5f60"]).values())
    ['Gridworld 1', 'cliff', 'Gridworld 2', 'MLP']
    """
    names, alike = {value: value for value in values}, defaultdict(list)
    for value in names:
        if isinstance(value, str) and ("\n" in value or _DIGEST.search(value)):
            alike["map" if "\n" in value else _DIGEST.sub("", value)].append(value)
        elif isinstance(value, str) and _DECIMAL.fullmatch(value):
            rounded = format_value(float(value))
            names[value] = value if rounded in names.values() else rounded
    for stem, group in alike.items():
        numbered = (name for number in count(1) if (name := f"{stem} {number}") not in names)
        is_ambiguous = len(group) > 1 or stem in names
        names |= dict(zip(group, numbered if is_ambiguous else [stem], strict=False))
    return names


def describe(values: Where) -> str:
    """A setting as `name=value` pairs."""
    return ", ".join(f"{name}={format_value(value)}" for name, value in values.items())


def task_name(values: Where) -> str:
    """What a table calls the task whose parameters have these values."""
    return ", ".join(format_value(v) if key == "env" else describe({key: v}) for key, v in values.items())


def setting_name(values: Where) -> str:
    """What a table calls the setting whose tuned parameters have these values."""
    return describe(values) or "the only one"


def select(dataset: Results, where: Where | None = None) -> xr.Dataset:
    """The settings that match, such as `{"learner": "sarsa", "lam": [0.4, 0.8]}`."""
    dataset = as_dataset(dataset)
    return dataset.isel(setting=matching(selection_table(dataset), where)) if where else dataset


def selection_table(dataset: xr.Dataset) -> pd.DataFrame:
    """The `settings_table` with every metric's basis. Tables show those, so one can select by them."""
    table = settings_table(dataset)
    for metric in listed(dataset, "metrics"):
        table = table.assign(**basis_table(dataset, metric))
    return table


def matching(table: pd.DataFrame, where: Where) -> np.ndarray:
    """The positions of the settings that have one of the given values for every given name."""
    if not isinstance(where, Mapping):
        raise InputError(f"choose settings with a dictionary, such as {{'learner': 'sarsa'}}, not {where!r}")
    keep = np.ones(len(table), bool)
    for name, wanted in where.items():
        column = table[check_choice("parameter", name, table.columns)]
        found = np.zeros_like(keep)
        for value in wanted if np.ndim(wanted) else [wanted]:
            found |= _having(name, column, value)
        keep &= found
    if not keep.any():
        raise InputError(f"no setting has all of {dict(where)}; ask for fewer values at once")
    return np.flatnonzero(keep)


def _having(name: str, column: pd.Series, value: Any) -> np.ndarray:
    if is_numeric(column) or not isinstance(value, str | bool | np.bool_):
        distance = (numbers_in(column) - check_number(name, value)).abs()
        found = (distance == distance.min()) & (distance <= PRINTED_PRECISION * abs(value))
    else:
        found = column == (value if isinstance(value, str) else str(value).lower())
    if not found.any():
        known = [format_value(option) for option in column[applies(column)].unique()]
        listing = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
        raise InputError(f"no setting has {name} = {value!r}; use one of: {listing}")
    return found.to_numpy()
