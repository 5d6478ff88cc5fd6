"""nfcapd files, whose layout changes with each release, read through the nfdump program."""

import os
import re
import shutil
import struct
import subprocess
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nidscli.arrow import to_numpy
from nidscli.errors import InputError
from nidscli.files import scratch_folder
from nidscli.flows.accounting import InputAccount
from nidscli.flows.addresses import unique_hosts
from nidscli.flows.conversations import ARBITRARY, COUNTERS, DESTINATION, with_details
from nidscli.flows.netflow.fields import LATEST_MS, MAX_COUNT, MAX_RATE, Columns
from nidscli.flows.netflow.finishing import LOT_RECORDS, RecordCount, as_records
from nidscli.flows.netflow.framing import read_blocks
from nidscli.flows.records import DETAILS, Records
from nidscli.flows.streams import Stream
from nidscli.flows.table import FIRST_SEEN, ICMP, ICMPV6, LAST_SEEN, MISSING, FlowTable, concatenate
from nidscli.flows.tables.cells import each_distinct
from nidscli.flows.tables.layout import Layout
from nidscli.flows.tables.rows import pack_addresses
from nidscli.flows.tables.times import Clock
from nidscli.flows.tables.words import tcp_flags
from nidscli.progress import Progress
from nidscli.tasks.spill import Spill
from nidscli.text import amount, printable

NFDUMP_MISSING = (
    "nfcapd files are read through the nfdump program, which is not installed "
    "(`apt install nfdump`, `dnf install nfdump` or `brew install nfdump`)"
)
# nfdump's own CSV drops milliseconds, and its JSON is several times slower. In 1.7.1 %ter misprints, so the end is %te.
_FIELDS: dict[str, pa.DataType] = {
    **dict.fromkeys(("tsr", "trr", "dp"), pa.float64()),  # the port is "type.code" for ICMP
    **dict.fromkeys(("te", "sa", "da", "xda", "flg", "dir"), pa.string()),
    **dict.fromkeys(("ipkt", "ibyt", "opkt", "obyt", "msec", "fl", "in", "out"), pa.uint64()),
    **dict.fromkeys(("pr", "sp", "it", "ic", "svln", "exp", "xdp", "bfd"), pa.int32()),
}
_DETAIL_FIELDS = {
    "exporter": "exp",
    "in_interface": "in",
    "out_interface": "out",
    "egress": "dir",
    "nat_dst_port": "xdp",
}
_HARMLESS_REMARKS = ("Skip unknown record type 9", "No matching flows", "No matched flows")  # 9: a sampler of 1.6
_UNREAD = "records that the file states, but nfdump could not read"
_MAX_RATES = 8  # in one file; the counts are right even where the rate is not found
_TELLING_RECORDS = 20  # fewer may share a divisor by chance
_BLOCK_BYTES = 1 << 21
_MOST_BLOCKS = 1 << 20  # of about a megabyte each
_LAYOUT_1 = struct.Struct("<8xI264x")  # data blocks; the header is followed by a name and statistics
_LAYOUT_2 = struct.Struct("<18xH4xQ4xI")  # appendix blocks, appendix offset, data blocks
_BLOCK_HEADER = struct.Struct("<II4x")  # its records, and their size
_DATA_BLOCKS_AT, _APPENDIX_BLOCKS_AT = {1: 8, 2: 36}, 18


def read_nfcapd(stream: Stream, account: InputAccount, spill: Spill, progress: Progress) -> Iterator[Records]:
    if not shutil.which("nfdump"):
        raise InputError(account.path, NFDUMP_MISSING)
    # nfdump reads only a plain file, and gives a meaning to some characters in its name.
    with scratch_folder() as folder:
        copy = folder / "nfcapd"
        try:
            with copy.open("wb") as file:
                file.writelines(read_blocks(stream, account))
        except OSError as error:
            cause = f"it could not be copied to a temporary folder for nfdump ({error.strerror}); set TMPDIR"
            raise InputError(account.path, cause) from error
        is_unfinished, stored = _mend_header(copy)
        if is_unfinished:
            account.problems.append("The file is cut short, or was still being written.")
        exporters = _Exporters()
        lots = [spill.keep([exporters.add(table)]) for table in _read_copy(copy, account, progress)]
        rates = exporters.sampling_rates(copy)
    if not lots and not account.complete:
        if not stored:
            raise InputError(account.path, "no record could be read")
        account.lose(_UNREAD, max(stored - account.units, 0))
        account.units = max(account.units, stored)
    counted = RecordCount()
    for kept in lots:
        table = kept.pop(0)
        kept.discard()
        rate = rates[np.searchsorted(exporters.numbers, table.columns["exporter"])]
        yield counted.add(as_records(table.with_columns(sampling_rate=rate, counts_scaled=rate > 1)))
    counted.close(account)


