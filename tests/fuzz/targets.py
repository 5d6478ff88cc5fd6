"""For each parser: how a case is made from sound input, and what must hold. A NidsError is always a right answer."""

import io
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from nidscli import bundled
from nidscli.findings.allow import read_rules
from nidscli.findings.ioc.detector import detector_of
from nidscli.findings.ioc.lists import read_list
from nidscli.findings.pipeline import ScanSettings, scan_inputs
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.captures.evidence import write_evidence
from nidscli.flows.labelled import read_labelled
from nidscli.flows.netflow.templates import ELEMENTS
from nidscli.flows.read import open_inputs, read_inputs
from nidscli.flows.write import write_flows
from nidscli.report.document import build_document
from nidscli.report.formats import WRITERS
from nidscli.report.html import scan_page
from nidscli.scoring.model import DESCRIPTION
from tests.findings.builders import store_of
from tests.findings.ioc import test_detector
from tests.flows.archives import builders as archives
from tests.flows.captures import builders as captures
from tests.flows.captures.test_arbitrary_bytes import FRAMES, LINKS, PACKETS
from tests.flows.every_format.writers import WRITERS as EVERY_FORMAT
from tests.flows.netflow import builders as netflow
from tests.flows.netflow.test_arbitrary_bytes import OPTIONS, SOUND
from tests.flows.tables import builders as tables
from tests.fuzz.mutations import EDGES, damage_bytes, damage_json, damage_text, damage_toml, maybe_compressed
from tests.fuzz.protocols import check_dialogue, make_dialogue

READING = ReadOptions(meter="compiled", password="infected")
ANY_ELEMENT = [element for elements in ELEMENTS.values() for element in elements]
FLOWS = [*tables.some_flows(5), tables.Flow(src="2001:db8::1", dst="2001:db8::2")]
LOGS = [write(FLOWS) for write in tables.LOGS.values()]
ROWS = "From,To,Port,Time,Took,Packets,Verdict\n" + "10.0.0.1,10.0.0.2,80,2023-11-14 22:13:20,15,3,ok\n" * 3
COLUMN_MAP = """duration_unit = "ms"\none_way = true\nfooter = "Total.*"\nduration_wraps_at = 4294967\nignore = ["Id"]
blank = { dst_port = 0 }\nunset = { duration = -1 }\n[classes]\nbenign = ["ok", "allowed*"]\n[columns]\nsrc_ip = "From"
dst_ip = "To"\ndst_port = ["Port"]\nstart = "Time"\nduration = "Took"\npackets = "Packets"\nlabel = "Verdict"\n"""
ALLOW_LIST = """[[allow]]\nreason = "inventory"\nsource = ["10.0.0.0/8", "2001:db8::1"]\nclass = "scan"\n
[[allow]]\nreason = "backups"\ntarget = "192.0.2.7"\nnetwork = "10.1.0.0/16"\nport = [22, 443]\n"""
ENTRIES = (
    *("203.0.113[.]7", "10.0.0.0/8", "2001:db8::/32", "10.0.0.1-10.0.0.9", "*.evil.test", "bücher.example:80"),
    *("hxxp://www.evil.test/a/", "https://odd-site.net/x", test_detector.HASH, test_detector.JA4),
)
INDICATORS = (
    "# ours\n" + "\n".join(ENTRIES) + "\n0.0.0.0 cdn.test # sunk\n",
    "seen,indicator,note\n" + "".join(f'"Mon, 1",{entry},x\n' for entry in ENTRIES),
)
MANIFEST = """file,source,fold,class,attacker,victim,ports,rest,licence\ncapture-0,lab,0,benign,,,,,MIT
capture-1,lab,1,scan,10.0.0.0/16,192.0.2.9,443;80,unknown,\ncapture-1,lab,1,dos,*,,,benign,\n"""


