"""The disguise of a plausible name: one made of words, looked up before each call, and with a proper certificate."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from nidscli.arrow import is_present
from nidscli.features.booleans import boolean_features, is_set
from nidscli.features.domains import registered_domain
from nidscli.features.protocols.names import Names
from nidscli.features.protocols.text import Texts
from nidscli.features.sliding import join_keys
from nidscli.findings.classes import attack_class
from nidscli.flows.addresses import host_texts
from nidscli.flows.events import flow_rows, times_of
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING, TCP, UDP, UNKNOWN, FlowTable, concatenate
from nidscli.protocols.events import Events
from nidscli.robustness.editing import Traffic, of_flows, read_again, rewritten, with_events, without_texts
from nidscli.robustness.lookups import attack_lookups
from nidscli.robustness.truth import of_classes

_FIRST_WORDS = ("bright", "north", "silver", "green", "harbor", "summit", "clear", "maple", "river", "stone", "west")
_MIDDLE_WORDS = ("field", "line", "point", "view", "wood", "gate", "side", "brook", "land", "light", "well")
_LAST_WORDS = ("media", "systems", "studio", "metrics", "travel", "health", "design", "partners", "software", "labs")
_TTL_MS, _AHEAD_MS, _ANSWERED_MS = 60_000, 40, 20
_QUESTION_BYTES, _ANSWER_BYTES = 72, 140
_A, _DNS_PORT, _DAY_MS = 1, 53, 86_400_000


def plausible_name(table: FlowTable, events: Events, attack: np.ndarray, rng: np.random.Generator) -> Traffic:
    """The attacker's unlisted domains become plausible ones, and a server that had no name gets one.

    It may point a name of its own at a victim, but the victim's certificate stays. Forged sources look nothing up.
    """
    domains: dict[object, str] = defaultdict(lambda: _plausible_domain(rng))
    attack = attack & ~of_classes(table, lambda name: attack_class(name).distributed)
    own_server = attack & of_classes(table, lambda name: attack_class(name).calls_out)

    def renamed(name: str) -> str:
        domain = registered_domain(name)
        return name.lower().rstrip(".").removesuffix(domain) + domains[domain]

    if "dns" in events:
        asking = of_flows(events["dns"], own_server | attack_lookups(table, events, own_server))
        rows = asking & Names(Texts.of(events["dns"]["query"])).unlisted
        events = events | {"dns": rewritten(events["dns"], rows, query=renamed)}

    booleans, old_names = boolean_features(table), Texts.of(table.text("server_name").cast(pa.string()))
    calls = attack & np.isin(table["protocol"], (TCP, UDP)) & (table["dst_ip"] != MISSING)
    calls &= (is_set(booleans, "to_dns") | is_set(booleans, "to_group")) == 0
    if not calls.any():
        return read_again(table, events)
    names = np.array(old_names.values.to_pylist(), object)[old_names.index]
    unlisted, nameless = calls & own_server & Names(old_names).unlisted, calls & ~old_names.present
    names[unlisted] = [renamed(name) for name in names[unlisted]]
    names[nameless] = [f"www.{domains[server]}" for server in table["dst_ip"][nameless].tolist()]

    events = _called_by_name(events, names, unlisted | nameless, calls & own_server)
    return read_again(*_looked_up(without_texts(table, calls, "server_name"), events, calls, names, rng))


def _plausible_domain(rng: np.random.Generator) -> str:
    return "".join(words[rng.integers(len(words))] for words in (_FIRST_WORDS, _MIDDLE_WORDS, _LAST_WORDS)) + ".com"


def _called_by_name(events: Events, names: np.ndarray, renamed: np.ndarray, own_server: np.ndarray) -> Events:
    events = dict(events)
    for event_type, column in (("http", "host"), ("tls", "server_name")):
        if part := events.get(event_type):
            rows = of_flows(part, renamed | own_server)
            events[event_type] = rewritten(part, rows, **{column: names[flow_rows(part)[rows]]})
    if tls := events.get("tls"):
        rows = of_flows(tls, own_server) & is_present(tls["subject"])
        events["tls"] = rewritten(
            tls,
            rows,
            subject=[f"CN={name}" for name in names[flow_rows(tls)[rows]]],
            issuer="CN=A Public Authority",
            self_signed=False,
            chain_length=2,
            sni_matches_cert=True,
            not_valid_before_ms=times_of(tls)[rows] - 30 * _DAY_MS,
            not_valid_after_ms=times_of(tls)[rows] + 60 * _DAY_MS,
        )
    return events


def _looked_up(
    table: FlowTable, events: Events, calls: np.ndarray, names: np.ndarray, rng: np.random.Generator
) -> Traffic:
    """With a question before each call whose client has no fresh answer. The new flows' label is UNKNOWN."""
    rows = np.flatnonzero(calls)
    pair = join_keys(table["src_ip"][rows], table["dst_ip"][rows]).astype(np.int64)
    rows = rows[np.unique(table[FIRST_SEEN][rows] // _TTL_MS * (pair.max() + 1) + pair, return_index=True)[1]]
    to_resolver = (table["dst_port"] == _DNS_PORT) & (table["dst2src_packets"] > 0)
    if to_resolver.any():
        hosts, resolver = table.hosts, int(np.bincount(table["dst_ip"][to_resolver].clip(0)).argmax())
    else:  # the first address of the client's subnet
        gateway = table.hosts[table["src_ip"][rows[:1]]]
        gateway[:, 1] = gateway[:, 1] & ~np.uint64(255) | np.uint64(1)
        hosts, resolver = np.concatenate([table.hosts, gateway]), len(table.hosts)
    begun = np.maximum(table[FIRST_SEEN][rows] - _AHEAD_MS, 0)
    measured: dict[str, np.ndarray | int] = {"src_ip": table["src_ip"][rows], "dst_ip": resolver}
    measured |= {"dst_port": _DNS_PORT, "protocol": UDP}
    measured |= {"src_port": rng.integers(32768, 61000, len(rows)), FIRST_SEEN: begun, LAST_SEEN: begun + _ANSWERED_MS}
    for side, size in (("src2dst", _QUESTION_BYTES), ("dst2src", _ANSWER_BYTES)):
        measured |= {f"{side}_{name}": size for name in ("bytes", "min_ps", "max_ps")} | {f"{side}_packets": 1}
        measured |= {name: 0 for name in table.columns if name.startswith(side) and name not in measured}
    questions = FlowTable(columns={}, hosts=hosts, labels=np.full(len(rows), UNKNOWN, object)).with_columns(
        **{name: np.broadcast_to(value, len(rows)) for name, value in measured.items() if name in table}
    )
    addresses = host_texts(table.hosts[table["dst_ip"][rows]]).to_pylist()
    joined = concatenate([table, questions])
    return joined, with_events(
        joined,
        events,
        "dns",
        np.arange(len(table), len(joined)),
        service="dns",
        query=names[rows],
        qtype=_A,
        rcode=0,
        answers=[["edge.example.net", address] for address in addresses],
    )
