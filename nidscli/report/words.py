"""Phrases that the terminal and the HTML report share."""

from datetime import datetime
from itertools import groupby

from nidscli.findings.finding import Edge, Host
from nidscli.findings.kinds import TECHNIQUES
from nidscli.findings.traffic import PORT_PROTOCOLS, protocol_name
from nidscli.report.document import Input
from nidscli.text import amount, clock, span

# What a host did as a finding's source, and what befell it as the target.
_DEEDS = {
    "scan": ("scanned", "was scanned"),
    "dos": ("flooded a host", "was flooded"),
    "ddos": ("took part in a flood", "was flooded"),
    "bruteforce": ("guessed passwords", "had its passwords tried"),
    "botnet": ("called a controller", "was called as a controller"),
    "tunnel": ("tunnelled out", "received a tunnel"),
    "webattack": ("attacked a web server", "was attacked over the web"),
    "lateral": ("moved on to another host", "was entered from another host"),
}


def period(first: datetime | None, last: datetime | None) -> str:
    if first is None or last is None:
        return ""
    return f"{clock(first)} UTC, for {span((last - first).total_seconds() * 1000)}"


def technique(name: str) -> str:
    return f"{name} {TECHNIQUES[name]}"


def story(host: Host) -> list[str]:
    """Its findings in time order, each run of like ones told once."""
    deeds = []
    for (name, role), steps in groupby(host.timeline, lambda step: (step.attack_class, step.role)):
        deed = _DEEDS.get(name.lower(), (f"sent {name}", f"received {name}"))[role == "target"]
        count = len(list(steps))
        deeds.append(deed if count == 1 else f"{deed} ({count} times)")
    untold = host.as_source + host.as_target - len(host.timeline)
    return [*deeds, *[amount(untold, "more finding")] * (untold > 0)]


def edge_ends(edge: Edge) -> str:
    def end(address: str | None, port: int | None) -> str:
        address = address or "?"
        if port is None or edge.protocol not in PORT_PROTOCOLS:
            return address
        return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"

    protocol = "" if edge.protocol is None else f" {protocol_name(edge.protocol)}"
    return f"{end(edge.src_ip, edge.src_port)} -> {end(edge.dst_ip, edge.dst_port)}{protocol}"


def edge_name(edge: Edge) -> str:
    return " ".join(filter(None, (edge.application, edge.server_name)))


def input_counts(one: Input) -> str:
    if not one.complete and not (one.packets or one.records):
        return "nothing was read"
    read = amount(one.records, "record") if one.records else amount(one.packets, "packet")
    return f"{one.format}, {read}, {amount(one.flows, 'flow')}" + (f", {one.meter} meter" if one.meter else "")


def input_remarks(one: Input) -> list[str]:
    counted = [
        f"{name}: " + ", ".join(f"{reason} ({count:,})" for reason, count in counts.items())
        for name, counts in (("skipped", one.skipped), ("repaired", one.repaired))
        if counts
    ]
    return [*counted, *one.notes]
