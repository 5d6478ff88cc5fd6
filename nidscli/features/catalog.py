"""Every feature, by name. A saved model lists the names that it reads, so a name never changes its meaning."""

from dataclasses import dataclass

from nidscli.features.protocols.catalog import MARKS, PROTOCOL_PLAN
from nidscli.features.services import SERVICES
from nidscli.flows.table import DIRECTIONS, PACKET_STATISTICS

TOPICS = {
    "service": "the protocol and the kind of service",
    "handshake": "how the connection opened and closed",
    "location": "whether the two ends are private, neighbours or a group address",
    "size": "the size of the packets",
    "volume": "how much was sent",
    "balance": "what was sent against what came back",
    "duration": "how long the flows lasted",
    "packet_timing": "the timing of packets inside a flow",
    "ports": "how many ports were tried",
    "fan_out": "how many hosts the client reached",
    "fan_in": "how many hosts reached the server",
    "unanswered": "how many flows were unanswered, refused or empty",
    "repetition": "how many flows came, and how fast",
    "similarity": "how alike the flows are",
    "regularity": "how evenly the flows are spaced",
    "persistence": "how long the two hosts kept at it",
    "company": "what else the two hosts did",
    "content": "which protocol the payload showed",
    "name": "the server's name",
    "lookup": "whether the server was looked up",
    "request": "the HTTP requests",
    "reply": "the HTTP replies",
    "injection": "code in the HTTP requests",
    "hello": "the TLS handshake",
    "certificate": "the server's certificate",
    "questions": "the DNS questions",
    "remote_calls": "the shares, files and remote calls",
    "logins": "the logins",
    "uploads": "the files that were sent",
    "opening": "what the first bytes show",
    "dialogue": "the sizes, order and pauses of the messages",
    "other_peers": "the client's other servers",
}
TELLING_TOPICS = ("injection", "remote_calls", "logins", "uploads", "certificate", "opening")


@dataclass(frozen=True)
class Feature:
    name: str
    topic: str
    meaning: str


@dataclass(frozen=True)
class ContextFeature(Feature):
    group: str  # the flows that it looks at: a key of GROUPS
    reach: str  # how far it looks, before and after the flow's start: a key of REACH_MS
    measure: str  # a key of MEASURES or, with a mark, of MARKED_MEASURES
    mark: str | None = None  # it looks only at the flows with this one of the MARKS


def _statistic_topic(statistic: str) -> str:
    return "size" if statistic.endswith("_ps") else "packet_timing" if "piat" in statistic else "volume"


FLOW_FIELDS = (
    Feature("duration_ms", "duration", "duration"),
    Feature("src2dst_packets", "volume", "packets from the client"),
    Feature("src2dst_bytes", "volume", "bytes from the client"),
    Feature("dst2src_packets", "volume", "packets from the server"),
    Feature("dst2src_bytes", "volume", "bytes from the server"),
    *(
        Feature(f"{direction}_{statistic}", _statistic_topic(statistic), f"{statistic} from the {end}")
        for direction, end in zip(DIRECTIONS, ("client", "server"), strict=True)
        for statistic in PACKET_STATISTICS
    ),
)

# In the order that derived.derive gives them.
DERIVED = (
    *(Feature(f"log_{field.name}", field.topic, field.meaning) for field in FLOW_FIELDS),
    Feature("client_packet_size", "size", "mean size of the client's packets"),
    Feature("server_packet_size", "size", "mean size of the server's packets"),
    Feature("byte_balance", "balance", "bytes sent against bytes received"),
    Feature("packet_balance", "balance", "packets sent against packets received"),
    Feature("packet_gap", "packet_timing", "mean time between packets"),
    Feature("client_push_share", "size", "share of the client's packets that end a message"),
    Feature("server_push_share", "size", "share of the server's packets that end a message"),
    Feature("longest_pause_share", "packet_timing", "longest pause against the duration"),
    Feature("pause_evenness", "packet_timing", "how much of the time passes in pauses as long as the longest"),
    Feature("has_duration", "duration", "the source gives durations"),
    Feature("has_packet_statistics", "size", "the source gives packet statistics"),
)

