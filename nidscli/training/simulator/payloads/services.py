"""Logins, shares, remote calls, mail, and protocols that nobody knows."""

from dataclasses import replace

import numpy as np

from nidscli.flows.table import BENIGN, TCP
from nidscli.training.simulator.payloads import names, web
from nidscli.training.simulator.payloads.names import noise, word
from nidscli.training.simulator.stage import FlowGroup, Payload, Said, Speaker, Stage

Row = dict[str, object]
# Those whose logins are read. In the others, such as RDP, the outcome is encrypted.
_READ_LOGINS = {"ssh", "ftp", "telnet", "smtp", "pop3", "imap", "mysql", "smb", "kerberos", "ldap"}
_GREETING = {"ftp", "telnet", "smtp", "pop3", "imap", "mysql", "vnc"}
SERVICE_OF_PORT = {
    **{22: "ssh", 2222: "ssh", 21: "ftp", 23: "telnet", 25: "smtp", 587: "smtp", 110: "pop3", 143: "imap"},
    **{88: "kerberos", 135: "dcerpc", 389: "ldap", 445: "smb", 3389: "rdp", 5900: "vnc"},
    **{3306: "mysql", 5432: "postgresql", 1433: "tds", 6379: "redis", 502: "modbus", 20000: "dnp3", 1883: "mqtt"},
    **{123: "ntp", 161: "snmp", 162: "snmp", 514: "syslog", 137: "nbns", 1900: "ssdp", 5353: "mdns", 5355: "llmnr"},
    **{3478: "stun", 1194: "openvpn", 4500: "ike", 51820: "wireguard", 6881: "bittorrent", 6667: "irc"},
}
_ACTIVATION = ("IRemoteSCMActivator", "RemoteCreateInstance")
_TEXT = {"printable": 1.0, "entropy": 0.7}
_STRUCTURED, _RANDOM = {"printable": 0.3, "entropy": 0.55}, {"printable": 0.38, "entropy": 0.96}


def _first_bytes(client: dict[str, float], server: dict[str, float]) -> Row:
    return {f"{end}_{name}": side[name] for end, side in (("client", client), ("server", server)) for name in side}


def unknown(s: Stage, part: FlowGroup) -> Payload:
    hostile = part.label == "botnet"
    kind = s.pick(_TEXT, _RANDOM, _RANDOM, _STRUCTURED) if hostile else s.pick(_TEXT, _RANDOM, *[_STRUCTURED] * 4)
    name = (names.controller if hostile else names.vendor)(s, part.is_inside)
    crowd, first_bytes = len(np.unique(part.columns["dst_ip"])) > 8, _first_bytes(kind, kind)
    if kind is _TEXT and s.chance(0.4 if hostile else 0.02):
        first_bytes["client_opening"] = "host"
    return Payload(None, name=None if crowd else name, server_first=s.chance(0.15), first_bytes=first_bytes)


def peers(s: Stage, part: FlowGroup) -> Payload:
    spoken = [Payload("bittorrent"), Payload("stun"), unknown(s, part), unknown(s, part)]
    if part.columns["protocol"][0] == TCP:
        spoken += [web.secure(s, part, s.between(100, 300), "00", "self-signed")]
    return replace(s.pick(*spoken), name=None)


def vendor_protocol(s: Stage, part: FlowGroup) -> Payload:
    """Of a gadget, a game or a messenger, with its maker's servers."""
    name = s.pick(names.known, names.popular, names.rented, names.rented, names.unlisted)
    return replace(unknown(s, part), name=name)


def print_job(s: Stage, part: FlowGroup) -> Payload:
    return Payload(None, first_bytes=_first_bytes(s.pick(_TEXT, _STRUCTURED), _TEXT))


def typed_shell(is_bound: bool) -> Speaker:
    """The far end types. A bound shell is the server, and a reverse shell the client."""

    def says(s: Stage, part: FlowGroup) -> Payload:
        shell, operator = ("server", "client") if is_bound else ("client", "server")
        greets, first_bytes = s.chance(0.6), _first_bytes(_TEXT, _TEXT)
        first_bytes[f"{shell}_opening"] = "shell" if greets else None
        # Without either, nothing would tell a bound shell from any other service that speaks text.
        first_bytes[f"{operator}_opening"] = "command" if s.chance(0.6) or (is_bound and not greets) else None
        name = names.bare if is_bound else s.pick(names.bare, names.controller(s, part.is_inside))
        return Payload(None, name=name, server_first=greets == is_bound, first_bytes=first_bytes)

    return says


def staged(is_bound: bool) -> Speaker:
    """The operator's end sends the implant itself, which goes on in a cipher of its own or in TLS."""

    def says(s: Stage, part: FlowGroup) -> Payload:
        first_bytes = _first_bytes(_RANDOM, _STRUCTURED)
        first_bytes["client_opening" if is_bound else "server_opening"] = "program" if s.chance(0.75) else None
        said = web.secure(s, part, 100, "00", "self-signed").said if s.chance(0.25) else ()
        stage = [s.between(1.5e5, 1.2e6) * (1 if is_bound else -1)]
        name = names.bare if is_bound else names.controller(s, part.is_inside)
        return Payload("tls" if said else None, said, name, (), stage, not is_bound, first_bytes)

    return says


