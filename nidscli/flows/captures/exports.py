"""NetFlow, IPFIX and sFlow messages in a capture, and whether the capture is to be read as their records."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nidscli.compiled import kernel
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.decode import EXPORT_LIKE, PacketBatch
from nidscli.flows.captures.meter import MILLISECOND_NS
from nidscli.flows.captures.tally import OUT_OF_ORDER
from nidscli.flows.netflow.messages import NOT_EXPORT, Datagrams, export_kind
from nidscli.octets import u16

if TYPE_CHECKING:
    from nidscli.flows.netflow.reader import NetflowReader

EXPORT_CAPTURE = "netflow-capture"
_UDP_HEADER = 8
_NOT_EXPORTS = "IP packets that are not export messages"
_READ_AS_RECORDS = "It was read as the records of its export messages. To read its packets, use --input-format pcap."


@kernel
def _export_kinds(
    data: np.ndarray, starts: np.ndarray, lengths: np.ndarray, kinds: np.ndarray, lost: np.ndarray
) -> None:
    for row in range(starts.size):
        if lengths[row] < 0:  # the later fragments of a datagram have no content of their own
            kinds[row] = kinds[row - 1]
        else:
            lost[row] = max(u16(data, starts[row] - 4) - _UDP_HEADER - lengths[row], 0)
            kinds[row] = export_kind(data, starts[row], lengths[row], lost[row])


class ExportTraffic:
    """Hands export messages to the NetFlow reader as they pass, since a capture's kind is known only at its end."""

    def __init__(self, accounts: Sequence[InputAccount], reader: Callable[[], "NetflowReader"], forced: bool) -> None:
        self._accounts, self._reader, self._forced = accounts, reader, forced
        self._exports = np.zeros(len(accounts), np.int64)

    def add(self, batch: PacketBatch) -> None:
        if not (candidates := batch.packets["traits"] & EXPORT_LIKE != 0).any():
            return
        batch = batch.select(candidates)
        packets, frames = batch.packets, batch.frames.take(batch.packets["frame"])
        starts = packets["transport_start"].astype(np.int64) + _UDP_HEADER
        lengths, (kinds, lost) = packets["end"] - starts, np.zeros((2, len(packets)), np.int64)
        _export_kinds(batch.data, starts, lengths, kinds, lost)
        for number in np.unique(frames["input"][kinds != NOT_EXPORT]):
            in_input = (frames["input"] == number) & (kinds != NOT_EXPORT)
            self._exports[number] += np.count_nonzero(in_input)
            rows = np.flatnonzero(in_input & (lengths > 0))
            time_ms = frames["time_ns"][rows] // MILLISECOND_NS
            exporters, ports = batch.addresses[rows, 0], packets["src_port"][rows]
            datagrams = Datagrams(batch.data, starts[rows], lengths[rows], exporters, ports, time_ms, lost[rows])
            self._reader().feed(datagrams, self._accounts[number])

    def settle(self) -> list[bool]:
        """For each capture, whether it stays a capture of packets. Its account says what the choice left unread."""
        counts = zip(self._accounts, self._exports.tolist(), strict=True)
        return [account.failed or self._settle(account, exports) for account, exports in counts]

    def _settle(self, account: InputAccount, exports: int) -> bool:
        others = account.packets - exports
        if exports <= others and not self._forced:
            if exports:
                self._reader().discard(account)
                account.notes.append(
                    f"NetFlow, IPFIX or sFlow packets were read as ordinary traffic: {exports:,}. "
                    "To read their records instead, use --input-format netflow"
                )
            return True
        account.format, account.meter, account.flows = EXPORT_CAPTURE, None, 0
        account.packets = account.fragments = account.tunnelled = 0
        account.units -= exports + others  # the collector counts the records in their place
        account.repaired.pop(OUT_OF_ORDER, None)
        if not exports:
            self._reader().discard(account)
            account.fail("it holds no NetFlow, IPFIX or sFlow messages")
        elif others:
            account.units += others
            if self._forced:
                account.skip(_NOT_EXPORTS, others)
                account.notes.append(f"other IP packets were left unread, as --input-format asks: {others:,}")
            else:
                account.lose(_NOT_EXPORTS, others, _READ_AS_RECORDS)
        return False
