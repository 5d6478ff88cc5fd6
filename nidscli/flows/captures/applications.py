"""Names the applications of a few flows through nfstream, which is shown only their first packets."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from nidscli.errors import NidsError
from nidscli.flows.addresses import is_ipv4
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.captures.frames import FRAME, copy_frames, join_frames
from nidscli.flows.captures.layers import LINK, RAW_IP
from nidscli.flows.captures.meter import MILLISECOND_NS
from nidscli.flows.captures.nfstream_process import DISSECTED_PACKETS, PATIENCE_S, NfstreamProcess
from nidscli.flows.captures.pcapng_writer import PcapngWriter
from nidscli.flows.captures.selection import packet_counts, select_packets
from nidscli.flows.streams import Source
from nidscli.flows.table import FIRST_SEEN, IDLE_TIMEOUT_MS, TCP, UDP, FlowTable
from nidscli.progress import Progress, no_progress

_UDP_HEADER, _LONGEST_TCP_HEADER = 8, 60


@dataclass(frozen=True)
class Application:
    name: str | None  # nDPI's, such as TLS.Google
    server_name: str | None  # the TLS server name, HTTP host or DNS name; hostile text


def name_applications(
    captures: Sequence[Source], table: FlowTable, rows: np.ndarray, progress: Progress = no_progress
) -> dict[int, Application]:
    """What nDPI makes of each of `rows` that has a payload. Names are a help, not a verdict: a failure gives none."""
    rows = np.unique(np.asarray(rows, np.int64))
    rows = rows[_may_have_payload(table.take(rows))]
    found = {}
    if "application_name" in table.names:
        servers = table.names.get("requested_server_name", np.full(len(table), None))
        guessed = table.names.get("application_is_guessed", np.full(len(table), None))
        found = {
            row: _application(table.names["application_name"][row], guessed[row], servers[row])
            for row in rows.tolist()
            if table.names["application_name"][row]
        }
        rows = rows[~np.isin(rows, list(found))]
    rows = rows[~np.isnan(table["src2dst_max_ps"][rows])]  # the others came from logs
    captures = [source for source in captures if source.repeatable]
    if len(rows) and captures:
        with suppress(NidsError):
            found |= _dissect(captures, table, rows, progress)
    return {row: application for row, application in found.items() if application.name or application.server_name}


def _application(name: str, guessed: str | None, server_name: str | None) -> Application:
    # A guess rests on the port or the address alone.
    return Application(None if name == "Unknown" or guessed == "1" else name, server_name or None)


def _may_have_payload(flows: FlowTable) -> np.ndarray:
    if not len(flows.hosts):
        return np.zeros(len(flows), bool)
    largest = np.fmax(flows["src2dst_max_ps"], flows["dst2src_max_ps"])
    transport = largest - np.where(is_ipv4(flows.hosts[flows["src_ip"]]), 20, 40)
    pushed = flows["src2dst_psh_packets"] + flows["dst2src_psh_packets"] > 0
    is_tcp, is_udp = flows["protocol"] == TCP, flows["protocol"] == UDP
    return (
        np.isnan(largest)
        | (is_tcp & (pushed | (transport > _LONGEST_TCP_HEADER)))
        | (is_udp & (transport > _UDP_HEADER))
    )


def _dissect(
    captures: Sequence[Source], table: FlowTable, rows: np.ndarray, progress: Progress
) -> dict[int, Application]:
    wanted = Counter(dict(zip(rows.tolist(), np.minimum(packet_counts(table, rows), DISSECTED_PACKETS), strict=True)))
    parts: list[tuple[np.ndarray, np.ndarray]] = []
    with NfstreamProcess() as nfstream:  # it starts while the packets are sought
        with closing(select_packets(captures, table, rows, "Naming applications", progress)) as selected:
            for batch, found in selected:
                early = np.zeros(len(found), bool)
                for row in wanted.keys() & set(np.unique(found).tolist()):
                    early[np.flatnonzero(found == row)[: wanted[row]]] = True
                wanted -= Counter(found[early].tolist())
                frames = _ip_frames(batch.select(early), np.searchsorted(rows, found[early]))
                parts.append(copy_frames(batch.data, frames))
                if not wanted:
                    break
        if not any(len(frames) for _, frames in parts):
            return {}
        data, frames = join_frames(parts)
        frames = frames.take(np.lexsort([frames["sequence"], frames["time_ns"]]))
        flows = nfstream.meter(PcapngWriter().encode(data, frames), PATIENCE_S)
    names = (flows[name] for name in ("application_name", "application_is_guessed", "requested_server_name"))
    named = zip(
        rows[np.array(flows[FIRST_SEEN], np.int64) // IDLE_TIMEOUT_MS].tolist(), map(_application, *names), strict=True
    )
    # A flow's fragments reach nfstream as a second flow. The more telling of the two comes last, and wins.
    return dict(sorted(named, key=lambda pair: (bool(pair[1].server_name), bool(pair[1].name))))


def _ip_frames(batch: PacketBatch, places: np.ndarray) -> np.ndarray:
    """The packets as raw IP, which nfstream can always read. Each flow has a time of its own as a label."""
    frames = np.zeros(len(places), FRAME)
    frames["start"], frames["link"] = batch.packets["ip_start"], RAW_IP - LINK
    frames["captured"] = frames["wire"] = batch.packets["end"] - batch.packets["ip_start"]
    frames["time_ns"] = places * IDLE_TIMEOUT_MS * MILLISECOND_NS
    frames["sequence"] = batch.frames["sequence"].take(batch.packets["frame"])
    return frames[frames["captured"] > 0]
