"""A look for each line. Colour stands for the learner, unless a learner has more than two lines."""

import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.colors import LinearSegmentedColormap, is_color_like, to_hex, to_rgba_array

from jaxtd.analysis.settings import Where, groups, is_numeric, settings_table, short_names, values_of, varying
from jaxtd.checks import InputError, check_choice
from jaxtd.plot.choices import evenly
from jaxtd.plot.legends import COLOURS, DASHES, Entry, Style, key_entry
from jaxtd.plot.names import ACTION_LEARNERS, STATE_LEARNERS, caption, powers_in, symbols

Colours = Mapping[str, Any] | Callable[[Where], Any] | None

PALETTE = (
    *COLOURS,
    *("#5B3BB5", "#A50F35", "#999933", "#8C510A", "#777777"),
    *("#B030B0", "#00B5B8", "#117733", "#EE6677", "#1B3A6B", "#7FB800"),
    *("#C9A227", "#9C7BE0", "#4D6B73", "#FF7FD4"),
)
# Ten colours that are easily told apart, in order of hue, each with the fewest lines that need it.
SPECTRUM = {
    "#7B3294": 5,
    "#1965B0": 1,
    "#56B4E9": 6,
    "#009E73": 3,
    "#9DBF21": 8,
    "#F0A500": 4,
    "#D7301F": 2,
    "#F781BF": 9,
    "#8C510A": 7,
    "#222222": 10,
}
MAX_COLOURS = len(SPECTRUM)
BLEND = LinearSegmentedColormap.from_list("blend", list(SPECTRUM), N=901)
MARKERS = ("o", "s", "D", "P")
MAX_ENTRIES = 12
ALIKE = 0.28  # Colours nearer than this in RGB, such as orange and vermilion, are easily confused.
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


def spectrum(count: int) -> list[str]:
    """So many colours in order of hue, as unlike as they can be."""
    if count <= MAX_COLOURS:
        return [to_hex(colour) for colour, needed_by in SPECTRUM.items() if needed_by <= count]
    return [to_hex(colour) for colour in BLEND(np.linspace(0, 2 / 3, count))]


def horizon_colour(values: Where) -> str | None:
    """For `colours`: a line's colour by how far it looks ahead, so that n and λ = 1 − 1/n share one.

    >>> horizon_colour({"n": 4}) == horizon_colour({"lam": 0.75}) != horizon_colour({"n": 8})
    True
    """
    if "n" not in values and "lam" not in values:
        return None
    horizon = values["n"] if "n" in values else 1 / max(1 - values["lam"], 1 / LONGEST_HORIZON)
    share = min(1, round(np.log(horizon) / np.log(LONGEST_HORIZON), 6))
    return to_hex(BLEND(float(share)))


