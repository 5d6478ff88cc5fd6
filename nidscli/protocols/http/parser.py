"""HTTP messages to events: one for each request with its response, and the logins and files among them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, is_present, take
from nidscli.protocols.columns import MAX_TEXT_BYTES, joined, named, numbers, texts
from nidscli.protocols.file_kinds import BINARY, FILE_KINDS
from nidscli.protocols.http.files import BodyHasher, file_names
from nidscli.protocols.http.framer import MORE_BODY, REQUEST, RESPONSE, UNSIZED
from nidscli.protocols.http.heads import FIELDS, HEADER_NAMES, MARK, measure_bodies, pair, read_messages
from nidscli.protocols.http.logins import logins
from nidscli.protocols.parser import Messages, Transactions

_PARTIAL_CONTENT = 206
_REQUEST_FIELDS = ("method", "host", "uri", "user_agent", "referrer")


class HttpParser:
    def __init__(self) -> None:
        self.unparsed = self._text_bytes = 0
        self._marks: list[np.ndarray] = []
        self._fields: dict[str, list[pa.Array]] = defaultdict(list)
        self._hasher = BodyHasher()

    def add(self, messages: Messages) -> None:
        if self._text_bytes >= MAX_TEXT_BYTES:
            self.unparsed += len(messages.rows)
            return
        rows = messages.rows.compress(messages.rows["kind"] != MORE_BODY)
        marks, spans = np.zeros(len(rows), MARK), np.zeros((len(rows), len(FIELDS), 2), np.int32)
        names = np.empty(rows["size"].sum(), np.uint8)
        read_messages(messages.data, rows, marks, spans, names)
        self._marks.append(marks)
        for number, field in enumerate(FIELDS):
            self._fields[field].append(texts(names if number == HEADER_NAMES else messages.data, spans[:, number]))
            self._text_bytes += self._fields[field][-1].nbytes
        self._hasher.add(messages, self._fields["content_encoding"][-1])

    def finish(self, connections: np.ndarray) -> Iterator[Transactions]:
        marks = joined(self._marks)
        fields = {field: pa.concat_arrays(self._fields.pop(field)) for field in FIELDS}
        requests, responses = _exchanges(marks)
        firsts = np.where(requests >= 0, requests, responses)
        connection, time_ns = marks["connection"][firsts], marks["time_ns"][firsts]
        from_server = marks["from_client"][firsts] != (requests >= 0)
        # An encoded body's first bytes show only its encoding.
        kinds = np.where(marks["body"] >= 0, marks["file_kind"][marks["body"]], 0)
        kinds[is_present(fields["content_encoding"]) & np.isin(kinds, (FILE_KINDS.index("gzip"), BINARY))] = 0

        status = _of(marks["status"], responses)
        columns = {field: take(fields[field], requests) for field in _REQUEST_FIELDS} | {
            "version": take(fields["version"], firsts),
            "status_code": numbers(status, np.int32),
            "request_body": take(fields["body"], _of(marks["body"], requests)),
        }
        for rows, message, end in ((requests, "request", "client"), (responses, "response", "server")):
            columns[f"{message}_body_len"] = numbers(_of(marks["body_size"], rows), np.int64)
            columns[f"{message}_content_type"] = take(fields["content_type"], rows)
            columns[f"{message}_kind"] = named(_of(kinds, rows), FILE_KINDS)
            columns[f"{end}_header_names"] = take(fields["header_names"], rows)
        yield Transactions("http", connection, time_ns, columns, from_server)

        rows, login_columns = logins(take(fields["authorization"], requests), columns, status, connection)
        yield Transactions("login", connection[rows], time_ns[rows], login_columns, from_server[rows])

        for heads, upload in ((requests, True), (responses, False)):
            rows = np.flatnonzero(_of(marks["body_size"], heads) > 0)
            heads, carriers = heads[rows], marks.take(heads[rows])
            bodies = take(columns["request_body"], rows if upload else np.full(len(rows), -1))
            stated = {
                "name": file_names(take(fields["content_disposition"], heads), take(columns["uri"], rows), bodies),
                "kind": named(kinds[heads], FILE_KINDS),
                "size": from_numpy(carriers["body_size"]),
            }
            hashed = self._hasher.columns(heads, carriers["body_size"], _are_whole(carriers, connections))
            file_columns = hashed | {name: pc.coalesce(hashed[name], cells) for name, cells in stated.items()}
            file_columns["service"] = named(np.zeros(len(rows)), ["http"])
            file_columns["upload"] = from_numpy(np.full(len(rows), upload))
            yield Transactions("file", connection[rows], carriers["time_ns"], file_columns, from_server[rows])


def _are_whole(heads: np.ndarray, connections: np.ndarray) -> np.ndarray:
    """A body without a length is whole if it reaches the FIN. A range is never the whole file."""
    end_positions = connections["end_position"][heads["connection"], 1 - heads["from_client"]]
    reaches_end = heads["offset"] + heads["length"] + heads["body_size"] == end_positions
    return np.where(heads["count"] == UNSIZED, reaches_end, heads["whole"]) & (heads["status"] != _PARTIAL_CONTENT)


def _of(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(rows >= 0, values[rows].astype(np.int64), -1)


def _exchanges(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each exchange's request and response, or -1."""
    # By the stream on which responses travel, so that a request sorts with its response.
    streams = 2 * marks["connection"].astype(np.int64) + marks["from_client"]
    order = np.argsort(streams, kind="stable")
    measure_bodies(marks, order)
    requests, responses = (order[marks["kind"][order] == kind] for kind in (REQUEST, RESPONSE))
    requests = requests[np.argsort(streams[requests] ^ 1, kind="stable")]
    answered = np.zeros(len(responses), bool)
    pair(marks, requests, responses, answered)
    unasked = responses[~answered]
    return np.append(requests, np.full(len(unasked), -1)), np.append(marks["reply"][requests], unasked)
