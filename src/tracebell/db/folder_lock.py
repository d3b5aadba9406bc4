"""The lock that every write and checkpoint of a SQLite database holds, in whichever thread or process.

Before 3.51.3, a checkpoint that starts while another connection's commit resets the write-ahead log can corrupt the
file: https://sqlite.org/wal.html#walresetbug. SQLite's own write lock does not keep the two apart, since a commit
gives it up before its checkpoint.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracebell.errors import Unavailable

_RETRY_SECONDS = 0.001


@contextmanager
def folder_lock(folder: Path, wait_seconds: float) -> Iterator[None]:
    """It is on the folder, because closing any descriptor of the database's file would drop SQLite's own locks."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise Unavailable(f"the database failed: its folder cannot be opened ({error.strerror})") from None
    try:
        deadline = time.monotonic() + wait_seconds
        while not _try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise Unavailable("the database failed: it is locked by another write")
            time.sleep(_RETRY_SECONDS)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