FLAG_NAMES = ("fin", "syn", "rst", "psh", "ack")
BOOLEAN_FEATURES = (
    *(Feature(name, "service", f"the protocol is {name}") for name in ("tcp", "udp", "icmp")),
    Feature("icmp_echo", "service", "began with an echo request or reply"),
    Feature("icmp_error", "service", "began with an ICMP error"),
    *(Feature(f"to_{name}", "service", f"the server's port is of the kind {name}") for name in SERVICES),
    Feature("from_service_port", "service", "the client's port is a service's"),
    Feature("from_high_port", "ports", "the client's port is in the range that current systems draw from"),
    Feature("same_ports", "service", "both ends use one port number"),
    *(
        Feature(f"{end}_{flag}", "handshake", f"the {end} sent {flag.upper()}")
        for end in ("client", "server")
        for flag in FLAG_NAMES
    ),
    Feature("no_flags", "handshake", "TCP, from a source without flags"),
    Feature("unanswered", "unanswered", "nothing came back"),
    Feature("failed", "unanswered", "unanswered or refused"),
    Feature("empty", "unanswered", "the client sent headers alone"),
    Feature("even_sizes", "size", "the client's packets seem to be all of one size"),
    Feature("mirrored", "balance", "answers are exactly as large as what was sent, as a ping's are"),
    Feature("outanswered", "balance", "more packets came back than were sent"),
    Feature("client_private", "location", "the client's address is private"),
    Feature("server_private", "location", "the server's address is private"),
    Feature("same_subnet", "location", "both ends are in one /24 or /64"),
    Feature("to_group", "location", "sent to a multicast or broadcast address"),
    Feature("ipv6", "location", "IPv6"),
    Feature("sampled", "volume", "the exporter sampled packets"),
    Feature("split_unknown", "balance", "the source gives only the total bytes of both directions"),
    Feature("no_times", "repetition", "the source gives no times"),
)

GROUPS = {
    "channel": "flows from this client to this service of this server",
    "pair": "flows from this client to this server",
    "outreach": "flows from this client to this service anywhere",
    "client": "flows from this client",
    "service": "flows to this service of this server",
    "server": "flows to this server",
    "callback": "flows from this server to this client",
    "server_out": "flows from this server",
    "client_in": "flows to this client",
}
REACH_MS = {"2s": 2_000, "1m": 60_000, "1h": 3_600_000, "6h": 21_600_000, "12h": 43_200_000}
MEASURES = {
    "flows": ("repetition", "number"),
    "packets": ("volume", "packets sent"),
    "servers": ("fan_out", "distinct servers"),
    "subnets": ("fan_out", "distinct subnets of the servers"),
    "clients": ("fan_in", "distinct clients"),
    "ports": ("ports", "distinct server ports"),
    "client_ports": ("ports", "distinct client ports"),
    "failed": ("unanswered", "share unanswered or refused"),
    "empty": ("unanswered", "share with headers alone"),
    "reflected": ("service", "share sent from a service's port"),
    "alike": ("similarity", "share of this flow's shape"),
    "sent_spread": ("similarity", "spread of the bytes sent"),
    "received_spread": ("similarity", "spread of the bytes received"),
    "duration_spread": ("similarity", "spread of the durations"),
    "sent": ("volume", "typical bytes sent"),
    "received": ("volume", "typical bytes received"),
    "sent_size": ("size", "typical size of packets sent"),
    "duration": ("duration", "typical duration"),
    "open": ("duration", "total time held open"),
    "gap": ("regularity", "typical time between starts"),
    "jitter": ("regularity", "change from one gap to the next"),
    "pauses": ("persistence", "number of pauses between bursts"),
    "beats": ("regularity", "number of pauses as long as the one before"),
    "span": ("persistence", "time from first to last"),
    "dns": ("company", "number to DNS"),
    "named": ("company", "share that follow a DNS question or, for DNS, lead to a connection"),
    "smb": ("company", "number to SMB"),
    "rpc": ("company", "number to the RPC mapper"),
    "rpc_sent": ("company", "bytes sent to the RPC mapper, which DCOM also logs in to"),
    "directory": ("company", "number to Kerberos or LDAP"),
    "tls": ("company", "number to TLS ports"),
}
_PLAN = {
    "channel": {
        "2s": "flows",
        "1m": "flows failed alike sent_spread received_spread sent_size open jitter",
        "1h": "flows packets named empty alike sent_spread received_spread duration_spread "
        "sent received duration gap jitter span",
        "6h": "pauses beats",
        "12h": "flows span jitter",
    },
    "pair": {
        "2s": "ports",
        "1m": "flows ports failed empty alike smb rpc rpc_sent",
        "1h": "directory dns",
        "12h": "ports failed",
    },
    "outreach": {
        "2s": "servers",
        "1m": "flows servers subnets failed alike client_ports sent_size",
        "1h": "servers named empty received_spread",
        "12h": "servers failed",
    },
    "client": {"2s": "flows dns", "1m": "flows servers subnets ports failed empty alike dns tls"},
    "service": {"1m": "flows clients failed empty alike", "1h": "clients"},
    "server": {"2s": "flows clients", "1m": "clients ports failed reflected sent_size packets", "1h": "ports"},
    "callback": {"1m": "flows"},
    "server_out": {"1h": "flows"},
    "client_in": {"1h": "flows"},
}
_COMPANY_GROUPS = ("callback", "server_out", "client_in")
HEADER_CONTEXT = tuple(
    ContextFeature(
        f"{group}_{measure}_{reach}",
        "company" if group in _COMPANY_GROUPS else MEASURES[measure][0],
        f"{GROUPS[group]} within {reach}: {MEASURES[measure][1]}",
        group,
        reach,
        measure,
    )
    for group, reaches in _PLAN.items()
    for reach, measures in reaches.items()
    for measure in measures.split()
)

