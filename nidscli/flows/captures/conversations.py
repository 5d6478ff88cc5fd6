"""A number for each conversation.

A conversation is a five-tuple with one VLAN for each direction. Mostly the two are the same, but a mirror port may tag
only one direction, and behind a router each direction is first seen on another VLAN.
"""

from dataclasses import replace

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.flows.captures.decode import PacketBatch
from nidscli.flows.captures.frames import SECOND_NS
from nidscli.flows.captures.headers import ARRIVAL, FIVE_TUPLE_WORDS, five_tuples_of
from nidscli.flows.captures.numbering import Numbering, grow
from nidscli.flows.table import IDLE_TIMEOUT_MS

_UNSEEN = -1
_IDLE_S = IDLE_TIMEOUT_MS // 1000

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
        self.five_tuples = Numbering(FIVE_TUPLE_WORDS)
        self.spells = 0  # of packets without a long pause, and so about as many as the flows
        self._newest = np.zeros(0, np.int32)  # for each five-tuple, its last conversation plus one
        self._conversations, self._count = np.zeros(0, _CONVERSATION), 0

    def __len__(self) -> int:
        return self._count

    def number(self, batch: PacketBatch, arrivals: np.ndarray | None = None) -> PacketBatch:
        """The batch with its `conversations` and `senders`. It fills `arrivals`, which has a row for each packet."""
        arrivals = np.empty(len(batch.packets), ARRIVAL) if arrivals is None else arrivals
        arrivals["key"] = self.five_tuples.add(five_tuples_of(batch, arrivals))
        return replace(batch, conversations=self.of(arrivals), senders=arrivals["sender"] & 1)

    def of(self, arrivals: np.ndarray) -> np.ndarray:
        """The conversation of each ARRIVAL, whose key is one of `five_tuples`."""
        numbers = np.empty(len(arrivals), np.int32)
        grow(self._newest, len(self.five_tuples))
        grow(self._conversations, self._count + len(arrivals))
        self._count, spells = _tell_vlans_apart(arrivals, self._newest, self._conversations, self._count, numbers)
        self.spells += spells
        return numbers

    def keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Each conversation's five-tuple, by number, and the VLAN of its first packet."""
        conversations = self._conversations[: self._count]
        return conversations["five_tuple"].copy(), conversations["first_vlan"].copy()

    def keep_only(self, numbers: np.ndarray) -> None:
        """Forget all others. `numbers` ascend, and each conversation is then known by its place among them."""
        kept, five_tuples = self._conversations.take(numbers), self.five_tuples.keys
        self.five_tuples = Numbering(FIVE_TUPLE_WORDS)
        kept["five_tuple"] = self.five_tuples.add(five_tuples.take(kept["five_tuple"], axis=0))
        order = np.argsort(kept["five_tuple"], kind="stable")
        kept["sibling"][order] = (np.roll(order, 1) + 1) * (np.diff(kept["five_tuple"][order], prepend=-1) == 0)
        self._newest = np.zeros(len(self.five_tuples), np.int32)
        np.maximum.at(self._newest, kept["five_tuple"], np.arange(1, len(kept) + 1, dtype=np.int32))
        self._conversations, self._count = kept, len(kept)


@subroutine
def _choose(conversations: np.ndarray, number: int, vlan_id: int, sender: int, time_s: int) -> int:
    """Which of a five-tuple's conversations, from `number` back, a packet belongs to; -1 for a new one."""
    same_vlan, unanswered = int64(-1), int64(-1)
    while number >= 0:
        conversation = conversations[number]
        if conversation.vlans[sender] == vlan_id:
            return number
        if conversation.vlans[1 - sender] == vlan_id:
            same_vlan = number
        elif (conversation.vlans[sender] == _UNSEEN) & (abs(time_s - conversation.last_s) < _IDLE_S):
            unanswered = number
        number = conversation.sibling - 1
    return same_vlan if same_vlan >= 0 else unanswered


@lean_kernel
def _tell_vlans_apart(
    arrivals: np.ndarray, newest: np.ndarray, conversations: np.ndarray, count: int, numbers: np.ndarray
) -> tuple[int, int]:
    spells = 0
    for row in range(arrivals.size):
        arrival = arrivals[row]
        sender, five_tuple, vlan_id = int64(arrival.sender & 1), arrival.key, int64(arrival.vlan_id)
        time_s = arrival.time_ns // SECOND_NS & 0xFFFFFFFF
        number = _choose(conversations, int64(newest[five_tuple] - 1), vlan_id, sender, time_s)
        if number < 0:
            number, count = count, count + 1
            conversation = conversations[number]
            conversation.five_tuple, conversation.sibling, newest[five_tuple] = five_tuple, newest[five_tuple], count
            conversation.first_vlan, conversation.vlans[0], conversation.vlans[1] = vlan_id, _UNSEEN, _UNSEEN
        conversation = conversations[number]
        # An answer on another tagged VLAN was a guess, which an answer on the conversation's own VLAN corrects.
        if (conversation.vlans[sender] == _UNSEEN) | (conversation.vlans[sender] > 0) & (vlan_id > 0):
            conversation.vlans[sender] = vlan_id
        spells += abs(time_s - conversation.last_s) >= _IDLE_S
        conversation.last_s, numbers[row] = time_s, number
    return count, spells
