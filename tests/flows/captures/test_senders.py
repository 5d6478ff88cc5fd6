from nidscli.flows.addresses import address_texts
from nidscli.flows.captures.senders import HOSTS_A_MAC
from tests.flows.captures.builders import CLIENT, ethernet, ipv4, pcap, read, tcp


def test_each_host_is_listed_once_with_the_address_that_it_sent_from(tmp_path):
    spoofed = [ethernet(tcp(src=f"198.51.100.{host}")).replace(b"\2\0\0\0\0\2", b"\xaa" * 6) for host in range(100)]
    tunnelled = ethernet(ipv4(tcp(src="10.9.9.9"), 4))
    senders = read(tmp_path, pcap([tunnelled, ethernet(tcp(1)), ethernet(tcp(2)), *spoofed], 1)).events["sender"]
    assert senders["mac"].to_pylist() == ["02:00:00:00:00:02"] + ["aa:aa:aa:aa:aa:aa"] * HOSTS_A_MAC
    assert (address_texts(senders["src_ip"])[0].as_py(), senders["ttl"][0].as_py()) == (CLIENT, 64)
