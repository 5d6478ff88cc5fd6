"""Joins the finished pieces of a flow whose inputs could not be read together.

Counts, flags and sizes come out as the meter would give them. The pause at the seam is taken from the flows' own ends,
which is not quite that of each direction.
"""

from dataclasses import replace

import numpy as np

from nidscli.arrow import from_numpy, is_present
from nidscli.flows.case.parts import IN_PIECES, ends_of
from nidscli.flows.conversations import conversation_key, detail, endpoints, run_starts, turned
from nidscli.flows.table import (
    ACTIVE_TIMEOUT_MS,
    DIRECTIONS,
    FIRST_SEEN,
    IDLE_TIMEOUT_MS,
    LAST_SEEN,
    MISSING,
    SYN,
    FlowTable,
    sorted_rows,
)


def is_metered(table: FlowTable) -> np.ndarray:
    return ~np.isnan(table["src2dst_max_ps"])


def join_across_inputs(table: FlowTable, is_new: np.ndarray) -> FlowTable:
    opener, against = _openers(table, is_new)
    table = turned(table, against)
    if (opens := opener == np.arange(len(table))).all():
        return table
    rows = np.flatnonzero(np.bincount(opener)[opener] > 1)
    rows = rows[sorted_rows([opener[rows], ~opens[rows], table[FIRST_SEEN][rows]], len(rows))]
    sums = _sums(table.take(rows), starts := np.flatnonzero(opens[rows]))
    columns, texts = dict(table.columns), dict(table.texts)
    for name, values in sums.items():
        columns[name] = table[name].copy()
        columns[name][rows[starts]] = values
    for name, column in table.texts.items():
        donors, named = np.arange(len(table)), rows[is_present(column)[rows]][::-1]
        donors[opener[named]] = named
        texts[name] = column.take(from_numpy(donors))
    return replace(table, columns=columns, texts=texts).take(opens)


def _openers(table: FlowTable, is_new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each piece, the row of the one that begins its flow; and whether it runs against that flow's client."""
    metered, first, last = is_metered(table), table[FIRST_SEEN], ends_of(table)
    key = [*conversation_key(table), detail(table, IN_PIECES), metered, np.maximum(table["sampling_rate"], 1)]
    order = sorted_rows([*key, first, is_new], len(table))
    conversation = np.cumsum(run_starts(order, key)) - 1
    mixed = np.bincount(conversation, is_new[order]) % np.bincount(conversation) > 0
    chosen = mixed[conversation] & (detail(table, IN_PIECES)[order] == 1)
    opener, current, head, latest, sides = np.arange(len(table)), MISSING, 0, 0, set[bool]()
    source, against, client = endpoints(table)[0], np.zeros(len(table), bool), 0
    is_unopened = metered & (table["src2dst_tcp_flags"] & SYN == 0)
    for row, number in zip(order[chosen].tolist(), conversation[chosen].tolist(), strict=True):
        goes_on = number == current and first[row] - latest < IDLE_TIMEOUT_MS and sides != {is_new[row]}
        if goes_on and (last if metered[row] else first)[row] - first[head] < ACTIVE_TIMEOUT_MS:
            opener[row], latest = head, max(latest, last[row])
            sides.add(is_new[row])
        else:  # past the active timeout, a connection still has the same client
            client = client if goes_on and is_unopened[row] else source[row]
            current, head, latest, sides = number, row, last[row], {is_new[row]}
        against[row] = source[row] != client
    return opener, against


def _sums(pieces: FlowTable, starts: np.ndarray) -> dict[str, np.ndarray]:
    """Of each flow, whose pieces all go the same way."""
    first, last = pieces[FIRST_SEEN], ends_of(pieces)
    sums = {LAST_SEEN: np.maximum.reduceat(last, starts)}
    seam = np.maximum(first - np.roll(last, 1), 0).astype(np.float64)
    seam[starts] = 0
    for direction in DIRECTIONS:
        for name, combine in (("packets", np.add), ("bytes", np.add), ("tcp_flags", np.bitwise_or)):
            if (column := f"{direction}_{name}") in pieces:
                known = np.logical_or.reduceat(pieces[column] != MISSING, starts)
                sums[column] = np.where(known, combine.reduceat(pieces[column].clip(0), starts), MISSING)
        if f"{direction}_max_ps" in pieces:
            statistics = _statistics(pieces, direction, starts, seam)
            metered = is_metered(pieces)[starts]
            sums |= {f"{direction}_{name}": np.where(metered, values, np.nan) for name, values in statistics.items()}
    return sums


def _statistics(pieces: FlowTable, direction: str, starts: np.ndarray, seam: np.ndarray) -> dict[str, np.ndarray]:
    def column(name: str) -> np.ndarray:
        return np.nan_to_num(pieces[f"{direction}_{name}"].astype(np.float64))

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)

    def squares(count: np.ndarray, summed: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        return deviation**2 * np.maximum(count - 1, 0) + summed**2 / np.maximum(count, 1)

    def deviation(count: np.ndarray, summed: np.ndarray, squared: np.ndarray) -> np.ndarray:
        spread = np.maximum(squared - summed**2 / np.maximum(count, 1), 0)
        return np.sqrt(spread / np.maximum(count - 1, 1)) * (count > 1)

    packets, size, longest = column("packets"), column("bytes"), column("max_piat_ms")
    sent_before = np.cumsum(packets) - packets
    has_seam = (packets > 0) & (sent_before > np.repeat(sent_before[starts], np.diff(starts, append=len(packets))))
    gaps, seam = np.maximum(packets - 1, 0), seam * has_seam
    busy = np.minimum(ends_of(pieces) - pieces[FIRST_SEEN], gaps * longest)
    gap_squares = squares(gaps, busy, column("stddev_piat_ms")) + seam**2
    smallest = np.minimum.reduceat(np.where(packets > 0, column("min_ps"), np.inf), starts)
    return {
        "min_ps": np.where(np.isinf(smallest), 0, smallest),
        "max_ps": np.maximum.reduceat(column("max_ps"), starts),
        "stddev_ps": deviation(total(packets), total(size), total(squares(packets, size, column("stddev_ps")))),
        "max_piat_ms": np.maximum.reduceat(np.maximum(longest, seam), starts),
        "stddev_piat_ms": deviation(total(gaps + has_seam), total(busy + seam), total(gap_squares)),
        "psh_packets": total(column("psh_packets")),
    }