def rendezvous(s: Stage, part: FlowGroup) -> Payload:
    name = s.pick(names.bare, names.bare, names.unlisted, names.unlisted, names.known, names.rented)
    return replace(unknown(s, part), name=name)


def raw_transfer(s: Stage, part: FlowGroup) -> Payload:
    return Payload(None, first_bytes=_first_bytes(*[s.pick(_TEXT, _RANDOM, _STRUCTURED)] * 2))


def _login(service: str, user: str, success: bool | None) -> Row:
    row = {"service": "ntlm" if service == "smb" else service, "user": user, "success": success}
    if service == "ssh":
        return row | {"user": None, "inferred": True}
    return row | {"cleartext": service in ("ftp", "telnet", "pop3", "imap", "smtp")}


def _served(s: Stage, part: FlowGroup, service: str, *said: Said) -> Payload:
    handshake = [s.between(21, 45), -s.between(21, 45), s.between(500, 1600), -s.between(700, 1100)]
    name = names.vendor(s, part.is_inside) if len(np.unique(part.columns["dst_ip"])) <= 8 else None
    return Payload(service, said, name, handshake=handshake * (service == "ssh"), server_first=service in _GREETING)


def _remote_desktop(s: Stage, part: FlowGroup, *logins: Row) -> Payload:
    return _served(s, part, "rdp", Said("login", logins, 1), *web.secure(s, part, 150, "00", "self-signed").said)


def admitted(s: Stage, part: FlowGroup) -> Payload:
    """What is usual on the port; a person now and then mistypes a password first."""
    service = SERVICE_OF_PORT[part.port]
    if service == "rdp":
        return _remote_desktop(s, part, _login(service, "user", None))
    if service not in _READ_LOGINS or part.script[:, :, 0].sum(axis=1).max() < 2 - (service == "kerberos"):
        return _served(s, part, service)
    rows = [_login(service, word(s), False)] * (len(part) < 4 and s.chance(0.15)) + [_login(service, "user", True)]
    return _served(s, part, service, Said("login", rows))


def refused(s: Stage, part: FlowGroup) -> Payload:
    if (service := SERVICE_OF_PORT.get(part.port)) is None:
        return replace(unknown(s, part), name=None)
    users = [noise(s, 6) for _ in range(s.pick(1, 1, 5, 80))]
    rows = [_login(service, user, False if service in _READ_LOGINS else None) for user in users]
    if service == "rdp":
        return replace(_remote_desktop(s, part, *rows), name=None)
    if s.chance(0.3):  # a guess is right, or somebody else logs in meanwhile
        rows = [*rows * s.whole(4, 200), _login(service, users[0], True)]
    tries = np.minimum(part.rounds, 200) if service in ("ssh", "ftp", "pop3") or part.rounds.max() > 50 else 1
    return replace(_served(s, part, service, Said("login", rows, tries)), name=None)


def _calls(*calls: tuple[str, str]) -> Said:
    return Said("rpc", [{"service": "dcerpc", "interface": name, "operation": operation} for name, operation in calls])


def _files(share: str, *actions: tuple[str, str], status: str = "SUCCESS") -> Said:
    return Said("smb", [{"share": share, "action": action, "path": path, "status": status} for action, path in actions])


def _windows_login(s: Stage, ntlm: float) -> list[Said]:
    """With NTLM, with a ticket, or before the capture began."""
    return [Said("login", [_login("smb" if s.chance(ntlm) else "kerberos", "user", True)])] * s.chance(0.8)


def windows_routine(s: Stage, part: FlowGroup) -> Payload:
    """A desk with its domain controller, a file server or a printer."""
    if part.port == 135:
        return Payload(
            "dcerpc",
            [
                _calls(s.pick(*[("epmapper", "ept_map")] * 3, ("IObjectExporter", "ServerAlive2"), _ACTIVATION)),
                *_windows_login(s, 0.2),
            ],
        )
    routine = s.pick(("drsuapi", "DRSCrackNames"), ("netlogon", "NetrLogonGetDomainInfo"), ("lsarpc", "LsarLookupSids"))
    if part.port != 445:
        return Payload("dcerpc", [_calls(s.pick(routine, routine, ("spoolss", "RpcOpenPrinter")))])
    saving, document = part.script[:, :, 1].max() > 3000, f"{word(s)}.{s.pick(*['docx', 'pdf', 'txt'] * 4, 'exe')}"
    said = s.pick(
        *[
            [
                _files(
                    word(s), ("SMB::FILE_OPEN", document), ("SMB::FILE_WRITE" if saving else "SMB::FILE_READ", document)
                )
            ]
        ]
        * (9 if saving else 3),
        [_files("SYSVOL", ("SMB::FILE_READ", "gpt.ini"))],
        [_files("IPC$", ("SMB::PIPE_OPEN", "srvsvc")), _calls(s.pick(routine, ("srvsvc", "NetrShareEnum")))],
    )
    return Payload("smb", [*said, *_windows_login(s, 0.3)], name=names.vendor(s, inside=True))