def make_capture(random):
    link, frame = random.choice(FRAMES) if random.random() < 0.6 else (101, random.choice(PACKETS))
    frames = [frame] * 6 + (PACKETS if link == 101 else [])
    inside = random.random() < 0.6
    if inside:
        frames = [damage_bytes(frame, random) if random.random() < 0.7 else frame for frame in frames * 4]
        link = random.choice(LINKS) if random.random() < 0.1 else link
    content = random.choice((captures.pcap, captures.pcapng))(frames, link, random.choice("<>"))
    return maybe_compressed(content if inside else damage_bytes(content, random), random)


def make_netflow(random):
    def field(element, length):
        if length == netflow.VARIABLE:
            return element, length, random.randbytes(random.choice((0, 3, 300)))
        return element, length, random.choice((*EDGES, netflow.NOW, netflow.NOW_S)) % 256**length

    def message():
        version, lengths = random.choice((9, 10)), (0, 1, 2, 4, 4, 8, 8, 16, netflow.VARIABLE)
        extra = [field(random.choice(ANY_ELEMENT), random.choice(lengths)) for _ in range(random.randrange(6))]
        fields = [one for one in netflow.PLAIN if random.random() < 0.9] + extra
        sets = netflow.described(fields, version=version), netflow.described(OPTIONS + extra, 300, version, scopes=1)
        return (netflow.v9 if version == 9 else netflow.ipfix)(*sets, seconds=random.choice((0, netflow.NOW_S)))

    messages = [message(), message(), netflow.v5(netflow.v5_record(), netflow.v5_record(protocol=1))]
    if random.random() < 0.4:  # as a capture of the exporter's datagrams
        messages += [damage_bytes(one, random) for one in messages]
        return captures.pcap([captures.udp(2055, 2055, one) for one in random.sample(messages, len(messages))])
    content = random.choice((SOUND, b"".join(messages), random.choice(messages) * 3))
    return maybe_compressed(damage_bytes(content, random) if random.random() < 0.7 else content, random)


def make_sflow(random):
    def sample():
        frame = random.choice(PACKETS)
        header = netflow.sampled_header(damage_bytes(frame, random) if random.random() < 0.3 else frame, protocol=11)
        records = header, netflow.sampled_header(captures.ethernet(frame)), netflow.sampled_ip("::1", "::2", (1, 2), 99)
        chosen = random.sample(records, random.randrange(3))
        return netflow.sflow_sample(*chosen, rate=random.choice(EDGES) % 2**32, kind=random.randrange(1, 7))

    sent = [netflow.sflow(sample(), sample(), sequence=random.choice((at, *EDGES)) % 2**32) for at in range(4)]
    if random.random() < 0.5:
        return captures.pcap([captures.udp(9, 6343, one) for one in (*sent, damage_bytes(sent[0], random))])
    return maybe_compressed(damage_bytes(b"".join(sent), random), random)


def make_archive(random, depth=0):
    files = {"a/capture": captures.pcap(PACKETS), "b" * random.choice((1, 200)): random.choice(LOGS).encode()}
    if depth < 2 and random.random() < 0.2:
        files["inner"] = make_archive(random, depth + 1)
    content = random.choice(
        (
            lambda: archives.zipped(files, random.choice((0, 8, 12, 14))),
            lambda: archives.encrypted_zip(files, READING.password, random.choice((0, 256))),
            lambda: archives.tarred(files | {"link": "a"}, random.choice((1, 2))).rstrip(b"\0") + bytes(2048),
        )
    )()
    at = random.choice((0, 0, max(len(content) - 300, 0)))  # a zip's directory is at its end
    return maybe_compressed(content[:at] + damage_bytes(content[at:], random), random)


def make_overlap(random):
    """An archive of the same connections in several formats, some of them damaged."""
    files = {}
    for number, name in enumerate(random.choices(list(_every_format()), k=3)):
        content, damage = _every_format()[name], random.random() < 0.5
        if isinstance(content, str):
            files[f"{number}"] = damage_text(content, random) if damage else content.encode()
        else:
            files[f"{number}"] = damage_bytes(content, random) if damage else content
    return archives.zipped(files if random.random() < 0.95 else {})


