import numpy as np

from nidscli.flows.table import ACK
from tests.findings.builders import START_MS, events_of, flow, store_of, table_of


def test_ids_outlast_later_input_even_if_it_is_of_an_earlier_time():
    store = store_of([flow("10.0.0.9", "10.0.0.5", 80, 100)], http=[{"flow": 0, "uri": "/first"}])
    later = table_of([flow("10.0.0.1", "10.0.0.9", 22, 0), flow("2001:db8::1", "2001:db8::2", 80, 1)])
    store.add(later, events_of(later, http=[{"flow": 1, "uri": "/second"}, {"uri": "/no-flow"}]))
    assert store.column("dst_port").tolist() == [80, 22, 80]
    assert store.addresses(np.arange(2)) == ["10.0.0.9", "10.0.0.5"] and store.host_count == 5
    assert store.addresses(store.column("dst_ip")) == ["10.0.0.5", "10.0.0.9", "2001:db8::2"]
    assert store.events("http").numbers("flow").tolist() == [0, 2, -1]
    assert store.flows_of(np.array([0])).tolist() == [0, 1]


def test_events_are_found_by_flow_and_by_host():
    flows = [
        flow("10.0.0.9", "10.0.0.5", 80, 0),
        flow("10.0.0.9", "10.0.0.6", 80, 1),
        flow("10.0.0.7", "10.0.0.6", 80, 2),
    ]
    store = store_of(flows, http=[{"flow": row, "uri": f"/{row}"} for row in (0, 1, 1, 2)])
    client, server = store.host_ids(["10.0.0.9"]), store.host_ids(["10.0.0.6"])
    assert store.events("http", flow=np.array([2, 1])).tally("uri") == {"/1": 2, "/2": 1}
    assert store.events("http", src_ip=client, dst_ip=server).values("dst_ip") == ["10.0.0.6"] * 2
    assert store.events("http").where("uri", ["/0"]).records("time_ms") == [{"time_ms": START_MS}]
    assert not store.events("dns", src_ip=client) and store.events("dns").tally("query") == {}


def test_a_host_without_flows_gets_an_id_once():
    store = store_of([flow("10.0.0.9", "10.0.0.5", 80)], address=[{"address": "10.0.0.66", "mac": "02:00:00:00:00:01"}])
    assert store.host_ids(["10.0.0.66", "10.0.0.5", "10.0.0.66"]).tolist() == [2, 1, 2]
    assert len(store.events("address", address=store.host_ids(["10.0.0.66"]))) == 1 and store.load.opened[2] == 0


def test_flows_are_held_client_first_and_can_be_had_as_read():
    store = store_of([flow("10.0.0.5", "10.0.0.9", 40_000, src_port=443, src2dst_tcp_flags=ACK, dst2src_tcp_flags=ACK)])
    assert (store.column("dst_port")[0], store.flows_as_read()["dst_port"][0]) == (443, 40_000)
