"""What the analyst is told of an incident and of a host. These are parts of the published JSON document."""

from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

from nidscli.flows.table import MISSING

Severity = Literal["low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
EPOCH = datetime.fromtimestamp(0, UTC)
_LAST_MS = 253_402_300_799_999  # the end of the year 9999


def moment(milliseconds: int) -> datetime | None:
    return None if milliseconds == MISSING else EPOCH + timedelta(milliseconds=min(max(int(milliseconds), 0), _LAST_MS))


class Part(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True, json_schema_serialization_defaults_required=True)


class Edge(Part):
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
    score: float = Field(description="From 0 to 1.")
    attention: float = Field(description="1 is an even share among the flows of its two hosts.")
    community_id: str | None = Field(description="Version 1, seed 0.")
    application: str | None = Field(default=None, description="By nDPI, where the capture has payloads.")
    server_name: str | None = Field(default=None, description="The TLS or HTTP server name, or the DNS name asked for.")


class Driver(Part):
    """A kind of feature that moved the model."""

    topic: str
    logit_drop: float = Field(description="How far the attack logit falls when these features are made ordinary.")


class Indicators(Part, frozen=True):
    """Fit for a block list: never a resolver, a proxy, a victim, or an address that other sites share."""

    addresses: list[str] = []
    domains: list[str] = []
    urls: list[str] = []
    sha256: list[str] = []


class Finding(Part):
    """One incident. Lists of hosts are capped, busiest first; the counts are exact."""

    id: str = Field(description="From the class and the first flow, so the same in every scan of this traffic.")
    attack_class: str = Field(serialization_alias="class")
    severity: Severity
    confidence: float = Field(description="From 0 to 1.")
    title: str
    sources: list[str] = Field(description="They sent the hostile traffic.")
    targets: list[str]
    affected_hosts: list[str] = Field(description="Those inside the home network: look at these first.")
    source_count: int
    target_count: int
    affected_count: int
    reflected: bool = Field(description="The sources are reflectors, not the attacker.")
    first_seen: datetime | None
    last_seen: datetime | None
    flows: int
    packets: int
    bytes: int
    techniques: list[str] = Field(description="MITRE ATT&CK ids.")
    follows: list[str] = Field(description="The ids of earlier attempts to break into this finding's source.")
    reasons: list[str] = Field(default=[], description="What moved the model, strongest first.")
    drivers: list[Driver] = Field(default=[], description="The measurements behind the reasons.")
    filter: str | None = Field(default=None, description="A Wireshark display filter; null without addresses.")
    filter_exact: bool = Field(default=False, description="The filter selects no other flow of the input.")
    top_edges: list[Edge] = []


class Step(Part):
    finding: str
    attack_class: str = Field(serialization_alias="class")
    role: Literal["source", "target"]
    first_seen: datetime | None
    title: str


class Host(Part):
    address: str
    home: bool
    risk: float = Field(description="Orders the hosts; it has no unit.")
    severity: Severity = Field(description="Of its worst finding.")
    as_source: int
    as_target: int
    timeline: list[Step] = Field(description="Its worst findings, in time order.")
