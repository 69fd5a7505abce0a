"""How a log marks resets and where its rewards stand, and which such layout its rows prove."""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from jaxtd.checks import InputError
from jaxtd.logged.cells import Columns, require
from jaxtd.logged.episodes import gaps, is_final, steps_taken

LAYOUTS = {
    "plain": "every row is a real transition",
    "same_step": "an episode's last next_state shows the reset",
    "next_step": "the row after an episode's end is the reset",
    "arrival": "a row's reward and flags are for arriving in its state",
}
_MARGIN = np.log(10)  # of surprise, by which one layout rules out another
_MOSTLY, _FEW_ENDS = 0.75, 3


def transitions(rows: pd.DataFrame, columns: Columns, layout: str) -> pd.DataFrame:
    """The rows that are real transitions under `layout`. A next state that is not known is NaN."""
    first, idle = np.roll(rows["last"], 1), _is_idle(rows)
    if layout == "arrival":
        if "next_state" in columns:
            raise InputError("the layout arrival has no next_state; hide that with --column next_state=")
        require(columns["reward"], idle | ~first | (rows["env"].diff() != 0), "0, as it begins an episode")
        acts = rows[["action", "ratios"]].notna().any(axis=1)
        if acts[first].any() and acts[rows["last"]].all():
            raise InputError("an episode has one action fewer than states; leave empty its first or its last")
        earlier = rows[["state", "action", "ratios"] if acts[first].any() else ["state"]].shift()
        return rows.assign(next_state=rows["state"], **earlier)[~first].copy()
    # Minari closes an episode with a row that has only a state, which is never a transition.
    follows_step = np.roll(~rows["bare"], 1) & (rows["episode"].diff() == 0)
    is_reset = rows["bare"] & follows_step & (rows["last"] | first)
    ends, leads_on = _ends(rows, columns)
    if layout == "next_step":
        is_reset |= np.roll(ends & leads_on, 1) & idle
        if is_reset.sum() < _MOSTLY * ends.sum():  # Where logs were joined, an end may have no reset.
            require(columns["state"], is_reset | ~np.roll(ends, 1), "a reset, from the last state and unpaid")
    closed, reached = np.roll(is_reset, -1), rows["next_state"]
    if "next_state" not in columns:
        reached = rows["state"].shift(-1).where(closed | ~rows["last"])
    elif layout == "same_step":
        reached = reached.mask(ends | rows["terminated"] | rows["truncated"])
        rows = rows.assign(truncated=rows["truncated"] | (ends & ("terminated" in columns)))
    return rows.assign(next_state=reached, last=rows["last"] | closed)[~is_reset].copy()


def infer_layout(rows: pd.DataFrame, columns: Columns) -> str:
    """Of the layouts that every end bears out, the one that makes the log far the likeliest."""
    first, idle = np.roll(rows["last"], 1), _is_idle(rows)
    if "next_state" not in columns and (rows["reward"].isna() & ~rows["last"]).any():
        return "arrival" if rows["reward"][first].isna().all() else "plain"
    ends, leads_on = _ends(rows, columns)
    is_idle_next = (leads_on & np.roll(idle & ~ends, -1))[ends].all() and not rows["bare"].any()
    if "next_state" in columns:
        layouts = ["same_step" if _shows_resets(rows, ends, leads_on) else "plain"]
        layouts += ["next_step"] if is_idle_next and rows["next_state"][ends].notna().any() else []
    else:
        layouts = ["plain", "next_step"] if is_idle_next and ends.sum() >= _FEW_ENDS else ["plain"]
        if is_idle_next and first.sum() > 1 and idle[first].mean() >= _MOSTLY:
            layouts.append("arrival")
    likely = _likeliest(layouts, rows, columns) if len(layouts) > 1 else layouts
    if likely == ["same_step"] and {"terminated", "done"}.isdisjoint(columns) and not rows["truncated"].any():
        likely = ["plain", "same_step"]  # One stream that was cut into pieces looks the same.
    if len(likely) > 1:
        raise InputError(f"its rows do not show how they are meant; add {options(*likely)}")
    return likely[0]


