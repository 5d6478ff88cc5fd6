"""NetFlow and IPFIX messages among a capture's packets, and whether the capture is to be read as their records."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nidscli.compiled import kernel
from nidscli.flows.accounting import InputAccount
from nidscli.flows.captures.decode import EXPORT_LIKE, Batch
from nidscli.flows.captures.meter import MILLISECOND_NS
from nidscli.flows.captures.tally import OUT_OF_ORDER
from nidscli.flows.netflow.messages import NOT_EXPORT, SFLOW, SFLOW_REFUSAL, Datagrams, export_kind
from nidscli.octets import u16

if TYPE_CHECKING:
    from nidscli.flows.netflow.reader import NetflowReader

EXPORT_CAPTURE = "netflow-capture"
_UDP_HEADER = 8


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
        self._exports, self._sflow = np.zeros((2, len(accounts)), np.int64)

    def add(self, batch: Batch) -> None:
        if not (candidates := batch.packets["traits"] & EXPORT_LIKE != 0).any():
            return
        batch = batch.select(candidates)
        packets, frames = batch.packets, batch.frames.take(batch.packets["frame"])
        starts = packets["transport_start"].astype(np.int64) + _UDP_HEADER
        lengths, (kinds, lost) = packets["end"] - starts, np.zeros((2, len(packets)), np.int64)
        _export_kinds(batch.data, starts, lengths, kinds, lost)
        for number in np.unique(frames["input"][kinds != NOT_EXPORT]):
            own = (frames["input"] == number) & (kinds != NOT_EXPORT)
            self._sflow[number] += np.count_nonzero(own & (kinds == SFLOW))
            self._exports[number] += np.count_nonzero(own)
            rows = np.flatnonzero(own & (lengths > 0))
            time_ms = frames["time_ns"][rows] // MILLISECOND_NS
            exporters, ports = batch.addresses[rows, 0], packets["src_port"][rows]
            datagrams = Datagrams(batch.data, starts[rows], lengths[rows], exporters, ports, time_ms, lost[rows])
            self._reader().feed(datagrams, self._accounts[number])

    def settle(self) -> list[bool]:
        """For each capture, whether it stays a capture of packets. Its account says what the choice left unread."""
        counts = zip(self._accounts, self._exports.tolist(), self._sflow.tolist(), strict=True)
        return [account.failed or self._settle(account, exports, sflow) for account, exports, sflow in counts]

    def _settle(self, account: InputAccount, exports: int, sflow: int) -> bool:
        others = account.packets - exports
        if exports <= others and not self._forced:
            if exports:
                self._reader().discard(account)
            if exports > sflow:
                account.skipped["records in NetFlow or IPFIX packets (packets)"] = exports - sflow
                account.notes.append(
                    f"NetFlow or IPFIX packets were read as ordinary traffic: {exports - sflow:,}. "
                    "To read their records instead, use --input-format netflow"
                )
            return True
        account.format, account.meter, account.flows = EXPORT_CAPTURE, None, 0
        account.packets = account.fragments = account.tunnelled = 0
        account.repaired.pop(OUT_OF_ORDER, None)
        if exports == sflow:
            self._reader().discard(account)
            account.fail(SFLOW_REFUSAL if sflow else "it holds no NetFlow or IPFIX messages")
        elif others:
            account.skipped["IP packets that are not export messages"] = others
            (account.notes if self._forced else account.problems).append(
                f"it was read as the records of its NetFlow or IPFIX messages, which leaves other IP packets unread: "
                f"{others:,}. To read the packets instead, use --input-format pcap"
            )
        return False
