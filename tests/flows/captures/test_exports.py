import struct

import pytest

from nidscli.errors import InputError
from tests.flows.captures.builders import fragments, pcap, read, rows, tcp, totals, udp
from tests.flows.netflow.builders import v5, v5_record

EXPORT = udp(9, 2055, v5(*(v5_record(ports=(40000, port)) for port in range(1, 21))), src="192.0.2.1", dst="192.0.2.2")
SFLOW = udp(9, 6343, struct.pack("!10I", 5, 1, 1, 0, 0, 0, 1, 1, 4, 0))


@pytest.mark.parametrize("packets", [[EXPORT], fragments(EXPORT, 304)[::-1]], ids=["whole", "fragments"])
def test_export_traffic_is_read_as_its_records(tmp_path, packets):
    reading = read(tmp_path, pcap(packets))
    (account,) = reading.inputs
    assert rows(reading.table, "dst_port") == [(port,) for port in range(1, 21)]
    assert (account.format, account.records, account.complete, reading.captures) == ("netflow-capture", 20, True, [])


def test_the_kind_that_is_left_unread_is_counted(tmp_path):
    (mostly_export,) = read(tmp_path, pcap([EXPORT, EXPORT, tcp()])).inputs
    assert mostly_export.skipped.total() == 1
    assert "--input-format pcap" in mostly_export.problems[0]
    (mostly_ordinary,) = read(tmp_path, pcap([EXPORT, tcp(1), tcp(2)])).inputs
    assert (mostly_ordinary.flows, mostly_ordinary.records, mostly_ordinary.unaccounted) == (3, 0, 0)
    assert "--input-format netflow" in mostly_ordinary.notes[0]


def test_the_input_format_decides(tmp_path):
    assert totals(read(tmp_path, pcap([EXPORT]), input_format="pcap").table)[:2] == (1, 1)
    assert len(read(tmp_path, pcap([EXPORT, tcp(1), tcp(2)]), input_format="netflow").table) == 20
    with pytest.raises(InputError, match="no NetFlow"):
        read(tmp_path, pcap([tcp()]), input_format="netflow")


def test_export_and_ordinary_captures_together(tmp_path):
    reading = read(tmp_path, pcap([EXPORT]), pcap([tcp(dst_port=99)]))
    assert [account.flows for account in reading.inputs] == [20, 1]
    assert sorted(reading.table["dst_port"]) == [*range(1, 21), 99]


def test_messages_cut_by_the_snap_length_are_not_clean(tmp_path):
    (account,) = read(tmp_path, pcap([EXPORT], snap_length=200)).inputs
    assert (account.records, account.complete) == (3, False)


def test_sflow_goes_to_the_collector_too(tmp_path):
    (account,) = read(tmp_path, pcap([SFLOW])).inputs
    assert (account.format, account.packets) == ("netflow-capture", 0)