def _read_copy(copy: Path, account: InputAccount, progress: Progress) -> Iterator[FlowTable]:
    tables, addresses = list[FlowTable](), list[list[pa.Array]]()
    flows, (expected, failures) = 0, _ask(copy, (rb"\nFlows", b"Sequence failures"), "-I")
    with closing(_batches(copy, account)) as batches:
        for batch in batches:
            number = _numbers(batch, account.path)
            tables.append(_records(number))
            addresses.append([pc.ascii_trim_whitespace(batch[name]) for name in ("sa", "da", "xda")])
            if sum(map(len, tables)) >= LOT_RECORDS:
                yield _with_addresses(concatenate(tables), addresses)
                tables, addresses = [], []
            account.units += len(batch)
            flows += int(number["fl"].sum())
            progress("Reading records", flows, max(expected, flows))
    account.units += max(expected - flows, 0)
    account.lose(_UNREAD, max(expected - flows, 0))
    if failures:
        account.notes.append(
            f"The collector met {amount(failures, 'break')} in its exporters' sequence numbers. "
            "It does not tell restarts from lost records."
        )
    if tables:
        yield _with_addresses(concatenate(tables), addresses)


def _mend_header(copy: Path) -> tuple[bool, int]:
    """Whether the file is unfinished, and the records of any kind in its whole blocks.

    A collector counts its blocks, and adds the appendix, only as it closes a file. nfdump reads no more blocks than are
    counted, and refuses a file of 1.7 without its appendix.
    """
    with copy.open("r+b") as file:
        header, end = file.read(_LAYOUT_1.size), copy.stat().st_size
        version, appendix_is_lost = header[2], False
        if version not in _DATA_BLOCKS_AT or len(header) < (at := (_LAYOUT_1 if version == 1 else _LAYOUT_2).size):
            return False, 0
        if version == 1:
            (stated,) = _LAYOUT_1.unpack(header)
        else:
            appendix_blocks, appendix_offset, stated = _LAYOUT_2.unpack_from(header)
            if appendix_is_lost := not (appendix_blocks and appendix_offset < end):
                os.pwrite(file.fileno(), bytes(2), _APPENDIX_BLOCKS_AT)
            else:
                end = appendix_offset
        blocks = records = 0
        while at + _BLOCK_HEADER.size <= end and blocks < _MOST_BLOCKS:
            count, size = _BLOCK_HEADER.unpack(os.pread(file.fileno(), _BLOCK_HEADER.size, at))
            at, blocks = at + _BLOCK_HEADER.size + size, blocks + 1
            records += count if at <= end else 0
        if blocks > stated:
            os.pwrite(file.fileno(), struct.pack("<I", blocks), _DATA_BLOCKS_AT[version])
        return appendix_is_lost or at != end or blocks > stated, records


