"""sFlow datagrams as sampled flow records: one for each sampled packet, whose header the captures' decoder reads."""

import struct
import zlib
from array import array

import numpy as np

from nidscli.flows.addresses import unique_hosts
from nidscli.flows.captures import layers
from nidscli.flows.captures.decode import decode
from nidscli.flows.captures.frames import FRAME
from nidscli.flows.captures.tally import Tallies
from nidscli.flows.conversations import with_details
from nidscli.flows.netflow import sflow_samples
from nidscli.flows.netflow.fields import MAX_RATE, Columns
from nidscli.flows.netflow.finishing import as_records
from nidscli.flows.netflow.messages import SFLOW
from nidscli.flows.netflow.sequences import REMEMBERED_MESSAGES, Messages
from nidscli.flows.netflow.sets import Source
from nidscli.flows.records import DETAILS, Records
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, TCP, FlowTable, concatenate
from nidscli.protocols.conversations import remember

OLD_VERSION = "sFlow datagrams older than version 5"
COUNTER_SAMPLES = "sFlow counter samples"
UNKNOWN_SAMPLES = "sFlow samples that describe no packet in a known form"
CUT_SAMPLES = "sFlow datagrams that end before their last sample"
UPTIME_NOTE = "sFlow datagrams carry no date, so times count from the switch's start. A capture of them has real times."
_BATCH_BYTES = 1 << 20
_LINKS = {1: layers.ETHERNET, 7: layers.PPP, 11: layers.RAW_IP, 12: layers.RAW_IP, 14: layers.PPP_HDLC, 15: layers.WIFI}
_VERSION_5 = struct.pack("!I", 5)
_ARRIVAL_FIELDS = 6


