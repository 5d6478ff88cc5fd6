"""What a connection's payload can show it to be. The numbers are never stored."""

SERVICE_NAMES: list[str] = []


def _service(name: str) -> int:
    SERVICE_NAMES.append(name)
    return len(SERVICE_NAMES) - 1


UNKNOWN = _service("")
DNS, MDNS, LLMNR, NBNS = map(_service, ("dns", "mdns", "llmnr", "nbns"))  # consecutive: registry.py tests the range
HTTP, TLS, QUIC, SSH, DHCP = map(_service, ("http", "tls", "quic", "ssh", "dhcp"))
SMB, DCERPC, KERBEROS, LDAP, RDP = map(_service, ("smb", "dcerpc", "kerberos", "ldap", "rdp"))
FTP, FTP_DATA, TELNET, MYSQL = map(_service, ("ftp", "ftp-data", "telnet", "mysql"))
SMTP, POP3, IMAP = map(_service, ("smtp", "pop3", "imap"))
# These are recognised but not parsed; see named_only.py.
NTP, SSDP, SNMP, NBDS, DHCPV6, SYSLOG = map(_service, ("ntp", "ssdp", "snmp", "nbds", "dhcpv6", "syslog"))
STUN, DTLS, SIP, RTSP, BITTORRENT = map(_service, ("stun", "dtls", "sip", "rtsp", "bittorrent"))
WIREGUARD, IKE, OPENVPN, SOCKS, HTTP2 = map(_service, ("wireguard", "ike", "openvpn", "socks", "http2"))
IRC, XMPP, MQTT, VNC, TFTP = map(_service, ("irc", "xmpp", "mqtt", "vnc", "tftp"))
GNUTELLA, EDONKEY, BITCOIN = map(_service, ("gnutella", "edonkey", "bitcoin"))
POSTGRESQL, TDS, REDIS, MODBUS, DNP3 = map(_service, ("postgresql", "tds", "redis", "modbus", "dnp3"))
