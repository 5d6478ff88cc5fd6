"""Every protocol's probe, framer and parser.

A new protocol goes in PARSERS, `probe` and `frame`, here or in enterprise.py. Probes are asked in order.
"""

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.protocols.address.framer import probe as probe_dhcp
from nidscli.protocols.dns.framer import frame as frame_dns
from nidscli.protocols.dns.framer import probe as probe_dns
from nidscli.protocols.enterprise import PARSERS as ENTERPRISE_PARSERS
from nidscli.protocols.enterprise import frame as frame_enterprise
from nidscli.protocols.enterprise import probe as probe_enterprise
from nidscli.protocols.framing import EITHER, MAX_KEPT, TCP, UDP
from nidscli.protocols.http.framer import frame as frame_http
from nidscli.protocols.http.framer import probe as probe_http
from nidscli.protocols.named_only import probe as probe_named_only
from nidscli.protocols.services import DHCP, DNS, HTTP, LLMNR, MDNS, NBNS, QUIC, SSH, TLS, UNKNOWN
from nidscli.protocols.ssh.framer import frame as frame_ssh
from nidscli.protocols.ssh.framer import probe as probe_ssh
from nidscli.protocols.tls.framer import frame as frame_tls
from nidscli.protocols.tls.framer import frame_quic, probe_quic
from nidscli.protocols.tls.framer import probe as probe_tls

# By service, and imported at its first message. Services that name one class share one parser.
PARSERS: dict[int, str] = {
    **dict.fromkeys((DNS, MDNS, LLMNR, NBNS), "nidscli.protocols.dns.parser:DnsParser"),
    HTTP: "nidscli.protocols.http.parser:HttpParser",
    **dict.fromkeys((TLS, QUIC), "nidscli.protocols.tls.parser:TlsParser"),
    SSH: "nidscli.protocols.ssh.parser:SshParser",
    DHCP: "nidscli.protocols.address.dhcp:DhcpParser",
    **ENTERPRISE_PARSERS,
}


@lean_kernel
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    if stream.transport == TCP:
        found = probe_tls(data)
        if found[0] == UNKNOWN:
            found = probe_http(data)
        if found[0] == UNKNOWN:
            found = probe_ssh(data, stream)
    elif stream.transport == UDP:
        found = probe_dhcp(data)
    else:
        return UNKNOWN, EITHER
    if found[0] == UNKNOWN:
        found = probe_dns(data, stream)
    if found[0] == UNKNOWN:
        found = probe_enterprise(data, stream)
    if found[0] == UNKNOWN:
        found = probe_named_only(data, stream), EITHER
    if (found[0] == UNKNOWN) & (stream.transport == UDP):
        found = probe_quic(data, stream)
    return found


@lean_kernel
def frame(data: np.ndarray, stream: np.record, peer: np.record) -> tuple[int, int]:
    service = stream.service
    if service == HTTP:
        return frame_http(data, stream, peer)
    if service == TLS:
        return frame_tls(data, stream)
    if DNS <= service <= NBNS:
        return frame_dns(data, stream)
    if service == QUIC:
        return frame_quic(data, stream)
    if service == SSH:
        return frame_ssh(data, stream)
    if service == DHCP:
        return 1, MAX_KEPT
    return frame_enterprise(data, stream, peer)
