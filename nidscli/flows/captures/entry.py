"""The reader of pcap and pcapng files."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

from nidscli.errors import InputError
from nidscli.flows.captures.formats import detect
from nidscli.flows.captures.nfstream_process import NfstreamProcess
from nidscli.flows.readers import Chunk, Input, Run

if TYPE_CHECKING:
    from nidscli.flows.netflow.reader import NetflowReader

FORMATS = ("pcap", "pcapng")
CARRIES = ("netflow", "ipfix")
APART = ()  # a connection may go on in any of them
_NFSTREAM_BYTES = 1 << 26  # larger captures hold more packets than nfstream can meter in a second


def read(inputs: Sequence[Input], run: Run) -> Iterator[Chunk]:
    if run.options.input_format in FORMATS:
        inputs = list(filter(_is_capture, inputs))
    if not inputs:
        return
    # nfstream loads in its own process while Numba loads in ours.
    small = sum(source.size or 0 for _, source in inputs) <= _NFSTREAM_BYTES
    wanted = run.options.meter == "nfstream" or (run.options.meter == "auto" and small)
    with NfstreamProcess() if wanted else nullcontext() as nfstream:
        from nidscli.flows.captures.reader import read_captures

        chunk, kept = read_captures(inputs, run.options, nfstream, partial(_netflow, run), run.progress)
    run.captures += kept
    if kept:
        yield chunk


def _is_capture(forced: Input) -> bool:
    account, source = forced
    try:
        with source.open() as stream:
            if not (container := detect(stream.peek(4))):
                raise InputError(account.path, "it is not a pcap or pcapng capture")
            account.format = container
    except InputError as error:
        account.fail(error.cause)
    return not account.failed


def _netflow(run: Run) -> "NetflowReader":
    from nidscli.flows.netflow.entry import collector_of

    return collector_of(run)