MARKED_MEASURES = {"flows": "number", "share": "share", "servers": "distinct servers"}
_MARKED_PLAN = {
    "channel": {
        "1h": "share:looked_up share:posts share:web_error flows:injection flows:refused_login flows:login "
        "share:encoded_post"
    },
    "pair": {
        "1h": "flows:execution flows:admin_write flows:enumeration flows:domain_routine flows:injection "
        "flows:download flows:script_upload flows:page flows:self_signed flows:homemade flows:shell"
    },
    "callback": {"1h": "flows:injection flows:execution flows:anonymous"},
    "outreach": {"1h": "flows:refused_login flows:login"},
    "client": {
        "2s": "flows:popular flows:page",
        "1m": "servers:popular servers:unlisted servers:bare flows:page flows:lookup",
        "1h": "servers:popular servers:unlisted servers:bare servers:bare_web servers:bare_posts servers:untrusted "
        "servers:opaque flows:download flows:address_check flows:failed_random flows:page flows:lookup",
    },
    "service": {"1h": "share:refused_login share:looked_up"},
}
PROTOCOL_CONTEXT = tuple(
    ContextFeature(
        f"{group}_{mark}_{measure}_{reach}",
        "other_peers" if group == "client" else MARKS[mark][0],
        f"{GROUPS[group]} within {reach} that {MARKS[mark][1]}: {MARKED_MEASURES[measure]}",
        group,
        reach,
        measure,
        mark,
    )
    for group, reaches in _MARKED_PLAN.items()
    for reach, words in reaches.items()
    for measure, mark in (word.split(":") for word in words.split())
)
CONTEXT_FEATURES = (*HEADER_CONTEXT, *PROTOCOL_CONTEXT)
PROTOCOL_FEATURES = tuple(
    Feature(name, topic, meaning) for topic, meanings in PROTOCOL_PLAN.items() for name, meaning in meanings.items()
)

# The columns of a network's input `context`.
CONTEXT_INPUT: tuple[Feature, ...] = (*BOOLEAN_FEATURES, *CONTEXT_FEATURES, *PROTOCOL_FEATURES)
