"""Times, in the spellings of programs and of spreadsheets, as milliseconds since 1970 in UTC."""

import re
from datetime import date, datetime, timedelta, tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, to_numpy
from nidscli.compiled import lean_kernel
from nidscli.errors import InputError
from nidscli.flows.tables.cells import BAD, BLANK, BLANK_TEXTS, cast, number, numbers
from nidscli.flows.tables.layout import MILLISECONDS, Layout

_QUARTER_HOUR, _HOUR, _DAY = 900_000, 3_600_000, 86_400_000
_ZERO, _COLON, _POINT = b"0:."
_YEAR_10000 = 253_402_300_800_000
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = re.compile(
    r"(?:(?:[a-z]{3,9},? )??(?P<a>\d{1,4}|[a-z]{3,9})[-/. ]+(?P<b>\d\d?|[a-z]{3,9})[-/., ]+(?P<c>\d{1,4})"
    r"(?:[t, @]+|$))?"
    r"(?:(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?\s*(?P<half>[ap]m)?)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.ASCII,
)
_YEAR_ELSEWHERE = re.compile(  # syslog and Argus leave it out, and ctime puts it last
    r"(?:[a-z]{3} )?(?P<month>[a-z]{3}(?= )|\d\d(?=/))[ /]+(?P<day>\d\d?)[ .]+(?P<time>\d\d?:\S+)(?: (?P<year>\d{4}))?",
    re.ASCII,
)
_MINUTE = 60_000
_NO_DATE = "Its times have no date, so they begin on 1970-01-01."
_MINUTES_ONLY = re.compile(r"\d\d:\d\d[.,]\d")
_ROUNDED = re.compile(r"\d(?:[.,]\d{1,7})?[eE]\+?(?:09|1\d)")


class Times(NamedTuple):
    values: np.ndarray  # with the day first, and as if in UTC
    shifts: np.ndarray | None = None  # where that may be wrong, what to add if the month is first
    local: np.ndarray | bool = False  # which were written without a zone


