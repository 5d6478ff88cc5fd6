"""What goes on around each flow, from seconds to a day before and after it: the CONTEXT_FEATURES of the catalog.

Each group of flows is a question by its key (tasks/keyed.py), so the flows may lie in one table or in many segments.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from nidscli.features.booleans import is_set, subnets
from nidscli.features.catalog import CONTEXT_FEATURES, REACH_MS, ContextFeature
from nidscli.features.corrections import Ends
from nidscli.features.sliding import (
    GAP,
    JITTER,
    MEAN,
    SHARE,
    SPREAD,
    TOTAL,
    Group,
    code_sums,
    code_tally,
    follows_mark,
    join_keys,
    log_code,
    number_keys,
    running_totals,
    scatter,
)
from nidscli.flows.table import MISSING, FlowTable
from nidscli.tasks.keyed import Answers, Columns, Question, mix

_HASHED = {"servers", "subnets", "clients"}
_DISTINCT = {*_HASHED, "ports", "client_ports"}
_TOTALS = {"packets", "open", "dns", "smb", "rpc", "rpc_sent", "directory", "tls"}
_SHARES = {"failed", "empty", "reflected", "named"}
_SUMS = {"gap": GAP, "jitter": JITTER} | dict.fromkeys(_TOTALS, TOTAL) | dict.fromkeys(_SHARES, SHARE)
_LOOKUP_MS = 1_000
_TIME, _SIDE = "time", "side"

# The groups that each question answers. A key may have two sides, and some groups look at the other one.
_GROUPS_OF = {name: [name] for name in ("channel", "outreach", "client", "service", "server")}
_GROUPS_OF |= {"pair": ["pair", "callback"], "host": ["client_in", "server_out"]}
_OF_OTHER_SIDE = ("callback", "client_in", "server_out")


def service_keys(table: FlowTable) -> np.ndarray:
    return (table["protocol"].astype(np.int32) & 255) << 16 | np.maximum(table["dst_port"], 0)


def channel_keys(table: FlowTable) -> np.ndarray:
    """A number for each channel: the flows from one client to one service of one server."""
    return join_keys(join_keys(known_hosts(table, "src_ip"), known_hosts(table, "dst_ip")), service_keys(table))


def known_hosts(table: FlowTable, end: str) -> np.ndarray:
    """Host numbers, with a host of its own for each missing address."""
    hosts = table[end]
    missing = hosts == MISSING
    return np.where(missing, len(table.hosts) + np.cumsum(missing, dtype=np.int32), hosts) if missing.any() else hosts


def named_question(ends: Ends, booleans: np.ndarray) -> Question:
    """Which flows come right after a DNS question, and which questions such a flow follows."""
    return Question(_named, ends.client, {_TIME: ends.times, "dns": is_set(booleans, "to_dns")})


def _named(keys: np.ndarray, columns: Columns) -> np.ndarray:
    named = np.zeros((1, len(keys)), np.uint8)
    if columns["dns"].any():
        order = np.argsort(columns[_TIME], kind="stable")
        client, times, dns = number_keys(keys)[order], columns[_TIME][order], columns["dns"][order]
        backwards = follows_mark(client[::-1].copy(), -times[::-1], 1 - dns[::-1], _LOOKUP_MS)
        named[0, order] = follows_mark(client, times, dns, _LOOKUP_MS) | backwards[::-1]
    return named


def context_questions(
    table: FlowTable, ends: Ends, booleans: np.ndarray, named: np.ndarray, marks: Columns
) -> dict[str, Question]:
    """For a table in time order whose sources are the clients."""
    client, server, service = ends.client, ends.server, service_keys(table)
    values = _flow_values(table, booleans) | {"clients": client, "servers": server, "named": named, _TIME: ends.times}
    values |= {f"mark:{name}": marked for name, marked in marks.items()}

    def question(name: str, keys: np.ndarray, **more: np.ndarray) -> tuple[str, Question]:
        columns = {column: values[column] for column in _columns_read(name) if column in values}
        if len(keys) > len(table):
            columns = {column: its.repeat(2) for column, its in columns.items()}
        reach_ms = max(REACH_MS[feature.reach] for _, feature in _features_of(name))
        return name, Question(partial(_measure_groups, name), keys, columns | more, reach_ms=reach_ms)

    pair, both_ends = mix(np.minimum(client, server), np.maximum(client, server)), np.column_stack([client, server])
    return dict(
        [
            question("channel", mix(client, server, service)),
            question("client", client),
            question("pair", pair, side=client > server),
            question("outreach", mix(client, service)),
            question("server", server),
            question("service", mix(server, service)),
            question("host", both_ends.ravel(), side=np.tile([False, True], len(table))),
        ]
    )


def context_codes(table: FlowTable, answers: Answers) -> tuple[np.ndarray, Columns]:
    """One-byte codes of shape [CONTEXT_FEATURES, flows], and the answers to other questions than those above."""
    codes, others = np.zeros((len(CONTEXT_FEATURES), len(table)), np.uint8), {}
    for name, answered in answers:
        if name not in _GROUPS_OF:
            others[name] = answered
            continue
        for (index, feature), its in zip(_features_of(name), answered, strict=True):
            codes[index] = its[feature.group == "server_out" :: 2] if name == "host" else its
    codes[:, np.flatnonzero((table["src_ip"] == MISSING) & (table["dst_ip"] == MISSING))] = 0
    return codes, others


@cache
def _features_of(question: str) -> list[tuple[int, ContextFeature]]:
    return [(index, one) for index, one in enumerate(CONTEXT_FEATURES) if one.group in _GROUPS_OF[question]]


@cache
def _columns_read(question: str) -> list[str]:
    features = [feature for _, feature in _features_of(question)]
    marks = {f"mark:{one.mark}" for one in features if one.mark}
    return sorted({_TIME, *marks, *(one.measure.removesuffix("_spread") for one in features)})


def _flow_values(table: FlowTable, booleans: np.ndarray) -> Columns:
    packets, duration = table["src2dst_packets"], table.duration_ms
    sent, received = log_code(table["src2dst_bytes"]), log_code(table["dst2src_bytes"])
    shape = (sent >> 1).astype(np.int32) << 9 | (received >> 1).astype(np.int32) << 2 | table["protocol"] & 3
    return {
        "subnets": np.append(subnets(table.hosts), MISSING)[table["dst_ip"]],
        "ports": np.maximum(table["dst_port"], 0).astype(np.uint16),
        "client_ports": np.maximum(table["src_port"], 0).astype(np.uint16),
        "alike": shape.astype(np.uint16),
        "packets": np.clip(packets * table.count_factor, 0, 1 << 30).astype(np.int32),
        "open": np.clip(duration // 100, 0, 1200).astype(np.int16),
        "sent": sent,
        "received": received,
        "sent_size": log_code(table["src2dst_bytes"] / np.maximum(packets, 1)),
        "duration": log_code(duration),
        "rpc_sent": np.clip(table["src2dst_bytes"] >> 6, 0, 255).astype(np.uint8) * is_set(booleans, "to_rpc"),
        "reflected": is_set(booleans, "from_service_port"),
        **{name: is_set(booleans, name) for name in ("failed", "empty")},
        **{name: is_set(booleans, f"to_{name}") for name in ("dns", "smb", "rpc", "directory", "tls")},
    }


def _measure_groups(question: str, keys: np.ndarray, columns: Columns) -> np.ndarray:
    numbers = number_keys(keys)
    if _SIDE in columns:
        numbers = 2 * numbers + columns[_SIDE]
    group = Group(numbers, columns[_TIME])
    # Seen from the other side, whose flows the windows then hold.
    other = Group(numbers ^ 1, columns[_TIME]) if _SIDE in columns else group

    @cache
    def column(name: str) -> np.ndarray:
        return group.ordered(number_keys(columns[name]) if name in _HASHED else columns[name])

    features, window = _features_of(question), None
    codes = np.zeros((len(features), len(keys)), np.uint8)
    for (_, feature), its in zip(features, codes, strict=True):
        mark, around = feature.mark and f"mark:{feature.mark}", other if feature.group in _OF_OTHER_SIDE else group
        if mark and mark not in columns:
            continue
        if window != (feature.reach, around):
            window = feature.reach, around
            low, high = group.windows(feature.reach, around)
        if mark:
            ordered = _measure_marked(feature.measure, group.ordered(columns[mark]), column, low, high)
        else:
            ordered = _measure(feature.measure, group, column, low, high)
        scatter(ordered, around.order, its)
    return codes


def _measure(
    measure: str, group: Group, values: Callable[[str], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Counts and times as log codes, shares out of 255, and typical values as the mean of their log codes."""
    if measure == "flows":
        return log_code(high - low)
    if measure == "span":
        return log_code(group.times.take(high - 1) - group.times.take(low))
    codes = np.empty(len(low), np.uint8)
    if measure in ("pauses", "beats"):
        totals = running_totals(getattr(group, measure))
        code_sums(TOTAL, totals, totals, low, high, codes)
        return codes
    if measure in ("gap", "jitter"):
        column = group.gaps if measure == "gap" else np.abs(np.diff(group.gaps, prepend=np.int32(0)))
    else:
        column = values(measure.removesuffix("_spread"))
    if measure in _DISTINCT or measure == "alike":
        code_tally(column, low, high, np.zeros(column.max() + 1, np.int32), measure == "alike", codes)
        return codes
    how, totals = SPREAD if measure.endswith("_spread") else _SUMS.get(measure, MEAN), running_totals(column)
    code_sums(how, totals, running_totals(column, squared=True) if how == SPREAD else totals, low, high, codes)
    return codes


def _measure_marked(
    measure: str, marked: np.ndarray, values: Callable[[str], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The number of marked flows in each window, their share, or their distinct servers."""
    codes = np.empty(len(low), np.uint8)
    if measure != "servers":
        totals = running_totals(marked)
        code_sums(SHARE if measure == "share" else TOTAL, totals, totals, low, high, codes)
        return codes
    servers = (values("servers") + 1) * marked
    tally = np.zeros(servers.max() + 1, np.int32)
    tally[0] = 1  # so the unmarked flows never count as a new server
    code_tally(servers, low, high, tally, False, codes)
    codes[(high - low == 1) & (marked == 0)] = 0
    return codes
