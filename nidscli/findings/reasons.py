"""A plain sentence for each topic of features, with numbers from the finding's own flows.

A topic has no sentence where the input lacks what it would speak of.
"""

from collections.abc import Callable, Mapping

import numpy as np

from nidscli.features.booleans import subnets
from nidscli.findings.finding import Driver
from nidscli.findings.kinds import service_name
from nidscli.findings.traffic import Traffic, protocol_name, tally
from nidscli.flows.table import ACK, FIN, FIRST_SEEN, LAST_SEEN, MISSING, RST, SYN, TCP, FlowTable
from nidscli.text import amount, percent, size, span

OWN_COLUMNS = "own_columns"  # the topic of a dataset's own columns
_MOST_REASONS = 4
_LEAST_DROP = 0.05
_LEAST_SHARE = 0.15  # of the strongest topic's drop
_ALIKE, _NEARLY_ALL = 0.05, 0.9


def explain(traffic: Traffic, drops: Mapping[str, float], mean_score: float) -> tuple[list[str], list[Driver]]:
    """Sentences for the topics whose removal lowered the logit most."""
    reasons, drivers = [], list[Driver]()
    for topic in sorted(drops, key=lambda topic: -drops[topic]):
        floor = max(_LEAST_DROP, _LEAST_SHARE * drivers[0].logit_drop if drivers else 0)
        if len(drivers) == _MOST_REASONS or drops[topic] < floor:
            break
        if topic in SENTENCES and (sentence := SENTENCES[topic](traffic)):
            reasons.append(f"{sentence}.")
            drivers.append(Driver(topic=topic, logit_drop=round(drops[topic], 2)))
    if not reasons:
        flows = amount(len(traffic), "flow")
        reasons.append(f"Its {flows} scored {mean_score:.2f} on average, and no one kind of feature accounts for that.")
    if traffic.incident.reflected:
        reasons.append(
            f"The sources are reflectors, not the attacker: {percent(traffic.share('from_service_port'))} of the flows"
            " come from a service's port, as replies to forged requests do."
        )
    return reasons, drivers


def _of_flows(share: float) -> str:
    return "Every flow" if share == 1 else f"{percent(share)} of the flows"


def _within(traffic: Traffic) -> str:
    return "" if traffic.length_ms is None else f" in {span(traffic.length_ms)}"


def _hosts(count: int) -> str:
    return "one host" if count == 1 else amount(count, "host")