@cache
def _every_format():
    return {name: write(FLOWS[:-1]) for name, write in EVERY_FORMAT.items() if name != "nfcapd"}


@cache
def _our_tables():
    table = read_inputs([str(bundled.SAMPLES / "ordinary.pcap")], READING).table.take(slice(6))
    return [tables.written(table, format) for format in ("parquet", "csv", "jsonl")]


def make_table(random):
    parquet, *texts = _our_tables()
    if random.random() < 0.08:
        return damage_bytes(parquet, random)
    return maybe_compressed(damage_text(random.choice(LOGS + [text.decode() for text in texts]), random), random)


def make_description(random):
    return damage_json((bundled.MODELS / "default" / DESCRIPTION).read_text("utf-8"), random)


def check_input(path, thorough, options=READING):
    """Counts add up, no value is absurd, and the later stages accept whatever the reader gives them."""
    reading = read_inputs([str(path)], replace(options, keep_own_columns=thorough))
    accounts, table = reading.inputs, reading.table
    assert all(account.failed or not account.unaccounted for account in accounts)
    assert all(not np.isinf(column).any() and not (column < -1).any() for column in table.columns.values())
    assert (table["src_port"] < 65536).all() and (table["dst_port"] < 65536).all()
    if len(accounts) == 1:
        assert accounts[0].flows == len(table)
    if reading.captures and not any(account.records for account in accounts):
        packets = sum(account.packets for account in accounts if not account.failed)
        assert captures.totals(table)[1] == packets
        (file,) = write_evidence(reading.captures, table, np.zeros(len(table), int), [path.with_name("evidence")])
        assert (file.packets if file else 0) == packets
    if thorough:
        for format in ("csv", "jsonl", "parquet"):
            write_flows(table, io.BytesIO(), format)
        _report(path, options, ScanSettings(threshold=0))


def _report(path, options, settings):
    read = open_inputs([str(path)], replace(options, hash_inputs=True))
    document = build_document(scan_inputs(lambda *how: replace(read(*how), captures=[]), settings))  # without nDPI
    scan_page(document)
    for write in WRITERS.values():
        write(document, io.StringIO())


def check_manifest(path, thorough):
    captures.write(path.parent, *[captures.pcap(PACKETS)] * 2)
    for entry in read_labelled([str(path)], READING):
        assert not entry.from_manifest or len(entry.table.labels) == len(entry.table)


def check_allow_list(path, thorough):
    assert all(rule.reason for rule in read_rules(path, ["scan"]))


def check_indicators(path, thorough):
    for statement in detector_of(read_list(path))(store_of(test_detector.FLOWS, **test_detector.EVENTS)):
        assert statement.sources and len(statement.flows)


def check_column_map(path, thorough):
    (rows := path.with_name("rows.csv")).write_text(ROWS)
    check_input(rows, thorough, replace(READING, column_map=path))


def check_description(path, thorough):
    folder = Path(shutil.copytree(bundled.MODELS / "default", path.with_name("model"), dirs_exist_ok=True))
    shutil.copyfile(path, folder / DESCRIPTION)
    (capture,) = captures.write(path.parent, captures.pcap(PACKETS))
    _report(capture, READING, ScanSettings(model=str(folder), threshold=0 if thorough else None))


TARGETS = {
    "captures": (make_capture, check_input),
    "protocols": (make_dialogue, check_dialogue),
    "netflow": (make_netflow, check_input),
    "sflow": (make_sflow, check_input),
    "archives": (make_archive, check_input),
    "overlaps": (make_overlap, check_input),
    "tables": (make_table, check_input),
    "manifest": (lambda random: damage_text(MANIFEST, random), check_manifest),
    "allow-list": (lambda random: damage_toml(ALLOW_LIST, random), check_allow_list),
    "indicators": (lambda random: damage_text(random.choice(INDICATORS), random), check_indicators),
    "column-map": (lambda random: damage_toml(COLUMN_MAP, random), check_column_map),
    "model": (make_description, check_description),
}
