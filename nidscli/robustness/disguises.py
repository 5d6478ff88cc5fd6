"""Disguises: what an attacker can change in what its protocols say, as changes to flows and their events.

Each takes a labelled table whose sources are the clients, its events and a mask of the attack's flows. It gives both
again, in time order. The attacker writes what its client sends, and in a class that calls out, what the server sends
too. A victim's replies stay, and so does a protocol that the attack needs.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from nidscli.arrow import is_among, is_present
from nidscli.features.protocols.injection import injections
from nidscli.features.protocols.text import Texts
from nidscli.findings.classes import attack_class
from nidscli.flows.events import flow_rows
from nidscli.flows.table import TCP, FlowTable
from nidscli.protocols.events import Events
from nidscli.robustness import perturbations, traffic
from nidscli.robustness.editing import (
    Traffic,
    moving_events,
    of_flows,
    read_again,
    rewritten,
    with_events,
    without_events,
    without_texts,
)
from nidscli.robustness.lookups import attack_lookups
from nidscli.robustness.renaming import plausible_name
from nidscli.robustness.truth import of_classes

Disguise = Callable[[FlowTable, Events, np.ndarray, np.random.Generator], Traffic]

BROWSER = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Safari/537.36"
BROWSER_HEADERS = "host,connection,user-agent,accept,accept-encoding,accept-language"
_NEEDED_HEADERS = ("authorization", "cookie", "content-type", "content-length")
_BROWSER_JA4, _LIBRARY_JA4 = "t13d1516h2_8daaf6152771_02713d6af862", "t13d1812h1_85036bcba153_d41ae481755e"
_HEADER_BYTES = 45  # a header's name and value, typically
_BROWSER_HELLO, _LIBRARY_HELLO, _CLIENT_FINISHED, _SERVER_FLIGHT = 517, 320, 80, 3900
_RECORD_BYTES, _PACKET_HEADERS, _FLIGHT_PACKETS = 22, 52, 3
_HTTP_PORT, _HTTPS_PORT = 80, 443
_JITTER = 0.5
_ATTACK = "is disguised"  # among a table's own columns, so that it stays with its flow


def like_a_browser(table: FlowTable, events: Events, attack: np.ndarray, rng: np.random.Generator) -> Traffic:
    """A browser's headers and TLS hello: those of the input's own commonest browser, if it has one."""
    events, grown = dict(events), np.zeros((2, len(table)), np.int64)  # of each flow's requests, and of its hello
    if http := events.get("http"):
        rows = of_flows(http, attack) & is_present(http["method"])
        agents, headers = Texts.of(http["user_agent"]), Texts.of(http["client_header_names"])
        added = np.maximum(BROWSER_HEADERS.count(",") + 1 - headers["commas"], 0) * _HEADER_BYTES
        np.maximum.at(grown[0], flow_rows(http)[rows], (added + np.maximum(len(BROWSER) - agents["length"], 0))[rows])
        carries_the_attack = np.any(list(injections(agents).values()), axis=0)
        agent = _commonest(http["user_agent"], ~rows & agents.matches("^Mozilla/.{60}") & ~carries_the_attack, BROWSER)
        http = rewritten(http, rows & ~carries_the_attack, user_agent=agent)
        http = rewritten(http, rows & headers.known, client_header_names=_browser_headers)
        events["http"] = rewritten(http, rows, version="1.1", referrer="http://www.example.com/")
    if tls := events.get("tls"):
        rows, hellos = of_flows(tls, attack) & is_present(tls["ja4"]), Texts.of(tls["ja4"])
        hello = _commonest(tls["ja4"], ~rows & hellos.matches("^t.{7}h2_"), _BROWSER_JA4)
        events["tls"] = rewritten(tls, rows & hellos.matches("^t"), ja4=hello)
        grown[1, flow_rows(tls)[rows & hellos.matches("^t")]] = 1
    if dialogue := events.get("dialogue"):
        rows = of_flows(dialogue, np.asarray(grown.any(axis=0)))
        lists, flows = dialogue["message_sizes"].filter(rows).to_pylist(), flow_rows(dialogue)[rows]
        for sizes, flow in zip(lists, flows, strict=True):
            if grown[1, flow] and sizes and sizes[0] > 0:
                grown[0, flow] = max(_BROWSER_HELLO - sizes[0], 0)
                sizes[0] += int(grown[0, flow])
            elif sizes:
                sizes[:] = [size + int(grown[0, flow]) * (size > 0) for size in sizes]
        events["dialogue"] = rewritten(dialogue, rows, message_sizes=lists)
    rows = np.flatnonzero(grown[0])
    return read_again(traffic.move(table, rows, {perturbations.PAD_LARGE: grown[0, rows]}), events)


def _commonest(column: pa.ChunkedArray, among: np.ndarray, otherwise: str) -> str:
    return next(iter(Counter(column.filter(among).to_pylist()).most_common(1)), [otherwise])[0]


def _browser_headers(sent: str) -> str:
    return ",".join([BROWSER_HEADERS, "referer", *(name for name in sent.split(",") if name in _NEEDED_HEADERS)])


def inside_tls(table: FlowTable, events: Events, attack: np.ndarray, rng: np.random.Generator) -> Traffic:
    """The same exchange inside TLS 1.3: with the attacker's own server, or with a victim's site on port 80."""
    service, on_web_port = table.text("service"), table["dst_port"] == _HTTP_PORT
    speaks = np.zeros(len(table) + 1, bool)  # the last is for events without a flow
    for event_type in {"dialogue", "http"} & events.keys():
        speaks[flow_rows(events[event_type])] = True
    possible = of_classes(table, lambda name: attack_class(name).calls_out) | (
        on_web_port & is_among(service, ["http"])
    )
    wrapped = attack & possible & speaks[:-1] & (table["protocol"] == TCP) & ~is_among(service, ["tls", "ssh"])
    if not len(rows := np.flatnonzero(wrapped)):
        return table, events

    names = table.text("server_name").filter(wrapped).to_pylist()
    table = traffic.move(table, rows, {perturbations.PAD_LARGE: np.full(len(rows), _RECORD_BYTES)})
    for side, packets, size in (
        ("src2dst", 1, _LIBRARY_HELLO),
        ("src2dst", 1, _CLIENT_FINISHED),
        ("dst2src", _FLIGHT_PACKETS, _SERVER_FLIGHT // _FLIGHT_PACKETS),
    ):
        table = perturbations.add_packets(table, rows, side, packets, size + _PACKET_HEADERS)
    table = without_texts(table, wrapped, "service")
    table = table.with_columns(dst_port=np.where(wrapped & on_web_port, _HTTPS_PORT, table["dst_port"]))

    events = without_events(events, wrapped, but=("dialogue", "sender"))
    if dialogue := events.get("dialogue"):
        events["dialogue"] = rewritten(
            dialogue,
            of_flows(dialogue, wrapped),
            service="tls",
            message_sizes=_after_a_handshake,
            client_messages=lambda count: (count or 0) + 1,
            server_messages=lambda count: (count or 0) + 1,
            **{f"{end}_{seen}": None for end in ("client", "server") for seen in ("printable", "entropy", "opening")},
        )
    hello = {"service": "tls", "version": "TLSv13", "ja4": _LIBRARY_JA4, "server_name": names}
    return read_again(table, with_events(table, events, "tls", rows, **hello))


def _after_a_handshake(sizes: list[int] | None) -> list[int]:
    """A message is a run of data one way, so the client's first one joins the end of its handshake."""
    records = [size + (_RECORD_BYTES if size > 0 else -_RECORD_BYTES) for size in sizes or ()]
    first = records.pop(0) if records and records[0] > 0 else 0
    return [_LIBRARY_HELLO, -_SERVER_FLIGHT, _CLIENT_FINISHED + first, *records]


