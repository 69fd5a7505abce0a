"""The fingerprints that format 1 gave to built-in parts, worked out from today's parts."""

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxtd.envs.sampling import thresholds
from jaxtd.identity.fields import changed_fields
from jaxtd.parts import Part

_TD = "gamma alpha initial_value values optimizer"
_TABLES = """probability successor reward terminal start target_policy behaviour_policy legal_actions
    reward_noise labels layout gamma time_limit endless samplers"""
# The classes of format 1, with their fields in the order in which those were digested.
_CLASSES = {
    "TD0 OffPolicyTD0 TDActionValues": _TD,
    "Sarsa QLearning AfterstateLearning DoubleQLearning": f"{_TD} epsilon",
    "ExpectedSarsa DoubleExpectedSarsa": f"{_TD} epsilon target_epsilon",
    "NStepTD": f"{_TD} n",
    "NStepSarsa": f"{_TD} n epsilon",
    "MonteCarlo MCActionValues": f"{_TD} visit",
    "MCControl": f"{_TD} visit epsilon",
    "LambdaReturn": f"{_TD} lam update",
    "TDLambda": f"{_TD} lam trace update",
    "SarsaLambda WatkinsQLambda": f"{_TD} lam trace update epsilon",
    "TrueOnlineTDLambda OffPolicyTDLambda TreeBackup VTrace EmphaticTD": f"{_TD} lam",
    "TrueOnlineSarsaLambda": f"{_TD} lam epsilon",
    "GTD GTD2": f"{_TD} lam eta",
    "TDRC": f"{_TD} lam eta beta",
    "LSTD": "gamma lam ridge values",
    "Optimizer": "factory numbers choices",
    "Polynomial": "start end per power scale",
    "Linear": "start end per duration",
    "Features": "matrix",
    "RandomBinary": "features active",
    "Polynomials Fourier": "order",
    "MLP": "width depth activation",
    "Aggregation": "groups",
    "Tiles": "tilings tiles",
    "Space": """num_actions num_states low high coordinates features initial_weights afterstates
        num_afterstates""",
    "FiniteMDP": _TABLES,
    "Gridworld": f"{_TABLES} map moves",
    "DriftingBandit": "means noise drift",
    "FirstAction": "action",
}
_FIELDS = {name: fields.split() for names, fields in _CLASSES.items() for name in names.split()}


def released_digest(value: Any) -> str:
    """Format 1's digest of built-in parts and plain values. One that uses a newer field matches none."""
    digest = hashlib.blake2b(digest_size=12)
    for token in _tokens(value):
        digest.update(token if isinstance(token, bytes) else token.encode(errors="backslashreplace"))
        digest.update(b"\0")
    return digest.hexdigest()


def _tokens(value: Any) -> Iterator[str | bytes]:
    if isinstance(value, float):
        yield f"{value:.12g}"
    elif value is None or isinstance(value, int | str | bytes | np.dtype):
        yield repr(value)
    elif isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.asarray(value)
        yield from (f"{array.dtype}{array.shape}", array.tobytes())
    elif isinstance(value, type):
        yield value.__qualname__
    else:
        yield "("
        for child in (type(value), *_children(value)):
            yield from _tokens(child)
        yield ")"


def _children(value: Any) -> Any:
    if isinstance(value, Part):
        names = _FIELDS.get(type(value).__qualname__, [])
        if len(names) < len(dataclasses.fields(value)):
            names = list(dict.fromkeys([*names, *changed_fields(value)]))
        values = (_samplers(value) if name == "samplers" else getattr(value, name, None) for name in names)
        return [item for pair in zip(names, values, strict=True) for item in pair]
    if isinstance(value, Mapping):
        return [item for key in sorted(value, key=repr) for item in (key, value[key])]
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if inspect.isfunction(value):
        return value.__qualname__, inspect.getclosurevars(value).nonlocals
    return value if isinstance(value, list | tuple) else ()


def _samplers(mdp: Any) -> dict[str, np.ndarray]:
    """The derived tables of format 1, whatever a task derives today."""
    starts = np.flatnonzero(mdp.start).astype(np.int32)
    return {
        "outcome": thresholds(mdp.probability),
        "target": thresholds(mdp.target_policy),
        "behaviour": thresholds(mdp.behaviour_policy),
        "start": thresholds(mdp.start[starts]),
        "start_states": starts,
        "arrival": (2 * mdp.successor + mdp.terminal).astype(np.int32).ravel(),
    }
