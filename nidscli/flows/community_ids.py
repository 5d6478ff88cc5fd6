"""Community ID (version 1, seed 0) for many rows at once: the hash by which Zeek, Suricata and Arkime name a flow."""

from base64 import b64encode

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_texts, is_present, take, to_numpy
from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.addresses import as_hosts, is_ipv4, unpack_address
from nidscli.flows.table import ICMP, ICMPV6, MISSING, TCP, UDP, FlowTable
from nidscli.protocols.events import FLOW

_WITH_PORTS = (TCP, UDP, 132)  # and SCTP
_ID_LENGTH = 30
_INITIAL_HASH = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0)
_ROUND_CONSTANTS = np.array([0x5A827999, 0x6ED9EBA1, 0x8F1BBCDC, 0xCA62C1D6])


def community_ids(events: pa.Table, table: FlowTable) -> pa.Array:
    """Null where a row has no five-tuple, as for ARP."""
    ends = [as_hosts(events[name]) for name in ("src_ip", "dst_ip")]
    *ports, protocol = (to_numpy(events[name], np.int32, MISSING) for name in ("src_port", "dst_port", "protocol"))
    known = is_present(events["src_ip"]) & is_present(events["dst_ip"]) & np.isin(protocol, _WITH_PORTS)
    known &= (ports[0] != MISSING) & (ports[1] != MISSING)
    four = is_ipv4(ends[0]) & is_ipv4(ends[1])
    places, ids = np.full(len(events), MISSING), [from_texts([])]

    def add(rows: np.ndarray, texts: pa.Array, index: np.ndarray) -> None:
        places[rows] = sum(map(len, ids)) + index
        ids.append(texts)

    for rows, address_bytes in ((np.flatnonzero(known & four), 4), (np.flatnonzero(known & ~four), 16)):
        if len(rows):
            source, target = ((end[rows], port[rows]) for end, port in zip(ends, ports, strict=True))
            add(rows, _ids(_messages(source, target, protocol[rows], address_bytes)), np.arange(len(rows)))
    flows = to_numpy(events[FLOW], np.int64, MISSING)
    if len(rows := np.flatnonzero(((protocol == ICMP) | (protocol == ICMPV6)) & (flows != MISSING))):
        add(rows, *_of_icmp_flows(table, flows[rows]))
    return take(pa.concat_arrays(ids), places)


def _messages(
    source: tuple[np.ndarray, np.ndarray], target: tuple[np.ndarray, np.ndarray], protocol: np.ndarray, width: int
) -> np.ndarray:
    """What is hashed, as rows of bytes. The lower end comes first."""
    turned = np.zeros(len(protocol), bool)
    for one, other in ((source[1], target[1]), *((source[0][:, half], target[0][:, half]) for half in (1, 0))):
        turned = np.where(one == other, turned, one > other)
    hosts = np.where(turned[:, None], np.hstack([target[0], source[0]]), np.hstack([source[0], target[0]]))
    ports = np.where(turned, [target[1], source[1]], [source[1], target[1]]).T
    addresses = hosts.astype(">u8", order="C").view(np.uint8).reshape(-1, 2, 16)[:, :, -width:].reshape(-1, 2 * width)
    zeros = np.zeros((len(protocol), 1), np.uint8)
    pieces = [zeros, zeros, addresses, protocol.astype(np.uint8)[:, None], zeros]
    return np.hstack([*pieces, ports.astype(">u2", order="C").view(np.uint8)])


def _ids(messages: np.ndarray) -> pa.Array:
    """Each message fits one block of SHA-1. A call of hashlib for each would take a tenth of `nids events`."""
    blocks, size = np.zeros((len(messages), 64), np.uint8), messages.shape[1]
    blocks[:, :size], blocks[:, size], blocks[:, -2:] = messages, 0x80, divmod(8 * size, 256)
    # With a zero after each digest, one call encodes them all, and the zero's character takes the padding's place.
    words, digests = np.empty((len(messages), 5), np.uint32), np.zeros((len(messages), 21), np.uint8)
    _sha1(blocks.view(">u4").astype(np.uint32), np.empty(80, np.uint32), words)
    digests[:, :20] = words.astype(">u4").view(np.uint8)
    texts = np.empty((len(messages), _ID_LENGTH), np.uint8)
    texts[:, 2:] = np.frombuffer(b64encode(digests.data), np.uint8).reshape(len(texts), -1)
    texts[:, :2], texts[:, -1] = list(b"1:"), ord("=")
    return pa.Array.from_buffers(pa.binary(_ID_LENGTH), len(texts), [None, pa.py_buffer(texts)]).cast(pa.string())


@subroutine
def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> 32 - bits) & 0xFFFFFFFF


@lean_kernel
def _sha1(blocks: np.ndarray, schedule: np.ndarray, digests: np.ndarray) -> None:
    """FIPS 180-4, section 6.1.2, for messages of one padded block."""
    for row in range(len(blocks)):
        a, b, c, d, e = _INITIAL_HASH
        for t in range(80):
            if t < 16:
                word = int64(blocks[row, t])
            else:
                word = _rotated(int64(schedule[t - 3] ^ schedule[t - 8] ^ schedule[t - 14] ^ schedule[t - 16]), 1)
            schedule[t] = word
            mixed = d ^ b & (c ^ d) if t < 20 else b & c | d & (b | c) if 40 <= t < 60 else b ^ c ^ d
            total = _rotated(a, 5) + mixed + e + _ROUND_CONSTANTS[t // 20] + word
            a, b, c, d, e = total & 0xFFFFFFFF, a, _rotated(b, 30), c, d
        for place, value in enumerate((a, b, c, d, e)):
            digests[row, place] = value + _INITIAL_HASH[place]


def _of_icmp_flows(table: FlowTable, flows: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """These are few, and the library knows which types answer which."""
    from communityid import CommunityID, FlowTuple

    distinct, index = np.unique(flows, return_inverse=True)
    chosen = table.take(distinct)
    ends = ([str(unpack_address(host)) for host in table.hosts[chosen[end]]] for end in ("src_ip", "dst_ip"))
    numbers = [np.maximum(chosen[name], 0).tolist() for name in ("protocol", "icmp_type", "icmp_code")]
    tuples = zip(numbers[0], *ends, *numbers[1:], strict=True)
    return from_texts([CommunityID().calc(FlowTuple(*one)) for one in tuples]), index
