"""The messages of a partition of the connections, parsed into events."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from itertools import islice
from pkgutil import resolve_name

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, take
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.dissection.digests import fill_in_digests
from nidscli.flows.dissection.lots import ConnectionLot, MessageLot
from nidscli.flows.dissection.tables import Ends, dialogues
from nidscli.flows.lots import Lots
from nidscli.flows.shuffle import Partition, read_all
from nidscli.protocols.columns import dictionary_encoded
from nidscli.protocols.events import Events
from nidscli.protocols.parser import Messages, Parser, Transactions
from nidscli.protocols.registry import PARSERS
from nidscli.protocols.services import DNS, FTP, HTTP, SERVICE_NAMES, TLS, UNKNOWN
from nidscli.tasks.runner import side_by_side

_LEAST_BYTES = 1 << 23  # of messages that are parsed at once
_THREADED_MESSAGES = 1 << 14
_KEYED_BITS, _LASTING_BITS = (1 << 53) - 64, 63  # together exact as a float
_NAMING_COLUMNS = {"dns": ("service", "query", "answers"), "http": ("host",), "tls": ("service", "server_name")}
_NAMING_PARSERS = [PARSERS[service] for service in (DNS, HTTP, TLS, FTP)]  # the last tells FTP, its data and SMTP apart
_SERVICES = {path: [service for service in PARSERS if PARSERS[service] == path] for path in PARSERS.values()}


def parsed_services(options: ReadOptions) -> list[int]:
    return [service for service, path in PARSERS.items() if path in _NAMING_PARSERS or not options.names_only]


def parse(
    lots: Lots, options: ReadOptions, partition: Partition, last_use: bool = False
) -> tuple[Events, Counter[str]]:
    """The events, and how many messages of each service were not understood."""
    if not lots.connections:
        return {}, Counter()
    ended = ConnectionLot.joined(list(read_all(lots.connections, partition, last_use)))
    parsers, ids, messages = dict[str, Parser](), ended.tags["id"].copy(), 0
    for lot in _gathered(read_all(lots.messages, partition, last_use)):
        lot.rows["connection"] = lot.tags["id"] if partition.of == 1 else np.searchsorted(ids, lot.tags["id"])
        messages += len(lot.rows)
        present = set(np.flatnonzero(np.bincount(lot.rows["service"])).tolist())
        paths = [path for path, services in _SERVICES.items() if present.intersection(services)]
        parsers |= {path: resolve_name(path)() for path in paths if path not in parsers}
        list(side_by_side(partial(_feed, parsers, lot), paths, most=_threads(len(lot.rows))))

    paths, ends, tables = [path for path in _SERVICES if path in parsers], Ends(ended.connections), defaultdict(list)
    finish = partial(_finish, parsers, ended, ends, options)
    unparsed = Counter[str]()
    for path, (found, count) in zip(paths, side_by_side(finish, paths, most=_threads(messages)), strict=True):
        unparsed[SERVICE_NAMES[_SERVICES[path][0]]] += count
        for event_type, table in found:
            tables[event_type].append(table)
    rows = np.flatnonzero((ended.connections["service"] != UNKNOWN) | options.unknown_dialogues)
    tables["dialogue"].append(ends.table(dialogues(ended.connections, ended.runs, rows)))
    events = {event_type: pa.concat_tables(parts) for event_type, parts in tables.items()}
    return {event_type: table for event_type, table in events.items() if len(table)}, +unparsed


def _threads(messages: int) -> int | None:
    return None if messages >= _THREADED_MESSAGES else 1


def _gathered(pieces: Iterator[MessageLot]) -> Iterator[MessageLot]:
    """Lots whose rows may be changed."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        if (size := size + len(piece.data) + piece.rows.nbytes) >= _LEAST_BYTES:
            yield MessageLot.joined(held)
            held, size = [], 0
    if held:
        yield MessageLot.joined(held)


def _feed(parsers: dict[str, Parser], lot: MessageLot, path: str) -> None:
    parsers[path].add(
        Messages(lot.data, lot.rows.compress(np.isin(lot.rows["service"], _SERVICES[path], kind="table")))
    )


def _finish(
    parsers: dict[str, Parser], ended: ConnectionLot, ends: Ends, options: ReadOptions, path: str
) -> tuple[list[tuple[str, pa.Table]], int]:
    parser, tables = parsers.pop(path), []
    found = parser.finish(ended.connections)
    for transactions in _names_alone(found) if options.names_only else found:
        if transactions.event_type == "file" and options.hash_files:
            fill_in_digests(transactions, ended.connections, ended.digests)
        if "password_number" in transactions.columns:
            transactions.columns["password_number"] = _keyed(transactions.columns["password_number"], options.secret)
        tables.append((transactions.event_type, ends.table(transactions)))
    return tables, parser.unparsed


def _names_alone(found: Iterable[Transactions]) -> Iterator[Transactions]:
    """A parser gives its own protocol's events first, and is spared the rest."""
    for first in islice(found, 1):
        if wanted := _NAMING_COLUMNS.get(first.event_type):
            yield replace(first, columns={name: first.columns[name] for name in wanted})


def _keyed(digests: pa.Array, secret: bytes) -> pa.Array:
    """Still equal for equal passwords. Only the last six bits, which a case keeps, are the same in another run."""
    distinct, rows = dictionary_encoded(digests)
    hashes = b"".join(blake2b(digest.to_bytes(8), digest_size=8, key=secret).digest() for digest in distinct)
    numbers = np.frombuffer(hashes, np.int64) & _KEYED_BITS | np.array(distinct, np.int64) & _LASTING_BITS
    return take(from_numpy(numbers), rows)