class Pens:
    """Styles for the lines of one study. Make it before selecting, so that a selection changes no look."""

    def __init__(self, studies: list[xr.Dataset], colours: Colours = None) -> None:
        self._settings = settings_table(studies[0])
        self.powers = powers_in(self._settings)
        # The attribute names all of a study's learners, even in a selection from it.
        named = [[*json.loads(each.attrs.get("learners", "[]")), *each["learner"].values] for each in studies]
        self._learners = list(dict.fromkeys(str(name) for names in named for name in names))
        self._colours = colours or {}
        if not callable(self._colours):
            if not isinstance(self._colours, Mapping):
                raise InputError("colours must be a dictionary by learner, or a function of a line's values")
            for learner in self._colours:
                check_choice("learner in colours", learner, self._learners)

    def shortened(self, table: pd.DataFrame) -> pd.DataFrame:
        """Some of the study's settings, with the short names that its tables give to digests and maps."""
        texts = [name for name in self._settings.columns[1:] if not is_numeric(self._settings[name])]
        return table.assign(**{name: table[name].map(short_names(self._settings[name])) for name in texts})

    def style(
        self, lines: pd.DataFrame, panels: Sequence[str] = (), tuned: Sequence[str] = (), **overrides: Any
    ) -> tuple[list[Style], list[Entry]]:
        """A style for each row of `lines`, alike across the columns `panels`, and the legend's entries.

        The entries name what the lines differ in, and the columns `tuned` even if all lines agree there.
        """
        keys = _telling_apart(lines, panels)
        alike, unnamed = groups(lines, keys), [*panels, *differing_by_panel(lines, panels)]
        named = [
            name
            for name in lines
            if name in keys or (name in (*varying(lines), *tuned) and name not in unnamed)
        ]
        if len(lines) == 1:
            named = [name for name in lines if name not in panels]
        distinct = lines.iloc[[rows[0] for rows in alike]]
        by_line = len(distinct) <= MAX_COLOURS or keys == ["learner"]
        styles, entries = (
            self._each_its_own(distinct, keys, named) if by_line else self._by_value(distinct, keys)
        )
        for handle, _ in entries:
            if handle.get_marker() != "None":  # type: ignore[attr-defined]
                handle.update(overrides)
        of_row = {row: style | overrides for rows, style in zip(alike, styles, strict=True) for row in rows}
        return [of_row[row] for row in range(len(lines))], entries

    def _each_its_own(
        self, lines: pd.DataFrame, keys: list[str], named: list[Any]
    ) -> tuple[list[Style], list[Entry]]:
        """An entry for each line. One or two lines take their learner's colour, and more get one each."""
        dashes = np.zeros(len(lines), int)
        if not keys or ("learner" in keys and lines["learner"].value_counts().max() <= 2):
            inks = [learner_colour(name, self._learners) for name in lines["learner"]]
        else:
            family = min(keys, key=lambda name: (name != "learner", lines[name].nunique()))
            if len(keys) > 1:
                dashes = _ranks(lines[family])
            order = np.lexsort([*(_ranks(lines[name]) for name in keys), dashes])
            inks = np.take(spectrum(len(lines)), np.argsort(order)).tolist()
        inks = self._as_chosen(lines, inks)
        colours = to_rgba_array(inks)
        for row in range(len(lines)):  # Lines of like colours need unlike dashes.
            taken = dashes[:row][np.linalg.norm(colours[:row] - colours[row], axis=1) < ALIKE]
            if dashes[row] in taken:
                dashes[row] = taken.max() + 1
        styles = self._styles(lines[named], inks, dashes)
        shown = [styles[row] for row in evenly(len(lines), 2 * MAX_ENTRIES) if named]
        return styles, [key_entry(style["label"], **style) for style in shown] + _sampled(
            len(lines), 2 * MAX_ENTRIES
        )

    def _by_value(self, lines: pd.DataFrame, keys: list[str]) -> tuple[list[Style], list[Entry]]:
        """Of many lines, colour stands for one parameter and dashes for the rest."""
        hue = min(keys, key=lambda name: len(groups(lines, [key for key in keys if key != name])))
        others, ranks = [name for name in keys if name != hue], _ranks(lines[hue])
        inks = self._as_chosen(lines, np.take(spectrum(ranks.max() + 1), ranks).tolist())
        firsts, families = np.unique(ranks, return_index=True)[1], groups(lines, others)
        dashes = np.zeros(len(lines), int)
        entries = [
            key_entry(self._caption(lines[[hue]], row), color=inks[row], **_stroke(0))
            for row in firsts[evenly(len(firsts), MAX_ENTRIES)]
        ]
        if len(families) > len(DASHES):
            entries.append(key_entry(f"a line for each further {symbols(others)}"))
        elif others:
            for number, rows in enumerate(families):
                dashes[rows] = number
                entries.append(key_entry(self._caption(lines[others], rows[0]), **_stroke(number)))
        styles = self._styles(lines[keys], inks, dashes)
        return styles, entries + _sampled(len(firsts), MAX_ENTRIES)

    def _styles(self, named: pd.DataFrame, inks: list[str], dashes: np.ndarray) -> list[Style]:
        return [
            {"color": inks[row], "label": self._caption(named, row), **_stroke(dashes[row])}
            for row in range(len(named))
        ]

    def _caption(self, table: pd.DataFrame, row: int) -> str:
        lacks = "constant" if all(str(name).endswith("_") for name in table.columns) else "no"  # a schedule
        return caption(values_of(table, row), self.powers) or f"{lacks} {symbols(table.columns)}"

    def _as_chosen(self, lines: pd.DataFrame, inks: list[str]) -> list[str]:
        """`inks`, but for the lines that the caller gave a colour."""
        chosen = []
        for row, ink in enumerate(inks):
            values = values_of(lines, row)
            own = self._colours(values) if callable(self._colours) else self._colours.get(values["learner"])
            if own is not None and not is_color_like(own):
                raise InputError(f"colours gave {own!r}; use a matplotlib colour, such as 'black' or 'C0'")
            chosen.append(to_hex(ink if own is None else own))
        return chosen


def differing_by_panel(lines: pd.DataFrame, panels: Sequence[str]) -> list[str]:
    """The columns in which a line differs from its like in another panel, such as each task's best α."""
    keys = _telling_apart(lines, panels)
    rest = [name for name in varying(lines) if name not in (*keys, *panels)]
    return [name for name in rest if len(groups(lines, [*keys, name])) > len(groups(lines, keys))]


def _telling_apart(lines: pd.DataFrame, panels: Sequence[str]) -> list[str]:
    """The fewest columns that tell a panel's lines apart. A step size that only follows them is not one."""
    keys = [name for name in varying(lines) if name not in panels]
    count = len(groups(lines, [*panels, *keys]))
    for name in sorted(keys, key=lambda name: name == "alpha")[::-1]:
        fewer = [key for key in keys if key != name]
        if name != "learner" and len(groups(lines, [*panels, *fewer])) == count:
            keys = fewer
    return keys or [name for name in varying(lines) if name == "learner"]


def _ranks(column: pd.Series) -> np.ndarray:
    """Numbers in rising order, and names in the order of their first line."""
    return pd.factorize(column, sort=is_numeric(column), use_na_sentinel=False)[0]


def _stroke(number: int) -> Style:
    return {"linestyle": DASHES[number % len(DASHES)], "marker": MARKERS[number % len(MARKERS)]}


def _sampled(count: int, most: int) -> list[Entry]:
    return [key_entry(f"({most} of {count:,} named)")] if count > most else []
