import gzip
import struct
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.netflow import collector, framing, sets
from nidscli.flows.netflow.entry import detect
from nidscli.flows.netflow.messages import NOT_EXPORT, SFLOW, export_kind
from nidscli.flows.netflow.reader import NetflowReader
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN
from tests.flows.netflow.builders import (
    ENDS,
    NOW,
    NOW_S,
    PLAIN,
    changed,
    data,
    datagrams,
    described,
    ipfix,
    one_set,
    read,
    read_messages,
    rows,
    template,
    totals,
    v5,
    v5_record,
    v9,
)

SWAPPED = [PLAIN[1], PLAIN[0], *PLAIN[2:]]  # as long as PLAIN, so that a mix-up would pass unnoticed
SFLOW_DATAGRAM = struct.pack("!7I", 5, 1, 0x0A000001, 0, 1, 1000, 1) + struct.pack("!3I", 1, 4, 0)


def save(folder, name, *messages):
    (folder / name).write_bytes(b"".join(messages))
    return folder / name


def numbered(count, wrap=ipfix, version=10):
    """A template, and then a message for each of `count` flows."""
    flows = [wrap(data(changed(PLAIN, {7: 2000 + number}))) for number in range(count)]
    return [wrap(template(PLAIN, version=version)), *flows]


@pytest.mark.parametrize(
    ("message", "name"),
    [(v5(v5_record()), "netflow"), (v9(described(PLAIN, version=9)), "netflow"), (ipfix(described(PLAIN)), "ipfix")],
)
def test_every_version_gives_the_same_flow(tmp_path, message, name):
    assert detect(message) == name
    for source in (
        save(tmp_path, "plain", message),
        save(tmp_path, "packed", gzip.compress(message)),
        [datagrams([message])],
    ):
        table, (account,) = read(source)
        assert rows(table, "src_ip", "src_port", "dst_ip", "dst_port", "protocol") == [
            ("10.0.0.1", 40000, "10.0.0.2", 80, 6)
        ]
        assert rows(table, FIRST_SEEN, LAST_SEEN, "sampling_rate") == [(NOW - 5000, NOW - 3000, 1)]
        assert rows(table, "src2dst_packets", "src2dst_bytes", "dst2src_packets", "dst2src_bytes") == [(3, 180, 0, 0)]
        assert account.complete and account.records == 1


@pytest.mark.parametrize(
    ("payload", "kind"),
    [
        (v5(v5_record()), 5),
        (v5(v5_record()) + b"more", NOT_EXPORT),
        (v5(v5_record())[:-1], NOT_EXPORT),
        (v9(data(PLAIN)), 9),
        (v9(data(PLAIN)) + bytes(900), 9),
        (v9(one_set(7, b"reserved")), NOT_EXPORT),
        (ipfix(data(PLAIN)), 10),
        (ipfix(), 10),
        (ipfix(data(PLAIN)) * 2, NOT_EXPORT),
        (b"\0\x09\x01\0\0\x01\0\0\0\0\0\0\x07example\x03com\0\0\x01\0\x01", NOT_EXPORT),  # a DNS query with id 9
        (bytes(64), NOT_EXPORT),
        (SFLOW_DATAGRAM, SFLOW),
    ],
)
def test_only_whole_messages_count_as_export_traffic(payload, kind):
    assert export_kind(np.frombuffer(payload, np.uint8), 0, len(payload), 0) == kind


@pytest.mark.parametrize("message", [v5(*[v5_record()] * 2), v9(template(PLAIN, version=9), data(PLAIN, PLAIN))])
def test_a_message_cut_by_the_snap_length_is_read_in_part_and_counted(message):
    _, (account,) = read([replace(datagrams([message[:-20]]), lost=np.array([20]))])
    assert account.records == 1 and "snap length" in " ".join(account.problems)


def test_other_files_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"notes: .*NetFlow"):
        read(save(tmp_path, "notes", b"just some text, and no message"))


@pytest.mark.parametrize("other", [{"exporter": "192.0.2.2"}, {"port": 2056}, {"domain": 2}])
def test_each_exporter_and_domain_has_its_own_templates(other):
    domain = other.pop("domain", 1)
    table, _ = read(
        [
            datagrams([ipfix(template(PLAIN))]),
            datagrams([ipfix(template(SWAPPED), domain=domain)], **other),
            datagrams([ipfix(data(PLAIN))]),
            datagrams([ipfix(data(changed(SWAPPED, {7: 40001})), domain=domain)], **other),
        ]
    )
    assert rows(table, "src_ip", "src2dst_packets") == [("10.0.0.1", 3)] * 2


