"""Phrases that the terminal and the HTML report share."""

from datetime import datetime
from itertools import groupby

from nidscli.findings.classes import attack_class
from nidscli.findings.finding import SURE, UNSURE, Edge, Event, Finding, Host, Identity, Login, Server
from nidscli.findings.techniques import TECHNIQUES
from nidscli.findings.titles import HEDGES
from nidscli.findings.traffic import PORT_PROTOCOLS, protocol_name
from nidscli.report.document import Input, ScanDocument
from nidscli.text import amount, clock, listing, percent, shortened, size, span

_BASES = {
    "model": "judged by the model",
    "protocol": "shown by the protocol itself",
    "ioc": "on your list of indicators",
}
_EVENT_ENDS = ("type", "time", "time_ms", "src_ip", "src_port", "dst_ip", "dst_port", "protocol", "community_id", "uid")
_EVENT_CLUTTER = ("client_header_names", "server_header_names", "qtype", "rcode")


def zone(document: ScanDocument) -> str:
    return "(zone unknown)" if document.summary.zone_unknown else "UTC"


def period(first: datetime | None, last: datetime | None, zone: str) -> str:
    if first is None or last is None:
        return ""
    return f"{clock(first)} {zone}" + (f", for {span((last - first).total_seconds() * 1000)}" if last > first else "")


def technique(name: str) -> str:
    return f"{name} {TECHNIQUES.get(name, '')}".strip()


def grounds(finding: Finding) -> str:
    return f"{_BASES[finding.basis]}, confidence {percent(finding.confidence)}"


def traffic(finding: Finding) -> str:
    if not finding.flows:
        return ""
    counts = f"{amount(finding.flows, 'flow')}, {amount(finding.packets, 'packet')}, {size(finding.bytes)}"
    return counts + f", of which {size(finding.bytes_sent)} went out" * attack_class(finding.attack_class).calls_out


def who(host: Identity) -> str:
    """pc-17, 02:00:00:00:00:17, user alice"""
    users = [f"user{'s' * (len(host.users) > 1)} {listing(host.users[:2], len(host.users))}"] * bool(host.users)
    names = [name for name in host.names if name.removesuffix(".local") not in set(host.names) - {name}]
    return ", ".join([*(shortened(name, 60) for name in names[:2]), *host.macs[:2], *users])


def named(address: str, hosts: dict[str, Host]) -> str:
    known = who(hosts[address]) if address in hosts else ""
    return f"{address} ({known})" if known else address


def story(host: Host, document: ScanDocument) -> list[str]:
    """Its findings in time order, each run of like ones told once."""
    ids = {step.finding for step in host.timeline if attack_class(step.attack_class).tries_logins}
    logins = [login for one in document.findings if one.id in ids for login in one.successful_logins]
    entered = {"source": [one.source for one in logins], "target": [one.host for one in logins]}
    deeds = []
    for (name, role), run in groupby(host.timeline, lambda step: (step.attack_class, step.role)):
        steps, deed = list(run), attack_class(name).timeline_phrases[role == "target"]
        if attack_class(name).tries_logins and host.address in entered[role]:
            deed = "got in with a guessed password" if role == "source" else "was entered with a guessed password"
            deed += " (inferred)" * all(login.inferred for login in logins)
        elif all(step.confidence < SURE or step.title.startswith(HEDGES) for step in steps):
            doubt = "probably" if max(step.confidence for step in steps) >= UNSURE else "possibly"
            deed = f"was {doubt} {deed[4:]}" if deed.startswith("was ") else f"{doubt} {deed}"
        deeds.append(deed if len(steps) == 1 else f"{deed} ({len(steps)} times)")
    untold = host.as_source + host.as_target - len(host.timeline)
    return [*deeds, *[amount(untold, "more finding")] * (untold > 0)]


def server(one: Server) -> str:
    names = f"{listing([shortened(name, 60) for name in one.names[:2]], len(one.names))} at " * bool(one.names)
    began = f", from {one.first_seen:%H:%M:%S}" if one.first_seen else ""
    volume = f"{amount(one.flows, 'flow')}, {size(one.bytes_sent)} out"
    return f"{names}{one.address} ({', '.join(one.services)}): {volume}{began}"


def login(one: Login, zone: str) -> str:
    when = f" at {clock(one.time)} {zone}" if one.time else ""
    return f"{one.user or 'an unknown account'} on {one.host}{when}" + " (inferred)" * one.inferred


def event_fields(event: Event) -> str:
    fields = (
        (name, value) for name, value in (event.model_extra or {}).items() if name not in _EVENT_ENDS + _EVENT_CLUTTER
    )
    texts = ((name, ", ".join(map(str, value)) if isinstance(value, list) else str(value)) for name, value in fields)
    return "  ".join(f"{name}={shortened(text, 160)}" for name, text in texts if text)


def edge_ends(edge: Edge) -> str:
    edge = edge.client_first()

    def end(address: str | None, port: int | None) -> str:
        address = address or "?"
        if port is None or edge.protocol not in PORT_PROTOCOLS:
            return address
        return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"

    protocol = "" if edge.protocol is None else f" {protocol_name(edge.protocol)}"
    return f"{end(edge.src_ip, edge.src_port)} -> {end(edge.dst_ip, edge.dst_port)}{protocol}"


def edge_name(edge: Edge) -> str:
    return " ".join(filter(None, (edge.application or edge.service, edge.server_name)))


def readable(document: ScanDocument) -> str:
    overview = document.overview
    if not overview.events:
        return ""
    counts = ", ".join(f"{name} {count:,}" for name, count in overview.events.items() if count)
    return f"{percent(overview.readable_share)} of the flows had metadata. Events: {counts or 'none'}"


def input_counts(one: Input) -> str:
    if one.aside:
        return f"{one.aside}, which adds no traffic"
    if not one.complete and not (one.packets or one.records or one.protocol_rows):
        return "nothing was read"
    if one.protocol_rows and not one.records:
        return f"{one.format}, {amount(one.protocol_rows, 'row')} of protocol metadata"
    read = amount(one.records, "record") if one.records else amount(one.packets, "packet")
    dropped = f"; {amount(one.duplicates, 'duplicate')} dropped" * bool(one.duplicates)
    return f"{one.format}, {read}, {amount(one.flows, 'flow')}{dropped}"


def input_remarks(one: Input) -> list[str]:
    skipped = dict(one.skipped)
    arp = (
        [f"in no flow, but read for addresses: {amount(skipped.pop('ARP'), 'ARP packet')}"] if "ARP" in skipped else []
    )
    counted = [
        f"{name}: " + ", ".join(f"{reason} ({count:,})" for reason, count in counts.items())
        for name, counts in (("skipped", skipped), ("repaired", one.repaired))
        if counts
    ]
    return [*counted, *arp, *one.notes]
