"""Which of a log's columns holds what, by the names that the field's tools give them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jaxtd.checks import InputError, check_choice

#: For each role, the name or names of its columns; an empty list says that the log has none.
Named = Mapping[str, Any]

_SUCCESSORS = ("next{}", "new{}", "{}next", "{}new", "{}prime", "{}p", "{}t1", "{}tp1")
_STATES = "state states s obs observation observations"
#: The usual names of each role's column, as `_key` spells them.
ROLES = {
    "env": "env envs envid envidx envindex envnum environment environmentid worker workerid",
    "episode": "episode episodes ep episodeid episodeindex episodenumber epsid epid "
    "trajectory trajectoryid trajid",
    "state": f"{_STATES} st statet obst currentstate fromstate",
    "action": "action actions a at act acts",
    "reward": "reward rewards r rt rt1 rew rews",
    "next_state": " ".join(form.format(name) for form in _SUCCESSORS for name in _STATES.split())
    + " ns s2 obs2 tostate",
    "next_action": " ".join(form.format(name) for form in _SUCCESSORS for name in ("action", "actions", "a")),
    "terminated": "terminated terminateds termination terminations isterminated "
    "terminal terminals isterminal",
    "truncated": "truncated truncateds truncation truncations trunc istruncated timeout timeouts "
    "timedout islast timelimittruncated infotimelimittruncated infostimelimittruncated",
    "done": "done dones d isdone",
    "info": "info infos",
    "episode_start": "episodestart episodestarts isfirst",
    "step": "step timestep stepid stepindex",
}
_ROLE_OF = {name: role for role, names in ROLES.items() for name in names.split()}
_SEVERAL_COLUMNS = ("env", "episode", "state", "action", "next_state", "next_action")


def find_columns(headers: Sequence[Any], named: Named, wanted: Iterable[str]) -> dict[str, list[int]]:
    """The positions of each role's columns: those that are `named`, and those `wanted` under a usual name."""
    found = {role: [position(headers, name) for name in _listed(names)] for role, names in named.items()}
    free = {i: _key(name) for i, name in enumerate(headers) if not any(i in own for own in found.values())}
    for role in (role for role in wanted if role not in named):
        matches = [i for i, key in free.items() if key == _key(role)]
        matches = matches or [i for i, key in free.items() if _ROLE_OF.get(key) == role]
        if len(matches) > 1:
            names = _joined(headers[i] for i in matches)
            raise InputError(f"more than one column could be the {role} ({names}); add --column {role}=NAME")
        found[role] = matches
    if "state" in named and "next_state" not in named:
        by_key = {key: i for i, key in free.items()}
        for form in _SUCCESSORS:
            keys = [form.format(_key(headers[i])) for i in found["state"]]
            if all(key in by_key for key in keys):
                found["next_state"] = [by_key[key] for key in keys]
                break
    return {role: positions for role, positions in found.items() if positions}


def check_named(named: Named) -> None:
    """Refuse a role that does not exist, or several columns for one that is a single number."""
    if not isinstance(named, Mapping):
        raise InputError("columns must map each role to its column's name, as in {'state': 'room'}")
    for role, names in named.items():
        check_choice("role of a column", role, ROLES)
        if len(_listed(names)) > 1 and role not in _SEVERAL_COLUMNS:
            raise InputError(f"{role} must be one column, not {_joined(names)}")


def position(headers: Sequence[Any], name: Any) -> int:
    """Where the column `name` is. Case, spaces and punctuation count only if they must."""
    matches = [i for i, header in enumerate(headers) if header == name]
    matches = matches or [i for i, header in enumerate(headers) if _key(header) == _key(name)]
    if len(matches) != 1:
        count = "more than one" if matches else "no"
        raise InputError(f"{count} column is named {name} (found {_joined(headers)})")
    return matches[0]


def unknown_columns(headers: Sequence[Any], found: Mapping[str, list[int]]) -> list[int]:
    """The positions of the columns whose names are not those of any role."""
    taken = {i for positions in found.values() for i in positions}
    keys = enumerate(map(_key, headers))
    return [i for i, key in keys if i not in taken and key not in (*_ROLE_OF, "", "unnamed0")]


def likeness_to_header(cells: Iterable[str], named: Named) -> int:
    """For how many roles these cells have a name."""
    roles = _ROLE_OF | {_key(name): role for role, names in named.items() for name in _listed(names)}
    return len({roles[key] for key in map(_key, cells) if key in roles})


def no_column(role: str, headers: Sequence[Any]) -> str:
    """The message for a missing column. It guesses none, since a wrong guess would give wrong values."""
    return f"no column seems to hold the {role} (found {_joined(headers)}); name it with --column {role}=NAME"


def _key(name: Any) -> str:
    """A name without case, spaces or punctuation. `s'` and `s_` are both `sprime`."""
    return re.sub(r"[\W_]", "", re.sub(r"^(\w+)['’′_]$", r"\1prime", str(name).strip())).casefold()


def _listed(names: Any) -> list[Any]:
    return list(names) if isinstance(names, list | tuple) else [names]


def _joined(names: Iterable[Any]) -> str:
    return f"{', '.join(map(str, names)):.200}"
