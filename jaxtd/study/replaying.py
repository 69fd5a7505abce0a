"""Making one of a study's runs again, and being sure that it is the run that was saved."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from jaxtd import engine
from jaxtd.checks import InputError, check_integer, check_seed
from jaxtd.storage.differences import changed_code, corrections
from jaxtd.study.definition import Definition
from jaxtd.study.own_code import identify_code
from jaxtd.study.revisions import corrected_since
from jaxtd.study.specification import format_1_names

if TYPE_CHECKING:
    import xarray as xr


def replay(study: Definition, setting: int, seed: int) -> engine.Replay:
    """The run of this setting's number and seed."""
    env, learner = setting_at(study, setting)
    return engine.replay(env, learner, check_seed(seed), metrics=study.metrics, **asdict(study.budget))


def find_setting(dataset: "xr.Dataset", where: dict[str, Any]) -> int:
    """The number of the one setting that has these values."""
    from jaxtd.analysis.settings import matching, selection_table

    found = dataset["setting"].values[matching(selection_table(dataset), where)]
    if len(found) != 1:
        names = ", ".join(["learner", *json.loads(dataset.attrs["parameters"])])
        raise InputError(f"{len(found):,} settings match {where}; choose one by its values of {names}")
    return int(found[0])


def check_same_fields(study: Definition, dataset: "xr.Dataset") -> None:
    """Refuse a rebuilt study whose parts are not those of the results."""
    built = study.design.fingerprints if dataset.attrs["revision"] else format_1_names(study)["fingerprints"]
    rebuilt, saved = dict(enumerate(built)), [text.split()[0] for text in dataset["fingerprint"].values]
    if [rebuilt.get(setting) for setting in dataset["setting"].values] != saved:
        raise InputError(f"this jaxtd builds the study differently; replay with {dataset.attrs['versions']}")


def check_same_run(study: Definition, dataset: "xr.Dataset", setting: int) -> None:
    """Refuse to replay a setting whose code has since been edited, or whose numbers jaxtd has corrected."""
    chosen = [setting_at(study, setting)]
    if corrected := corrected_since(int(dataset.attrs["revision"]), chosen, study.metrics, study.budget):
        cause = corrections(corrected.values())
        raise InputError(
            f"setting {setting} cannot be replayed: {cause}; replay with {dataset.attrs['versions']}"
        )
    if setting not in dataset["setting"]:
        raise InputError(f"setting {setting} is not among these results; name one that they hold")
    (code,) = identify_code(chosen, study.metrics, study.seed_range if dataset.attrs["revision"] > 1 else ())
    saved = dataset["fingerprint"].sel(setting=setting).item()
    now = f"{study.design.fingerprints[setting]}{code.words_for(study.seeds)} 0"
    versions = json.loads(dataset.attrs["all_versions"])
    if dataset.attrs["revision"] and (edit := changed_code(saved, now, code.names, versions)):
        raise InputError(
            f"setting {setting} cannot be replayed: {edit}; undo the edit, or run the study again"
        )


def setting_at(study: Definition, row: int) -> engine.Setting:
    """The setting in this row of the summary."""
    settings = study.design.settings
    return settings[check_integer("setting", row, 0, len(settings) - 1)]
