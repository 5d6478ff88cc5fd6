"""Captures in pieces, and a scan of a case in this process."""

import json
import struct

import pyarrow as pa

from nidscli.case.adding import add_inputs
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.case.caches import Caches
from nidscli.flows.case.folder import changing_case
from nidscli.flows.events import flow_rows
from nidscli.flows.read import read_inputs
from nidscli.flows.table import COLUMNS, TEXT_COLUMNS
from nidscli.flows.write_events import shown_columns
from nidscli.progress import no_progress
from nidscli.protocols.events import EVENT_COLUMNS
from tests.cli.scanning import nids


def frames_of(capture):
    content, frames, at = capture.read_bytes(), [], 24
    while at < len(content):
        end = at + 16 + struct.unpack_from("<I", content, at + 8)[0]
        frames.append(content[at:end])
        at = end
    return content[:24], frames


def cut(capture, folder, count, overlap=0):
    """Pieces with equal numbers of frames, as `editcap -c` makes them."""
    header, frames = frames_of(capture)
    folder.mkdir(exist_ok=True)
    size, pieces = -(-len(frames) // count), [folder / f"{number}.pcap" for number in range(count)]
    for number, piece in enumerate(pieces):
        piece.write_bytes(header + b"".join(frames[number * size : (number + 1) * size + overlap]))
    return pieces


def add(case, *paths, gone=False):
    """Without judging. The accounts of the inputs."""
    with changing_case(case, print) as changing:
        added = add_inputs(Caches(changing, ""), list(map(str, paths)), ReadOptions(), no_progress)
        changing.commit()
    for path in paths if gone else ():
        path.unlink()
    return added.inputs


def read(*paths):
    return read_inputs(list(map(str, paths)), ReadOptions(meter="compiled"))


def flows_of(reading, names=None):
    table = reading.table
    columns = [table.hosts[table[end]].tolist() for end in ("src_ip", "dst_ip")]
    columns += [table[name].tolist() for name in names or COLUMNS if not name.endswith("_ip")]
    columns += [] if names else [table.text(name).to_pylist() for name in TEXT_COLUMNS]
    return sorted(map(repr, zip(*columns, strict=True)))


def events_of(reading, types=EVENT_COLUMNS):
    """As they are shown, and whether each has a flow."""
    return {
        name: sorted(map(repr, pa.table(shown | {"linked": flow_rows(part) >= 0}).to_pylist()))
        for name, part in reading.events.items()
        if name in types and name != "measured"
        for shown in [shown_columns(name, part, reading.table)]
    }


def scan(*arguments):
    """The status and the document."""
    result = nids("scan", "--meter", "compiled", "--format", "json", *arguments)
    return result.exit_code, json.loads(result.stdout) if result.stdout else result.stderr


def rows(*arguments):
    return sorted(nids(*arguments, "--format", "jsonl").stdout.splitlines())


def gist(document):
    told = ("class", "severity", "sources", "targets", "flows", "packets", "bytes", "first_seen", "last_seen")
    return sorted([finding[name] for name in told] for finding in document["findings"])


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
