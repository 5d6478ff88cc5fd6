"""nfcapd files, whose layout changes with each release, read through the nfdump program."""

import os
import re
import shutil
import struct
import subprocess
from collections.abc import Generator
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
from nidscli.flows.netflow.fields import (
    COUNTERS,
    LATEST_MS,
    MAX_COUNT,
    MAX_RATE,
    Columns,
    drop_mirrored_answers,
    drop_unreported_flags,
    first_known,
)
from nidscli.flows.netflow.framing import read_blocks
from nidscli.flows.streams import Stream
from nidscli.flows.table import FIRST_SEEN, ICMP, ICMPV6, LAST_SEEN, MISSING, FlowTable, concatenate
from nidscli.flows.tables.cells import each_distinct
from nidscli.flows.tables.layout import Layout
from nidscli.flows.tables.rows import pack_addresses
from nidscli.flows.tables.times import Clock
from nidscli.flows.tables.words import tcp_flags
from nidscli.progress import Progress
from nidscli.text import printable

NFDUMP_MISSING = (
    "nfcapd files are read through the nfdump program, which is not installed "
    "(`apt install nfdump`, `dnf install nfdump` or `brew install nfdump`)"
)
# nfdump's own CSV drops milliseconds, and its JSON is several times slower. In 1.7.1 %ter misprints, so the end is %te.
_FIELDS: dict[str, pa.DataType] = {
    **dict.fromkeys(("tsr", "trr", "dp"), pa.float64()),  # the port is "type.code" for ICMP
    **dict.fromkeys(("te", "sa", "da", "flg"), pa.string()),
    **dict.fromkeys(("ipkt", "ibyt", "opkt", "obyt", "msec", "fl"), pa.uint64()),
    **dict.fromkeys(("pr", "sp", "it", "ic", "svln", "exp"), pa.int32()),
}
_HARMLESS_REMARKS = ("Skip unknown record type 9", "No matching flows", "No matched flows")  # 9: a sampler of 1.6
_MAX_RATES = 8  # in one file; the counts are right even where the rate is not found
_TELLING_RECORDS = 20  # fewer may share a divisor by chance
_BLOCK_BYTES = 1 << 21
_LAYOUT_2 = struct.Struct("<2xH14xH4xQ4xI")  # version, appendix blocks, appendix offset, data blocks
_APPENDIX_BLOCKS, _DATA_BLOCKS = 18, 36


def read_nfcapd(stream: Stream, account: InputAccount, progress: Progress) -> FlowTable:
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
        if _drop_lost_appendix(copy):
            account.problems.append("The file is cut short, or was still being written.")
        return _read_copy(copy, account, progress)


def _read_copy(copy: Path, account: InputAccount, progress: Progress) -> FlowTable:
    tables, exporters, sources, targets = [], [], [], []
    flows, expected = 0, _ask(copy, rb"\nFlows", "-I")
    with closing(_batches(copy, account)) as batches:
        for batch in batches:
            number = _numbers(batch, account.path)
            tables.append(_records(number))
            exporters.append(number["exp"].astype(np.int32))
            sources.append(pc.ascii_trim_whitespace(batch["sa"]))
            targets.append(pc.ascii_trim_whitespace(batch["da"]))
            flows += int(number["fl"].sum())
            progress("Reading records", flows, max(expected, flows))
    if flows < expected:
        account.skipped["records that nfdump could not read"] += expected - flows
        account.problems.append(f"The file states {expected:,} records, but nfdump read {flows:,}.")
    if not tables:
        if account.problems:
            raise InputError(account.path, "no record could be read")
        return FlowTable(columns={})
    table, exporter = _with_addresses(concatenate(tables), sources + targets), np.concatenate(exporters)
    drop_mirrored_answers(table.columns, exporter, table["dst2src_bytes"] > 0)
    drop_unreported_flags(table.columns, exporter)
    rate = _sampling_rates(copy, table, exporter)
    return table.with_columns(sampling_rate=rate, counts_scaled=rate > 1)


