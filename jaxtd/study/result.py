"""A study's results."""

import json
import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jaxtd.checks import InputError
from jaxtd.engine import Replay, Setting
from jaxtd.storage.spec import Throughput
from jaxtd.study import replaying
from jaxtd.study.limits import MAX_SETTINGS, spell_size

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_MOST_CELLS_A_SETTING = 100


class Result:
    """What `sweep`, `Study.run` and `load_result` return."""

    def __init__(
        self, make_dataset: Callable[[], "xr.Dataset"], throughput: Throughput, make_study: Callable[[], Any]
    ):
        self._make_dataset, self._make_study = make_dataset, make_study
        self.throughput = throughput

    @cached_property
    def dataset(self) -> "xr.Dataset":
        """Everything, over the dimensions `setting`, `seed`, and `episode` or `step`."""
        return self._make_dataset()

    @property
    def parameters(self) -> list[str]:
        """The names of the swept parameters."""
        return json.loads(self.dataset.attrs["parameters"])

    def summary(self) -> "pd.DataFrame":
        """A row for each setting, as in summary.csv."""
        from jaxtd.analysis import summary

        return summary(self.dataset)

    def select(self, **values: Any) -> "Result":
        """The settings at which `learner` or swept parameters have these values, or any in a list."""
        from jaxtd.analysis import select

        chosen = select(self.dataset, values)
        return Result(lambda: chosen, self.throughput, lambda: self.study)

    def to_grid(self) -> "xr.Dataset":
        """The dataset with `setting` split into a dimension for each thing that varies, such as `alpha`.

        Combinations that were not run are NaN.
        """
        import pandas as pd

        dataset = self.dataset.drop_vars(["table", "setting", "fingerprint", "description"])
        dataset = dataset.drop_vars([f"{name}_basis" for name in json.loads(dataset.attrs["metrics"])])
        columns = {name: dataset[name].values for name in ["learner", *self.parameters]}
        axes = {name: pd.factorize(column, use_na_sentinel=False) for name, column in columns.items()}
        constants = {name: levels[0] for name, (_, levels) in axes.items() if len(levels) == 1}
        axes = {name: axis for name, axis in axes.items() if name not in constants}
        cells = math.prod(len(levels) for _, levels in axes.values())
        if cells > min(_MOST_CELLS_A_SETTING * dataset.sizes["setting"], 10 * MAX_SETTINGS):
            raise InputError(
                f"these settings fill too little of a grid of {cells:,} cells; select some first"
            )
        dataset = dataset.drop_vars(columns).assign_coords(constants)
        dataset = dataset.assign_coords({name: ("setting", codes) for name, (codes, _) in axes.items()})
        if len(axes) > 1:
            dataset = dataset.set_index(setting=list(axes)).unstack("setting")
        else:
            dataset = dataset.swap_dims(setting=next(iter(axes))) if axes else dataset.squeeze("setting")
        dataset = dataset.assign_coords({name: levels for name, (_, levels) in axes.items()})
        return dataset.transpose(*axes, ...)

    def setting(self, setting: int | dict[str, Any] | None = None, /, **values: Any) -> Setting:
        """One setting's task and learner, as the pair of objects `env, learner`.

        Name it by its row in summary.csv, or by its values, such as `learner="sarsa"`, if there are several.
        """
        if setting is None or isinstance(setting, dict):
            setting = replaying.find_setting(self.dataset, (setting or {}) | values)
        elif values:
            raise InputError("name the setting by its row or by its values, not both")
        return replaying.setting_at(self.study.definition, setting)

    def replay(self, setting: int | dict[str, Any], seed: int) -> Replay:
        """One run again, as in `Study.replay`, unless the code that made it has changed."""
        if isinstance(setting, dict):
            setting = replaying.find_setting(self.dataset, setting)
        replaying.check_same_run(self.study.definition, self.dataset, setting)
        return self.study.replay(setting, seed)

    @cached_property
    def study(self) -> Any:
        """The `Study` that gave these results. A saved one is rebuilt, unless that would run users' code."""
        return self._make_study()

    def __repr__(self) -> str:
        dataset, swept = self.dataset, ", ".join(self.parameters)
        size = spell_size(setting=dataset.sizes["setting"], seed=dataset.sizes["seed"])
        if swept:
            size += f" over {swept}"
        notes = [f"{size}: {', '.join(json.loads(dataset.attrs['metrics']))}"]
        if "unfinished" in dataset.attrs:
            notes.append(f"unfinished, of {json.loads(dataset.attrs['study'])['seeds']:,} seeds")
        counts = {"diverged": "runs diverged", "exploded": "runs exploded", "cut_episodes": "episodes cut"}
        totals = {text: dataset[name].values.sum() for name, text in counts.items() if name in dataset}
        notes += [f"{total:,} {text}" for text, total in totals.items() if total]
        return f"<Result of {'; '.join(notes)}>"
