"""Captures in pieces, and a scan of a case in this process."""

import json
import struct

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
