"""Write docs/api.md from the docstrings. Run it after changing a public name, signature or docstring."""

import importlib
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxtd.learners import LEARNERS
from jaxtd.parts import Part
from jaxtd.values import REPRESENTATIONS

PAGE = Path(__file__).with_name("api.md")
# Each module's page in the manual. A name that several modules export is described under the last.
GUIDES = {
    "jaxtd": "../README.md",
    "jaxtd.study": "studies.md",
    "jaxtd.envs": "environments.md",
    "jaxtd.learners": "learners.md",
    "jaxtd.schedules": "learners.md#schedules",
    "jaxtd.values": "representations.md",
    "jaxtd.metrics": "metrics.md",
    "jaxtd.exact": "exact.md",
    "jaxtd.analysis": "statistics.md",
    "jaxtd.plot": "plots.md",
    "jaxtd.kernels": "kernels.md",
    "jaxtd.logged": "logged-data.md",
    "jaxtd.parts": "your-learner.md#fields",
}
# Public only because jaxtd's own modules share them. Users neither call nor override these.
INTERNAL = """
    are_same Default overrides Backup.correction_for Backup.is_next_value Controller.current_policy
    Controller.has_probabilities Controller.require_probabilities Credit.correction_kind Credit.summed
    Credit.waits_for_episode_end Estimate.steps_sparsely Estimate.with_reward_scale Expected.current_target
    Expected.next_policy FiniteMDP.at_gamma FiniteMDP.draw_outcome FiniteMDP.reward_at_gamma
    Learner.hooked_parts Learner.init_with_room Learner.is_sparse Learner.pacing_fields Learner.settled
    Learner.waits_for_episode_end Metric.concludes Metric.ignores_padding Metric.sums_steps Part.unchecked
    Policy.at Representation.step_gain MLP.step_gain Rng.of_bits RolloutError.report_missing Space.width
    Store.change Store.get_span TDLearner.hand_down TDLearner.in_scaled_units Transitions.of
    UpdateRule.follows_schedules UpdateRule.reads_gradient UpdateRule.steps_sparsely
    UpdateRule.takes_plain_steps
"""
# Users get these from a function, so their constructors' parameters are left out.
NOT_CONSTRUCTED = {"Agent", "Buffer", "Estimate", "FiniteMDP", "Gridworld", "Optimizer", "Result", "Tuned"}
# Their guides have a row for each of these classes, so this page gives only the signatures.
TABULATED = [*LEARNERS.values(), *REPRESENTATIONS.values()]
LONGEST_DEFAULT = 40
HEADER = """\
# API reference

`python docs/make_api.py` writes this page from the docstrings' summaries, and `help(name)` shows the rest.
A class lists only what it adds to the classes that it extends, and `...` stands for their parameters.
Environments, learners and their parts are all `Part`s, and take their parameters by keyword.
"""


class Spelled(NamedTuple):
    """A default value, as it is to appear in a signature."""

    text: str

    def __repr__(self) -> str:
        return self.text


def public(module_name: str) -> dict[str, Any]:
    """What a module names in `__all__`, or else defines without an underscore; submodules apart."""
    module = importlib.import_module(module_name)
    defined = [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module_name
    ]
    values = {name: getattr(module, name) for name in getattr(module, "__all__", defined)}
    names = sorted(values.keys() - INTERNAL.split(), key=lambda name: (name.lower(), name))
    return {name: values[name] for name in names if not inspect.ismodule(values[name])}


def members(cls: type) -> dict[str, Any]:
    """The methods and properties that a class adds to its bases."""
    return {
        name: getattr(value, "__func__", value)
        for name, value in vars(cls).items()
        if (inspect.isroutine(value) or isinstance(value, property))
        and not (name.startswith("_") or any(hasattr(base, name) for base in cls.__bases__))
        and f"{cls.__name__}.{name}" not in INTERNAL.split()
    }


