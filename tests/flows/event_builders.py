"""Flows and events written by hand, and joined as a reading joins them."""

from ipaddress import ip_address

import numpy as np
import pyarrow as pa

from nidscli.flows.accounting import ReadOptions
from nidscli.flows.addresses import pack_address, unique_hosts
from nidscli.flows.assembly import assemble, assemble_chunks
from nidscli.flows.gathering import LotMaker
from nidscli.flows.lots import Lots
from nidscli.flows.readers import Chunk
from nidscli.flows.segments import merged
from nidscli.flows.table import ACK, FIRST_SEEN, LAST_SEEN, SYN, FlowTable
from nidscli.protocols.events import ADDRESS, schema
from nidscli.tasks.spill import NO_SPILL

CLIENT, OTHER, SERVER, RESOLVER = "10.0.0.5", "10.0.0.6", "203.0.113.7", "10.0.0.53"
ENDS = {"src_ip": CLIENT, "src_port": 50000, "dst_ip": SERVER, "dst_port": 443, "protocol": 6}


def packed(address):
    return np.array(pack_address(ip_address(address)), ">u8").tobytes()


def flow(start, length=1000, flags=SYN | ACK, **columns):
    times = {FIRST_SEEN: start, LAST_SEEN: start + length}
    return ENDS | times | {"src2dst_tcp_flags": flags, "dst2src_tcp_flags": flags} | columns


def event(event_type, time_ms, **columns):
    return event_type, ENDS | {"time_ms": time_ms} | columns


def lookup(time_ms, name, *answers, client=CLIENT):
    ends = {"src_ip": client, "dst_ip": RESOLVER, "dst_port": 53, "protocol": 17}
    return event("dns", time_ms, service="dns", query=name, answers=list(answers), **ends)


def flow_table(flows):
    addresses = [pack_address(ip_address(one[end])) for end in ("src_ip", "dst_ip") for one in flows]
    hosts, numbers = unique_hosts(np.array(addresses, np.uint64).reshape(-1, 2))
    texts = {name: pa.array([one.get(name) for one in flows], pa.string()) for name in ("uid", "service")}
    columns = {name: [one[name] for one in flows] for name in flow(0) if not name.endswith("_ip")}
    table = FlowTable(columns={}, hosts=hosts).with_columns(**columns)
    table = table.with_columns(src_ip=numbers[: len(flows)], dst_ip=numbers[len(flows) :])
    return table.with_texts(**{name: column for name, column in texts.items() if column.null_count < len(column)})


def event_tables(events):
    rows = {}
    for event_type, row in events:
        addresses = {field.name for field in schema(event_type) if field.type == ADDRESS}
        cells = {name: packed(cell) if name in addresses and cell else cell for name, cell in row.items()}
        rows.setdefault(event_type, []).append(cells)
    return {event_type: pa.Table.from_pylist(part, schema(event_type)) for event_type, part in rows.items()}


def joined(flows, events):
    return merged(assemble_chunks([Chunk(flows=flow_table(flows), events=event_tables(events))], ReadOptions()))


def assemble_flows(parts):
    """The flows of Records, each given with its account."""
    accounts, lots = list({id(account): account for account, _ in parts}.values()), Lots()
    for account, records in parts:
        maker = LotMaker([id(one) for one in accounts].index(id(account)), NO_SPILL)
        account.meter = "compiled" if account.format == "pcap" else None
        maker.add(Chunk(flows=records.table) if account.meter else Chunk(account=account, records=records))
        lots.extend(maker.flush())
    return merged(assemble(lots, accounts, [], ReadOptions()))[0]