def test_a_redefined_template_applies_from_then_on():
    table, _ = read_messages(ipfix(described(PLAIN)), ipfix(one_set(2, b"\1\0\0\0"), described(SWAPPED)))
    assert rows(table, "src_ip", "src2dst_packets") == [("10.0.0.1", 6)]


def test_data_waits_for_its_template(tmp_path):
    early, late = ipfix(data(PLAIN)), ipfix(template(PLAIN))
    for inputs in (
        [save(tmp_path, "both", early, late)],
        [save(tmp_path, "data", early), save(tmp_path, "templates", late)],
        [tmp_path / "templates", tmp_path / "data"],
        [[datagrams([early])], [datagrams([late], port=9)]],
    ):
        table, accounts = read(*inputs)
        assert totals(table) == (3, 180) and all(account.complete for account in accounts)
    assert [account.records for account in accounts] == [1, 0]


def test_a_file_prefers_its_own_template_and_then_the_nearest_in_time(tmp_path):
    last_year = NOW_S - 30_000_000
    table, _ = read(
        save(tmp_path, "a", ipfix(template(PLAIN))),
        save(tmp_path, "b", ipfix(data(SWAPPED)), ipfix(template(SWAPPED), seconds=last_year)),
        save(tmp_path, "c", ipfix(data(changed(PLAIN, {7: 1})), seconds=NOW_S + 60)),
        save(tmp_path, "d", ipfix(data(changed(SWAPPED, {7: 2})), seconds=last_year)),
    )
    assert rows(table, "src_ip", "src2dst_packets") == [("10.0.0.1", 3)] * 3


def test_data_without_a_template_makes_the_input_incomplete(tmp_path):
    table, (_, account) = read([datagrams([ipfix(template(PLAIN))])], [datagrams([ipfix(data(PLAIN))], "192.0.2.2")])
    assert not len(table) and account.skipped[collector.NO_TEMPLATE] == 1 and not account.complete
    _, (_, account) = read(save(tmp_path, "a", ipfix(template(PLAIN[:-1]))), save(tmp_path, "b", ipfix(data(PLAIN))))
    assert account.records == 0 and not account.complete


def test_waiting_data_is_limited_and_the_rest_is_counted(monkeypatch, tmp_path):
    monkeypatch.setattr(collector, "MAX_WAITING_BYTES", 3000)
    templates, *flows = numbered(50)
    _, account = read_messages(*flows, templates)
    assert account.records + account.skipped[collector.NO_TEMPLATE] == 50 and 0 < account.records < 12
    _, (_, account) = read(save(tmp_path, "first", templates), save(tmp_path, "rotated", *flows))
    assert account.records == 50 and account.complete


def test_templates_past_the_limits_leave_their_data_counted(monkeypatch):
    monkeypatch.setattr(collector, "MAX_TEMPLATES", 2)
    _, account = read_messages(*(ipfix(described(PLAIN, template_id)) for template_id in (256, 257, 258, 256)))
    assert account.records == 3 and account.skipped[collector.TOO_MANY_TEMPLATES] == 1 and not account.complete
    _, account = read_messages(ipfix(template(PLAIN)), ipfix(described(PLAIN + [(210, 1, 1)] * 1024)))
    assert account.records == 0 and account.skipped[collector.BAD_TEMPLATE] == 1 and not account.complete


def test_padding_is_harmless_but_part_of_a_record_is_not():
    for padding, complete in ((bytes(100), True), (b"\xff\xff", True), (b"\xff" * 12, False)):
        _, account = read_messages(ipfix(template(PLAIN), data(PLAIN, padding=padding)))
        assert (account.records, account.complete) == (1, complete)


