"""What someone meant by a name that jaxtd does not know."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

# What papers and other libraries call our things. A word under several names means the first on offer.
_SYNONYMS = {
    "alpha": "lr learning_rate step_size α",
    "gamma": "discount discount_factor discount_rate γ",
    "lam": "lambda lmbda lambd lambda_ trace_decay λ",
    "epsilon": "eps exploration exploration_rate explore ε",
    "n": "n_step steps horizon",
    "initial_value": "init initial_q q0 q_init v0 v_init optimism",
    "values": "features representation approximator function_approximation network model",
    "trace": "trace_type eligibility_trace",
    "temperature": "tau",
    "eta": "center_rewards centre_rewards centering reward_centering",
    "seeds": "runs trials repeats repetitions replicates",
    "first_seed": "random_seed base_seed",
    "steps": "timesteps total_timesteps total_steps frames",
    "episodes": "max_episodes total_episodes",
    "max_episode_steps": "max_steps time_limit horizon max_episode_length",
    "record_every": "log_every log_interval eval_every eval_interval",
    "geomspace": "logspace",
    "linspace": "range arange",
    "out": "output output_dir out_dir folder",
    "env": "environment task",
    "learner": "agent algorithm algo method",
    "width": "hidden hidden_size hidden_units units",
    "depth": "layers hidden_layers",
    "states": "size length",
    "mc": "monte_carlo first_visit_mc every_visit_mc mc_prediction",
    "mc_control": "monte_carlo_control",
    "td0": "td_zero temporal_difference",
    "td_lambda": "td1",
    "lstd": "lstd_lambda",
    "expected_sarsa": "exp_sarsa esarsa",
    "n_step_tree_backup": "n_step_q n_step_q_learning",
    "q_learning": "q",
    "watkins_q_lambda": "q_lambda q_learning_lambda",
    "gtd": "tdc gtd_lambda gradient_td",
    "emphatic_td": "etd etd_lambda",
    "td_lambda_action_values": "retrace",
    "differential_q_learning": "r_learning",
    "table": "tabular one_hot",
    "tiles": "tile_coding tile_coder cmac",
    "mlp": "network neural_network nn dense",
    "gridworld": "maze dyna_maze",
    "contextual_bandit": "bandit",
    "episode_return": "return reward episode_reward total_reward score",
    "episode_length": "steps_per_episode",
    "rmse": "mse rms_error error",
    "value_error": "msve rmsve ve",
    "projected_bellman_error": "mspbe rmspbe pbe",
}
_FOR_LOGS = "batch_td batch_mc batch_q_learning batch_sarsa certainty_equivalence"
_GYMNASIUM = {"frozenlake": "FrozenLake-v1", "taxi": "Taxi-v4"}
_COUNT = re.compile(r"^(n|nb|num|number_of)_(?=.)", re.IGNORECASE)


def suggest(value: Any, options: Iterable[Any]) -> str:
    """Advice on a name that is not among `options`: the one that it is likeliest to mean, and the full list.

    >>> suggest("lr", ["gamma", "alpha"])
    "did you mean 'alpha'? Use one of: gamma, alpha"
    """
    names = [str(option) for option in options]
    listing = f"one of: {', '.join(names)}" if names else "none: it takes no such value"
    meant = nearest(str(value), names)
    return f"did you mean {meant!r}? Use {listing}" if meant else f"use {listing}"


def suggest_part(name: str, kind: str, names: Collection[str]) -> str:
    """Like `suggest`, for the name of a learner or task, which may be one that is reached another way."""
    task = _letters(re.sub(r"-v\d+$", "", name))
    if kind == "learner" and _letters(name) in map(_letters, _FOR_LOGS.split()):
        return "it learns from logged data, so use `jaxtd fit` or jaxtd.fit"
    if kind == "env" and (ours := next((each for each in names if _letters(each) == task), None)):
        return suggest(ours, names)
    if kind == "env" and re.search(r"-(MinAtar|bsuite|misc)$", name):
        return f'for that task, write name = "gymnax" and id = "{name}"'
    if kind == "env" and (id := name if re.search(r"-v\d+$", name) else _GYMNASIUM.get(task)):
        return f'for that task, write name = "gymnasium" and id = "{id}"'
    return suggest(name, names)


def suggest_key(
    key: str,
    owner: str,
    keys: Collection[str],
    relatives: Mapping[str, Collection[str]] | None = None,
    places: Mapping[str, Collection[str]] | None = None,
) -> str:
    """Advice on a `key` that is not among the `keys` of `owner`.

    It may be one that other `places` take, such as another table, or one that some of its `relatives` take.
    """
    relatives, places = relatives or {}, places or {}
    others = [name for names in (*places.values(), *relatives.values()) for name in names]
    meant = nearest(key, keys, spelling=False) or nearest(key, [*keys, *others])
    if meant is None or meant in keys:
        return suggest(key, keys)
    if place := next((place for place, names in places.items() if meant in names), None):
        return f"{meant!r} belongs to {place}"

    def distance(name: str) -> tuple[int, ...]:
        shared = (set(_words(name)) & set(_words(owner))) - {"learning"}
        extra = [word for word in _words(name) if not word.startswith(meant)]
        return -len(shared), len(extra), len(set(keys) - set(relatives[name]))

    relative = min((name for name in relatives if meant in relatives[name]), key=distance)
    return f"did you mean {relative!r}, which takes {meant!r}? Otherwise {suggest('', keys)}"


def nearest(word: str, names: Iterable[str], spelling: bool = True) -> str | None:
    """The name that `word` stands for: by its letters, as a synonym, as a short form, or else misspelt."""
    by_letters = {_letters(name): name for name in reversed(list(names))}
    synonyms = {
        _letters(synonym): by_letters[_letters(name)]
        for name, words in reversed(_SYNONYMS.items())
        if _letters(name) in by_letters
        for synonym in words.split()
    }
    known = synonyms | by_letters
    for form in map(_letters, (word, _COUNT.sub("", word))):
        if form and form in known:
            return known[form]
    if not (spelling and _letters(word)):
        return None
    if close := difflib.get_close_matches(_letters(word), known, n=1, cutoff=0.85):
        return known[close[0]]
    if longer := [name for name in reversed(by_letters.values()) if set(_words(word)) <= set(_words(name))]:
        return min(longer, key=lambda name: len(_words(name)))
    close = difflib.get_close_matches(_letters(word), by_letters, n=1, cutoff=0.65)
    return by_letters[close[0]] if close else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower().replace("λ", "lambda"))


def _words(name: str) -> list[str]:
    """Such as td and 0, from td0 or TD0."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)] or [name]
