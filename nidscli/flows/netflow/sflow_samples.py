"""The samples in sFlow version 5 datagrams (sflow.org/sflow_version_5.txt and sflow_drops.txt)."""

import numpy as np

from nidscli.compiled import lean_kernel, subroutine
from nidscli.flows.addresses import IPV4_MAPPED
from nidscli.flows.netflow.messages import sflow_samples_start
from nidscli.octets import u32, u64

# What a sample holds.
HEADER, IP_FIELDS, COUNTERS, UNKNOWN = range(4)
SHORTEST_SAMPLE = 8
_FLOW, _COUNTERS, _EXPANDED_FLOW, _EXPANDED_COUNTERS, _DISCARD = 1, 2, 3, 4, 5
_SAMPLED_HEADER, _SAMPLED_IPV4, _SAMPLED_IPV6, _SWITCH = 1, 3, 4, 1001

SAMPLE = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("datagram", "holds", "rate", "in_interface", "out_interface", "vlan_id"),
            *("header_protocol", "start", "captured", "wire"),  # of a HEADER
            *("size", "protocol", "src_port", "dst_port", "tcp_flags"),  # IP_FIELDS
            *("src_high", "src_low", "dst_high", "dst_low"),
        )
    ]
)


@lean_kernel
def find_samples(data: np.ndarray, ends: np.ndarray, samples: np.ndarray, missing: np.ndarray) -> int:
    """Fill `samples` from datagrams that lie end to end, and count for each those that it states but is cut before."""
    count = start = 0
    for number in range(len(ends)):
        datagram = data[: ends[number]]
        at = sflow_samples_start(datagram, start)
        stated = u32(datagram, at - 4)
        while stated and count < len(samples) and at + 8 + u32(datagram, at + 4) <= len(datagram):
            end = at + 8 + u32(datagram, at + 4)
            samples[count].datagram = number
            _read_sample(datagram[:end], u32(datagram, at), at + 8, samples, count)
            at, count, stated = end, count + 1, stated - 1
        missing[number], start = stated, ends[number]
    return count


@subroutine
def _read_sample(data: np.ndarray, kind: int, at: int, samples: np.ndarray, row: int) -> None:
    sample = samples[row]
    sample.holds, sample.vlan_id = UNKNOWN, 0
    if kind == _FLOW:
        rate, entered, left, at = u32(data, at + 8), u32(data, at + 20), u32(data, at + 24), at + 28
    elif kind == _EXPANDED_FLOW:
        rate, entered, left, at = u32(data, at + 12), u32(data, at + 28), u32(data, at + 36), at + 40
    elif kind == _DISCARD:  # each dropped packet is reported
        rate, entered, left, at = 1, u32(data, at + 16), u32(data, at + 20), at + 28
    else:
        if (kind == _COUNTERS) | (kind == _EXPANDED_COUNTERS):
            sample.holds = COUNTERS
        return
    sample.rate, sample.in_interface, sample.out_interface = rate, entered, left
    records, at = u32(data, at), at + 4
    while records and at + 8 + u32(data, at + 4) <= len(data):
        kind, length, at = u32(data, at), u32(data, at + 4), at + 8
        if (kind == _SAMPLED_HEADER) & (length > 16) & (sample.holds != HEADER):
            sample.holds, sample.header_protocol, sample.start = HEADER, u32(data, at), at + 16
            sample.captured = min(u32(data, at + 12), length - 16)
            sample.wire = max(u32(data, at + 4) - u32(data, at + 8), sample.captured)
        elif (kind == _SAMPLED_IPV4) & (length >= 28) | (kind == _SAMPLED_IPV6) & (length >= 52):
            _read_ip_fields(data, at, kind == _SAMPLED_IPV6, samples, row)
        elif (kind == _SWITCH) & (length >= 4) & (u32(data, at) < 4096):
            sample.vlan_id = u32(data, at)
        records, at = records - 1, at + length


@subroutine
def _read_ip_fields(data: np.ndarray, at: int, is_v6: bool, samples: np.ndarray, row: int) -> None:
    sample = samples[row]
    if sample.holds == UNKNOWN:
        sample.holds = IP_FIELDS
    sample.size, sample.protocol = u32(data, at), u32(data, at + 4) & 0xFF
    if is_v6:
        sample.src_high, sample.src_low = u64(data, at + 8), u64(data, at + 16)
        sample.dst_high, sample.dst_low, at = u64(data, at + 24), u64(data, at + 32), at + 40
    else:
        sample.src_high, sample.src_low = 0, IPV4_MAPPED | u32(data, at + 8)
        sample.dst_high, sample.dst_low, at = 0, IPV4_MAPPED | u32(data, at + 12), at + 16
    sample.src_port, sample.dst_port = u32(data, at) & 0xFFFF, u32(data, at + 4) & 0xFFFF
    sample.tcp_flags = u32(data, at + 8) & 0xFF
