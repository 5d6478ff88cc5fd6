"""Hand-made flows and incidents, so that findings can be tested without a model."""

import subprocess
from dataclasses import replace
from ipaddress import ip_address

import numpy as np
import pyarrow as pa

from nidscli.features.extraction import extract_features
from nidscli.findings.allow import read_rules
from nidscli.findings.classes import CLASSES
from nidscli.findings.describing import plain_finding
from nidscli.findings.incident import Incident
from nidscli.findings.pipeline import ScanSettings, explain, find_all_incidents, judge, score_inputs
from nidscli.findings.traffic import Site, Traffic
from nidscli.findings.triage import assess, identify, worst_first
from nidscli.flows.accounting import InputAccount, Reading
from nidscli.flows.addresses import PRIVATE_NETWORKS, in_networks, pack_address, unpack_address
from nidscli.flows.table import ACK, FIN, FIRST_SEEN, LAST_SEEN, PSH, SYN, TCP, FlowTable
from nidscli.protocols.events import schema
from nidscli.scoring.decision import Decision
from nidscli.scoring.model import load_model
from nidscli.scoring.scores import Scores
from nidscli.store.memory import Store

START_MS = 1_700_000_000_000
SESSION = {
    "src2dst_packets": 10,
    "src2dst_bytes": 1000,
    "dst2src_packets": 8,
    "dst2src_bytes": 4000,
    "src2dst_tcp_flags": SYN | ACK | PSH | FIN,
    "dst2src_tcp_flags": SYN | ACK | PSH | FIN,
}
PROBE = dict.fromkeys(SESSION, 0) | {"src2dst_packets": 1, "src2dst_bytes": 44, "src2dst_tcp_flags": SYN, "lasts": 0}


def flow(source, target, port, at=0.0, label="benign", lasts=0.5, **columns):
    """Flows with one label form one incident, of the class that the label's first word names."""
    start = START_MS + round(at * 1000)
    ends = {"src_ip": source, "dst_ip": target, "dst_port": port, "src_port": 40_000 + start // 7 % 20_000}
    times = {FIRST_SEEN: start, LAST_SEEN: start + round(lasts * 1000)}
    return {"label": label, "protocol": TCP, **ends, **times, **SESSION, **columns}


def table_of(flows):
    numbers = {}
    for one in flows:
        for end in ("src_ip", "dst_ip"):
            numbers.setdefault(one[end], len(numbers))
    columns = {name: [one[name] for one in flows] for name in flows[0]}
    labels = np.array(columns.pop("label"), object)
    columns |= {end: [numbers[address] for address in columns[end]] for end in ("src_ip", "dst_ip")}
    hosts = np.array([pack_address(ip_address(address)) for address in numbers], np.uint64)
    return FlowTable(columns={}, hosts=hosts, labels=labels).with_columns(**columns).in_time_order()


def site_of(table, home=PRIVATE_NETWORKS, **events):
    store = Store()
    store.add(table, events_of(table, **events))
    features = extract_features(store.flows_as_read(), store.event_tables())
    return Site(store, features, in_networks(store.hosts(), home))


def labelled_incidents(store, confidence=0.9, reflected=False):
    """One for each attack label, in order of appearance."""
    labels, incidents = store.flows().labels, []
    for label in dict.fromkeys(labels[~np.isin(labels, ["benign", "unknown"])]):
        rows = np.flatnonzero(labels == label)
        ends = {"sources": store.column("src_ip", rows), "targets": store.column("dst_ip", rows)}
        incidents.append(
            Incident(attack_class=label.split()[0], rows=rows, **ends, confidence=confidence, reflected=reflected)
        )
    return incidents


def labelled_traffic(table, **incident):
    site = site_of(table)
    return [Traffic(one, site) for one in labelled_incidents(site.store, **incident)]


def scores_from_labels(table, classes):
    """A label is a class and then a score, which is 0.99 if left out. Other labels score 0."""
    scores = Scores.empty(len(table), len(classes))
    for label in set(table.labels) - {"benign", "unknown"}:
        name, _, score = label.partition(" ")
        votes = np.eye(len(classes))[[classes.index(name)]]
        scores.put(table.labels == label, {"score": float(score or 0.99), "class_probability": votes, "attention": 1})
    return scores


def traffic_of(flows, **incident):
    return labelled_traffic(table_of(flows), **incident)


def findings_of(flows, home=PRIVATE_NETWORKS, **incident):
    site = site_of(table_of(flows), home)
    assessed = assess(identify(labelled_incidents(site.store, **incident), site), site)
    return list(map(plain_finding, worst_first(assessed)))


def scan_of(model, flows, events=None, **settings):
    """A whole scan of these flows and events, but for the scores, which are taken from the labels."""
    table, classes = table_of(flows), tuple(CLASSES)
    reading = Reading.of(table, events_of(table, **events or {}), inputs=[InputAccount(path="made-up")])
    scored = score_inputs(lambda *_: reading, load_model(model), "cpu")
    scored.scorer.description = scored.scorer.description.model_copy(
        update={"classes": classes, "decision": Decision.plain(classes, 0.9)}
    )
    scored, settings = (
        replace(scored, scores=scores_from_labels(table, classes)),
        ScanSettings(**{"detectors": ()} | settings),
    )
    rules = read_rules(settings.allow, classes) if settings.allow else []
    return explain(scored, judge(scored, find_all_incidents(scored, settings), rules, settings), settings.top)


def verdicts_of(scan):
    (whole,) = scan.verdicts
    return whole


def port_scan(source="10.0.0.9", target="10.0.0.5", ports=200, at=0.0, label="scan"):
    return [flow(source, target, port, at + port / 10, label, **PROBE) for port in range(1, ports + 1)]


def sessions(source, target, port, label, count=20, at=0.0, every=30):
    return [flow(source, target, port, at + number * every, label) for number in range(count)]


def tshark(capture, display_filter=None, field="frame.time_epoch"):
    """One field of each packet that the filter selects."""
    command = [
        "tshark",
        "-n",
        "-r",
        capture,
        "-T",
        "fields",
        "-e",
        field,
        *["-Y", display_filter] * bool(display_filter),
    ]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def events_of(table, **rows):
    """Events by type, each a dict. One with a `flow`, a row of `table`, takes its ends and time from there."""

    def whole(row):
        if (at := row.get("flow", -1)) >= 0:
            ends = {end: str(unpack_address(table.hosts[table[end][at]])) for end in ("src_ip", "dst_ip")}
            numbers = {name: int(table[name][at]) for name in ("src_port", "dst_port", "protocol")}
            row = ends | numbers | {"time_ms": int(table[FIRST_SEEN][at])} | row
        addresses = {name: ip_address(row[name]) for name in ("src_ip", "dst_ip", "address") if name in row}
        packed = {name: np.array(pack_address(address), ">u8").tobytes() for name, address in addresses.items()}
        return {"flow": -1, "time_ms": START_MS} | row | packed

    return {
        name: pa.Table.from_pylist(list(map(whole, some)), schema(name).append(pa.field("flow", pa.int64())))
        for name, some in rows.items()
    }


def store_of(flows, **events):
    store, table = Store(), table_of(flows)
    store.add(table, events_of(table, **events))
    return store
