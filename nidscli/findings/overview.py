"""What the input holds, whatever was found in it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from nidscli.features.domains import is_local, registered_domain
from nidscli.findings.finding import DocumentModel, Identity
from nidscli.findings.traffic import service_name
from nidscli.flows.accounting import InputAccount
from nidscli.flows.table import FIRST_SEEN, LAST_SEEN, MISSING
from nidscli.protocols.events import INTERNAL_TYPES
from nidscli.store.memory import Ids, Store
from nidscli.text import amount, listing, percent

_MOST = 10
_MOST_NAMES = 5000  # the commonest, of which the domains are added up
_TIME_STEPS = 120
_ONE_SIDED_FLOWS = 100  # this many flows without one reply are more likely a half of the traffic than all of it
_ENCRYPTED = ("tls", "quic", "ssh", "dtls", "wireguard", "openvpn", "ike")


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
    packets: int
    hosts: int
    first_ms: int
    last_ms: int


def measure_extent(store: Store, flows: Ids) -> Extent:
    starts, ends = store.column(FIRST_SEEN, flows), store.column(LAST_SEEN, flows)
    timed, seen = starts[starts != MISSING], np.zeros(store.host_count + 1, bool)
    seen[store.column("src_ip", flows)] = seen[store.column("dst_ip", flows)] = True
    return Extent(
        flows=len(starts),
        packets=int(_both_ways(store, flows, "packets").sum()),
        hosts=int(seen[:-1].sum()),
        first_ms=int(timed.min()) if len(timed) else MISSING,
        last_ms=int(ends.max(initial=timed.max())) if len(timed) else MISSING,
    )


def measure_activity(store: Store, flows: Ids, extent: Extent, in_finding: np.ndarray) -> Activity | None:
    if extent.first_ms == MISSING:
        return None
    starts, step_ms = store.column(FIRST_SEEN, flows), (extent.last_ms - extent.first_ms) // _TIME_STEPS + 1
    steps = (starts[starts != MISSING] - extent.first_ms) // step_ms
    attacks = steps[in_finding[flows][starts != MISSING]]
    every, hostile = (np.bincount(some, minlength=_TIME_STEPS).tolist() for some in (steps, attacks))
    return Activity(step_ms=step_ms, flows=every, attack_flows=hostile)


def survey(store: Store, in_period: np.ndarray, hosts: list[BusyHost], inputs: Sequence[InputAccount]) -> Overview:
    flows = slice(None) if in_period.all() else np.flatnonzero(in_period)
    volume, readable, events = _both_ways(store, flows, "bytes"), np.zeros(len(store) + 1, bool), {}
    for event_type in store.event_types:
        if event_type not in INTERNAL_TYPES:
            readable[its_flows := store.events(event_type).numbers("flow")] = True
            events[event_type] = int(np.append(in_period, True)[its_flows].sum())
    services, service = store.coded("service", flows)
    encrypted = np.array([name in _ENCRYPTED for name in services])[service]
    return Overview(
        hosts=hosts,
        services=_services(store, flows, volume),
        names=_domains(store, flows, volume),
        events=events,
        readable_flows=(count := int(readable[:-1][flows].sum())),
        readable_share=round(count / max(len(volume), 1), 4),
        encrypted_share=round(float(volume[encrypted].sum() / max(volume.sum(), 1)), 4),
        unparsed=dict(sum((account.unparsed for account in inputs), Counter[str]()).most_common()),
    )


def _both_ways(store: Store, flows: Ids, unit: str) -> np.ndarray:
    sent, received = store.column(f"src2dst_{unit}", flows), store.column(f"dst2src_{unit}", flows)
    return np.maximum(sent, 0) + np.maximum(received, 0)


def _largest(values: np.ndarray, most: int) -> list[int]:
    """The places of the largest values above 0; of equals, the first."""
    least = max(np.partition(values, -most)[-most] if len(values) > most else 0, 0)
    places = np.append(np.flatnonzero(values > least), np.flatnonzero(values == least)[: most * (least > 0)])
    return places[np.argsort(-values[places], kind="stable")][:most].tolist()


def busiest_hosts(store: Store, flows: Ids) -> list[Usage]:
    """Named by their addresses."""
    ends, volume = [store.column(end, flows) + 1 for end in ("src_ip", "dst_ip")], _both_ways(store, flows, "bytes")
    counts, moved = (
        np.add(*(np.bincount(end, weights, store.host_count + 1)[1:] for end in ends)) for weights in (None, volume)
    )
    hosts = np.array(_largest(moved if moved.any() else counts, _MOST), np.int64)
    named = zip(store.addresses(hosts), hosts.tolist(), strict=True)
    return [Usage(name=address, flows=int(counts[host]), bytes=int(moved[host])) for address, host in named]


def _services(store: Store, flows: Ids, volume: np.ndarray) -> list[Usage]:
    names, service = store.coded("service", flows)
    protocol, port = store.column("protocol", flows).astype(np.int32), np.maximum(store.column("dst_port", flows), 0)
    protocols = np.flatnonzero(np.bincount(protocol + 1)) - 1
    keys = np.where(service < len(names) - 1, service, len(names) + (np.searchsorted(protocols, protocol) << 16 | port))
    counts, moved = np.bincount(keys), np.bincount(keys, volume)

    def name(key: int) -> str:
        if key < len(names):
            return names[key]
        place, port = divmod(key - len(names), 1 << 16)
        return "unknown" if protocols[place] == MISSING else service_name(int(protocols[place]), port)

    return [Usage(name=name(key), flows=int(counts[key]), bytes=int(moved[key])) for key in _largest(counts, _MOST)]


def _domains(store: Store, flows: Ids, volume: np.ndarray) -> list[Usage]:
    names, codes = store.coded("server_name", flows)
    counts, moved = np.bincount(codes, minlength=len(names))[:-1], np.bincount(codes, volume, len(names))
    called, carried = Counter[str](), Counter[str]()
    for code in _largest(counts, _MOST_NAMES):
        if not is_local(domain := registered_domain(names[code])):
            called[domain] += int(counts[code])
            carried[domain] += int(moved[code])
    return [Usage(name=domain, flows=count, bytes=carried[domain]) for domain, count in called.most_common(_MOST)]


def blind_spots(store: Store, overview: Overview, inputs: Sequence[InputAccount]) -> list[str]:
    """A sentence for each thing that this input does not let a scan see."""
    if not len(store):
        return []
    unparsed = listing([f"{name} ({count:,})" for name, count in overview.unparsed.items()])
    limits = {
        "The input has no addresses, so each flow was judged alone.": (store.column("src_ip") == MISSING).all(),
        "The input has no times, so rates and beacons could not be seen.": (store.column(FIRST_SEEN) == MISSING).all(),
        "The input is sampled, so an attack of few packets may have left no trace.": (
            (store.column("sampling_rate") > 1).any()
        ),
        "No flow has a reply. If only one direction was recorded, ordinary traffic can look like a scan or a flood.": (
            len(store) >= _ONE_SIDED_FLOWS and (store.column("dst2src_packets") == 0).all()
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
