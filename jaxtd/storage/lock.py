"""One command at a time in a folder, by a lock that never outlives its process."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from jaxtd.checks import InputError

LOCK, LEASE = ".jaxtd.lock", ".jaxtd.lease"
LEASE_SECONDS = 15.0
_NO_FLOCK = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP  # as on some Lustre and NFS mounts


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Make `folder`, and be the only command in it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = _acquired(folder)
    except filelock.Timeout as error:
        raise InputError(f"another command is running in {folder}; wait, or use another folder") from error
    with held:
        yield


def _acquired(folder: Path) -> filelock.AcquireReturnProxy:
    try:
        return filelock.FileLock(folder / LOCK, blocking=False, fallback_to_soft=False).acquire()
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
    # Its holder keeps renewing a lease, so one that stays unchanged was left by a process that has died.
    lease = filelock.SoftFileLease(folder / LEASE, lease_duration=LEASE_SECONDS)
    return lease.acquire(timeout=1.5 * LEASE_SECONDS)
