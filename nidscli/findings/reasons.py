"""A plain sentence for each topic of features, with numbers from the finding's own flows.

A topic has no sentence where the input lacks what it would speak of, or where all it could say is true of most traffic.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np

from nidscli.features.booleans import subnets
from nidscli.features.catalog import PROTOCOL_FEATURES
from nidscli.findings.facts.probes import icmp_refusals
from nidscli.findings.facts.told import held
from nidscli.findings.finding import Driver
from nidscli.findings.tallies import distinct_values, tally
from nidscli.findings.traffic import Traffic
from nidscli.flows.table import ACK, FIN, FIRST_SEEN, LAST_SEEN, MISSING, RST, SYN, TCP
from nidscli.text import amount, listing, percent, size, span

OWN_COLUMNS = "own_columns"  # the topic of a dataset's own columns
_MOST_REASONS, _MOST_AFTER_FACTS = 4, 3
_LEAST_DROP = 0.05
_LEAST_SHARE = 0.15  # of the strongest topic's drop
_ALIKE, _NEARLY_ALL, _STEADY = 0.05, 0.9, 0.5
# These add nothing to what the protocols said.
_BARE_MEASURES = ("size", "volume", "balance", "duration", "packet_timing", "persistence")
_OF_PACE = ("repetition", "regularity")  # one of them is enough
_MANY_PORTS = 10  # fewer say nothing of anything but a scan
_BURSTY = 3  # the mean gap over the typical one, past which the rate and the rhythm seem to disagree
_COUNTABLE = 10  # of fewer flows, a count says more than a share
_SEVERAL = 4  # fewer flows show no pattern

# What is worth saying of flows that have one of the protocol features. facts/ tells the rest, with its particulars.
PROTOCOL_PHRASES = {
    "says_unknown": "carried data of no known protocol",
    "login_anonymous": "logged in to Windows without an account",
    "http_hidden_program": "got a program from a URL that does not name one",
    "http_describes_host": "told the server the machine's name or system",
    "uploads_describe_host": "sent a file that is named after the machine",
    "not_looked_up": "went to an address that was never looked up in DNS",
    "name_dynamic": "went to a dynamic DNS name",
    "name_random": "went to a name that looks generated",
    "name_hosted": "went to a site where anybody can publish",
    "name_unlisted": "went to a domain that is not among the million most used",
    "name_address_check": "asked a site for the host's own public address",
    "http_numeric_host": "called the web server by its bare address",
    "http_false_browser": "posed as a browser without a browser's headers",
    "http_no_agent": "named no client program",
    "http_binary_post": "posted binary data",
    "http_encoded_post": "posted encoded data",
    "http_mislabelled": "got a program or binary data that was labelled as text or a picture",
    "tls_no_name": "began TLS without naming a server",
    "certificate_wrong_name": "met a certificate for another name than the one asked for",
    "certificate_random": "met a certificate whose subject looks generated",
    "certificate_placeholder": "met a certificate that was filled in with an example's values",
    "certificate_fresh": "met a certificate less than a week old",
    "certificate_expired": "met an expired certificate",
    "dns_random": "asked for domains that look generated",
    "server_after_pause": "had the server speak first after a silence, as one that gives commands does",
    "client_opens_at_random": "began with random-looking bytes from the client",
}
# What is odd only in a host that calls out. Whoever attacks a server has no need of its name.
_OF_CALLING_OUT = (
    "says_unknown",
    "client_opens_at_random",
    "not_looked_up",
    "http_numeric_host",
    "tls_no_name",
    "server_after_pause",
    "name_",
    "certificate_",
)


def explain(traffic: Traffic, drops: Mapping[str, float], facts: Sequence[str] = ()) -> tuple[list[str], list[Driver]]:
    """`facts`, then sentences for the topics whose removal lowered the logit most."""
    reasons, drivers = list(facts), list[Driver]()
    # facts/ tells a flood's pace in packets, and its handshakes. Those of anything else but a scan say little.
    bare = _BARE_MEASURES + {"probe": (), "flood": ("handshake", *_OF_PACE)}.get(traffic.kind.pattern, ("handshake",))
    for topic in sorted(drops, key=lambda topic: -drops[topic]):
        floor = max(_LEAST_DROP, _LEAST_SHARE * drivers[0].logit_drop if drivers else 0)
        if len(drivers) == (_MOST_AFTER_FACTS if facts else _MOST_REASONS) or drops[topic] < floor:
            break
        told_twice = topic in _OF_PACE and any(driver.topic in _OF_PACE for driver in drivers)
        if not (facts and topic in bare) and not told_twice and (sentence := SENTENCES[topic](traffic)):
            reasons.append(f"{sentence}.")
            drivers.append(Driver(topic=topic, logit_drop=round(drops[topic], 2)))
    if not reasons and len(traffic):
        plain = _repetition(traffic) or _balance(traffic) or f"It has {amount(traffic.flow_count, 'flow')}"
        reasons.append(f"{plain}; no single feature accounts for the model's score.")
    if traffic.incident.reflected:
        reasons.append(
            f"The sources are reflectors, not the attacker: {percent(traffic.share('from_service_port'))} of the flows"
            " come from a service's port, as replies to forged requests do."
        )
    if traffic.is_sample:
        reasons.append(
            f"Its flows, packets, bytes, hosts and ports were all counted. The rest is told from {len(traffic):,} of"
            " the flows."
        )
    return reasons, drivers


def _of_flows(traffic: Traffic, share: float) -> str:
    if share < 1 and len(traffic) < _COUNTABLE:
        return f"{round(share * len(traffic))} of the {len(traffic)} flows"
    return "The flow" if len(traffic) == 1 else "Every flow" if share == 1 else f"{percent(share)} of the flows"


def _typical(traffic: Traffic) -> str:
    return "The flow" if len(traffic) == 1 else "A typical flow"


def _sources(traffic: Traffic) -> str:
    return "The sources" if len(traffic.sources) > 1 else "The source"


def _within(traffic: Traffic) -> str:
    return "" if traffic.length_ms is None else f" in {span(traffic.length_ms)}"


def _hosts(count: int) -> str:
    return "one host" if count == 1 else amount(count, "host")


def _median(values: np.ndarray) -> float | None:
    known = np.sort(values[values >= 0])  # np.median is many times slower on a flood's equal values
    return float(known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2 if len(known) else None


def _durations(traffic: Traffic) -> np.ndarray:
    return traffic.store.flows(traffic.rows, (FIRST_SEEN, LAST_SEEN, "bidirectional_duration_ms")).duration_ms


def _handshake(traffic: Traffic) -> str | None:
    sent, received = traffic["src2dst_tcp_flags"], traffic["dst2src_tcp_flags"]
    flagged = (traffic["protocol"] == TCP) & (sent != MISSING)
    if 2 * flagged.sum() < len(traffic):
        return None
    sent, received = sent[flagged], np.maximum(received[flagged], 0)
    outcomes = {
        "lacked the SYN that opens a connection": sent & SYN == 0,
        "began a handshake and never completed it": sent & ACK == 0,
        "held a SYN and an ACK, but no SYN from the target": received & SYN == 0,
        "ended in a reset": ((sent | received) & (RST | FIN)) == RST,
        "": np.ones(len(sent), bool),
    }
    counts = np.bincount(np.array(list(outcomes.values())).argmax(axis=0))
    outcome = list(outcomes)[counts.argmax()]
    return f"{_of_flows(traffic, counts.max() / len(traffic))} {outcome}" if outcome else None


def _size(traffic: Traffic) -> str | None:
    sent, received = (
        traffic.total(f"{way}_bytes") / max(traffic.total(f"{way}_packets"), 1) for way in ("src2dst", "dst2src")
    )
    if not sent or not traffic.total("src2dst_packets"):
        return None
    replies = f", and the replies {received:,.0f}" if received else ""
    return f"The packets that were sent averaged {amount(sent, 'byte')}{replies}"


def _volume(traffic: Traffic) -> str | None:
    packets, sent = _median(traffic["src2dst_packets"]), _median(traffic["src2dst_bytes"])
    if packets is None or sent is None:
        return None
    return f"{_typical(traffic)} sent {size(sent)} in {amount(packets, 'packet')}"


def _balance(traffic: Traffic) -> str | None:
    if traffic["dst2src_bytes"].max() == MISSING:
        return None
    sent, received = traffic.total("src2dst_bytes"), traffic.total("dst2src_bytes")
    return f"{_sources(traffic)} sent {size(sent)} and got {size(received) if received else 'nothing'} back"


def _duration(traffic: Traffic) -> str | None:
    typical = _median(_durations(traffic))
    return f"{_typical(traffic)} lasted {span(typical)}" if typical else None


def _packet_timing(traffic: Traffic) -> str | None:
    packets, durations = traffic["src2dst_packets"], _durations(traffic)
    if (gap := _median((durations / np.maximum(packets - 1, 1))[packets > 1])) is None:
        return None
    longest = _median(traffic["src2dst_max_piat_ms"][packets > 1])
    pause = f", and paused for up to {span(longest)}" if longest and longest > max(2 * gap, 1000) else ""
    return f"{_typical(traffic)} sent its packets {span(gap)} apart{pause}"


def _ports(traffic: Traffic) -> str | None:
    targets = f" on {_hosts(traffic.target_count)}" if len(traffic.targets) else ""
    if traffic.incident.reflected:
        ports = int(np.count_nonzero(tally(traffic["dst_port"])[0]))
        return f"The replies hit {amount(ports, 'port')}{targets}{_within(traffic)}" if ports > 1 else None
    least = 2 if traffic.kind.pattern == "probe" else _MANY_PORTS
    if traffic.port_count < least or traffic.services[1][0] >= _NEARLY_ALL * len(traffic):
        return None
    return f"{_sources(traffic)} tried {amount(traffic.port_count, 'port')}{targets}{_within(traffic)}"


def _fan_out(traffic: Traffic) -> str | None:
    if len(traffic.targets) < 2:
        return None
    networks = amount(len(distinct_values(subnets(traffic.store.hosts(traffic.targets)))), "subnet")
    return f"{_sources(traffic)} reached {_hosts(traffic.target_count)} in {networks}{_within(traffic)}"


def _fan_in(traffic: Traffic) -> str | None:
    if len(traffic.sources) > 1:
        once = 0 if traffic.is_sample else (traffic.source_flows == 1).mean()
        single = f", {'each' if once == 1 else f'{percent(once)} of them'} with a single flow" if once > 0.5 else ""
        return f"The traffic came from {_hosts(traffic.source_count)}{_within(traffic)}{single}"
    alone = traffic.store.load.received[traffic.targets].sum() == traffic.flow_count and len(traffic.sources)
    if traffic.kind.calls_out and alone and not len(traffic.relays):
        return f"No other host called {'this server' if len(traffic.targets) == 1 else 'these servers'}"
    return None


def _unanswered(traffic: Traffic) -> str | None:
    if traffic["dst2src_packets"].max() == MISSING:
        return None
    if refusals := icmp_refusals(traffic):
        return f"The probes were refused with {amount(refusals, 'ICMP error')}"
    silent, failed, empty = map(traffic.share, ("unanswered", "failed", "empty"))
    if empty > max(2 * failed, 0.5):
        return f"{_of_flows(traffic, empty)} carried no data from the source"
    outcome = (
        "went unanswered" if silent == failed else "went unanswered or got a refusal" if silent else "got a refusal"
    )
    return f"{_of_flows(traffic, failed)} {outcome}" if failed >= 0.25 else None


def _repetition(traffic: Traffic) -> str | None:
    if len(traffic) < _SEVERAL:
        return None
    sentence = f"{_sources(traffic)} opened {amount(traffic.flow_count, 'flow')}{_within(traffic)}"
    for unit, milliseconds in (("a second", 1000), ("a minute", 60_000), ("an hour", 3_600_000)):
        if (length := traffic.length_ms or 0) >= 2 * milliseconds and traffic.flow_count * milliseconds >= 2 * length:
            return f"{sentence}, about {traffic.flow_count * milliseconds / length:,.0f} {unit}"
    return sentence


def _similarity(traffic: Traffic) -> str | None:
    sent = traffic["src2dst_bytes"]
    if len(traffic) < _SEVERAL or not (typical := _median(sent)):
        return None
    if (same := (sent == typical).mean()) > 0.5:
        return f"{_of_flows(traffic, same)} sent exactly {amount(typical, 'byte')}"
    if (near := (abs(sent - typical) <= _ALIKE * typical).mean()) > 0.5:
        return f"{_of_flows(traffic, near)} sent {amount(typical, 'byte')}, give or take {_ALIKE:.0%}"
    return None


def _regularity(traffic: Traffic) -> str | None:
    starts = traffic[FIRST_SEEN]
    if traffic.is_sample or len(gaps := np.diff(np.sort(starts[starts != MISSING]))) < _SEVERAL - 1:
        return None
    typical = _median(gaps) or 0
    spread = _median(abs(gaps - typical)) or 0
    if typical < 2 or spread > _STEADY * typical:
        return None
    opening = "In bursts, a" if gaps.mean() > _BURSTY * typical else "A"
    return f"{opening} new flow began every {span(typical)}" + f", give or take {span(spread)}" * bool(spread >= 1)


def _persistence(traffic: Traffic) -> str | None:
    return f"It went on for {span(length)}" if (length := traffic.length_ms or 0) >= 600_000 else None


def _protocol(topic: str, traffic: Traffic) -> str | None:
    names = [name for name in _phrased(topic) if traffic.kind.calls_out or not name.startswith(_OF_CALLING_OUT)]
    if traffic.kind.pattern != "infection":  # a server of mail or SSH also speaks first
        names = [name for name in names if name != "server_after_pause"]
    if not names or not (shares := {name: share for name, share in held(traffic, names).items() if share >= 0.25}):
        return None
    first = next(iter(shares.values()))
    together = [PROTOCOL_PHRASES[name] for name, share in shares.items() if share == first]
    return f"{_of_flows(traffic, first)} {listing(together[: 1 if topic == 'name' else 2])}"


@cache
def _phrased(topic: str) -> list[str]:
    of_topic = {one.name for one in PROTOCOL_FEATURES if one.topic == topic}
    return [name for name in PROTOCOL_PHRASES if name in of_topic]


SENTENCES: dict[str, Callable[[Traffic], str | None]] = {
    "handshake": _handshake,
    "size": _size,
    "volume": _volume,
    "balance": _balance,
    "duration": _duration,
    "packet_timing": _packet_timing,
    "ports": _ports,
    "fan_out": _fan_out,
    "fan_in": _fan_in,
    "unanswered": _unanswered,
    "repetition": _repetition,
    "similarity": _similarity,
    "regularity": _regularity,
    "persistence": _persistence,
    **{one.topic: partial(_protocol, one.topic) for one in PROTOCOL_FEATURES if one.name in PROTOCOL_PHRASES},
    OWN_COLUMNS: lambda traffic: f"The dataset's own columns set {amount(traffic.flow_count, 'flow')} apart",
}
