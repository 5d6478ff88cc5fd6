"""MITRE ATT&CK: the techniques' names, and which of them an incident shows."""

from dataclasses import dataclass

from nidscli.features.services import SERVICE_PORTS
from nidscli.flows.table import ICMP, ICMPV6, TCP

TECHNIQUES = {
    "T1003.006": "DCSync",
    "T1018": "Remote System Discovery",
    "T1021": "Remote Services",
    "T1021.001": "Remote Desktop Protocol",
    "T1021.002": "SMB/Windows Admin Shares",
    "T1021.003": "Distributed Component Object Model",
    "T1021.004": "SSH",
    "T1021.006": "Windows Remote Management",
    "T1046": "Network Service Discovery",
    "T1047": "Windows Management Instrumentation",
    "T1048": "Exfiltration Over Alternative Protocol",
    "T1048.003": "Exfiltration Over Unencrypted Non-C2 Protocol",
    "T1053.002": "At",
    "T1053.005": "Scheduled Task",
    "T1059": "Command and Scripting Interpreter",
    "T1071": "Application Layer Protocol",
    "T1071.001": "Web Protocols",
    "T1071.004": "DNS",
    "T1078": "Valid Accounts",
    "T1087.002": "Domain Account",
    "T1095": "Non-Application Layer Protocol",
    "T1105": "Ingress Tool Transfer",
    "T1110": "Brute Force",
    "T1110.001": "Password Guessing",
    "T1110.003": "Password Spraying",
    "T1190": "Exploit Public-Facing Application",
    "T1498": "Network Denial of Service",
    "T1498.001": "Direct Network Flood",
    "T1498.002": "Reflection Amplification",
    "T1499": "Endpoint Denial of Service",
    "T1499.002": "Service Exhaustion Flood",
    "T1557": "Adversary-in-the-Middle",
    "T1557.001": "LLMNR/NBT-NS Poisoning and SMB Relay",
    "T1557.002": "ARP Cache Poisoning",
    "T1557.003": "DHCP Spoofing",
    "T1558.003": "Kerberoasting",
    "T1558.004": "AS-REP Roasting",
    "T1569.002": "Service Execution",
    "T1570": "Lateral Tool Transfer",
    "T1572": "Protocol Tunneling",
    "T1595": "Active Scanning",
    "T1595.001": "Scanning IP Blocks",
}
_REMOTE_SERVICES = {3389: "T1021.001", 139: "T1021.002", 445: "T1021.002", 22: "T1021.004"}
_REMOTE_SERVICES |= dict.fromkeys(SERVICE_PORTS["winrm"], "T1021.006")
_POISONED = {**dict.fromkeys((137, 5353, 5355), "T1557.001"), **dict.fromkeys((67, 68), "T1557.003")}


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    protocol: int | None  # of most of the flows, if they share a service
    port: int | None
    targets: int
    ports: int
    from_home: bool
    reflected: bool


def of_scan(scan: Circumstances) -> list[str]:
    sweep = scan.targets > max(scan.ports, 1)
    if scan.from_home:
        return ["T1018"] * sweep + ["T1046"] * (scan.ports > 0 or not sweep)
    return ["T1595.001" if sweep else "T1595"] + ["T1046"] * (scan.ports > 0)


def of_dos(flood: Circumstances) -> list[str]:
    return ["T1499" if flood.protocol == TCP else "T1498"]


def of_ddos(flood: Circumstances) -> list[str]:
    return ["T1498.002" if flood.reflected else "T1498.001"]


def of_channel(channel: Circumstances) -> list[str]:
    if channel.port in SERVICE_PORTS["web"] + SERVICE_PORTS["tls"]:
        return ["T1071.001"]
    return ["T1095" if channel.protocol in (ICMP, ICMPV6) else "T1071.004" if channel.port == 53 else "T1071"]


def of_remote_service(movement: Circumstances) -> list[str]:
    return [_REMOTE_SERVICES.get(movement.port or 0, "T1021")]


def of_exfiltration(upload: Circumstances) -> list[str]:
    return ["T1048.003" if upload.port in (20, 21, 25, 53, 80) else "T1048"]


def of_poisoning(answers: Circumstances) -> list[str]:
    return [_POISONED.get(answers.port or 0, "T1557")]
