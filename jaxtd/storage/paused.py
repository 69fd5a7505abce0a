"""Runs under way, saved so that they can go on from where they were: a file for each block."""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import jax.numpy as jnp
import numpy as np

from jaxtd.engine import Paused
from jaxtd.engine.batch import BlockShape
from jaxtd.identity import fingerprint
from jaxtd.storage.atomic import named_by_us, read_arrays, write_arrays
from jaxtd.storage.spec import Identity, present_versions

PAUSED = "paused-*.npz"


class PausedBlocks:
    """The paused blocks in a folder. Only the versions that wrote one can read its state."""

    def __init__(self, folder: Path, identity: Identity) -> None:
        self._folder, self._identity = folder, identity
        self._on_disk: dict[Path, Paused] = {}  # without their states
        self.damaged = 0  # files that `restore` could not read

    def restore(self, todo: np.ndarray) -> list[Paused]:
        """The saved blocks whose runs are all in `todo` [setting, seed], and in no block further along."""
        paths = named_by_us(self._folder, PAUSED)
        rows = {name: row for row, name in enumerate(self._identity.fingerprints)} if paths else {}
        saved = filter(None, (self._read(path, rows) for path in paths))
        wanted, blocks = todo.copy(), []
        for block in sorted(saved, key=lambda block: (-block.capacity, -block.share_done)):
            if wanted[runs := np.ix_(block.settings, block.seeds)].all():
                wanted[runs] = False
                blocks.append(block)
                self._on_disk[self._path(block)] = block._replace(state=[])
        return blocks

    def save(self, blocks: Iterable[Paused], saved: np.ndarray) -> None:
        """Write the blocks that have moved, and remove those whose finished runs are `saved`."""
        for block in blocks:
            path = self._path(block)
            if path not in self._on_disk or self._on_disk[path].share_done != block.share_done:
                self._write(path, block)
                self._on_disk[path] = block._replace(state=[])
        for path, block in list(self._on_disk.items()):
            if saved[np.ix_(block.settings, block.seeds)].any():
                path.unlink(missing_ok=True)
                del self._on_disk[path]

    @cached_property
    def _key(self) -> str:
        return fingerprint((self._identity.terms, self._identity.revision, present_versions()))

    def _names(self, block: Paused) -> list[str]:
        return [self._identity.fingerprints[row] for row in block.settings]

    def _path(self, block: Paused) -> Path:
        return self._folder / PAUSED.replace("*", fingerprint((self._names(block), block.seeds)))

    def _write(self, path: Path, block: Paused) -> None:
        state = [np.asarray(array) for array in block.state]
        header = {
            "key": self._key,
            "settings": self._names(block),
            "shape": [np.asarray(size).item() for size in block.shape],
            "rest": [int(block.capacity), block.form, block.share_done],
            "arrays": [(array.dtype.name, array.shape) for array in state],
        }
        # As bytes, since an archive does not know types such as bfloat16.
        arrays = {str(index): array.reshape(-1).view(np.uint8) for index, array in enumerate(state)}
        write_arrays(path, {"header": json.dumps(header).encode(), "seeds": block.seeds, **arrays})

    def _read(self, path: Path, rows: dict[str, int]) -> Paused | None:
        arrays = read_arrays(path) or {}
        try:
            header, seeds = json.loads(arrays["header"].item()), arrays["seeds"]
            forms = enumerate(header["arrays"])
            state = [arrays[str(i)].view(jnp.dtype(dtype)).reshape(shape) for i, (dtype, shape) in forms]
        except KeyError:
            self.damaged += 1
            return None
        if not rows.keys() >= set(header["settings"]):
            return None
        settings = np.array([rows[name] for name in header["settings"]])
        if header["key"] != self._key or seeds.max() >= self._identity.seeds:
            return None
        capacity, form, share_done = header["rest"]
        return Paused(settings, seeds, BlockShape(*header["shape"]), capacity, form, share_done, state)
