"""Parts of a file mapped into memory, which spares the copy that is a third of a long capture's reading.

A mapped file that is cut short would kill the process. So it is mapped only under a lease, which makes a writer wait
until we have let go. Linux grants one to a file's owner while nobody has it open for writing.
"""

import fcntl
import mmap
import os
import signal
from contextlib import suppress
from pathlib import Path

_POPULATE_READ = 22  # since Linux 5.14. It reports a fault of the disk as an error, where touching the page would not


class Mapper:
    def __init__(self, path: Path, opened: int) -> None:
        """`opened` is a descriptor of the same file."""
        self._path, self._identity = path, os.fstat(opened)
        self._leased: int | None = None
        self._has_ended = not hasattr(fcntl, "F_SETLEASE")

    def map(self, start: int, length: int) -> mmap.mmap | None:
        """A private copy of these bytes; or None, from the first time on that it would not be safe."""
        with suppress(OSError, ValueError):
            if not self._has_ended and fcntl.fcntl(self._lease(), fcntl.F_GETLEASE) == fcntl.F_RDLCK:
                mapped = mmap.mmap(self._lease(), length, access=mmap.ACCESS_COPY, offset=start)
                mapped.madvise(_POPULATE_READ)
                return mapped
        self.close()
        return None

    def close(self) -> None:
        """The lease ends when the last mapped part has been dropped too."""
        if self._leased is not None:
            os.close(self._leased)
        self._leased, self._has_ended = None, True

    def _lease(self) -> int:
        if self._leased is None:
            self._leased = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
            if os.path.samestat(os.fstat(self._leased), self._identity):
                fcntl.fcntl(self._leased, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored, unlike the default
                fcntl.fcntl(self._leased, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        return self._leased