def inventory(s: Stage, part: FlowGroup) -> Payload:
    """Monitoring reads through WMI or the service manager, and starts nothing."""
    if part.port == 135:
        return Payload("dcerpc", [_calls(_ACTIVATION), *_windows_login(s, 0.5)])
    calls = s.pick(("IWbemServices", "ExecQuery"), ("IWbemServices", "ExecQuery"), ("svcctl", "EnumServicesStatusW"))
    return Payload("dcerpc", [_calls(calls), *_windows_login(s, 0.5)])


def remote_start(way: str) -> Speaker:
    """`way` is "service", "wmi", "winrm" or "listing"."""

    def says(s: Stage, part: FlowGroup) -> Payload:
        login, name = _windows_login(s, 0.6), s.pick(names.bare, names.local)
        if part.port == 5985:
            row: Row = {"method": "POST", "uri": "/wsman", "version": "1.1", "user_agent": "Microsoft WinRM Client"}
            row |= {"client_header_names": "connection,content-type,user-agent,content-length,host", "status_code": 200}
            return Payload(
                "http", [Said("http", [row], np.minimum(part.rounds, 12))], name=names.vendor(s, inside=True)
            )
        if part.port == 135:
            asked = _ACTIVATION if way == "wmi" else ("epmapper", "ept_map")
            return Payload("dcerpc", [_calls(asked), *login * (way == "wmi")])
        call = {
            "service": s.pick(("svcctl", "CreateServiceW"), ("svcctl", "StartServiceW"), ("atsvc", "NetrJobAdd")),
            "wmi": s.pick(("IWbemServices", "ExecMethod"), ("IWbemServices", "ExecMethod"), ("IDispatch", "Invoke")),
            "listing": s.pick(("samr", "SamrEnumerateUsersInDomain"), ("drsuapi", "DRSGetNCChanges")),
        }[way]
        if part.port == 389:
            search: Row = {"service": "ldap", "operation": "search", "detail": "(objectClass=user)"}
            return Payload("ldap", [Said("rpc", [search]), *login], name=name)
        if part.port != 445:
            beside = [("drsuapi", "DRSCrackNames")] * (call[0] == "drsuapi")
            return Payload("dcerpc", [_calls(*beside, call), *login], name=name)
        program = way == "service" and bool(part.script[:, 1, 0].any())
        fetched = s.pick("__output", "__output", "tool.exe")
        dropped = ("SMB::FILE_WRITE", f"{noise(s, 8)}.exe") if program else ("SMB::FILE_READ", fetched)
        said = [_files(s.pick("ADMIN$", "C$"), dropped)] * (program or way == "wmi" or s.chance(0.3))
        if way != "wmi" and (not program or s.chance(0.8)):
            said += [_files("IPC$", ("SMB::PIPE_OPEN", call[0])), _calls(call)]
        return Payload("smb", [*said, *login], name=name)

    return says


def anonymous_pipe(s: Stage, part: FlowGroup) -> Payload:
    """A session without an account: to list shares, or to reach a flaw."""
    calls = [_calls(("srvsvc", "NetrShareEnum" if part.label == BENIGN else "NetrPathCanonicalize"))] * s.chance(0.5)
    opened = [("SMB::PIPE_OPEN", "browser")] * bool(calls)
    tree = _files("IPC$", ("SMB::TREE_CONNECT", ""), *opened)
    return Payload("smb", [tree, *calls, Said("login", [_login("smb", "", s.pick(True, True, False))])])


def bare_smb(s: Stage, part: FlowGroup) -> Payload:
    return Payload("smb")


def sent_file(s: Stage, part: FlowGroup) -> Payload:
    """A letter, or a file stored by FTP. A stealer's mailbox is on some small domain."""
    stolen, service = part.label == "exfiltration", SERVICE_OF_PORT.get(part.port, "ftp-data")
    name = (
        s.pick(names.throwaway, names.unlisted, names.unlisted, names.popular)
        if stolen
        else names.vendor(s, part.is_inside)
    )
    file: Row = {"service": service[:4].rstrip("-"), "kind": "text", "upload": True}
    file["name"] = "DESKTOP-A1B2C3D.html" if s.chance(0.6 if stolen else 0.01) and service != "smtp" else "notes.txt"
    said = [Said("file", [file])] * (service != "ftp")
    said += [Said("login", [_login(service, "user", True)])] * (part.port in (21, 587))
    if part.port == 587 and s.chance(0.4):  # STARTTLS hides the rest
        said = [*web.secure(s, part, 150, "00").said]
    return Payload(service, said, name, server_first=service in _GREETING)


def fetched_file(s: Stage, part: FlowGroup) -> Payload:
    return Payload("ftp-data")