def test_traffic_without_addresses_is_a_loss_but_pool_events_are_not():
    _, account = read_messages(ipfix(described([(16, 4, 64500), (17, 4, 64501), (1, 4, 900)])))
    assert account.skipped[sets.ADDRESSLESS_TRAFFIC] == 1 and not account.complete
    for fields in ([((9, 1), 4, 7), ((9, 2), 4, 8)], [ENDS[0], ENDS[2]]):
        assert not read_messages(ipfix(described(fields)))[1].complete
    _, account = read_messages(ipfix(described([(283, 4, 7), (230, 1, 3)])))
    assert account.skipped.total() == 1 and account.complete


@pytest.mark.parametrize("wrap", [ipfix, v9])
def test_a_file_is_read_up_to_its_cut(tmp_path, wrap):
    whole = b"".join(numbered(3, wrap, 10 if wrap is ipfix else 9)) + wrap(data(PLAIN, changed(PLAIN, {7: 9})))
    for name, content in (("plain", whole[:-5]), ("packed", gzip.compress(whole, 0)[:-13])):
        _, (account,) = read(save(tmp_path, name, content))
        assert account.records == 4 and not account.complete


def test_no_cut_inside_a_message_passes_as_clean(tmp_path):
    first, last = ipfix(described(PLAIN)), ipfix(data(PLAIN), data(PLAIN))
    for cut in range(1, len(last)):
        assert not read(save(tmp_path, "cut", first, last[:cut]))[1][0].complete, cut


@pytest.mark.parametrize("wrap", [ipfix, v9])
def test_reading_goes_on_after_damage(tmp_path, wrap):
    messages = numbered(4, wrap, 10 if wrap is ipfix else 9)
    _, (account,) = read(save(tmp_path, "damaged", *messages[:3], b"\0\x77 not a message", *messages[3:]))
    assert account.records == 4 and account.skipped[framing.DAMAGED] == 16 and not account.complete


def test_versions_may_be_mixed_and_padded(tmp_path):
    messages = v9(described(PLAIN, version=9)), bytes(70), v5(v5_record()), ipfix(described(PLAIN)), v9(data(PLAIN))
    _, (account,) = read(save(tmp_path, "mixed", *messages, bytes(9)))
    assert account.records == 4 and account.complete


def test_the_size_of_blocks_and_batches_changes_nothing(tmp_path, monkeypatch):
    path = save(tmp_path, "long", *numbered(2500, v9, 9))
    whole, _ = read(path)
    monkeypatch.setattr(framing, "BLOCK_BYTES", 1001)
    monkeypatch.setattr(sets, "BATCH_RECORDS", 150)
    pieces, (account,) = read(path)
    assert account.complete and len(whole) == 2500
    assert rows(pieces, *whole.columns) == rows(whole, *whole.columns)


KINDS = {
    "flow": (PLAIN, 0),
    "options": ([(149, 4, 1), (34, 4, 9)], 1),
    "sum": ([(16, 4, 64500), (1, 4, 900)], 0),
    "pool": ([(283, 4, 7), (230, 1, 3)], 0),
    "unannounced": (PLAIN, 0),
}


@given(st.lists(st.tuples(st.sampled_from(list(KINDS)), st.integers(1, 9)), min_size=1), st.sampled_from([9, 10]))
def test_what_went_in_is_what_was_used_or_counted(written, version):
    ids, wrap = {kind: 256 + at for at, kind in enumerate(KINDS)}, v9 if version == 9 else ipfix
    templates = (template(KINDS[kind][0], ids[kind], version, KINDS[kind][1]) for kind in list(KINDS)[:-1])
    messages = [wrap(data(*[KINDS[kind][0]] * count, template_id=ids[kind])) for kind, count in written]
    table, account = read_messages(*messages, wrap(*templates))
    units = Counter()
    for kind, count in written:
        units[kind] += 1 if kind == "unannounced" else count  # a set that cannot be cut into records
    assert (
        account.records == units["flow"] and account.units == units.total() == account.records + account.skipped.total()
    )
    assert totals(table)[0] == 3 * (account.records - account.duplicates)
    assert account.complete == (not units["sum"] and not units["unannounced"])


def test_a_discarded_capture_leaves_no_trace():
    reader, account = NetflowReader(), InputAccount(path="office.pcap")
    reader.feed(datagrams([ipfix(described(PLAIN), data(PLAIN, template_id=999)), SFLOW_DATAGRAM]), account)
    reader.discard(account)
    assert not list(reader.chunks()) and account == InputAccount(path="office.pcap")
