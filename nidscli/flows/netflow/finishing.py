"""What can be said of a record only when every message is in: its time, its sampling rate, and its own share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.flows.netflow import clocks
from nidscli.flows.netflow.fields import COUNTERS, Columns, drop_mirrored_answers, drop_unreported_flags
from nidscli.flows.netflow.sets import BOOT, EVERYTHING, SetDecoder, Source
from nidscli.flows.netflow.templates import ABSENT
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, FlowTable, concatenate

AHEAD = "records that end after their export"
GUESSED_BOOT = "records timed from their export, since the exporter's boot time was not sent"


def finish_records(decoder: SetDecoder, sources: Sequence[Source]) -> list[FlowTable]:
    """The records of each source, all of which have some."""
    lengths = [sum(map(len, source.tables)) for source in sources]
    table = concatenate([table for source in sources for table in source.tables])
    chunks = [extras for source in sources for extras in source.extras]
    for source in sources:
        source.tables, source.extras = [], []
    extras = {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in list(chunks[0])}
    session = decoder.headers.session.astype(np.int32)[extras["header"]]

    repairs = _set_times(table.columns, extras, decoder)
    _set_rates(table.columns, extras, decoder)
    drop_mirrored_answers(table.columns, session, extras["is_out"])
    drop_unreported_flags(table.columns, session)
    _totals_to_deltas(table, extras["is_total"], _family_numbers(decoder)[session])

    tables, ends = [], np.cumsum(lengths)
    for source, start, end in zip(sources, ends - lengths, ends, strict=True):
        for reason, repaired in repairs.items():
            if count := np.count_nonzero(repaired[start:end]):
                source.account.repaired[reason] += int(count)
        tables.append(table if len(sources) == 1 else _with_own_hosts(table.take(slice(start, end))))
    return tables


def _with_own_hosts(table: FlowTable) -> FlowTable:
    """Or each of a thousand files would carry the hosts of all."""
    used, numbers = np.unique_inverse(np.stack([table["src_ip"], table["dst_ip"]]))
    return replace(table, hosts=table.hosts[used]).with_columns(src_ip=numbers[0], dst_ip=numbers[1])


def _groups(rows: np.ndarray, *keys: np.ndarray) -> Iterator[tuple[np.ndarray, list[int]]]:
    """The rows that share each combination of keys, which have a value for each of `rows`."""
    order = np.lexsort(keys)
    changes = np.flatnonzero(np.any([np.diff(key[order]) != 0 for key in keys], axis=0)) + 1
    for group in np.split(order, changes) if len(rows) else ():
        yield rows[group], [int(key[group[0]]) for key in keys]


def _set_times(columns: Columns, extras: Columns, decoder: SetDecoder) -> dict[str, np.ndarray]:
    headers, sessions = decoder.headers, list(decoder.sessions)
    boots = np.zeros(len(headers.session), np.int64)
    is_known = headers.uptime != ABSENT
    boots[is_known] = clocks.boot_from_headers(
        headers.session[is_known], headers.export_ms[is_known], headers.uptime[is_known]
    )
    for sets, (session,) in _groups(np.flatnonzero(~is_known), headers.session[~is_known]):
        boots[sets] = decoder.boots.look_up(sessions[session], [BOOT], headers.export_ms[sets])
        is_known[sets] = boots[sets] != ABSENT

    is_uptime = extras["is_uptime"]
    header = extras["header"][is_uptime]
    start, end = columns[FIRST_SEEN][is_uptime], columns[LAST_SEEN][is_uptime]
    boot, export_ms, guessed = boots[header], headers.export_ms[header], ~is_known[header]
    boot[guessed] = clocks.boot_from_records(headers.session[header[guessed]], export_ms[guessed], end[guessed])
    repairs = {AHEAD: np.zeros_like(is_uptime), GUESSED_BOOT: np.zeros_like(is_uptime)}
    repairs[GUESSED_BOOT][is_uptime] = guessed
    start, end, repairs[AHEAD][is_uptime] = clocks.since_1970(start, end, boot, export_ms)
    columns[FIRST_SEEN][is_uptime], columns[LAST_SEEN][is_uptime] = start, end
    return repairs


def _set_rates(columns: Columns, extras: Columns, decoder: SetDecoder) -> None:
    """A record's own word comes first, then its header's, then the most specific announcement."""
    headers, sessions, rate = decoder.headers, list(decoder.sessions), columns["sampling_rate"]
    rows = np.flatnonzero(rate == MISSING)
    rate[rows] = headers.rate[extras["header"][rows]]
    if decoder.rates:
        rows = np.flatnonzero(rate == MISSING)
        header = extras["header"][rows]
        keys = headers.session[header], headers.template_id[header], extras["sampler"][rows], extras["interface"][rows]
        for group, (session, template_id, sampler, interface) in _groups(rows, *keys):
            subjects = [("template", template_id), ("interface", interface), EVERYTHING]
            subjects.insert(len(subjects) if sampler == ABSENT else 0, ("sampler", sampler))
            rate[group] = decoder.rates.look_up(sessions[session], subjects, headers.export_ms[extras["header"][group]])
    rate[(rate == MISSING) & np.isin(extras["sampler"], (ABSENT, 0))] = 1


def _family_numbers(decoder: SetDecoder) -> np.ndarray:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(session.family, len(numbers)) for session in decoder.sessions], np.int32)


def _totals_to_deltas(table: FlowTable, is_total: np.ndarray, exporter: np.ndarray) -> None:
    """A count since the flow began repeats what the flow's earlier records have told."""
    rows = np.flatnonzero(np.isin(exporter, np.unique(exporter[is_total])))
    if not len(rows):
        return
    names = ("src_ip", "dst_ip", "src_port", "dst_port", "protocol", "icmp_type", FIRST_SEEN)
    keys = [exporter[rows], *(table[name][rows] for name in names)]
    order = np.lexsort((is_total[rows], table[LAST_SEEN][rows], *keys))
    opens = np.ones(len(rows), bool)
    opens[1:] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    for name in COUNTERS:
        _subtract_told(table.columns[name], rows[order], opens, is_total)


@lean_kernel
def _subtract_told(counts: np.ndarray, rows: np.ndarray, opens: np.ndarray, is_total: np.ndarray) -> None:
    told = 0
    for position, row in enumerate(rows):
        if opens[position]:
            told = 0
        if counts[row] > 0:
            if is_total[row]:
                counts[row] = max(counts[row] - told, 0)
            told += counts[row]