def _likeliest(layouts: list[str], rows: pd.DataFrame, columns: Columns) -> list[str]:
    """Those that no other rules out. The first needs the least evidence."""
    logs = {name: transitions(rows, columns, name) for name in layouts}
    if "terminated" not in columns:  # The longest episodes may have been cut, which no state explains.
        for log in logs.values():
            is_short = (steps := steps_taken(log)) < steps.max()
            log["terminated"] = log["last"] & is_short & ~log["truncated"] & ~is_final(log)
    surprise = pd.Series({name: _surprise(log, rows) for name, log in logs.items()})
    surprise.iloc[1:] += _MARGIN  # It takes evidence to leave rows out.
    if "arrival" in layouts:
        # Dreamer's names mark the last state's own row, and nothing is paid for leaving that.
        if {"is_first", "is_terminal"} <= {c.name for c in columns.values()} and rows["reward"][
            rows["last"]
        ].any():
            return ["arrival"]
        closes = rows["terminated"] if rows["terminated"].any() else rows["last"] & ~rows["truncated"]
        if closes.any() and not rows["state"][closes].isin(rows["state"][~closes]).any():
            # Such states are either terminal or sure to end, and no count tells which.
            surprise[["plain", "arrival"]] = surprise[["plain", "arrival"]].min()
        else:
            surprise["arrival"] += _MARGIN
    return list(surprise.index[surprise < surprise.min() + _MARGIN])


def options(*layouts: str) -> str:
    """The options for some layouts, with their meanings."""
    return " or ".join(f"--layout {name} ({LAYOUTS[name]})" for name in layouts)


def _ends(rows: pd.DataFrame, columns: Columns) -> tuple[pd.Series, pd.Series]:
    """The rows after which their environment was reset and went on, and those that may lead to the next."""
    ends = rows["terminated"] | rows["truncated"]
    if "done" not in columns and not {"terminated", "truncated"} <= columns.keys():
        ends |= rows["last"] & ~np.roll(ends, 1)  # The other kind of end shows only as a new episode.
    return ends & ~is_final(rows), rows["next_state"].isna() | (rows["next_state"] == rows["state"].shift(-1))


def _is_idle(rows: pd.DataFrame) -> pd.Series:
    """Whether a row could be a reset, which neither pays nor ends."""
    return (rows["reward"].fillna(0) == 0) & ~rows["terminated"] & ~rows["truncated"]


def _shows_resets(rows: pd.DataFrame, ends: pd.Series, leads_on: pd.Series) -> bool:
    """Whether every end leads to the next row. Signs of that in rows out of order are refused."""
    shown, reached = ends & rows["next_state"].notna(), rows["next_state"]
    cuts = shown & ~rows["terminated"]
    telling = cuts if cuts.sum() >= _FEW_ENDS else shown
    if telling.sum() < _FEW_ENDS:  # So few may match by chance, unless they show the log's first state.
        is_flagged = (rows["terminated"] | rows["truncated"]).any()
        return is_flagged and telling.any() and (leads_on & (reached == rows["state"].iloc[0]))[telling].all()
    if leads_on[telling].all():
        return True
    # In any order, episodes begin in the states that are left more often than they are entered.
    begun = rows["state"].value_counts().sub(reached[~rows["last"]].value_counts(), fill_value=0)
    if not cuts.any():  # Then only a row spent on the reset would change the values.
        begun = begun.clip(upper=_is_idle(rows).groupby(rows["state"]).sum())
    matched = np.minimum(*reached[telling].value_counts().align(begun, fill_value=0)).clip(lower=0).sum()
    is_mixed = gaps(rows).any() or (rows["position"].diff() < 0)[rows["env"].diff() == 0].any()
    if matched >= _MOSTLY * telling.sum() and (is_mixed or leads_on[telling].mean() >= _MOSTLY):
        raise InputError(
            "episodes seem to begin where others end, as in a vector environment, but the rows' order does "
            f"not show how; name their environments with --column env=NAME, or add {options(*[*LAYOUTS][:3])}"
        )
    return False


def _surprise(log: pd.DataFrame, rows: pd.DataFrame) -> float:
    """−log of the chance of the starts, the moves, and which rows pay or end, in an unknown Markov model."""

    def of(draws: pd.Series, contexts: pd.Series, choices: float) -> float:
        """Each context's distribution has a Dirichlet prior of weight 1."""
        totals, counts = contexts.value_counts(), (contexts * choices + draws).value_counts()
        return gammaln(totals + 1).sum() - (gammaln(counts + 1 / choices) - gammaln(1 / choices)).sum()

    labels = rows[["state", "next_state"]].max(axis=None) + 1
    starts, moves = log["state"][np.roll(log["last"], 1)], log.dropna(subset="next_state")
    return (
        of(starts, 0 * starts, labels)
        + of(moves["next_state"], 2 * moves["state"] + moves["terminated"], labels)
        + of(2 * log["terminated"] + (log["reward"] != 0), log["state"], 4)
        - np.log(4) * log["state"].nunique()  # What a state does at its first visit is no evidence.
    )
