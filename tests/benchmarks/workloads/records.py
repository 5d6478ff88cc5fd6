"""Logs and NetFlow files of a given number of rows."""

from functools import partial

import numpy as np

from nidscli.files import scratch_folder
from tests.flows.netflow import builders
from tests.flows.netflow.builders import NOW_S, VARIABLE, ipfix, one_set, template, v5_header, v9, write_capture
from tests.flows.tables.builders import LOGS, some_flows

DISTINCT_FLOWS = 25_000  # a log repeats these
VERSIONS = {"netflow v5": 5, "netflow v9": 9, "ipfix": 10}
PER_MESSAGE = 24
# The layout of v5, which the templates describe too.
FIELDS = {8: 4, 12: 4, 15: 4, 10: 2, 14: 2, 2: 4, 1: 4, 22: 4, 21: 4, 7: 2, 11: 2, 210: 1, 6: 1, 4: 1, 5: 1, 313: 8}
RECORD = np.dtype([(str(element), f">u{length}") for element, length in FIELDS.items()])


def make_records(count):
    """Questions and answers between 5,000 clients and 50,000 servers, a millisecond apart."""
    random, records = np.random.default_rng(0), np.zeros(count // 2 * 2, RECORD)
    half = count // 2
    client, server = 0x0A000000 + random.integers(5000, size=half), 0x17000000 + random.integers(50_000, size=half) * 97
    port = random.integers(32768, 61000, size=half)
    for side, values in ((records[::2], (client, server, port, 443)), (records[1::2], (server, client, 443, port))):
        side["8"], side["12"], side["7"], side["11"] = values
    records["2"] = random.integers(1, 50, size=len(records))
    records["1"], records["4"], records["6"] = records["2"] * 300 + 1, 6, 0x1B
    records["22"] = records["21"] = np.arange(len(records))
    records["313"] = 7 << 56  # read as a variable-length field of 7 bytes
    return records


def messages(records, version):
    fields = [(element, VARIABLE if (element, version) == (313, 10) else size, 0) for element, size in FIELDS.items()]
    for number, start in enumerate(range(0, len(records), PER_MESSAGE)):
        body, seconds = records[start : start + PER_MESSAGE], start // 1000 + 2
        if version == 5:
            yield v5_header(len(body), NOW_S + seconds, seconds * 1000) + body.tobytes()
        else:
            sets = [template(fields, version=version)] * (number % 100 == 0) + [one_set(256, body.tobytes())]
            yield (partial(v9, uptime=seconds * 1000) if version == 9 else ipfix)(*sets, seconds=NOW_S + seconds)


def write_records(path, kind, rows):
    if kind in LOGS:
        one_way = kind.startswith(("aws", "nfdump"))
        flows = min(rows // (1 + one_way), DISTINCT_FLOWS)
        text, copies = LOGS[kind](some_flows(flows)), rows // (1 + one_way) // flows
        path.write_text("[\n" + ",\n".join([text[2:-2]] * copies) + "]\n" if text[0] == "[" else text * copies)
        return
    records = make_records(rows)
    if kind in VERSIONS:
        path.write_bytes(b"".join(messages(records, VERSIONS[kind])))
    elif kind == "netflow capture":
        write_capture(path, ((NOW_S, 1, 2, 9995, 2055, message) for message in messages(records, 9)))
    else:
        ends = zip(*(records[element].tolist() for element in ("8", "12", "7", "11")), strict=True)
        with scratch_folder(path.parent) as folder:
            write_capture(folder / "packets", ((NOW_S, *four, b"data") for four in ends))
            builders.write_nfcapd(folder / "packets", folder / "nfcapd").rename(path)
