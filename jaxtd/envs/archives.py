"""Finite MDPs from NumPy's `.npz` files."""

import inspect
import os
import zipfile
import zlib
from typing import Any

import numpy as np

from jaxtd.checks import InputError, blaming, suggest
from jaxtd.envs.arrays import finite_mdp
from jaxtd.envs.finite import FiniteMDP

MAX_BYTES = 2**31
_KEYWORDS = list(inspect.signature(finite_mdp).parameters)
_ALIASES = {
    **dict.fromkeys(["p", "q", "t", "transitions", "probabilities"], "probability"),
    **dict.fromkeys(["r", "rewards"], "reward"),
    **dict.fromkeys(["beta", "discount"], "gamma"),
}


def npz(file: str | os.PathLike[str], **options: Any) -> FiniteMDP:
    """`finite_mdp` of the arrays in an `.npz` file, which are named as its arguments are, or `P` and `R`.

    `options` are further arguments, and replace the file's.
    """
    arguments: dict[str, Any] = {}
    for stored, array in _load(file).items():
        name = _ALIASES.get(stored.lower(), stored.lower())
        if name not in _KEYWORDS:
            raise InputError(f"{file} has an array of unknown use, {stored!r}; {suggest(name, _KEYWORDS)}")
        if name in arguments:
            raise InputError(f"{file} has two arrays for {name}; remove one")
        arguments[name] = array.item() if array.ndim == 0 else array
    if unknown := [name for name in options if name not in _KEYWORDS]:
        raise InputError(f"unknown key {unknown[0]!r} for npz; {suggest(unknown[0], _KEYWORDS)}")
    arguments |= options
    if not {"probability", "reward"} <= arguments.keys():
        raise InputError(
            f"{file} must hold probabilities and rewards; save it with np.savez(file, P=..., R=...)"
        )
    with blaming(f"{file}:"):
        return finite_mdp(**arguments)


def _load(file: Any) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(os.fspath(file)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MAX_BYTES:
            with np.load(file, allow_pickle=False) as arrays:  # A pickle could run code.
                return {name: np.asarray(array) for name, array in arrays.items()}
    except (OSError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"cannot read {file} ({error}); it must hold plain arrays saved with np.savez"
        ) from None
    raise InputError(
        f"{file} unpacks to over {MAX_BYTES:,} bytes; save outcome lists with `successor` instead"
    )