class SflowCollector:
    """For one input."""

    def __init__(self, source: Source, seen: dict[int, tuple[int, int]]) -> None:
        """`seen` has, by a datagram's hash, when it first came and how often. All inputs share it."""
        self._source, self._tallies = source, Tallies(1)
        self._tables: list[FlowTable] = []
        self._batch: list[bytes] = []
        self._batch_bytes = 0
        self._arrivals = array("q")  # for each datagram: agent, sequence, time, uptime, repeats, sampled packets
        self._seen = seen

    def add(self, datagram: bytes, time_ms: int | None) -> None:
        at = 16 if datagram[4:8] == b"\0\0\0\1" else 28  # past the agent's address and number
        if not datagram.startswith(_VERSION_5) or len(datagram) < at + 12:
            self._source.lose(CUT_SAMPLES if datagram.startswith(_VERSION_5) else OLD_VERSION)
            return
        sequence, uptime = struct.unpack_from("!II", datagram, at)
        if time_ms is None and UPTIME_NOTE not in self._source.account.notes:
            self._source.account.notes.append(UPTIME_NOTE)
        identity = hash((self._source.number, datagram))
        time_ms, repeats = self._seen.get(identity, (uptime if time_ms is None else time_ms, 0))
        remember(self._seen, identity, (time_ms, repeats + 1), REMEMBERED_MESSAGES)
        self._arrivals.extend((zlib.crc32(datagram[4:at]) >> 1, sequence, time_ms, uptime, repeats, 0))
        self._batch.append(datagram)
        self._batch_bytes += len(datagram)
        if self._batch_bytes >= _BATCH_BYTES:
            self._flush()

    def close(self) -> None:
        self._tallies.each[0].write_endings(self._source.account)

    def end_lot(self) -> tuple[Records | None, Messages]:
        self._flush()
        agent, sequence, time_ms, uptime, _, packets = self._arrival_rows().T
        number, version, ones = (np.full(len(agent), value) for value in (self._source.number, SFLOW, 1))
        counts = packets, ones, 0 * ones, ones == 1
        messages = Messages(number, agent, agent, version, sequence, time_ms, uptime, *counts)
        tables, self._tables, self._arrivals = self._tables, [], array("q")
        return as_records(concatenate(tables)) if tables else None, messages

    def _arrival_rows(self) -> np.ndarray:
        return np.frombuffer(self._arrivals, np.int64).reshape(-1, _ARRIVAL_FIELDS)

    def _flush(self) -> None:
        if not (batch := self._batch):
            return
        self._batch, self._batch_bytes = [], 0
        data, ends = np.frombuffer(bytearray().join(batch), np.uint8), np.cumsum([len(one) for one in batch])
        samples = np.empty(len(data) // sflow_samples.SHORTEST_SAMPLE, sflow_samples.SAMPLE)
        missing = np.zeros(len(batch), np.int64)
        samples = samples[: sflow_samples.find_samples(data, ends, samples, missing)]
        account, holds, arrivals = self._source.account, samples["holds"], self._arrival_rows()[-len(batch) :]
        holds[(holds == sflow_samples.HEADER) & ~np.isin(samples["header_protocol"], list(_LINKS))] = (
            sflow_samples.UNKNOWN
        )
        account.units += len(samples)
        account.skip(COUNTER_SAMPLES, (holds == sflow_samples.COUNTERS).sum())
        account.lose(UNKNOWN_SAMPLES, (holds == sflow_samples.UNKNOWN).sum())
        self._source.lose(CUT_SAMPLES, int(np.count_nonzero(missing)))
        arrivals[:, -1] = np.bincount(samples["datagram"][holds != sflow_samples.COUNTERS], minlength=len(batch))
        found = (
            self._from_headers(data, samples[holds == sflow_samples.HEADER]),
            _from_fields(samples[holds == sflow_samples.IP_FIELDS]),
        )
        self._tables += [_records(*packets, arrivals) for packets in found if len(packets[0])]

    def _from_headers(self, data: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, Columns]:
        frames = np.zeros(len(samples), FRAME)
        for name in ("start", "captured", "wire"):
            frames[name] = np.minimum(samples[name], (1 << 31) - 1)
        for protocol, link in _LINKS.items():
            frames["link"][samples["header_protocol"] == protocol] = link - layers.LINK
        batch, endings = decode(data, frames)
        self._tallies.count_packets(batch)
        self._tallies.count_endings(frames, endings)
        samples, icmp = samples[batch.packets["frame"]], batch.packets["icmp"]
        columns = _transport(batch.packets) | {
            "icmp_type": icmp >> 8,
            "icmp_code": np.where(icmp < 0, MISSING, icmp & 255),
        }
        tagged = batch.packets["vlan_id"]
        return samples, batch.addresses, columns | {"vlan_id": np.where(tagged, tagged, samples["vlan_id"])}


def _from_fields(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, Columns]:
    halves = [samples[f"{end}_{half}"] for end in ("src", "dst") for half in ("high", "low")]
    return samples, np.stack(halves, axis=1).view(np.uint64), _transport(samples) | {"vlan_id": samples["vlan_id"]}


def _transport(packets: np.ndarray) -> Columns:
    flags = np.where(packets["protocol"] == TCP, packets["tcp_flags"], 0)
    columns = {name: packets[name] for name in ("protocol", "src_port", "dst_port")}
    return columns | {
        "src2dst_packets": np.ones(len(packets)),
        "src2dst_bytes": packets["size"],
        "src2dst_tcp_flags": flags,
    }


def _records(samples: np.ndarray, addresses: np.ndarray, columns: Columns, arrivals: np.ndarray) -> FlowTable:
    agent, _, time_ms, _, repeats, _ = arrivals[samples["datagram"]].T
    hosts, numbers = unique_hosts(addresses.reshape(-1, 2))
    rate = np.where((samples["rate"] > 0) & (samples["rate"] <= MAX_RATE), samples["rate"], MISSING)
    columns |= {"src_ip": numbers[::2], "dst_ip": numbers[1::2], FIRST_SEEN: time_ms, LAST_SEEN: time_ms}
    details = {"exporter": agent, "stream": repeats, "is_payload": np.zeros_like(agent)}
    details |= {name: samples[name] for name in ("in_interface", "out_interface")}
    table = FlowTable(columns={}, hosts=hosts).with_columns(**columns, sampling_rate=rate)
    return with_details(table, **{name: column.astype(DETAILS[name]) for name, column in details.items()})
