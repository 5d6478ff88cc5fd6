"""What exporters announce in options records about their other records: sampling rates and boot times."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from nidscli.flows.netflow.templates import ABSENT

_DAY_MS = 86_400_000


class Session(NamedTuple):
    """The scope of a template. A message file does not name its exporter, so the file's number serves as the port."""

    address: tuple[int, int] | None
    version: int
    domain: int
    port: int

    @property
    def family(self) -> Hashable:
        """What stays the same when an exporter restarts or its file is rotated."""
        return self.address, self.version, self.domain

    @property
    def circles(self) -> tuple[Hashable, ...]:
        """Whose announcements may apply, nearest first. Routers announce in one domain for all of them."""
        device = (self.address, self.version, None, None if self.address else self.port)
        return self, self.family, device


class Announcements:
    """Values by subject, such as ("sampler", 3), each in force from its time on. The earliest also reaches back."""

    def __init__(self) -> None:
        self._said: defaultdict[tuple[Hashable, Hashable], dict[int, int]] = defaultdict(dict)
        self._sorted: dict[tuple[Hashable, Hashable], np.ndarray] = {}

    def __bool__(self) -> bool:
        return bool(self._said)

    def add(self, session: Session, subject: Hashable, time_ms: int, value: int) -> None:
        self._sorted.clear()
        for circle in session.circles:
            self._said[circle, subject][time_ms] = value

    def look_up(self, session: Session, subjects: Sequence[Hashable], time_ms: np.ndarray) -> np.ndarray:
        """The value in force at each time for the first subject that has one, or ABSENT."""
        found = np.full(len(time_ms), ABSENT)
        for key in ((circle, subject) for subject in subjects for circle in session.circles):
            if key not in self._said:
                continue
            if key not in self._sorted:
                self._sorted[key] = np.array(sorted(self._said[key].items())).T.copy()
            times, values = self._sorted[key]
            latest = np.maximum(np.searchsorted(times, time_ms, side="right") - 1, 0)
            applies = found == ABSENT
            if session.address is None and key[0] == session.family:  # another file may be another exporter
                applies &= np.abs(times[latest] - time_ms) <= _DAY_MS
            found = np.where(applies, values[latest], found)
        return found
