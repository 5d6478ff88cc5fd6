"""What the analyst is told of an incident and of a host. These are parts of the published JSON document."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from nidscli.flows.table import MISSING

Severity = Literal["low", "medium", "high", "critical"]
Basis = Literal["model", "protocol", "ioc"]
Role = Literal["source", "target"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
EPOCH = datetime.fromtimestamp(0, UTC)
MOST_LISTED = 100  # in each list of a finding
UNSURE, SURE = 0.5, 0.9  # of a confidence
_OPPOSITES = (
    *((f"src_{name}", f"dst_{name}") for name in ("ip", "port")),
    *((f"src2dst_{name}", f"dst2src_{name}") for name in ("packets", "bytes")),
)
_LAST_MS = 253_402_300_799_999  # the end of the year 9999


def moment(milliseconds: int) -> datetime | None:
    return None if milliseconds == MISSING else EPOCH + timedelta(0, 0, 0, min(max(int(milliseconds), 0), _LAST_MS))


def moments(milliseconds: np.ndarray) -> list[datetime | None]:
    """Several times as fast as `moment` on each."""
    spans = milliseconds.astype(np.int64).clip(0, _LAST_MS).astype("timedelta64[ms]").tolist()
    return [
        EPOCH + span if known else None for span, known in zip(spans, (milliseconds != MISSING).tolist(), strict=True)
    ]


class DocumentModel(BaseModel):
    model_config = ConfigDict(
        frozen=True, serialize_by_alias=True, json_schema_serialization_defaults_required=True, defer_build=True
    )


@dataclass(frozen=True, slots=True)  # a fifth of a DocumentModel's memory, and there may be 100,000
class Edge:
    """One flow, as in the flow table: its source sent the first packet. What the input lacks is null."""

    src_ip: str | None
    src_port: int | None
    dst_ip: str | None
    dst_port: int | None
    protocol: int | None
    icmp_type: int | None
    icmp_code: int | None
    first_seen: datetime | None
    last_seen: datetime | None
    src2dst_packets: int | None
    src2dst_bytes: int | None
    dst2src_packets: int | None
    dst2src_bytes: int | None
    score: Annotated[float, Field(description="From 0 to 1.")]
    attention: Annotated[float, Field(description="1 is an even share among the flows of its two hosts.")]
    community_id: Annotated[str | None, Field(description="Version 1, seed 0.")]
    service: Annotated[str | None, Field(description="What the payload showed it to be.")]
    application: Annotated[str | None, Field(description="By nDPI, where the capture has payloads.")]
    server_name: Annotated[str | None, Field(description="The TLS or HTTP server name, or the DNS name asked for.")]
    from_server: Annotated[bool, Field(description="Its source is the server, since its start was missed.")] = False

    def client_first(self) -> "Edge":
        if not self.from_server:
            return self
        swapped = {one: getattr(self, other) for pair in _OPPOSITES for one, other in (pair, pair[::-1])}
        return replace(self, from_server=False, **swapped)


class Event(DocumentModel, extra="allow"):
    """A transaction. It also has the columns of its type in `nids events`, where they are known."""

    type: str
    time: datetime | None
    src_ip: str | None
    dst_ip: str | None


@dataclass(frozen=True, kw_only=True, slots=True)
class Driver:
    """A kind of feature that moved the model."""

    topic: str
    logit_drop: Annotated[
        float, Field(description="How far the attack logit falls when these features are made ordinary.")
    ]


class Indicators(DocumentModel):
    """Fit for a block list: never a resolver, a proxy, a victim, or an address that other sites share."""

    addresses: list[str] = []
    domains: list[str] = []
    urls: list[str] = []
    sha256: list[str] = []


class Login(DocumentModel):
    host: str | None = Field(description="The one that accepted it.")
    user: str | None = Field(description="Null where the login was encrypted.")
    time: datetime | None
    source: str | None
    service: str | None
    inferred: bool = Field(description="From the sizes of encrypted messages.")
    followed_by: list[str] = Field(default=[], description="The ids of later findings with this account or host.")


class Server(DocumentModel):
    """One that a compromised host called."""

    address: str
    names: list[str]
    services: list[str]
    first_seen: datetime | None
    flows: int
    bytes_sent: int = Field(description="To it.")
    bytes_received: int


class File(DocumentModel):
    time: datetime | None
    server: str | None
    name: str | None
    kind: str | None = Field(description="By its first bytes.")
    size: int | None
    sha256: str | None = Field(description="Null unless it was captured whole.")
    upload: bool
    in_finding: bool = Field(description="False for a program that the host fetched by another flow, near that time.")


class Finding(DocumentModel):
    """One incident. Lists are capped, busiest first; the counts are exact."""

    id: str = Field(description="From the class and the first flow, so the same in every scan of this traffic.")
    attack_class: str = Field(serialization_alias="class")
    severity: Severity
    confidence: float = Field(description="From 0 to 1.")
    title: str
    basis: Basis = Field(description="The model judged it, the protocol itself states it, or it is on a list of --ioc.")
    sources: list[str] = Field(description="They sent the hostile traffic.")
    targets: list[str]
    affected_hosts: list[str] = Field(description="Those inside the home network: look at these first.")
    relays: list[str] = Field(description="Targets that only passed the traffic on: resolvers and proxies.")
    source_count: int
    target_count: int
    affected_count: int
    reflected: bool = Field(description="The sources are reflectors, not the attacker.")
    first_seen: datetime | None
    last_seen: datetime | None
    flows: int
    packets: int
    bytes: int
    bytes_sent: int = Field(description="Of those, by the clients.")
    techniques: list[str] = Field(description="MITRE ATT&CK ids.")
    follows: list[str] = Field(description="The ids of earlier attempts on this finding's source or account.")
    successful_logins: list[Login] = Field(description="For password guessing, only the guesses that worked.")
    reasons: list[str] = Field(default=[], description="What the protocols showed, then what moved the model.")
    drivers: list[Driver] = Field(default=[], description="The measurements behind the model's reasons.")
    indicators: Indicators = Field(default_factory=Indicators)
    accounts: list[str] = Field(default=[], description="Those that were tried or used.")
    servers: list[Server] = []
    files: list[File] = []
    events: list[Event] = Field(default=[], description="The few transactions that show it best.")
    filter: str | None = Field(default=None, description="A Wireshark display filter; null without addresses.")
    filter_exact: bool = Field(default=False, description="The filter selects no other flow of the input.")
    top_edges: list[Edge] = Field(default=[], description="Most telling first. Empty if it has no IP flow, as for ARP.")


class Step(DocumentModel):
    finding: str
    attack_class: str = Field(serialization_alias="class")
    role: Role
    first_seen: datetime | None
    title: str
    confidence: float


class Identity(DocumentModel):
    address: str
    home: bool
    names: list[str]
    macs: list[str] = Field(description="Ethernet addresses.")
    users: list[str] = Field(description="Accounts that logged in from it.")


class Host(Identity):
    risk: float = Field(description="Orders the hosts; it has no unit. 0 for a host that is only in leads.")
    severity: Severity = Field(description="Of its worst finding; low without one.")
    as_source: int
    as_target: int
    timeline: list[Step] = Field(description="Its worst findings, in time order.")
    leads: list[str] = Field(description="The ids of the leads that it is in.")