def _drop_lost_appendix(copy: Path) -> bool:
    """A file of 1.7 ends in an appendix, without which nfdump refuses even the blocks that are whole."""
    with copy.open("r+b") as file:
        header = file.read(_LAYOUT_2.size)
        if len(header) < _LAYOUT_2.size:
            return False
        version, appendix_blocks, appendix_offset, data_blocks = _LAYOUT_2.unpack(header)
        if version != 2 or (appendix_blocks and appendix_offset < copy.stat().st_size):
            return False
        os.pwrite(file.fileno(), struct.pack("<H", 0), _APPENDIX_BLOCKS)
        os.pwrite(file.fileno(), struct.pack("<I", data_blocks or 0xFFFF_FFFF), _DATA_BLOCKS)
        return True


def _start(copy: Path, *arguments: str, errors: IO[bytes] | int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["nfdump", "-r", copy.name, *arguments],
        cwd=copy.parent,
        env=os.environ | {"TZ": "UTC", "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=errors,
    )


def _ask(copy: Path, pattern: bytes, *arguments: str) -> int:
    """The number that follows `pattern` in nfdump's answer, or 0."""
    with _start(copy, *arguments) as nfdump:
        found = re.search(pattern + rb"\s*:\s*(\d+)", nfdump.communicate()[0])
    return int(found[1]) if found else 0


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
    return number


def _with_addresses(records: FlowTable, texts: list[pa.Array]) -> FlowTable:
    """`texts` are all sources and then all destinations. Each distinct one is parsed once."""
    coded = pa.chunked_array(texts).dictionary_encode().chunks
    packed = np.frombuffer(pack_addresses(coded[-1].dictionary.to_pylist())[0], ">u8")
    hosts, numbers = unique_hosts(packed.reshape(-1, 2).astype(np.uint64))
    sources, targets = np.split(numbers[np.concatenate([to_numpy(chunk.indices, np.int32, 0) for chunk in coded])], 2)
    return replace(records, hosts=hosts).with_columns(src_ip=sources, dst_ip=targets)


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
    return FlowTable(columns={}).with_columns(**columns, **_counts(number), **_times(number))


def _counts(number: Columns) -> Columns:
    """nfdump prints zero for a count that the exporter did not send, as in firewall events."""
    packets, size, out_packets, out_size = (
        np.where((number[name] > 0) & (number[name] < MAX_COUNT), number[name], 0)
        for name in ("ipkt", "ibyt", "opkt", "obyt")
    )
    has_packets, has_size = packets + out_packets > 0, size + out_size > 0
    counts = zip((packets, size, out_packets, out_size), (has_packets, has_size) * 2, strict=True)
    return {name: np.where(known, count, MISSING) for name, (count, known) in zip(COUNTERS, counts, strict=True)}


def _times(number: Columns) -> Columns:
    start, end, event, received = (
        np.where((time > 0) & (time < LATEST_MS), time, 0).astype(np.int64)
        for time in (np.rint(number["tsr"] * 1000), number["te"], number["msec"], np.rint(number["trr"] * 1000))
    )
    end = first_known(*(np.where(time > 0, time, MISSING) for time in (end, event, start)), received)
    return {FIRST_SEEN: np.where(start > 0, start, end), LAST_SEEN: end}


def _sampling_rates(copy: Path, records: FlowTable, exporter: np.ndarray) -> np.ndarray:
    """nfcapd multiplies sampled counts by the rate. nfdump does not print it, but it is their common divisor."""
    _, firsts, index, sizes = np.unique(exporter, return_index=True, return_inverse=True, return_counts=True)
    packets, size = (np.maximum(records[name], 0) for name in COUNTERS[:2])
    divisors = np.zeros(len(sizes), np.int64)
    np.gcd.at(divisors, index, np.where(packets > 0, np.gcd(packets, size), 1))
    rates = np.ones_like(divisors)
    # Like flows or few have a common divisor too, so nfdump confirms each rate on its busiest exporter.
    for _ in range(_MAX_RATES):
        weights = sizes * ((divisors > 1) & (divisors <= MAX_RATE))
        if not weights.any():
            break
        rate, row = divisors[weights.argmax()], firsts[weights.argmax()]
        settled = divisors == rate
        if _ask(copy, b'"sampled"', "-q", "-c", "1", "-o", "json", f"packets {packets[row]} and bytes {size[row]}"):
            settled |= (weights > 0) & (sizes < _TELLING_RECORDS) & (divisors % rate == 0)
            rates[settled] = rate
        divisors[settled] = 1
    return rates[index]
