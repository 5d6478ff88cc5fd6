"""Indicators: what an analyst looks for, as features. Each is a product of ramps over other features, from 0 to 1.

A network that trains under heavy noise cannot resolve a question of 60 bytes from one of 100, since packet sizes span
far more than that. An indicator stretches the narrow range that matters for one service, and is 0 elsewhere. It decides
nothing: the network weighs it like any other feature. Its name, like any other, never changes its meaning.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log2

import numpy as np

_MOST_RAMPS = 3


@dataclass(frozen=True)
class Ramp:
    """0 where a weighted sum of features is at `start`, and 1 where it is at `end`, which may be the lower."""

    weights: dict[str, float]
    start: float
    end: float


@dataclass(frozen=True)
class Indicator:
    name: str
    meaning: str
    ramps: tuple[Ramp, ...]


def _any_of(*booleans: str) -> Ramp:
    return Ramp(dict.fromkeys(booleans, 1), 0, 1)


def _all_of(*booleans: str) -> Ramp:
    return Ramp(dict.fromkeys(booleans, 1), len(booleans) - 1, len(booleans))


def _none_of(*booleans: str) -> Ramp:
    return Ramp(dict.fromkeys(booleans, 1), 1, 0)


def _count(name: str, start: float, end: float) -> Ramp:
    return Ramp({name: 1}, 8 * log2(1 + start), 8 * log2(1 + end))


def _ratio(above: str, below: str, start: float, end: float) -> Ramp:
    return Ramp({above: 1, below: -1}, 8 * log2(start), 8 * log2(end))


def _share(name: str, start: float = 0, end: float = 1) -> Ramp:
    return Ramp({name: 1}, 255 * start, 255 * end)


_DNS, _WEB = _any_of("to_dns"), _any_of("to_web", "to_tls")
_ODD_PORT = _any_of("to_registered_port", "to_system_port")
_LOGIN = _any_of("to_shell", "to_desktop", "to_ftp", "to_mail", "to_database", "to_smb", "to_directory")
_INSIDE = Ramp({"client_private": 1, "server_private": 1}, 1, 2)
_REPEATED, _ALIKE = _count("channel_flows_1h", 3, 128), _share("channel_alike_1h")
_UNNAMED = _share("channel_named_1h", 1, 0)
_MEASURED_DNS = Ramp({"to_dns": 1, "split_unknown": -1}, 0, 1)  # half of a total says nothing of the question
_REGULAR = Ramp({"channel_jitter_1h": 1}, 110, 30)
_BARE_ADDRESS = Ramp(
    {"channel_named_1h": 1 / 255, "server_private": 1, "to_group": 1, "tcp": -1}, 0, -1
)  # public, over TCP
_LONG_QUESTIONS = _count("channel_sent_size_1m", 65, 150)
_SWEEPING, _SWEEP_FAILS = _count("outreach_servers_1h", 3, 128), _share("outreach_failed_12h")
_MANY_PACKETS = _ratio("channel_packets_1h", "channel_flows_1h", 4, 64)
_LASTING = _count("channel_duration_1h", 3_000, 60_000)
_RPC = _count("pair_rpc_1m", 0, 1)
_NOT_BULK = _count("channel_sent_size_1m", 1000, 250)
_PUBLIC = _none_of("server_private", "to_group")
_NO_STANDING = _none_of("server_private", "to_group", "name_known", "name_hosted")
_NAMELESS = _none_of("server_private", "to_group", "has_name")
_NO_BROWSER = _any_of("http_false_browser", "http_no_agent", "http_old_version", "http_short_browser_agent")
_BEATS, _ON_THE_BEAT = _count("channel_beats_6h", 2, 12), _ratio("channel_beats_6h", "channel_pauses_6h", 0.4, 0.8)
_SPEAKS: dict[str, float] = {"says_http": 1, "says_tls": 1, "says_unknown": 1}
_NOT_PEERING = _count("client_ports_1m", 40, 8)

INDICATORS = tuple(
    Indicator(f"sign_{name}", meaning, tuple(ramps))
    for name, meaning, *ramps in (
        ("long_questions", "DNS questions are long", _MEASURED_DNS, _LONG_QUESTIONS),
        ("many_questions", "many DNS questions go to one server", _DNS, _count("channel_packets_1h", 8, 1000)),
        (
            "many_long_questions",
            "many long DNS questions",
            _MEASURED_DNS,
            _LONG_QUESTIONS,
            _count("channel_packets_1h", 3, 64),
        ),
        ("heavy_answers", "much comes back in each DNS flow", _DNS, _count("channel_received_1h", 130, 2000)),
        ("idle_questions", "DNS questions lead to no connection", _DNS, _REPEATED, _UNNAMED),
        ("dns_session", "DNS keeps to one socket", _DNS, _ratio("channel_packets_1h", "channel_flows_1h", 2, 128)),
        ("odd_pings", "ICMP of changing sizes", _any_of("icmp"), _none_of("mirrored", "even_sizes"), _MANY_PACKETS),
        ("repeats", "one exchange is repeated", _REPEATED, _ALIKE),
        ("rhythm", "flows keep a rhythm", _REPEATED, _REGULAR),
        (
            "beacon",
            "calls to the internet keep a rhythm, with no lookup",
            _count("channel_flows_1h", 5, 40),
            _REGULAR,
            _BARE_ADDRESS,
        ),
        ("repeated_logins", "one exchange is repeated with a service that logs in", _REPEATED, _ALIKE, _LOGIN),
        ("many_logins", "many connections to a service that logs in", _count("channel_flows_1m", 2, 32), _LOGIN),
        (
            "hurried_shells",
            "shell logins follow one another faster than a person or a scheduled job makes them",
            _any_of("to_shell"),
            _count("channel_flows_1m", 10, 24),
            _count("channel_received_1h", 700, 1500),
        ),
        (
            "screenless_desktops",
            "many remote desktop connections end before a screen is sent",
            Ramp({"to_desktop": 1, "empty": -1}, 0, 1),
            _count("channel_flows_12h", 3, 24),
            _count("channel_received_1h", 12_000, 5000),
        ),
        ("unnamed_calls", "web requests are repeated with no lookup", _REPEATED, _UNNAMED, _WEB),
        ("odd_repeats", "one exchange is repeated on an odd port", _REPEATED, _ALIKE, _ODD_PORT),
        ("sweep", "many hosts are tried in vain", _SWEEPING, _SWEEP_FAILS),
        ("login_sweep", "many hosts are tried in vain for a login", _SWEEPING, _SWEEP_FAILS, _LOGIN),
        ("port_scan", "many ports are tried in vain", _count("pair_ports_12h", 3, 128), _share("pair_failed_12h")),
        (
            "failed_opening",
            "a connection fails, among calls to many hosts",
            _any_of("failed"),
            _any_of("client_syn"),
            _count("client_servers_1m", 3, 128),
        ),
        ("midstream", "the connection is older than the capture", _any_of("tcp"), _none_of("client_syn", "no_flags")),
        (
            "long_dialogue",
            "many commands to a service that logs in, and no transfers beside them",
            _any_of("to_ftp", "to_mail", "to_database"),
            _ratio("channel_packets_1h", "channel_flows_1h", 16, 512),
            _count("pair_ports_1m", 6, 2),
        ),
        ("web_session", "a web connection stays busy", _WEB, _MANY_PACKETS, _LASTING),
        ("odd_session", "a connection to an odd port stays busy", _ODD_PORT, _MANY_PACKETS, _LASTING),
        ("inside_web_session", "a web connection to a neighbour stays open", _INSIDE, _WEB, _LASTING),
        ("remote_calls", "RPC between neighbours", _INSIDE, _RPC),
        ("remote_calls_and_shares", "RPC and SMB between neighbours", _INSIDE, _RPC, _count("pair_smb_1m", 0, 1)),
        ("pipe_talk", "many small SMB messages", _any_of("to_smb"), _MANY_PACKETS, _NOT_BULK),
        (
            "peers",
            "the client calls many hosts, each on its own port",
            _count("client_servers_1m", 3, 64),
            _count("client_ports_1m", 3, 32),
            _count("pair_ports_12h", 8, 2),
        ),
        (
            "looked_up",
            "repeated calls follow a lookup",
            _REPEATED,
            _share("channel_named_1h", 0, 0.5),
            _none_of("to_dns"),
        ),
        (
            "popular",
            "many clients use the service, and are answered",
            _count("service_clients_1h", 2, 32),
            _share("service_failed_1m", 1, 0),
        ),
        # From here on, most need protocol features.
        ("false_browser", "a false browser calls a server of no standing", _any_of("http_false_browser"), _NO_STANDING),
        (
            "reports",
            "a program posts to a server of no standing, in no usual format",
            _all_of("http_post", "http_unreferred"),
            _NO_STANDING,
            _none_of("http_structured_post"),
        ),
        (
            "gate",
            "a program calls a script on a server that is not popular",
            _all_of("http_script_path", "http_unreferred"),
            _NO_BROWSER,
            _none_of("server_private", "name_popular"),
        ),
        (
            "dropped_program",
            "a program comes from a server of no standing, with no page that links to it",
            _any_of("http_gets_program", "http_mislabelled"),
            _NO_STANDING,
            _none_of("http_referred"),
        ),
        (
            "untrusted_tls",
            "TLS to the internet meets a self-signed certificate",
            _any_of("certificate_self_signed"),
            _none_of("server_private", "name_known"),
            _NOT_PEERING,
        ),
        ("nameless_tls", "TLS goes to a bare public address", _any_of("tls_no_name"), _NAMELESS, _NOT_PEERING),
        (
            "opaque_channel",
            "an unknown protocol goes to a server of no standing",
            _all_of("says_unknown", "tcp"),
            _NO_STANDING,
            _NOT_PEERING,
        ),
        (
            "slow_rhythm",
            "calls to a server of no standing keep a rhythm for hours",
            _count("channel_flows_12h", 5, 25),
            Ramp({"channel_jitter_12h": 1}, 110, 30),
            Ramp({"says_http": 1, "says_tls": 1, "server_private": -1, "name_known": -1, "name_hosted": -1}, 0, 1),
        ),
        ("dynamic_server", "a connection goes to a name from dynamic DNS", _all_of("name_dynamic", "tcp"), _PUBLIC),
        (
            "odd_tunnelled_port",
            "a connection to a hosted or unlisted name uses an odd port",
            _any_of("name_unlisted", "name_hosted"),
            _any_of("to_registered_port", "to_dynamic_port", "to_system_port"),
            _any_of("tcp"),
        ),
        (
            "driven_shell",
            "the server types, and the client answers",
            _any_of("server_opens_with_text", "client_opens_with_text"),
            _ratio("server_after_pause", "client_after_pause", 1, 4),
            _NOT_PEERING,
        ),
        (
            "located_itself",
            "a host that asked for its public address calls a server of no standing",
            _count("client_address_check_flows_1h", 0, 1),
            _NO_STANDING,
            _none_of("says_dns", "name_address_check", "udp"),
        ),
        (
            "sent_away",
            "a file is mailed or stored on a server of no standing",
            _any_of("uploads_by_mail", "uploads_by_ftp"),
            _NO_STANDING,
        ),
        (
            "data_in_names",
            "many long names are asked for under one domain that is not popular",
            _count("dns_domain_names", 4, 40),
            _count("dns_subdomain_odd", 1, 10),
            _none_of("dns_popular", "dns_local"),
        ),
        (
            "busy_resolver",
            "a stream of messages goes to a resolver over HTTPS",
            _all_of("name_resolver", "says_tls"),
            _ratio("channel_packets_1h", "channel_flows_1h", 100, 1500),
        ),
        ("generated_names", "many unlisted domains do not exist", _count("dns_failed_domains", 3, 40)),
        (
            "injection",
            "requests between the two hosts hold code",
            _count("pair_injection_flows_1h", 0, 1),
            _any_of("says_http"),
        ),
        (
            "remote_start",
            "one of the two hosts starts or drops something on the other",
            Ramp({"pair_execution_flows_1h": 1, "pair_admin_write_flows_1h": 1}, 0, 8),
            _any_of("says_windows", "http_winrm", "to_rpc", "to_smb", "to_dynamic_port"),
        ),
        (
            "refusals",
            "logins are refused again and again, and hardly any succeeds",
            _ratio("outreach_refused_login_flows_1h", "outreach_login_flows_1h", 2, 10),
        ),
        ("beats", "bursts of flows keep a rhythm", _BEATS, _ON_THE_BEAT),
        ("extra_echoes", "more echo replies than requests", _all_of("icmp_echo", "outanswered"), _MANY_PACKETS),
        (
            "unequal_echoes",
            "echo replies differ in size from the requests",
            _any_of("icmp_echo"),
            _none_of("mirrored", "unanswered"),
            _MANY_PACKETS,
        ),
        (
            "unlisted_beats",
            "bursts of calls to a server of no standing keep a rhythm",
            _BEATS,
            _ON_THE_BEAT,
            Ramp(_SPEAKS | {"server_private": -1, "name_known": -1, "name_hosted": -1}, 0, 1),
        ),
        (
            "false_browser_beats",
            "a false browser calls in a rhythm",
            _BEATS,
            _any_of("http_false_browser"),
            _none_of("name_known"),
        ),
        (
            "posts_to_address",
            "data in no usual format is posted to a bare public address",
            _all_of("http_post", "http_numeric_host"),
            _PUBLIC,
            _none_of("http_structured_post"),
        ),
        (
            "web_shell",
            "encoded data is posted to one script, again and again",
            _all_of("http_encoded_post", "http_script_path"),
            _share("channel_encoded_post_share_1h", 0.2, 0.7),
            _count("channel_flows_1h", 0, 4),
        ),
        (
            "homemade_tls",
            "a program that is no browser accepts a certificate that was filled in with anything",
            _count("pair_homemade_flows_1h", 0, 1),
            Ramp({"says_tls": 1, "tls_offers_h2": -1, "name_known": -1}, 0, 1),
            _NOT_PEERING,
        ),
        (
            "opaque_session",
            "an unknown protocol keeps a server of no standing in talk",
            _all_of("says_unknown", "tcp"),
            _NO_STANDING,
            Ramp({"client_after_pause": 1, "server_after_pause": 1}, 8, 32),
        ),
        (
            "calls_back",
            "a host calls the one that attacked it",
            Ramp({f"callback_{mark}_flows_1h": 1 for mark in ("injection", "execution", "anonymous")}, 0, 8),
            _all_of("tcp", "server_psh"),
            _none_of("says_windows"),
        ),
        (
            "stuffed_pipe",
            "much is sent to SMB without an account or a file",
            _all_of("to_smb", "login_anonymous"),
            _count("channel_sent_size_1m", 150, 500),
            _none_of("smb_writes"),
        ),
        (
            "mail_after_download",
            "a host that fetched a program or asked for its address sends mail or a file",
            Ramp({"client_download_flows_1h": 1, "client_address_check_flows_1h": 1}, 0, 8),
            _any_of("to_mail", "to_ftp", "uploads_by_ftp"),
            _PUBLIC,
        ),
    )
)


def ramp_matrix(indicators: Sequence[Indicator], context: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Weights [context, ramps, indicators] and offsets that give every ramp, unclipped. A spare ramp is always 1."""
    weights = np.zeros((len(context), _MOST_RAMPS, len(indicators)), np.float32)
    offsets = np.ones((_MOST_RAMPS, len(indicators)), np.float32)
    for number, indicator in enumerate(indicators):
        for place, ramp in enumerate(indicator.ramps):
            offsets[place, number] = -ramp.start / (ramp.end - ramp.start)
            for name, weight in ramp.weights.items():
                weights[context.index(name), place, number] = weight / (ramp.end - ramp.start)
    return weights, offsets
