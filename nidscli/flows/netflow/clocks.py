"""Times that count from an exporter's boot, as times since 1970."""

import numpy as np

_HOUR_MS, _DAY_MS = 3_600_000, 86_400_000
_HEADER_PRECISION_MS = 1000
_AHEAD_MS = 60_000  # how far past its own export a record may seem to end


def _signed(milliseconds: np.ndarray) -> np.ndarray:
    """Uptime wraps after 49 days, so the difference of two is taken the short way round."""
    return milliseconds.astype(np.int32).astype(np.int64)


def boot_from_headers(session: np.ndarray, export_ms: np.ndarray, uptime: np.ndarray) -> np.ndarray:
    """The boot time for each v5 or v9 header.

    Headers round the export time down to a second, which could put an answer before its question. The latest boot
    time among neighbouring headers is the least rounded.
    """
    return _settle(np.maximum, session, export_ms // _HOUR_MS, export_ms - uptime, _HEADER_PRECISION_MS)


def boot_from_records(session: np.ndarray, export_ms: np.ndarray, end_uptime: np.ndarray) -> np.ndarray:
    """For IPFIX exporters that never say when they booted: the record exported soonest ended at its export."""
    return _settle(np.minimum, session, export_ms // _DAY_MS, export_ms - (end_uptime & 0xFFFF_FFFF), _HOUR_MS)


def _settle(pick: np.ufunc, session: np.ndarray, period: np.ndarray, boot: np.ndarray, gap: int) -> np.ndarray:
    """One value for each run of close estimates. A reboot begins a new run; so does a period, since clocks drift."""
    order = np.lexsort((boot, period, session))
    opens = np.ones(len(order), bool)
    opens[1:] = (np.diff(session[order]) != 0) | (np.diff(period[order]) != 0) | (np.diff(boot[order]) > gap)
    settled = np.empty_like(boot)
    settled[order] = pick.reduceat(boot[order], np.flatnonzero(opens))[np.cumsum(opens) - 1]
    return settled


def since_1970(
    start_uptime: np.ndarray, end_uptime: np.ndarray, boot_ms: np.ndarray, export_ms: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Start and end, and which records were moved back because they ended after they were exported."""
    age = _signed(export_ms - boot_ms - end_uptime)
    is_ahead = age < -_AHEAD_MS
    end = export_ms - np.where(is_ahead, 0, age)
    return np.maximum(end - _signed(end_uptime - start_uptime), 0), np.maximum(end, 0), is_ahead
