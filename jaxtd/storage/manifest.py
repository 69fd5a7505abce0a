"""The file that says which study a folder's checkpoints belong to."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxtd.storage import format1
from jaxtd.storage.atomic import read_arrays, write_arrays
from jaxtd.storage.spec import Identity, Spec, Versions, present_versions

MANIFEST = "study.npz"


class Manifest(NamedTuple):
    """A study, and the versions of the latest command that worked on it."""

    spec: Spec
    versions: Versions


def write_manifest(folder: Path, spec: Spec) -> None:
    """Record `spec`, with all that is needed to label unfinished results."""
    study = spec.identity
    columns = {name: column.tolist() for name, column in spec.columns.items()}
    contents = {
        "identity": [study.terms, study.seeds, study.fingerprints, study.descriptions, study.revision],
        "labels": [columns, spec.metrics, spec.bases, spec.attributes],
        "versions": present_versions(),
    }
    write_arrays(folder / MANIFEST, {name: json.dumps(value).encode() for name, value in contents.items()})


def read_manifest(folder: Path) -> Manifest | None:
    """The manifest in `folder`, or `None` if it is missing or damaged."""
    arrays = read_arrays(folder / MANIFEST)
    if not arrays or "identity" not in arrays:
        return None
    contents = {name: json.loads(array.item()) for name, array in arrays.items()}
    identity = Identity(*contents["identity"])
    if not identity.revision:
        return Manifest(format1.spec_of(identity), format1.VERSIONS)
    columns, *labels = contents["labels"]
    columns = {name: np.array(x, object if isinstance(x[0], str) else None) for name, x in columns.items()}
    return Manifest(Spec(identity, columns, *labels), contents["versions"])