class Clock:
    """Reads the times of one file. What only the whole file can tell is applied by `settle`."""

    def __init__(self, path: str, layout: Layout, zone: tzinfo | None = None, written: date | None = None) -> None:
        """`written`: when the file was, which is the best clue to the year of dates without one."""
        self.path, self.layout, self.zone, self.written = path, layout, zone, written or date.today()
        self._minutes_seen = np.zeros(24 * 60, bool)  # of times without a date
        self.orders: set[str] = set()  # that some date proves
        self.ambiguous = ""  # a date that reads both ways
        self.full_day = False  # some time shows that the clock is not a bare 12-hour one
        self.without_seconds = False
        self.zone_unknown = False
        self.notes: set[str] = set()

    def read(self, cells: pa.Array, decimal_comma: bool) -> Times:
        if pa.types.is_timestamp(cells.type):
            self.full_day |= cells.null_count < len(cells)
            microseconds = cells.cast(pa.timestamp("us", cells.type.tz), safe=False).cast(pa.int64())
            return Times(_in_range(to_numpy(microseconds, np.float64, BLANK) / 1000), None, not cells.type.tz)
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return Times(self._since_epoch(numbers(cells, decimal_comma)))
        cells = cells.cast(pa.string())
        if (plain := cast(cells, pa.float64())) is not None:
            self._refuse_rounded(cells)
            return self.read(plain, decimal_comma)
        iso = pc.replace_substring(cells, "/", "-") if "/" in str(cells[:32].drop_null()[:1]) else cells
        for zone in (None, "UTC"):
            if (stamps := cast(iso, pa.timestamp("ns", zone))) is not None:
                self.without_seconds |= any(text.count(":") < 2 for text in iso[:1].drop_null().to_pylist())
                return self.read(stamps, decimal_comma)
        self._refuse_rounded(cells)
        hours, past_hour = _whole_hours(cells)
        texts, index = distinct(hours)
        was_ambiguous = self.ambiguous
        times, shifts, local = np.array([self._parse(text.strip()) for text in texts]).T
        if self.ambiguous and not was_ambiguous:  # to be quoted as it was written
            self.ambiguous = cells[int((shifts[index] != 0).argmax())].as_py().strip()
        others = np.flatnonzero(times == BAD)
        times[others] = self._since_epoch(np.array([number(texts[other].strip(), decimal_comma) for other in others]))
        times = times[index] + past_hour
        if _NO_DATE in self.notes:
            self._minutes_seen[(times[(times >= 0) & (times < _DAY)] // _MINUTE).astype(int)] = True
        return Times(times, shifts[index] if shifts.any() else None, local[index] > 0)

    @property
    def is_settled(self) -> bool:
        """No later row can change how the times so far are read, unless by making the file an error."""
        in_doubt = (self.ambiguous and not self.orders) or (self.layout.office_hours and not self.full_day)
        return not in_doubt and _NO_DATE not in self.notes

    def settle(self, read: Times) -> np.ndarray:
        times, shifts, local = read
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
        if _NO_DATE in self.notes:
            times = _past_midnight(times, np.flatnonzero(self._minutes_seen) * _MINUTE)
        if self.layout.office_hours and not self.full_day:
            hour = times % _DAY // _HOUR
            afternoon = (hour >= 1) & (hour <= 7)
            if afternoon.any():
                self.notes.add("Its clock has 12 hours and no AM or PM; 1 to 7 o'clock were taken as the afternoon.")
            times = times + afternoon * 12 * _HOUR
        # A collector prints a time that it lacks as the first moment of 1970, in its own zone.
        unset = (times < _DAY) & (times % _QUARTER_HOUR == 0) & self.layout.exported
        local = local & np.isfinite(times) & ~unset
        if self.zone and local.any():
            times = times - _offsets(np.where(local, times, 0), self.zone) * local
        self.zone_unknown |= not self.zone and bool(local.any())
        return np.where(unset, 0, np.maximum(times, 0))

    def _since_epoch(self, values: np.ndarray) -> np.ndarray:
        self.full_day |= np.isfinite(values).any()
        if self.layout.time_unit == "auto":
            values = np.where(values < 1e8, BAD, values)  # such as a spreadsheet's day numbers
        scale = MILLISECONDS.get(self.layout.time_unit, 1e3)
        if scale == 1e3:  # as seconds these would be after the year 5000, so they are in a finer unit
            times = values * np.select([values > 1e17, values > 1e14, values > 1e11], [1e-6, 1e-3, 1.0], scale)
        else:
            times = values * scale
        return _in_range(np.where(times < 0, BAD, times))

    def _refuse_rounded(self, cells: pa.Array) -> None:
        sample = cells[:32].drop_null().to_pylist()
        if sample and all(map(_ROUNDED.fullmatch, sample)):
            raise InputError(self.path, f"a spreadsheet has rounded its times (to {sample[0]}); use the original file")

    def _parse(self, text: str) -> tuple[float, float, bool]:
        """One of `Times`."""
        if text in BLANK_TEXTS:
            return BLANK, 0, False
        if _MINUTES_ONLY.fullmatch(text):
            self.notes.add("A spreadsheet has cut its times to minutes and seconds, so they were left out.")
            return BLANK, 0, False
        found = _TIME.fullmatch(self._with_year(text.lower())) if len(text) < 64 else None
        if not found or not (found["a"] or found["hour"]):
            return BAD, 0, False
        hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
        if hour > 24 or minute > 59 or second > 60:
            return BAD, 0, False
        local = not (found["utc"] or found["sign"])
        self.without_seconds |= not found["second"]
        self.full_day |= bool(found["half"]) or not 0 < hour <= 12 or len(found["a"] or "") == 4
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"] == "pm")
        zone = int(found["zone_hours"] or 0) * 60 + int(found["zone_minutes"] or 0)
        minutes = hour * 60 + minute + (zone if found["sign"] == "-" else -zone)
        of_day = (minutes * 60 + second) * 1000 + float(f"0.{found['fraction'] or 0}") * 1000
        if not found["a"]:
            self.notes.add(_NO_DATE)
            return of_day, 0, local
        day, other = self._days(text, found["a"], found["b"], found["c"])
        time = day * _DAY + of_day
        return (time, (other - day) * _DAY, local) if -_DAY < time < BAD else (BAD, 0, False)

    def _with_year(self, text: str) -> str:
        if not (found := _YEAR_ELSEWHERE.match(text)):
            return text
        year, month, day = found["year"], found["month"], found["day"]
        if not year:
            latest = self.written.toordinal() + 1 - _EPOCH  # a day's grace, since the zone may be another
            years = map(str, range(self.written.year + 1, self.written.year - 9, -1))
            year = next((year for year in years if _day(year, month, day) <= latest), "0000")
            self.notes.add(f"Its dates have no year; the last that puts them no later than {self.written} was taken.")
        return f"{year}-{month}-{day} {found['time']}{text[found.end() :]}"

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


def _whole_hours(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The times with zeros for their minutes and seconds, which leaves few to parse; and those in milliseconds."""
    validity, offsets, characters = cells.buffers()
    text, past_hour = np.frombuffer(characters or b"", np.uint8).copy(), np.zeros(len(cells))
    _take_minutes(text, np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset), past_hour)
    buffers = [validity, offsets, pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers, offset=cells.offset), past_hour


@lean_kernel
def _take_minutes(text: np.ndarray, offsets: np.ndarray, past_hour: np.ndarray) -> None:
    for cell in range(len(past_hour)):
        at, end = offsets[cell], offsets[cell + 1]
        while at < end and text[at] != _COLON:
            at += 1
        if at + 6 > end or text[at + 3] != _COLON:
            continue
        digits = (text[at + 1] - _ZERO, text[at + 2] - _ZERO, text[at + 4] - _ZERO, text[at + 5] - _ZERO)
        if not (0 <= digits[0] <= 5 and 0 <= digits[1] <= 9 and 0 <= digits[2] <= 5 and 0 <= digits[3] <= 9):
            continue
        past_hour[cell] = digits[0] * 600_000 + digits[1] * 60_000 + digits[2] * 10_000 + digits[3] * 1000
        text[at + 1] = text[at + 2] = text[at + 4] = text[at + 5] = _ZERO
        if at + 6 < end and text[at + 6] == _POINT:
            worth, place = 100.0, at + 7
            while place < end and 0 <= text[place] - _ZERO <= 9:
                past_hour[cell] += (text[place] - _ZERO) * worth
                text[place] = _ZERO
                worth, place = worth / 10, place + 1


def _offsets(local_times: np.ndarray, zone: tzinfo) -> np.ndarray:
    """How far the zone's clocks were ahead of UTC. In the hour that autumn repeats, the first is taken."""
    quarters, index = np.unique(local_times.clip(0, _YEAR_10000 - _DAY) // _QUARTER_HOUR, return_inverse=True)
    moments = (datetime(1970, 1, 1) + timedelta(minutes=15 * quarter) for quarter in quarters.tolist())
    return np.array([(zone.utcoffset(moment) or timedelta()).total_seconds() * 1000 for moment in moments])[index]


def _in_range(times: np.ndarray) -> np.ndarray:
    return np.where((times <= -_DAY) | (times >= _YEAR_10000), BAD, times)


def _day(year: str, month: str, day: str) -> float:
    try:
        month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        full_year = int(year) + (0 if len(year) > 2 else 2000 if int(year) < 70 else 1900)
        return date(full_year, month_number, int(day)).toordinal() - _EPOCH
    except ValueError:
        return BAD


def _past_midnight(times: np.ndarray, of_day: np.ndarray) -> np.ndarray:
    """Times of day that leave more than half of the day empty between them lie on both sides of a midnight."""
    evening = of_day[1:][np.diff(of_day) > _DAY / 2]
    return np.where(times < evening[0], times + _DAY, times) if len(evening) else times
