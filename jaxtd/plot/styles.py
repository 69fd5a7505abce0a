"""A look for each line. Colour stands for the learner wherever there are several."""

import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import is_color_like, to_hex, to_rgb

from jaxtd.analysis.settings import Where, groups, is_numeric, settings_table, values_of, varying
from jaxtd.checks import InputError, check_choice
from jaxtd.plot.choices import evenly
from jaxtd.plot.legends import COLOURS, DASHES, MAX_ENTRIES, Entry, Style, key_entry
from jaxtd.plot.names import ACTION_LEARNERS, STATE_LEARNERS, caption, powers_in, symbols

Colours = Mapping[str, Any] | Callable[[Where], Any] | None

PALETTE = (
    *COLOURS,
    *("#5B3BB5", "#A50F35", "#999933", "#8C510A", "#777777"),
    *("#B030B0", "#00B5B8", "#117733", "#EE6677", "#1B3A6B", "#7FB800"),
)
MARKERS = ("o", "s", "D", "P")
FEW_LINES = 6
LONGEST_HORIZON = 512
_BUILT_IN = {
    name: colour
    for learners in (STATE_LEARNERS, ACTION_LEARNERS)
    for names, colour in zip(learners.items(), PALETTE, strict=False)
    for name in names
}


def learner_colour(learner: str, beside: Sequence[str] = ()) -> str:
    """A learner's colour in every figure.

    A built-in name or printed name has a fixed one. Any other label gets one from its letters, or the next
    that is free among the learners `beside` it in its study.
    """
    labels = list(dict.fromkeys([*beside, learner]))
    chosen = {label: _BUILT_IN[label] for label in labels if label in _BUILT_IN}
    for label in sorted(set(labels) - set(chosen)):
        start = zlib.crc32(label.encode()) % len(COLOURS)
        wishes = (*COLOURS[start:], *COLOURS[:start], *PALETTE[len(COLOURS) :])
        chosen[label] = min(wishes, key=list(chosen.values()).count)
    return to_hex(chosen[learner])


def horizon_colour(values: Where) -> str | None:
    """For `colours`: a line's colour by how far it looks ahead, so that n and λ = 1 − 1/n share one.

    >>> horizon_colour({"n": 4}) == horizon_colour({"lam": 0.75}) != horizon_colour({"n": 8})
    True
    """
    if "n" not in values and "lam" not in values:
        return None
    horizon = values["n"] if "n" in values else 1 / max(1 - values["lam"], 1 / LONGEST_HORIZON)
    share = min(1, round(np.log(horizon) / np.log(LONGEST_HORIZON), 6))
    return to_hex(colormaps["plasma"](0.88 * share**0.7))