def _median(values: np.ndarray) -> float | None:
    known = np.sort(values[values >= 0])  # np.median is many times slower on a flood's equal values
    return float(known[(len(known) - 1) // 2] + known[len(known) // 2]) / 2 if len(known) else None


def _durations(traffic: Traffic) -> np.ndarray:
    names = (FIRST_SEEN, LAST_SEEN, "bidirectional_duration_ms")
    return FlowTable(columns={name: traffic[name] for name in names}).duration_ms


def _service(traffic: Traffic) -> str | None:
    services, counts = traffic.services
    if service := traffic.main_service:
        verb = "used" if not service[1] else "came from" if traffic.incident.reflected else "went to"
        return f"{_of_flows(counts[0] / len(traffic))} {verb} {service_name(*service)}"
    if not len(services):
        return None
    protocols, flows = tally(traffic["protocol"])
    return (
        f"{_of_flows(flows[0] / len(traffic))} used {protocol_name(int(protocols[0]))}, and no port had more than"
        f" {amount(counts[0], 'flow')}"
    )


def _handshake(traffic: Traffic) -> str | None:
    sent, received = traffic["src2dst_tcp_flags"], traffic["dst2src_tcp_flags"]
    flagged = (traffic["protocol"] == TCP) & (sent != MISSING)
    if 2 * flagged.sum() < len(traffic):
        return None
    sent, either = sent[flagged], (sent | received.clip(0))[flagged]
    outcomes = {
        "lacked the SYN that opens a connection": sent & SYN == 0,
        "began a handshake and never completed it": sent & ACK == 0,
        "held a SYN and an ACK, but no SYN from the target": received[flagged].clip(0) & SYN == 0,
        "connected, and ended in a reset": either & RST != 0,
        "connected, and closed in the usual way": either & FIN != 0,
        "connected, and stayed open": np.ones(len(sent), bool),
    }
    counts = np.bincount(np.argmax(list(outcomes.values()), axis=0))
    return f"{_of_flows(counts.max() / len(traffic))} {list(outcomes)[counts.argmax()]}"


def _location(traffic: Traffic) -> str | None:
    if not len(traffic.sources):
        return None
    for fact, words in (("to_group", "went to a group address"), ("same_subnet", "stayed inside one subnet")):
        if (share := traffic.share(fact)) > 0.5:
            return f"{_of_flows(share)} {words}"
    source, target = (
        "private" if traffic.share(fact) > 0.5 else "public" for fact in ("client_private", "server_private")
    )
    return f"The traffic went from a {source} address to a {target} one"


def _size(traffic: Traffic) -> str | None:
    sent, received = (
        traffic.total(f"{way}_bytes") / max(traffic.total(f"{way}_packets"), 1) for way in ("src2dst", "dst2src")
    )
    if not sent or not traffic.total("src2dst_packets"):
        return None
    return f"Packets sent averaged {amount(sent, 'byte')}" + (f", and the replies {received:,.0f}" if received else "")


def _volume(traffic: Traffic) -> str | None:
    packets, sent = _median(traffic["src2dst_packets"]), _median(traffic["src2dst_bytes"])
    if packets is None or sent is None:
        return None
    if len(traffic) == 1:
        return f"Sent {size(sent)} in {amount(packets, 'packet')}"
    in_all = size(traffic.total("src2dst_bytes"))
    return f"A typical flow sent {size(sent)} in {amount(packets, 'packet')}; all together sent {in_all}"


def _balance(traffic: Traffic) -> str | None:
    if traffic["dst2src_bytes"].max() == MISSING:
        return None
    received = traffic.total("dst2src_bytes")
    return f"Sent {size(traffic.total('src2dst_bytes'))} and got {size(received) if received else 'nothing'} back"


def _duration(traffic: Traffic) -> str | None:
    typical = _median(_durations(traffic))
    return None if typical is None else f"{'A typical' if len(traffic) > 1 else 'The'} flow lasted {span(typical)}"


def _packet_timing(traffic: Traffic) -> str | None:
    packets, durations = traffic["src2dst_packets"], _durations(traffic)
    if (gap := _median((durations / np.maximum(packets - 1, 1))[packets > 1])) is None:
        return None
    longest = _median(traffic["src2dst_max_piat_ms"][packets > 1])
    pause = "" if longest is None else f", and its longest pause was {span(longest)}"
    return f"In a typical flow the source's packets were {span(gap)} apart{pause}"


def _ports(traffic: Traffic) -> str | None:
    ports, own_ports = (int(np.count_nonzero(tally(traffic[end])[0])) for end in ("dst_port", "src_port"))
    if ports > 1 and (traffic.incident.reflected or traffic.services[1][0] < _NEARLY_ALL * len(traffic)):
        targets = f" on {_hosts(len(traffic.targets))}" if len(traffic.targets) else ""
        return f"{'Hit' if traffic.incident.reflected else 'Tried'} {amount(ports, 'port')}{targets}{_within(traffic)}"
    return (
        f"Kept {'almost wholly ' * (ports > 1)}to one port, from {amount(own_ports, 'source port')}" if ports else None
    )


def _fan_out(traffic: Traffic) -> str | None:
    if len(traffic.targets) > 1:
        networks = amount(len(np.unique(subnets(traffic.table.hosts[traffic.targets]))), "subnet")
        return f"Reached {_hosts(len(traffic.targets))} in {networks}{_within(traffic)}"
    if not len(traffic.targets):
        return None
    share = min(len(traffic) / max(traffic.load.opened[traffic.sources].sum(), 1), 1)
    whose = "source" if len(traffic.sources) == 1 else "sources"
    return f"Kept to one host: these are {percent(share)} of all the flows that the {whose} opened"


def _fan_in(traffic: Traffic) -> str | None:
    if len(traffic.sources) > 1:
        once = (traffic.source_flows == 1).mean()
        return f"Came from {_hosts(len(traffic.sources))}{_within(traffic)}" + (
            f", {percent(once)} of them with a single flow" if once > 0.5 else ""
        )
    if not len(traffic.sources):
        return None
    share = min(len(traffic) / max(traffic.load.received[traffic.targets].sum(), 1), 1)
    whose = "target" if len(traffic.targets) == 1 else "targets"
    return f"One host made {percent(share)} of all the flows that the {whose} received"


def _unanswered(traffic: Traffic) -> str | None:
    if traffic["dst2src_packets"].max() == MISSING:
        return None
    silent, failed, empty = map(traffic.share, ("unanswered", "failed", "empty"))
    if empty > max(2 * failed, 0.5):
        return f"{_of_flows(empty)} carried no data from the source"
    if failed < 0.25:
        return f"{_of_flows(1 - failed)} got an answer"
    outcome = "no answer" if silent == failed else "no answer or a refusal" if silent else "a refusal"
    return f"{_of_flows(failed)} got {outcome}"


def _repetition(traffic: Traffic) -> str:
    sentence = f"Made {amount(len(traffic), 'flow')}{_within(traffic)}"
    for unit, milliseconds in (("a second", 1000), ("a minute", 60_000), ("an hour", 3_600_000)):
        if (length := traffic.length_ms or 0) >= 2 * milliseconds and len(traffic) * milliseconds >= 2 * length:
            return f"{sentence}, about {len(traffic) * milliseconds / length:,.0f} {unit}"
    return sentence


def _similarity(traffic: Traffic) -> str | None:
    sent = traffic["src2dst_bytes"]
    if len(traffic) < 2 or (typical := _median(sent)) is None:
        return None
    if (same := (sent == typical).mean()) > 0.5:
        return f"{_of_flows(same)} sent exactly {amount(typical, 'byte')}"
    if (near := (abs(sent - typical) <= _ALIKE * typical).mean()) > 0.5:
        return f"{_of_flows(near)} sent {amount(typical, 'byte')}, give or take {_ALIKE:.0%}"
    low, high = np.quantile(sent[sent >= 0], [0.25, 0.75])
    return f"Half of the flows sent between {size(low)} and {size(high)}"


def _regularity(traffic: Traffic) -> str | None:
    starts = traffic[FIRST_SEEN]
    if len(gaps := np.diff(np.sort(starts[starts != MISSING]))) < 2:
        return None
    typical = float(np.median(gaps))
    spread = float(np.median(abs(gaps - typical)))
    if typical < 2:
        return f"{percent((gaps < 2).mean())} of the flows began within 2 ms of the one before"
    return f"A new flow began every {span(typical)}" + (f", give or take {span(spread)}" if spread >= 1 else "")


def _persistence(traffic: Traffic) -> str | None:
    if traffic.length_ms is None:
        return None
    return f"{'Went on for' if traffic.length_ms >= 60_000 else 'Was over in'} {span(traffic.length_ms)}"


def _company(traffic: Traffic) -> str | None:
    if not len(traffic.sources):
        return None
    others = max(traffic.load.opened[traffic.sources].sum() - len(traffic), 0)
    source, target = (
        end + "s" * (len(hosts) > 1) for end, hosts in (("source", traffic.sources), ("target", traffic.targets))
    )
    opened = traffic.load.opened[traffic.targets].sum()
    besides = amount(others, "other flow") if others else "no other flow"
    return f"The {source} opened {besides}, and the {target} opened {amount(opened, 'flow') if opened else 'none'}"


SENTENCES: dict[str, Callable[[Traffic], str | None]] = {
    "service": _service,
    "handshake": _handshake,
    "location": _location,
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
    "company": _company,
    OWN_COLUMNS: lambda traffic: f"The dataset's own columns set these {amount(len(traffic), 'flow')} apart",
}
