"""Flows with their events, and their features by name."""

from ipaddress import IPv6Address

import pyarrow as pa

from nidscli.features.extraction import extract_features
from nidscli.flows.events import FlowFinder
from nidscli.flows.naming import with_names
from nidscli.flows.table import FIRST_SEEN, UDP
from nidscli.protocols.events import schema
from tests.features.builders import by_name
from tests.findings.builders import flow, table_of

DESK, RESOLVER, SERVER = "10.0.0.5", "10.0.0.2", "198.51.100.7"


def call(*events, server=SERVER, port=80, at=10.0, client=DESK, **columns):
    """A flow, and its events as pairs of a type and a row."""
    return flow(client, server, port, at, **columns), events


def lookup(name, *answers, at=9.0, client=DESK, **row):
    question = {"service": "dns", "query": name, "qtype": 1, "rcode": 0, "answers": list(answers)} | row
    return call(("dns", question), server=RESOLVER, port=53, at=at, client=client, protocol=UDP)


def features_of(*calls):
    """The calls are in time order."""
    table, rows = table_of([one for one, _ in calls]), {}
    for number, (one, events) in enumerate(calls):
        common = {"time_ms": one[FIRST_SEEN], "src_ip": IPv6Address(f"::ffff:{one['src_ip']}").packed, "flow": number}
        for event_type, row in events:
            rows.setdefault(event_type, []).append(common | row)
    events = {
        event_type: pa.Table.from_pylist(some, schema(event_type).append(pa.field("flow", pa.int64())))
        for event_type, some in rows.items()
    }
    return by_name(extract_features(with_names(FlowFinder(table), events), events))


def set_in(features, row, *prefixes):
    return {name for name, values in features.items() if name.startswith(prefixes) and values[row]}
