"""Times, in the spellings of programs and of spreadsheets, as milliseconds since 1970 in UTC."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, to_numpy
from nidscli.errors import InputError
from nidscli.flows.tables.cells import BAD, BLANK, BLANK_TEXTS, cast, number, numbers
from nidscli.flows.tables.layout import MILLISECONDS, Layout

_HOUR, _DAY = 3_600_000, 86_400_000
_YEAR_10000 = 253_402_300_800_000
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = re.compile(
    r"(?:(?:[a-z]{3,9},? )??(?P<a>\d{1,4}|[a-z]{3,9})[-/. ]+(?P<b>\d\d?|[a-z]{3,9})[-/., ]+(?P<c>\d{1,4})(?:[t, ]+|$))?"
    r"(?:(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?\s*(?P<half>[ap]m)?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.ASCII,
)
_MINUTES_ONLY = re.compile(r"\d\d:\d\d[.,]\d")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,7})?[eE]\+?(?:09|1\d)")


class Clock:
    """Reads the times of one file. What only the whole file can tell is applied by `settle`."""

    def __init__(self, path: str, layout: Layout) -> None:
        self.path, self.layout = path, layout
        self.orders: set[str] = set()  # that some date proves
        self.ambiguous = ""  # a date that reads both ways
        self.full_day = False  # some time shows that the clock is not a bare 12-hour one
        self.notes: set[str] = set()

    def read(self, cells: pa.Array, decimal_comma: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """The times with the day first, and where that may be wrong, what to add if the month is."""
        if pa.types.is_timestamp(cells.type):
            self.full_day |= cells.null_count < len(cells)
            microseconds = cells.cast(pa.timestamp("us", cells.type.tz), safe=False).cast(pa.int64())
            return _in_range(to_numpy(microseconds, np.float64, BLANK) / 1000), None
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return self._since_epoch(numbers(cells, decimal_comma)), None
        cells = cells.cast(pa.string())
        if (plain := cast(cells, pa.float64())) is not None:
            self._refuse_rounded(cells)
            return self.read(plain, decimal_comma)
        iso = pc.replace_substring(cells, "/", "-")
        for zone in (None, "UTC"):
            if (stamps := cast(iso, pa.timestamp("ns", zone))) is not None:
                return self.read(stamps, decimal_comma)
        self._refuse_rounded(cells)
        texts, index = distinct(cells)
        times, shifts = np.array([self._parse(text.strip()) for text in texts]).T
        others = np.flatnonzero(times == BAD)
        times[others] = self._since_epoch(np.array([number(texts[other].strip(), decimal_comma) for other in others]))
        return times[index], shifts[index] if shifts.any() else None

    def settle(self, times: np.ndarray, shifts: np.ndarray | None) -> np.ndarray:
        if len(self.orders) > 1:
            raise InputError(self.path, "some dates have the day first and some the month; write them as 2024-01-31")
        order = next(iter(self.orders), self.layout.date_order)
        if self.ambiguous and order == "auto":
            raise InputError(
                self.path,
                f"the date {self.ambiguous!r} may have the day or the month first; write dates as 2024-01-31, "
                'or set date_order = "day-first" or "month-first" in a column map',
            )
        if self.ambiguous and not self.orders:
            self.notes.add(f"Dates such as {self.ambiguous!r} were read {order}.")
        if shifts is not None and order == "month-first":
            times = times + np.nan_to_num(shifts)
        if self.layout.office_hours and not self.full_day:
            hour = times % _DAY // _HOUR
            afternoon = (hour >= 1) & (hour <= 7)
            if afternoon.any():
                self.notes.add("Its clock has 12 hours and no AM or PM; 1 to 7 o'clock were taken as the afternoon.")
            times = times + afternoon * 12 * _HOUR
        return times

    def _since_epoch(self, values: np.ndarray) -> np.ndarray:
        self.full_day |= np.isfinite(values).any()
        if self.layout.time_unit == "auto":
            values = np.where(values < 1e8, BAD, values)  # such as a spreadsheet's day numbers
        scale = MILLISECONDS.get(self.layout.time_unit, 1e3)
        if scale == 1e3:  # as seconds these would be after the year 5000, so they are in a finer unit
            times = values * np.select([values > 1e17, values > 1e14, values > 1e11], [1e-6, 1e-3, 1.0], scale)
        else:
            times = values * scale
        return _in_range(times)

    def _refuse_rounded(self, cells: pa.Array) -> None:
        sample = cells[:32].drop_null().to_pylist()
        if sample and all(map(_ROUNDED.fullmatch, sample)):
            raise InputError(self.path, f"a spreadsheet has rounded its times (to {sample[0]}); use the original file")

    def _parse(self, text: str) -> tuple[float, float]:
        if text in BLANK_TEXTS:
            return BLANK, 0
        if _MINUTES_ONLY.fullmatch(text):
            self.notes.add("A spreadsheet has cut its times to minutes and seconds, so they were left out.")
            return BLANK, 0
        found = _TIME.fullmatch(text.lower()) if len(text) < 64 else None
        if not found or not (found["a"] or found["hour"]):
            return BAD, 0
        hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
        if hour > 24 or minute > 59 or second > 60:
            return BAD, 0
        self.full_day |= bool(found["half"]) or not 0 < hour <= 12 or len(found["a"] or "") == 4
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"] == "pm")
        zone = int(found["zone_hours"] or 0) * 60 + int(found["zone_minutes"] or 0)
        minutes = hour * 60 + minute + (zone if found["sign"] == "-" else -zone)
        of_day = (minutes * 60 + second) * 1000 + float(f"0.{found['fraction'] or 0}") * 1000
        if not found["a"]:
            self.notes.add("Its times have no date, so they were put on 1970-01-01.")
            return of_day, 0
        day, other = self._days(text, found["a"], found["b"], found["c"])
        time = day * _DAY + of_day
        return (time, (other - day) * _DAY) if 0 <= time < BAD else (BAD, 0)

    def _days(self, text: str, first: str, second: str, third: str) -> tuple[float, float]:
        """The days since 1970 with the day first and with the month first, which are equal where the date tells."""
        if len(first) == 4 and first.isdigit():
            return (_day(first, second, third),) * 2
        day_first, month_first = _day(third, second, first), _day(third, first, second)
        if max(day_first, month_first) < BAD:
            if day_first != month_first:
                self.ambiguous = self.ambiguous or text
            return day_first, month_first
        if min(day_first, month_first) < BAD and (first + second).isdigit():
            self.orders.add("day-first" if day_first < BAD else "month-first")
        return (min(day_first, month_first),) * 2


def _in_range(times: np.ndarray) -> np.ndarray:
    return np.where((times < 0) | (times >= _YEAR_10000), BAD, times)


def _day(year: str, month: str, day: str) -> float:
    try:
        month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        full_year = int(year) + (0 if len(year) > 2 else 2000 if int(year) < 70 else 1900)
        return date(full_year, month_number, int(day)).toordinal() - _EPOCH
    except ValueError:
        return BAD
