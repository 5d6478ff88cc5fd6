"""The probes, framers and parsers of an office's own protocols: Windows domains, remote logins, files and mail.

registry.py asks these after its own. A new protocol goes in PARSERS, `probe` and `frame`.
"""

import numpy as np

from nidscli.compiled import lean_kernel
from nidscli.protocols.dcerpc.framer import frame as frame_dcerpc
from nidscli.protocols.dcerpc.framer import probe as probe_dcerpc
from nidscli.protocols.framing import LOST
from nidscli.protocols.kerberos.framer import frame as frame_kerberos
from nidscli.protocols.kerberos.framer import probe as probe_kerberos
from nidscli.protocols.ldap.framer import frame as frame_ldap
from nidscli.protocols.ldap.framer import probe as probe_ldap
from nidscli.protocols.lines.framer import frame as frame_lines
from nidscli.protocols.lines.framer import probe as probe_lines
from nidscli.protocols.mysql.framer import frame as frame_mysql
from nidscli.protocols.mysql.framer import probe as probe_mysql
from nidscli.protocols.rdp.framer import frame as frame_rdp
from nidscli.protocols.rdp.framer import probe as probe_rdp
from nidscli.protocols.services import DCERPC, FTP, IMAP, KERBEROS, LDAP, MYSQL, POP3, RDP, SMB, SMTP, TELNET, UNKNOWN
from nidscli.protocols.smb.framer import frame as frame_smb
from nidscli.protocols.smb.framer import probe as probe_smb

PARSERS = {
    **dict.fromkeys((SMB, DCERPC, KERBEROS, LDAP), "nidscli.protocols.gssapi.parser:DomainParser"),
    **dict.fromkeys((FTP, SMTP, POP3, IMAP), "nidscli.protocols.lines.parser:LineParser"),
    RDP: "nidscli.protocols.rdp.parser:RdpParser",
    TELNET: "nidscli.protocols.telnet.parser:TelnetParser",
    MYSQL: "nidscli.protocols.mysql.parser:MysqlParser",
}


@lean_kernel
def probe(data: np.ndarray, stream: np.record) -> tuple[int, int]:
    service, speaker = probe_smb(data, stream)
    if service == UNKNOWN:
        service, speaker = probe_dcerpc(data, stream)
    if service == UNKNOWN:
        service, speaker = probe_kerberos(data, stream)
    if service == UNKNOWN:
        service, speaker = probe_ldap(data, stream)
    if service == UNKNOWN:
        service, speaker = probe_rdp(data, stream)
    if service == UNKNOWN:
        service, speaker = probe_mysql(data, stream)
    if service == UNKNOWN:
        service, speaker = probe_lines(data, stream)
    return service, speaker


@lean_kernel
def frame(data: np.ndarray, stream: np.record, peer: np.record) -> tuple[int, int]:
    service = stream.service
    if service == SMB:
        return frame_smb(data, stream)
    if service == DCERPC:
        return frame_dcerpc(data, stream)
    if service == KERBEROS:
        return frame_kerberos(data, stream)
    if service == LDAP:
        return frame_ldap(data, stream)
    if service == RDP:
        return frame_rdp(data, stream)
    if service == MYSQL:
        return frame_mysql(data, stream, peer)
    if (service == FTP) | (service == SMTP) | (service == POP3) | (service == IMAP) | (service == TELNET):
        return frame_lines(data, stream, peer)
    return LOST, 0
