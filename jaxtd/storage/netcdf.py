"""results.nc: written with checksums and without a copy, and read only if it is whole."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxtd.checks import InputError
from jaxtd.storage import format1
from jaxtd.storage.atomic import write_atomically
from jaxtd.storage.dataset import FORMAT

if TYPE_CHECKING:
    import xarray as xr


class _DeferringFile(io.FileIO):
    """A file that holds back its first error until the end, since HDF5 cannot recover from one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return memoryview(data).nbytes

    def readinto(self, buffer: Any) -> int:
        # HDF5 reads back what could not be written, and would follow whatever is left in its buffer.
        room = memoryview(buffer).cast("B")
        count = super().readinto(room) or 0
        room[count:] = bytes(len(room) - count)
        return len(room)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0


def write_dataset(dataset: "xr.Dataset", path: Path) -> None:
    """Write netCDF with a checksum on every array of numbers."""
    numeric = [name for name, x in dataset.variables.items() if x.dtype.kind in "biuf" and x.ndim]
    encoding = {name: {"fletcher32": True} for name in numeric}

    def write(temporary: Path) -> None:
        with _DeferringFile(temporary, "w+") as file:
            try:
                dataset.to_netcdf(file, engine="h5netcdf", encoding=encoding)
            finally:
                if file.failure:
                    raise file.failure

    write_atomically(path, write)


def read_dataset(path: Path) -> "xr.Dataset":
    """Read and verify all of results.nc."""
    with opened(path) as dataset:
        return dataset.load().drop_encoding()


@contextmanager
def opened(path: Path) -> Iterator["xr.Dataset"]:
    """results.nc in the present format. Its arrays are read, and verified, as they are used."""
    import xarray as xr

    if not path.is_file():
        raise InputError(f"{path} does not exist; name a folder in which `jaxtd sweep` has saved some runs")
    try:
        with xr.open_dataset(path, engine="h5netcdf", cache=False) as dataset:
            if "format" not in dataset.attrs or "fingerprint" not in dataset:
                raise InputError(f"{path} was not written by a jaxtd study; use another folder")
            if (found := dataset.attrs["format"]) not in range(1, FORMAT + 1):
                raise InputError(f"{path} has format {found}, not {FORMAT}; upgrade jaxtd to read it")
            _check_whole(dataset, path)
            yield format1.migrate(dataset) if found == 1 else dataset
    except InputError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged or is not a netCDF file ({error}); name the folder that a sweep wrote, "
            "or run the study again in another"
        ) from error


def _check_whole(dataset: "xr.Dataset", path: Path) -> None:
    """Refuse results that were saved again without something that is read from them."""
    metrics, parameters = (json.loads(dataset.attrs.get(name, "[]")) for name in ("metrics", "parameters"))
    ranks = dict.fromkeys(["learner", "table", *parameters], 1)
    parts = [f"{m}_{part}" for m in metrics for part in ("average", "final", "curve_mean", "curve_sem")]
    ranks |= dict.fromkeys(["diverged", "cut_episodes", *parts], 2)
    for name, rank in ranks.items():
        if name not in dataset or dataset[name].ndim < rank:
            raise InputError(
                f"{path} was edited, and lacks {name} or a dimension of it; use the file that the study wrote"
            )
