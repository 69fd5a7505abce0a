"""Work saved every few seconds: finished runs in shard files that are never changed, and runs under way."""

import functools
import json
import math
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from time import monotonic

import numpy as np

from jaxtd.engine import Finished, Paused
from jaxtd.storage import format1
from jaxtd.storage.atomic import named_by_us, read_arrays, write_arrays
from jaxtd.storage.paused import PausedBlocks
from jaxtd.storage.spec import AsOf, Identity, present_versions
from jaxtd.storage.tally import Moments, Tally, run_variables

SHARDS = "shard-*.npz"
SAVE_EVERY_SECONDS = 3.0
SAVING_SHARE = 0.04  # of the time, at most, so that large saves are further apart
_MOST_UNSAVED_BYTES = 8_000_000  # Shards of this size are put together in memory that the last one has freed.


class Checkpoints:
    """The shards in a folder. Each holds its runs' own values, and their moments by setting."""

    def __init__(self, folder: Path, identity: Identity, as_of: AsOf) -> None:
        self._folder, self._identity, self._as_of = folder, identity, as_of
        self.paused = PausedBlocks(folder, identity)
        self._known: set[Path] = set()
        self.whole: set[Path] = set()  # the files that were read, and proved to be shards
        self._unsaved: list[Finished] = []
        self._unsaved_bytes = 0
        self._due = monotonic() + SAVE_EVERY_SECONDS
        self._writer = ThreadPoolExecutor(1, "jaxtd-checkpoints")
        self._saving: Future[None] | None = None

    def add(self, block: Finished) -> None:
        """Keep `block` for the next save."""
        self._unsaved.append(block)
        self._unsaved_bytes += sum(values.nbytes for values in run_variables(block).values())
        self._unsaved_bytes += sum(2 * reduced.mean.nbytes for reduced in block.metrics.values())

    @property
    def are_due(self) -> bool:
        """Whether it is time to save, or too much is waiting."""
        return monotonic() > self._due or self._unsaved_bytes > _MOST_UNSAVED_BYTES

    def save(self, under_way: Iterable[Paused], done: np.ndarray) -> None:
        """Begin to write the finished blocks and those `under_way`, while the runs go on.

        `done` [setting, seed] are the runs that were restored or added.
        """
        self.wait()
        finished, self._unsaved, self._unsaved_bytes, self._due = self._unsaved, [], 0, math.inf
        self._saving = self._writer.submit(self._write, finished, under_way, done.copy())

    def wait(self) -> None:
        """Return once the latest save is on the disk, or raise what went wrong with it."""
        if self._saving:
            self._saving.result()

    def restore(self, tally: Tally) -> int:
        """Add the shards that are new to this process to `tally`. Returns how many were damaged."""
        usable_rows = functools.cache(lambda revision, seeds: self._as_of(revision, seeds).usable_rows())
        new = set(self._folder.glob(SHARDS)) - self._known
        for path in sorted(new):
            shard = read_arrays(path)
            if shard is None or "terms" not in shard or list(shard.pop("contents", [])) != sorted(shard):
                continue
            self.whole.add(path)
            revision, seeds = int(shard.get("revision", 0)), int(shard.get("seeds", 0))
            then = self._as_of(revision, seeds)
            if then.revision == revision and shard["terms"] == then.terms_digest:
                rows = np.array(
                    [usable_rows(revision, seeds).get(name, -1) for name in shard["fingerprints"]]
                )
                if revision < 1:
                    format1.migrate_shard(shard, then)
                if revision < 2:
                    rows = format1.without_exploded(shard, then, rows)
                _restore_shard(tally, shard, rows)
        self._known |= new
        return len((new - self.whole).intersection(named_by_us(self._folder, SHARDS)))

    def _write(self, finished: Sequence[Finished], under_way: Iterable[Paused], done: np.ndarray) -> None:
        """One shard for each shape of weights and metrics, and then the blocks under way."""
        began, by_shapes = monotonic(), defaultdict(list)
        try:
            for block in finished:
                shapes = tuple((name, values.shape[2:]) for name, values in run_variables(block).items())
                by_shapes[shapes].append(block)
            for blocks in by_shapes.values():
                path = self._folder / SHARDS.replace("*", uuid.uuid4().hex)
                write_arrays(path, self._shard(blocks))
                self._known.add(path)
            self.paused.save(under_way, done)
        finally:  # After a failure too, since the next save is what reports it.
            self._due = began + max(SAVE_EVERY_SECONDS, (monotonic() - began) / SAVING_SHARE)

    def _shard(self, blocks: Sequence[Finished]) -> dict[str, np.ndarray]:
        settings = np.unique(np.concatenate([block.settings for block in blocks]))
        moments = Moments(len(settings), self._identity.budget.records, list(blocks[0].metrics))
        pieces = defaultdict(list)
        for block in blocks:
            rows = np.searchsorted(settings, block.settings)
            moments.add_block(rows, block)
            pieces["row"].append(np.repeat(rows.astype(np.int32), len(block.seeds)))
            pieces["seed"].append(np.tile(block.seeds.astype(np.uint32), len(rows)))
            for name, values in run_variables(block).items():
                pieces[f"run.{name}"].append(values.reshape(len(rows) * len(block.seeds), *values.shape[2:]))
        shard = {
            "terms": np.array(self._identity.terms_digest),
            "revision": np.array(self._identity.revision),
            "seeds": np.array(self._identity.seeds),
            "versions": np.array(json.dumps(present_versions())),
            "fingerprints": np.array([self._identity.fingerprints[row] for row in settings]),
            **{name: np.concatenate(arrays) for name, arrays in pieces.items()},
            **{f"mean.{name}": values for name, values in moments.mean.items()},
            **{f"m2.{name}": values for name, values in moments.m2.items()},
        }
        # An archive's checksums cover its arrays but not its list of them.
        return shard | {"contents": np.array(sorted(shard))}


def _restore_shard(tally: Tally, shard: dict[str, np.ndarray], settings: np.ndarray) -> None:
    """Moments cannot be split, so a setting's runs in a shard are taken all together or not at all."""
    rows, seeds = shard["row"], shard["seed"]
    usable = settings >= 0
    usable[rows[seeds >= tally.done.shape[1]]] = False
    inside = usable[rows]
    usable[rows[inside][tally.done[settings[rows[inside]], seeds[inside]]]] = False
    if not usable.any():
        return
    taken = usable[rows]
    index = settings[rows[taken]], seeds[taken]
    for name, values in shard.items():
        if name.startswith("run."):
            tally.store(name.removeprefix("run."), index, values[taken], values.shape[1:])
    mean, m2 = (
        {name: shard[f"{part}.{name}"][usable] for name in tally.moments.mean} for part in ("mean", "m2")
    )
    tally.moments.add(settings[usable], np.bincount(rows)[usable], mean, m2)
    tally.done[index] = True
    tally.credit(json.loads(str(shard["versions"])))
    tally.note_lacking({name.removeprefix("run.") for name in shard})
