"""What the input holds, whatever was found in it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from pydantic import Field

from nidscli.features.domains import is_local, registered_domain
from nidscli.findings.finding import DocumentModel, Identity
from nidscli.findings.sums import MOST, Sums
from nidscli.findings.traffic import service_name
from nidscli.findings.verdicts import AllVerdicts, Verdicts
from nidscli.flows.accounting import InputAccount
from nidscli.flows.addresses import unpack_address
from nidscli.flows.table import FIRST_SEEN, MISSING
from nidscli.protocols.events import EVENT_COLUMNS
from nidscli.text import amount, listing, percent

_TIME_STEPS = 120
_ONE_SIDED_FLOWS = 100  # this many flows without one reply are more likely a half of the traffic than all of it


class Usage(DocumentModel):
    name: str
    flows: int
    bytes: int


class BusyHost(Identity):
    flows: int
    bytes: int


class Overview(DocumentModel):
    """Of the reported period. Lists hold the ten largest."""

    hosts: list[BusyHost] = Field(description="By bytes.")
    services: list[Usage] = Field(description="By flows. Named by the payload, or else by the port.")
    names: list[Usage] = Field(description="The outside domains that were called, by flows.")
    events: dict[str, int] = Field(description="How many transactions of each type were read.")
    readable_flows: int = Field(description="Flows of which some protocol metadata was read.")
    readable_share: float = Field(description="Those, as a share of all flows.")
    encrypted_share: float = Field(description="The share of the bytes that was in TLS, QUIC, SSH or a VPN.")
    unparsed: dict[str, int] = Field(description="Messages that were not understood, by protocol. No flow is lost.")


class Activity(DocumentModel):
    """Flows by the time at which they began, in even steps from `summary.first_seen`."""

    step_ms: int
    flows: list[int]
    attack_flows: list[int]


class Extent(DocumentModel):
    flows: int
    flows_outside_period: int
    packets: int
    hosts: int
    first_ms: int
    last_ms: int


def measure_extent(sums: Sums) -> Extent:
    return Extent(
        flows=sums.counts["flows"],
        flows_outside_period=sums.counts["all flows"] - sums.counts["flows"],
        packets=sums.counts["packets"],
        hosts=sums.rankings["hosts"].distinct,
        first_ms=sums.first_ms,
        last_ms=sums.last_ms,
    )


def measure_activity(verdicts: AllVerdicts, extent: Extent) -> Activity | None:
    if extent.first_ms == MISSING:
        return None
    step_ms = (extent.last_ms - extent.first_ms) // _TIME_STEPS + 1
    every, hostile = np.sum(list(verdicts.map(partial(_flows_by_step, extent.first_ms, step_ms))), axis=0).tolist()
    return Activity(step_ms=step_ms, flows=every, attack_flows=hostile)


def _flows_by_step(first_ms: int, step_ms: int, verdicts: Verdicts) -> np.ndarray:
    starts = verdicts.store.column(FIRST_SEEN)
    counted = verdicts.in_period & (starts != MISSING)
    steps = (starts[counted] - first_ms) // step_ms
    return np.stack(
        [np.bincount(some, minlength=_TIME_STEPS) for some in (steps, steps[verdicts.finding[counted] >= 0])]
    )


def survey(sums: Sums, hosts: list[BusyHost], inputs: Sequence[InputAccount]) -> Overview:
    counts = sums.counts
    return Overview(
        hosts=hosts,
        services=_services(sums),
        names=_domains(sums),
        events={name: sums.events[name] for name in EVENT_COLUMNS if name in sums.events},
        readable_flows=counts["readable flows"],
        readable_share=round(counts["readable flows"] / max(counts["flows"], 1), 4),
        encrypted_share=round(counts["encrypted bytes"] / max(counts["bytes"], 1), 4),
        unparsed=dict(sum((account.unparsed for account in inputs), Counter[str]()).most_common()),
    )


def busiest_hosts(sums: Sums) -> list[Usage]:
    """Named by their addresses."""
    hosts = sorted(sums.rankings["hosts"].rows(), key=lambda host: (-host[2], -host[1], host[0]))
    return [Usage(name=str(unpack_address(host)), flows=flows, bytes=moved) for host, flows, moved in hosts]


def _services(sums: Sums) -> list[Usage]:
    ports = [
        ("unknown" if key >> 16 == MISSING else service_name(key >> 16, key & 0xFFFF), flows, moved)
        for key, flows, moved in sums.rankings["ports"].rows()
    ]
    return _most_used([*sums.rankings["services"].rows(), *ports])


def _domains(sums: Sums) -> list[Usage]:
    domains = ((registered_domain(name), flows, moved) for name, flows, moved in sums.rankings["names"].rows())
    return _most_used(row for row in domains if not is_local(row[0]))


def _most_used(rows: Iterable[tuple[str, int, int]]) -> list[Usage]:
    called, carried = Counter[str](), Counter[str]()
    for name, flows, moved in rows:
        called[name] += flows
        carried[name] += moved
    names = sorted(called, key=lambda name: (-called[name], name))[:MOST]
    return [Usage(name=name, flows=called[name], bytes=carried[name]) for name in names]


def blind_spots(sums: Sums, overview: Overview, inputs: Sequence[InputAccount]) -> list[str]:
    """A sentence for each thing that this input does not let a scan see."""
    if not (counts := sums.counts)["all flows"]:
        return []
    unparsed = listing([f"{name} ({count:,})" for name, count in overview.unparsed.items()])
    limits = {
        "The input has no addresses, so each flow was judged alone.": not counts["all with addresses"],
        "The input has no times, so rates and beacons could not be seen.": not counts["all with times"],
        "The input is sampled, so an attack of few packets may have left no trace.": counts["all sampled"],
        "No flow has a reply. If only one direction was recorded, ordinary traffic can look like a scan or a flood.": (
            counts["all flows"] >= _ONE_SIDED_FLOWS and not counts["all that may have replies"]
        ),
        "No names, requests or logins could be read, so only sizes, times and who talked to whom were judged.": (
            not overview.events
        ),
        f"{percent(overview.encrypted_share)} of the bytes were encrypted, so what they said could not be read.": (
            overview.encrypted_share >= 0.1
        ),
        f"Some messages were not understood: {unparsed}. Their flows were judged without them.": unparsed,
    }
    if zoneless := sum(account.zone_unknown for account in inputs):
        which = "The input's times" if zoneless == len(inputs) else f"The times of {amount(zoneless, 'input')}"
        limits[f"{which} have no zone, and are given as they were written. --timezone sets it."] = True
    return [limit for limit, applies in limits.items() if applies]
