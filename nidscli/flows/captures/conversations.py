"""A number for each conversation, and its packets reduced to what the meter needs of them.

A conversation is a five-tuple with one VLAN for each direction. Mostly the two are the same, but a mirror port may tag
only one direction, and behind a router each direction is first seen on another VLAN.
"""

from dataclasses import replace

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.captures.frames import SECOND_NS
from nidscli.flows.captures.keys import flow_keys, with_vlans
from nidscli.flows.captures.numbering import Numbering, grow
from nidscli.flows.table import ACK, ICMP, IDLE_TIMEOUT_MS, SYN

# How much a packet's sender looks like the client, from a SYN-ACK up to a SYN.
ACCEPTS, SERVER_LIKE, CLIENT_LIKE, OPENS = range(4)
HAS_ICMP, ROLE_SHIFT = 2, 2
_ECHO_REQUEST, _ECHO_REQUEST_V6 = 8, 128
_UNSEEN = -1

ARRIVAL = np.dtype(
    [
        ("time_ns", np.int64),
        ("sequence", np.int64),
        ("key", np.int32),  # its conversation
        ("size", np.int32),
        ("input", np.int32),
        ("icmp", np.uint16),
        ("tcp_flags", np.uint8),
        ("sender", np.uint8),  # which end of the key | HAS_ICMP | its role << ROLE_SHIFT
    ]
)
_CONVERSATION = np.dtype(
    [
        ("five_tuple", np.int32),
        ("sibling", np.int32),  # the five-tuple's previous conversation, plus one
        ("last_s", np.uint32),
        ("vlans", np.int16, 2),  # of each end's packets
        ("first_vlan", np.int32),
    ]
)


class Conversations:
    def __init__(self) -> None:
        self.hosts, self._five_tuples = Numbering(), Numbering()
        self._newest = np.zeros(0, np.int32)  # for each five-tuple, its last conversation plus one
        self._conversations, self._count = np.zeros(0, _CONVERSATION), 0

    def __len__(self) -> int:
        return self._count

    def number(self, batch: PacketBatch) -> PacketBatch:
        """The batch with its `hosts`, `conversations` and `senders`."""
        hosts = self.hosts.add(batch.addresses.reshape(-1, 2))
        keys, senders = flow_keys(hosts, batch.packets)
        numbers = self._five_tuples.add(keys)
        grow(self._newest, len(self._five_tuples))
        grow(self._conversations, self._count + len(keys))
        state = self._newest, self._conversations, self._count
        self._count = _tell_vlans_apart(batch.frames, batch.packets, senders, numbers, *state)
        return replace(batch, hosts=hosts.reshape(-1, 2), conversations=numbers, senders=senders)

    def keys(self) -> np.ndarray:
        """Each conversation's five-tuple, with the VLAN of its first packet."""
        conversations = self._conversations[: self._count]
        return with_vlans(self._five_tuples.keys.take(conversations["five_tuple"], axis=0), conversations["first_vlan"])


def arrivals_of(batch: PacketBatch) -> np.ndarray:
    """The ARRIVALs of a batch that has been numbered."""
    arrivals = np.empty(len(batch.packets), ARRIVAL)
    _arrive(batch.frames, batch.packets, batch.conversations, batch.senders, arrivals)
    return arrivals


@subroutine
def _role(packet: np.recarray) -> int:
    if packet.tcp_flags & SYN:
        return ACCEPTS if packet.tcp_flags & ACK else OPENS
    asks = packet.icmp >> 8 == (_ECHO_REQUEST if packet.protocol == ICMP else _ECHO_REQUEST_V6)
    return SERVER_LIKE + (asks | (packet.src_port > packet.dst_port))


@subroutine
def _choose(conversations: np.ndarray, number: int, packet: np.recarray, sender: int, time_s: int) -> int:
    """Which of a five-tuple's conversations, from `number` back, a packet belongs to; -1 for a new one."""
    same_vlan, unanswered = int64(-1), int64(-1)
    while number >= 0:
        conversation = conversations[number]
        if conversation.vlans[sender] == packet.vlan_id:
            return number
        if conversation.vlans[1 - sender] == packet.vlan_id:
            same_vlan = number
        elif (conversation.vlans[sender] == _UNSEEN) & (abs(time_s - conversation.last_s) < IDLE_TIMEOUT_MS // 1000):
            unanswered = number
        number = conversation.sibling - 1
    return same_vlan if same_vlan >= 0 else unanswered


@lean_kernel
def _tell_vlans_apart(
    frames: np.ndarray,
    packets: np.ndarray,
    senders: np.ndarray,
    numbers: np.ndarray,
    newest: np.ndarray,
    conversations: np.ndarray,
    count: int,
) -> int:
    """Replace the number of each packet's five-tuple with that of its conversation."""
    for row in range(packets.size):
        packet, sender, five_tuple = packets[row], int64(senders[row]), numbers[row]
        time_s = frames[packet.frame].time_ns // SECOND_NS & 0xFFFFFFFF
        number = _choose(conversations, newest[five_tuple] - 1, packet, sender, time_s)
        if number < 0:
            number, count = count, count + 1
            conversation = conversations[number]
            conversation.five_tuple, conversation.sibling, newest[five_tuple] = five_tuple, newest[five_tuple], count
            conversation.first_vlan, conversation.vlans[0], conversation.vlans[1] = packet.vlan_id, _UNSEEN, _UNSEEN
        conversation = conversations[number]
        # An answer on another tagged VLAN was a guess, which an answer on the conversation's own VLAN corrects.
        if (conversation.vlans[sender] == _UNSEEN) | (conversation.vlans[sender] > 0) & (packet.vlan_id > 0):
            conversation.vlans[sender] = packet.vlan_id
        conversation.last_s, numbers[row] = time_s, number
    return count


@lean_kernel
def _arrive(
    frames: np.ndarray, packets: np.ndarray, keys: np.ndarray, senders: np.ndarray, arrivals: np.ndarray
) -> None:
    for row in range(packets.size):
        packet, arrival = packets[row], arrivals[row]
        frame = frames[packet.frame]
        arrival.time_ns, arrival.sequence, arrival.input = frame.time_ns, frame.sequence, frame.input
        arrival.key, arrival.size = keys[row], packet.size
        arrival.icmp, arrival.tcp_flags = packet.icmp, packet.tcp_flags
        arrival.sender = senders[row] | HAS_ICMP * (packet.icmp >= 0) | _role(packet) << ROLE_SHIFT