def _start(copy: Path, *arguments: str, errors: IO[bytes] | int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["nfdump", "-r", copy.name, *arguments],
        cwd=copy.parent,
        env=os.environ | {"TZ": "UTC", "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=errors,
    )


def _ask(copy: Path, names: Sequence[bytes], *arguments: str) -> list[int]:
    """The number that follows each name in nfdump's answer, or 0."""
    with _start(copy, *arguments) as nfdump:
        answer = nfdump.communicate()[0]
    return [int(found[1]) if (found := re.search(name + rb"\s*:\s*(\d+)", answer)) else 0 for name in names]


def _batches(copy: Path, account: InputAccount) -> Generator[pa.RecordBatch, None, None]:
    """nfdump's rows. It exits with 0 whatever befalls it, so anything else that it says is a problem."""
    remarks: dict[str, None] = {}

    def note_remark(row: csv.InvalidRow) -> str:
        remarks[row.text.strip()] = None
        return "skip"

    read_options = csv.ReadOptions(column_names=list(_FIELDS), use_threads=False, block_size=2 * _BLOCK_BYTES)
    parse_options = csv.ParseOptions(invalid_row_handler=note_remark)
    convert_options = csv.ConvertOptions(column_types=_FIELDS, null_values=[])
    line_format = "fmt:" + ",".join(f"%{name}" for name in _FIELDS)

    def next_rows(output: IO[bytes]) -> pa.Table | None:
        lines = output.read(_BLOCK_BYTES) + output.readline()
        return csv.read_csv(pa.py_buffer(lines), read_options, parse_options, convert_options) if lines else None

    with copy.with_name("errors").open("w+b") as errors:
        with _start(copy, "-q", "-N", "-6", "-o", line_format, errors=errors) as nfdump, ThreadPoolExecutor(1) as ahead:
            assert nfdump.stdout
            try:
                coming = ahead.submit(next_rows, nfdump.stdout)
                while (rows := coming.result()) is not None:
                    coming = ahead.submit(next_rows, nfdump.stdout)
                    yield from filter(len, rows.to_batches())
                if nfdump.wait():
                    remarks[f"it ended with status {nfdump.returncode}"] = None
            except pa.ArrowInvalid as error:
                remarks[f"its output is not understood ({error})"] = None
            finally:
                nfdump.kill()
        errors.seek(0)
        remarks |= dict.fromkeys(line.decode(errors="replace").strip() for line in errors)
    if faults := [remark for remark in remarks if remark and not remark.startswith(_HARMLESS_REMARKS)]:
        account.problems.append(f"nfdump reports: {printable(faults[0][:200]).rstrip('.')}.")


def _numbers(batch: pa.RecordBatch, path: str) -> Columns:
    number = {
        name: to_numpy(batch[name], np.float64 if kind == pa.float64() else np.int64, 0)
        for name, kind in _FIELDS.items()
        if kind != pa.string()
    }
    number["te"] = Clock(path, Layout()).read(batch["te"], decimal_comma=False)[0]
    number["flg"] = each_distinct(batch["flg"], lambda text: tcp_flags(text, hexadecimal=False))
    number["dir"] = each_distinct(batch["dir"], lambda text: text.strip() == "E")
    return number


def _with_addresses(records: FlowTable, batches: list[list[pa.Array]]) -> FlowTable:
    """Each batch has sources, destinations, and those after NAT. Each distinct one is parsed once."""
    coded = pa.chunked_array([batch[place] for place in range(3) for batch in batches]).dictionary_encode().chunks
    packed = np.frombuffer(pack_addresses(coded[-1].dictionary.to_pylist())[0], ">u8")
    hosts, numbers = unique_hosts(packed.reshape(-1, 2).astype(np.uint64))
    columns = np.split(numbers[np.concatenate([to_numpy(chunk.indices, np.int32, 0) for chunk in coded])], 3)
    return with_details(replace(records, hosts=hosts), src_ip=columns[0], dst_ip=columns[1], nat_dst_ip=columns[2])


def _records(number: Columns) -> FlowTable:
    is_icmp = np.isin(number["pr"], (ICMP, ICMPV6))
    columns = {
        "src_port": number["sp"],
        "dst_port": number["dp"],
        "protocol": number["pr"],
        "vlan_id": number["svln"] & 0xFFF,
        "src2dst_tcp_flags": np.where(number["flg"] < 256, number["flg"], MISSING),
        "icmp_type": np.where(is_icmp, number["it"], MISSING),
        "icmp_code": np.where(is_icmp, number["ic"], MISSING),
    }
    for name, field in zip(COUNTERS, ("ipkt", "ibyt", "opkt", "obyt"), strict=True):
        columns[name] = np.where((number[field] > 0) & (number[field] < MAX_COUNT), number[field], 0)
    columns[FIRST_SEEN], columns[LAST_SEEN], event, received = (
        np.where((time > 0) & (time < LATEST_MS), time, 0)
        for time in (np.rint(number["tsr"] * 1000), number["te"], number["msec"], np.rint(number["trr"] * 1000))
    )
    details = {name: number[field] for name, field in _DETAIL_FIELDS.items()}
    details |= {
        "event_ms": event,
        "received_ms": received,
        "initiator": np.where(number["bfd"], number["bfd"], MISSING),
    }
    details["initiator"][details["initiator"] > DESTINATION] = ARBITRARY
    typed = {name: column.astype(DETAILS[name]) for name, column in details.items()}
    return FlowTable(columns=typed).with_columns(**columns)


class _Exporters:
    """nfcapd multiplies sampled counts by the rate. nfdump does not print it, but it is their common divisor."""

    def __init__(self) -> None:
        self._rows = np.zeros((5, 0), np.int64)  # each one's number, records, divisor, and first packets and bytes

    @property
    def numbers(self) -> np.ndarray:
        return self._rows[0]

    def add(self, records: FlowTable) -> FlowTable:
        packets, size = (np.maximum(records[name], 0) for name in COUNTERS[:2])
        divisors = np.where(packets > 0, np.gcd(packets, size), 1)
        rows = np.hstack([self._rows, [records.columns["exporter"], np.ones_like(size), divisors, packets, size]])
        _, firsts, index = np.unique(rows[0], return_index=True, return_inverse=True)
        self._rows = rows[:, firsts]
        self._rows[1] = np.bincount(index, rows[1])
        np.gcd.at(self._rows[2], index, rows[2])
        return records

    def sampling_rates(self, copy: Path) -> np.ndarray:
        _, sizes, divisors, packets, size = self._rows.copy()
        rates = np.ones_like(divisors)
        # Like flows or few have a common divisor too, so nfdump confirms each rate on its busiest exporter.
        for _ in range(_MAX_RATES):
            weights = sizes * ((divisors > 1) & (divisors <= MAX_RATE))
            if not weights.any():
                break
            rate, first = divisors[busiest := weights.argmax()], f"packets {packets[busiest]} and bytes {size[busiest]}"
            settled = divisors == rate
            if _ask(copy, [b'"sampled"'], "-q", "-c", "1", "-o", "json", first)[0]:
                settled |= (weights > 0) & (sizes < _TELLING_RECORDS) & (divisors % rate == 0)
                rates[settled] = rate
            divisors[settled] = 1
        return rates
