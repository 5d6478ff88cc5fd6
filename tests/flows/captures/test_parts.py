import gzip
import pickle
from concurrent.futures import ThreadPoolExecutor

from nidscli.flows.captures import frames, parts
from nidscli.flows.workers import Workers
from tests.flows.captures.builders import fragments, pcap, read, rows, traffic, udp
from tests.flows.netflow.builders import v5, v5_record

LOG = b"src_ip,src_port,dst_ip,dst_port,protocol,bidirectional_first_seen_ms,bidirectional_last_seen_ms,src2dst_packets,src2dst_bytes,dst2src_packets,dst2src_bytes\n10.9.0.1,5,10.9.0.2,80,6,1700000000000,1700000000001,1,40,0,0\n"  # noqa: E501


class Remote(ThreadPoolExecutor):
    """Work and results are pickled, as they are between machines."""

    def submit(self, function, *arguments):
        function, arguments = pickle.loads(pickle.dumps((function, arguments)))
        return super().submit(lambda: pickle.loads(pickle.dumps(function(*arguments))))


def test_files_prepared_apart_join_to_the_same_table_and_accounts(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "BATCH_FRAMES", 50)
    packets = traffic(900)
    pieces = [(packets[299][0], piece) for piece in fragments(udp(payload=bytes(100)), 32)]
    monkeypatch.setattr(parts, "MAX_PART_BYTES", 45_000)  # the third is too large
    question = udp(payload=b"\0\1\1\0\0\1" + bytes(6) + b"\7example\3com\0\0\1\0\1")
    contents = [
        gzip.compress(pcap([*packets[600::2], (packets[-1][0], question), (0, b"junk" * 10)])),
        gzip.compress(pcap(packets[600:750] + packets[751::2])[:-3]),
        gzip.compress(pcap(packets[:300] + pieces[2:])),
        pcap(pieces[:2] + packets[300:600]),
        pcap([udp(9, 2055, v5(v5_record()))]),
        pcap([])[:13],
        LOG,
    ]
    alone = read(tmp_path, *contents, hash_inputs=True)
    digests = [account.sha256 for account in alone.inputs]
    with Remote(2) as executor:
        spread = read(tmp_path, *contents, hash_inputs=True, workers=Workers(executor.submit, ahead=3))
        assert [account.sha256 for account in spread.inputs] == digests
    assert spread.inputs == alone.inputs
    assert (spread.events, alone.inputs[0].duplicates + alone.inputs[1].duplicates) == (alone.events, 75)
    assert [account.failed for account in alone.inputs] == [False] * 5 + [True, False]
    assert str(rows(spread.table)) == str(rows(alone.table))  # as text, since NaN equals nothing