def description(value: Any) -> str:
    """The summary in an object's own docstring, and then any arguments or attributes."""
    text = inspect.cleandoc(value.__doc__ or "").partition(">>>")[0]
    if inspect.isclass(value) and re.fullmatch(rf"{value.__name__}\(.*\)", text):  # A dataclass made it up.
        return ""
    text = re.sub(r"(`[^`]*`)|\*", lambda match: match[1] or r"\*", text)
    prose, _, listed = text.replace("\nAttributes:", "\nArgs:").partition("\nArgs:")
    items = [re.sub(r"^\w+", r"`\g<0>`", item) for item in re.split(r"\n {4}(?=\w)", listed)[1:]]
    return "\n  - ".join(" ".join(part.split()) for part in [prose.partition("\n\n")[0], *items])


def signature(value: Any, bases: Sequence[type] = ()) -> str:
    """Parameters and defaults, except those that `bases` have too.

    Annotations are left out: they are long, and print differently by version.
    """
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return ""
    inherited = [parameter for base in bases for parameter in _parameters(base)]
    own = [parameter for parameter in _parameters(value) if parameter not in inherited]
    text = str(inspect.Signature(own))[1:-1].removeprefix("*, ")
    return f"({', '.join(filter(None, ['...' if inherited else '', text]))})"


def page() -> str:
    """The whole reference."""
    home = {id(value): module for module in GUIDES for value in public(module).values()}
    contents = " · ".join(f"[{module}](#{module.replace('.', '')})" for module in GUIDES)
    lines = [HEADER, contents]
    for module, guide in GUIDES.items():
        summary = description(importlib.import_module(module))
        lines += ["", f"## {module}", "", f"{summary} See [the guide]({guide}).", ""]
        names = public(module)
        for name, value in names.items():
            lines += _entry(name, value, home) if home[id(value)] == module else []
        for other in GUIDES:
            shared = ", ".join(f"`{name}`" for name, value in names.items() if home[id(value)] == other)
            lines += [f"- From `{other}`: {shared}."] if shared and other != module else []
    return "\n".join(lines) + "\n"


def _entry(name: str, value: Any, home: dict[int, str]) -> Iterator[str]:
    if isinstance(value, Mapping):
        if not all(kind in TABULATED for kind in value.values()):
            yield f"- **`{name}`**: By name: {', '.join(f'`{key}`' for key in value)}."
            return
        yield f"- **`{name}`**: By name, these classes, which the guide describes."
        for key, cls in value.items():
            yield f"  - `{key}`: `{cls.__name__}{signature(cls, _bases(cls, home))}`{_extends(cls, home)}"
            yield from (f"  {line}" for line in _member_entries(cls))
    elif not any(value is cls for cls in TABULATED):
        parameters = "" if name in NOT_CONSTRUCTED else signature(value, _bases(value, home))
        yield f"- **`{name}{parameters}`**{_extends(value, home)}: {description(value)}"
        yield from _member_entries(value) if inspect.isclass(value) else ()


def _member_entries(cls: type) -> Iterator[str]:
    for name, function in members(cls).items():
        text = description(function).replace("\n", "\n  ")
        yield f"  - `{name}{signature(function)}`: {text}"


def _bases(value: Any, home: dict[int, str]) -> list[type]:
    """The nearest classes that `value` extends and that have an entry of their own, apart from `Part`."""
    ancestors = getattr(value, "__mro__", ())[1:]
    listed = [base for base in ancestors if id(base) in home and base not in (Part, *TABULATED)]
    return [base for base in listed if sum(base in other.__mro__ for other in listed) == 1]


def _extends(value: Any, home: dict[int, str]) -> str:
    bases = " and ".join(f"`{base.__name__}`" for base in _bases(value, home))
    return bases and f", extends {bases}"


def _parameters(value: Any) -> list[inspect.Parameter]:
    return [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else _spell(p.default))
        for p in inspect.signature(value).parameters.values()
        if p.name not in ("self", "cls")
    ]


def _spell(default: Any) -> Spelled:
    text = repr(default)
    return Spelled("..." if len(text) > LONGEST_DEFAULT or " at 0x" in text else text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
