"""What can be said of a record only when every message is in: its time and its sampling rate."""

import zlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nidscli.flows.accounting import InputAccount
from nidscli.flows.conversations import concatenate_records, detail, has_sent, with_own_hosts
from nidscli.flows.netflow import clocks
from nidscli.flows.netflow.fields import Columns
from nidscli.flows.netflow.sets import BOOT, EVERYTHING, Headers, SetDecoder, Source
from nidscli.flows.netflow.templates import ABSENT
from nidscli.flows.records import DETAILS, Records
from nidscli.flows.table import COLUMNS, FIRST_SEEN, LAST_SEEN, MISSING, FlowTable

AHEAD = "records that end after their export"
GUESSED_BOOT = "records timed from their export, since the exporter's boot time was not sent"
LOT_RECORDS = 1 << 18
_MOST_REPEATS = 127


def finish_records(decoder: SetDecoder, headers: Headers, parts: dict[Source, FlowTable]) -> dict[Source, Records]:
    """The records of one lot, by their source."""
    if not (sources := list(parts)):
        return {}
    lengths, table = list(map(len, parts.values())), concatenate_records(list(parts.values()))
    columns = table.columns
    repairs = _set_times(columns, decoder, headers)
    _set_rates(columns, decoder, headers)
    exporters = np.array([zlib.crc32(repr(session.family).encode()) for session in decoder.sessions])
    streams = headers.session << 7 | np.minimum(headers.repeats, _MOST_REPEATS)
    columns["exporter"] = exporters.astype(np.int32)[headers.session][columns["header"]] ^ detail(table, "exporter")
    columns["stream"] = streams.astype(np.int32)[columns["header"]]

    found, ends = {}, np.cumsum(lengths)
    for source, start, end in zip(sources, ends - lengths, ends, strict=True):
        for reason, repaired in repairs.items():
            if count := np.count_nonzero(repaired[start:end]):
                source.account.repaired[reason] += int(count)
        found[source] = as_records(table if len(sources) == 1 else with_own_hosts(table.take(slice(start, end))))
    return found


def as_records(table: FlowTable) -> Records:
    """Of a table that has its details among its columns."""
    plain, details = ({name: table.columns[name] for name in names if name in table} for names in (COLUMNS, DETAILS))
    return Records(replace(table, columns=plain), one_way=True, exported=True, details=details)


class RecordCount:
    """Of one input."""

    def __init__(self) -> None:
        self.records = self._uncounted = 0
        self._rates: set[int] = set()

    def add(self, records: Records) -> Records:
        table = records.table
        self.records += len(table)
        self._rates.update(np.unique(table["sampling_rate"]).tolist())
        self._uncounted += int(np.count_nonzero(~has_sent(table, "src2dst") & ~has_sent(table, "dst2src")))
        return records

    def close(self, account: InputAccount) -> None:
        if not self.records:
            account.notes += ["It holds no flow records."] * account.complete
        account.records += self.records
        if sampled := [f"{rate:,}" for rate in sorted(self._rates) if rate > 1]:
            span = sampled[0] if len(sampled) == 1 else f"{sampled[0]} to {sampled[-1]}"
            note = f"The exporter counted one packet in {span}, so most short flows are not in the records."
            account.notes.append(note)
        if MISSING in self._rates:
            account.notes.append("Some records name a sampler whose rate was not sent; their counts are as exported.")
        if count := self._uncounted:
            account.notes.append(f"Records with no packet or byte counts, such as firewall or NAT events: {count:,}.")


def _groups(rows: np.ndarray, *keys: np.ndarray) -> Iterator[tuple[np.ndarray, list[int]]]:
    """The rows that share each combination of keys, which have a value for each of `rows`."""
    order = np.lexsort(keys)
    changes = np.flatnonzero(np.any([np.diff(key[order]) != 0 for key in keys], axis=0)) + 1
    for group in np.split(order, changes) if len(rows) else ():
        yield rows[group], [int(key[group[0]]) for key in keys]


def _set_times(columns: Columns, decoder: SetDecoder, headers: Headers) -> dict[str, np.ndarray]:
    sessions = list(decoder.sessions)
    boots = np.zeros(len(headers.session), np.int64)
    is_known = headers.uptime != ABSENT
    boots[is_known] = clocks.boot_from_headers(
        headers.session[is_known], headers.export_ms[is_known], headers.uptime[is_known]
    )
    for sets, (session,) in _groups(np.flatnonzero(~is_known), headers.session[~is_known]):
        boots[sets] = decoder.boots.look_up(sessions[session], [BOOT], headers.export_ms[sets])
        is_known[sets] = boots[sets] != ABSENT

    is_uptime = columns["is_uptime"] == 1
    header = columns["header"][is_uptime]
    start, end = columns[FIRST_SEEN][is_uptime], columns[LAST_SEEN][is_uptime]
    boot, export_ms, guessed = boots[header], headers.export_ms[header], ~is_known[header]
    boot[guessed] = clocks.boot_from_records(headers.session[header[guessed]], export_ms[guessed], end[guessed])
    repairs = {AHEAD: np.zeros_like(is_uptime), GUESSED_BOOT: np.zeros_like(is_uptime)}
    repairs[GUESSED_BOOT][is_uptime] = guessed
    start, end, repairs[AHEAD][is_uptime] = clocks.since_1970(start, end, boot, export_ms)
    columns[FIRST_SEEN][is_uptime], columns[LAST_SEEN][is_uptime] = start, end
    return repairs


def _set_rates(columns: Columns, decoder: SetDecoder, headers: Headers) -> None:
    """A record's own word comes first, then its header's, then the most specific announcement."""
    sessions, rate = list(decoder.sessions), columns["sampling_rate"]
    rows = np.flatnonzero(rate == MISSING)
    rate[rows] = headers.rate[columns["header"][rows]]
    if decoder.rates:
        rows = np.flatnonzero(rate == MISSING)
        header = columns["header"][rows]
        keys = (
            headers.session[header],
            headers.template_id[header],
            columns["sampler"][rows],
            columns["in_interface"][rows],
        )
        for group, (session, template_id, sampler, interface) in _groups(rows, *keys):
            subjects = [("template", template_id), ("interface", interface), EVERYTHING]
            subjects.insert(len(subjects) if sampler == ABSENT else 0, ("sampler", sampler))
            rate[group] = decoder.rates.look_up(
                sessions[session], subjects, headers.export_ms[columns["header"][group]]
            )
    rate[(rate == MISSING) & np.isin(columns["sampler"], (ABSENT, 0))] = 1
