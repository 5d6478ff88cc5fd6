"""What the rules say of made-up events."""

from nidscli.findings.rules import RULES
from tests.findings.builders import START_MS, flow, store_of

CLIENT, SERVER = "10.0.0.9", "10.0.0.5"


def event(at=0.0, source=CLIENT, target=SERVER, **columns):
    return {"time_ms": START_MS + round(at * 1000), "src_ip": source, "dst_ip": target, **columns}


def statements(flows=(), **events):
    """Without flows there is one between two other hosts, as a store has always."""
    store = store_of(list(flows) or [flow("10.9.9.1", "10.9.9.2", 443)], **events)
    return [statement for rule in RULES for statement in rule(store)]


def titles(flows=(), **events):
    return [statement.title for statement in statements(flows, **events)]