def jittered(table: FlowTable, events: Events, attack: np.ndarray, rng: np.random.Generator) -> Traffic:
    """Each wait between two calls is up to half shorter or longer."""
    return moving_events(table, events, lambda flows: traffic.jitter(flows, attack, _JITTER, rng))


def hidden_metadata(table: FlowTable, events: Events, attack: np.ndarray, rng: np.random.Generator) -> Traffic:
    """Only headers are left of the attack and its look-ups, replies included: the most that encryption could hide."""
    hidden = attack | attack_lookups(table, events, attack)
    return without_texts(table, hidden, "service", "server_name"), without_events(events, hidden)


def in_turn(
    disguises: Iterable[Disguise], table: FlowTable, events: Events, attack: np.ndarray, rng: np.random.Generator
) -> Traffic:
    """Each of these, on top of the last."""
    table = replace(table, own=table.own | {_ATTACK: attack.astype(np.int8)})
    for disguise in disguises:
        table, events = disguise(table, events, table.own[_ATTACK] == 1, rng)
    return replace(table, own={name: column for name, column in table.own.items() if name != _ATTACK}), events


# In an order in which each builds on those before it: the name goes into the hello, which then becomes a browser's.
DISGUISES: tuple[Disguise, ...] = (jittered, plausible_name, inside_tls, like_a_browser)
