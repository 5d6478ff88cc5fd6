"""The reader of NetFlow, IPFIX, sFlow and nfcapd files. This module is a `Reader`; see flows/readers.py."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nidscli.errors import InputError
from nidscli.flows.readers import Chunk, Input, Run

if TYPE_CHECKING:
    from nidscli.flows.netflow.reader import NetflowReader

FORMATS = ("netflow", "ipfix", "sflow", "nfcapd")
CARRIES = ()
APART = ("nfcapd",)  # the others need one another's templates
_SHORTEST_HEADER = 16  # IPFIX's
_NFCAPD_MAGIC = (b"\x0c\xa5\x01\x00", b"\x0c\xa5\x02\x00", b"\xa5\x0c\x00\x01", b"\xa5\x0c\x00\x02")


def detect(head: bytes) -> str | None:
    if head.startswith(_NFCAPD_MAGIC):
        return "nfcapd"
    if len(head) < _SHORTEST_HEADER or head[0] != 0:
        return None
    from nidscli.flows.netflow.messages import CUT_SHORT, IPFIX, message_length

    data = np.frombuffer(head, np.uint8)
    if (length := message_length(data, 0, len(data))) > 0 or length == CUT_SHORT:
        # sFlow's version takes four bytes, so its second is 0.
        return {0: "sflow", IPFIX: "ipfix"}.get(head[1], "netflow")
    return None


def collector_of(run: Run) -> "NetflowReader":
    """The one that takes the export messages of all inputs, captures included."""
    from nidscli.flows.netflow.reader import NetflowReader

    (reader := run.shared(NetflowReader)).recall(run.options.announced)
    return reader


def read(inputs: Sequence[Input], run: Run) -> Iterator[Chunk]:
    for account, source in inputs:
        try:
            with source.open() as stream:
                if account.format != "nfcapd":
                    collector_of(run).read(stream, account, run.progress)
                elif stream.peek(4).startswith(_NFCAPD_MAGIC):
                    from nidscli.flows.netflow.nfcapd import read_nfcapd

                    for records in read_nfcapd(stream, account, run.options.tasks.spill, run.progress):
                        yield Chunk(account=account, records=records)
                else:
                    raise InputError(account.path, "it is not an nfcapd file")
        except InputError as error:
            account.fail(error.cause)
