"""Whether a study extends the one that a folder holds, and if not, how it differs."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from jaxtd.storage.spec import Identity, Versions, present_versions

# What can change the program that unchanged code is traced to.
_TOOLS = "jaxtd", "jax", "python", "backend"
# Metrics that became a default, with the revision that made them one.
_LATER_DEFAULTS = {"discounted_return": 1, "reward_rate": 1, "rollout_error": 2}


def differences(study: Identity, saved: Identity, versions: Sequence[Versions]) -> list[str]:
    """Every way in which `study` differs from `saved`, other than by having more seeds or settings."""
    found = list(_changed_terms(study, saved))
    if study.seeds < saved.seeds:
        found.append(_change("seeds", saved.seeds, study.seeds))
    rows = {name: row for row, name in enumerate(study.fingerprints)}
    gone = [row for row, name in enumerate(saved.fingerprints) if name not in rows]
    if gone and not any(text.startswith(("metrics was", "seeds was")) for text in found):
        cause = _explain_absence(study, saved, gone[0], versions)
        found.append(f"{len(gone):,} of its {len(saved.fingerprints):,} settings would be dropped ({cause})")
    kept = (rows[name] for name in saved.fingerprints if name in rows)
    if corrected := dict.fromkeys(study.corrected[row] for row in kept if row in study.corrected):
        found.append(corrections(corrected))
    return found


def corrections(corrected: Iterable[str]) -> str:
    """Why runs are out of date."""
    return f"jaxtd has since corrected {' and '.join(corrected)}, so new runs would not match the saved ones"


def changed_code(old: str, new: str, own: Mapping[str, str], versions: Sequence[Versions]) -> str | None:
    """Which of the user's parts differs between two fingerprints with equal fields, if any does.

    A fingerprint's words are the digest of its fields, ROLE:DIGEST for each of the user's parts, and a count.
    """
    (old_fields, *old_code), (new_fields, *new_code) = old.split()[:-1], new.split()[:-1]
    roles = [word.rpartition(":")[0] for word in new_code if word not in old_code]
    if old_fields != new_fields or not roles:
        return None
    if "tasks" in roles:
        return f"the tasks that {own['tasks']} draws have changed"
    text = f"what {own[roles[0]]} computes has changed"
    now = present_versions()
    tools = {f"{t} {made[t]}" for made in versions for t in _TOOLS if made.get(t, now[t]) != now[t]}
    if tools:
        text += f", or else it is unedited and only traces differently than under {', '.join(sorted(tools))}"
    return text


def _changed_terms(study: Identity, saved: Identity) -> Iterator[str]:
    for name, new in study.terms.items():
        old = saved.terms.get(name)
        if old == new:
            continue
        if name == "metrics" and any(_LATER_DEFAULTS.get(metric, 0) > saved.revision for metric in new):
            yield (
                f"{_change(name, old, new)}, since jaxtd corrected the default metrics of such tasks "
                f"(to keep the old ones, write metrics = {json.dumps(old)})"
            )
        elif name != "metric_fingerprints":
            yield _change(name, old, new)
        elif saved.terms.get("metrics") == study.terms["metrics"]:
            own = [text for role, text in study.own_code[0].items() if role.startswith("metric")]
            yield (
                _unverifiable(own[0]) if own and not saved.revision else "a metric's parameters have changed"
            )


def _explain_absence(study: Identity, saved: Identity, gone: int, versions: Sequence[Versions]) -> str:
    fingerprint, old = saved.fingerprints[gone], json.loads(saved.descriptions[gone])

    def changed_keys(row: int) -> list[str]:
        new = json.loads(study.descriptions[row])
        return [key for key in old | new if _spell(old.get(key)) != _spell(new.get(key))]

    nearest = min(range(len(study.descriptions)), key=lambda row: len(changed_keys(row)))
    own = study.own_code[nearest]
    if not study.revision:
        if unverifiable := own.get("env") or own.get("learner"):
            return _unverifiable(unverifiable)
    else:
        held = set(saved.fingerprints)
        for row in nearest, *range(len(study.fingerprints)):
            now = study.fingerprints[row]
            if now not in held and (cause := changed_code(fingerprint, now, study.own_code[row], versions)):
                return cause
    keys, new = changed_keys(nearest), json.loads(study.descriptions[nearest])
    outermost = [key for key in keys if key.rpartition(".")[0] not in keys]
    outermost = [key for key in outermost if key in old] or outermost  # Releases add parameters.
    if changes := [_change(key, old.get(key), new.get(key)) for key in outermost]:
        return f"between one of them and the nearest now, {', '.join(changes)}"
    return f"the tables or fields of {old['env']} or {old['learner']} have changed"


def _unverifiable(part: str) -> str:
    return f"jaxtd 0.1 did not record what {part} computes, so its runs cannot be shown to match new ones"


def _change(name: str, old: Any, new: Any) -> str:
    return f"{name} was {_spell(old)} and is now {_spell(new)}"


def _spell(value: Any) -> str:
    if value is None:
        return "not set"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