class Pens:
    """Styles for the lines of one study. Make it before selecting, so that a selection changes no look."""

    def __init__(self, studies: list[xr.Dataset], colours: Colours = None) -> None:
        self.powers = powers_in(settings_table(studies[0]))
        # The attribute names all of a study's learners, even in a selection from it.
        named = [[*json.loads(each.attrs.get("learners", "[]")), *each["learner"].values] for each in studies]
        self._learners = list(dict.fromkeys(str(name) for names in named for name in names))
        self._colours = colours or {}
        if not callable(self._colours):
            if not isinstance(self._colours, Mapping):
                raise InputError("colours must be a dictionary by learner, or a function of a line's values")
            for learner in self._colours:
                check_choice("learner in colours", learner, self._learners)

    def style(
        self, lines: pd.DataFrame, panels: Sequence[str] = (), **overrides: Any
    ) -> tuple[list[Style], list[Entry]]:
        """A style for each row of `lines`, alike across the columns `panels`, and the legend's entries."""
        keys = _telling_apart(lines, panels)
        alike = groups(lines, keys)
        rest = [name for name in varying(lines) if name not in (*keys, *panels)]
        differing = [name for name in rest if len(groups(lines, [*keys, name])) > len(alike)]
        named = [name for name in lines.columns if name in keys or (name in rest and name not in differing)]
        distinct = lines.iloc[[rows[0] for rows in alike]]
        if len(distinct) == 1 and not panels:
            named = list(lines.columns)
        styles, entries = self._style_distinct(distinct, keys, named)
        for handle, _ in entries:
            if handle.get_marker() != "None":  # type: ignore[attr-defined]
                handle.update(overrides)
        if differing:
            entries.append(key_entry(f"panels differ in {symbols(differing)}"))
        of_row = {row: style | overrides for rows, style in zip(alike, styles, strict=True) for row in rows}
        return [of_row[row] for row in range(len(lines))], entries

    def _style_distinct(
        self, lines: pd.DataFrame, keys: list[str], named: list[str]
    ) -> tuple[list[Style], list[Entry]]:
        hue = _choose_hue(lines, keys)
        inks, others = self._inks(lines, hue), [name for name in keys if name != hue]
        families, twins = groups(lines, others), groups(pd.DataFrame({"ink": inks}), ["ink"])
        # A legend can name colours and strokes apart only if each colour means one value.
        pairs = len(groups(lines.assign(**{" ink": inks}), [hue, " ink"])) if hue else 0
        factored = hue is not None and pairs == len(twins) == len(groups(lines, [hue]))
        stroked = factored and len(lines) > FEW_LINES and 1 < len(families) <= len(DASHES)
        styles = [{"color": ink, **_stroke(0)} for ink in inks]
        crowded = max(map(len, twins)) > len(DASHES)
        for rows in twins if not stroked else ():
            for number, row in enumerate(rows):
                styles[row] |= (
                    {"color": _paler(inks[row], number / len(rows))} if crowded else _stroke(number)
                )
        for number, rows in enumerate(families if stroked else ()):
            for row in rows:
                styles[row] |= _stroke(number)

        def entry(columns: list[str], row: int, style: Style) -> Entry:
            lacking = f"no {symbols(columns)}" if columns else ""
            return key_entry(caption(values_of(lines[columns], row), self.powers) or lacking, **style)

        if hue is None or not (stroked or (factored and len(lines) > MAX_ENTRIES)):
            most = MAX_ENTRIES * (2 if "learner" in keys else 1)
            entries = [entry(named, row, styles[row]) for row in evenly(len(lines), most) if named]
            return styles, entries + _sampled(len(lines), most)
        firsts = [rows[0] for rows in twins]
        if is_numeric(lines[hue]):
            firsts.sort(key=lambda row: lines[hue].iloc[row])
        most = MAX_ENTRIES * (2 if hue == "learner" else 1)
        shown = [firsts[place] for place in evenly(len(firsts), most)]
        entries = [entry([hue], row, {"color": inks[row], **_stroke(0)}) for row in shown]
        if stroked:
            entries += [entry(others, rows[0], _stroke(number)) for number, rows in enumerate(families)]
        elif others:
            entries.append(key_entry(f"a {'paler ' * crowded}line for each further {symbols(others)}"))
        return styles, entries + _sampled(len(firsts), most)

    def _inks(self, lines: pd.DataFrame, hue: str | None) -> list[str]:
        if hue == "learner":
            of_learner = {name: learner_colour(name, self._learners) for name in lines[hue].unique()}
            inks = [of_learner[name] for name in lines[hue]]
        elif hue and is_numeric(lines[hue]):
            ranks, values = pd.factorize(lines[hue], sort=True, use_na_sentinel=False)
            inks = list(colormaps["viridis"](np.linspace(0, 0.82, len(values))[ranks]))
        else:
            numbers = pd.factorize(lines[hue])[0] if hue else range(len(lines))
            inks = [PALETTE[number % len(PALETTE)] for number in numbers]
        for row in range(len(lines)):
            values = values_of(lines, row)
            own = self._colours(values) if callable(self._colours) else self._colours.get(values["learner"])
            if own is not None and not is_color_like(own):
                raise InputError(f"colours gave {own!r}; use a matplotlib colour, such as 'black' or 'C0'")
            inks[row] = to_hex(inks[row] if own is None else own)
        return inks


def _telling_apart(lines: pd.DataFrame, panels: Sequence[str]) -> list[str]:
    """The fewest columns that tell a panel's lines apart. A step size that only follows them is not one."""
    keys = [name for name in varying(lines) if name not in panels]
    count = len(groups(lines, [*panels, *keys]))
    for name in sorted(keys, key=lambda name: name == "alpha")[::-1]:
        fewer = [key for key in keys if key != name]
        if name != "learner" and len(groups(lines, [*panels, *fewer])) == count:
            keys = fewer
    return keys or [name for name in varying(lines) if name == "learner"]


def _choose_hue(lines: pd.DataFrame, keys: list[str]) -> str | None:
    """What colour stands for; None if each line has its own."""
    if "learner" in keys or not keys:
        return "learner"
    # Dashes can tell apart only a few lines of one colour.
    fitting = [name for name in keys if len(groups(lines, [k for k in keys if k != name])) <= len(DASHES)]
    for name in fitting:
        if is_numeric(lines[name]) and lines[name].notna().all() and lines[name].nunique() > 2:
            return name
    return (fitting or keys)[0] if len(lines) > len(COLOURS) else None


def _stroke(number: int) -> Style:
    return {"linestyle": DASHES[number], "marker": MARKERS[number]}


def _paler(colour: str, share: float) -> str:
    red, green, blue = (part + 0.75 * share * (1 - part) for part in to_rgb(colour))
    return to_hex((red, green, blue))


def _sampled(count: int, most: int) -> list[Entry]:
    return [key_entry(f"({most} of {count:,} named)")] if count > most else []
