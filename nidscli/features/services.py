"""Ports as kinds of service, so that no model sees a raw port."""

import numpy as np

SERVICE_PORTS = {
    "dns": (53,),
    "web": (80, 81, 3128, 8000, 8001, 8008, 8080, 8081, 8888),
    "tls": (443, 853, 8443),
    "shell": (22, 23, 2222, 2323),
    "desktop": (3389, 5900, 5901),
    "ftp": (21,),
    "mail": (25, 110, 143, 465, 587, 993, 995),
    "database": (1433, 1521, 3306, 5432, 6379, 9042, 11211, 27017),
    "smb": (139, 445),
    "rpc": (135,),
    "winrm": (5985, 5986),
    "directory": (88, 389, 464, 636, 3268, 3269),
    "discovery": (67, 68, 137, 138, 546, 547, 1900, 3702, 5351, 5353, 5355),
    "housekeeping": (123, 161, 162, 514, 1812, 1813, 2055, 4739),
    "industrial": (102, 502, 2404, 4840, 20000, 44818, 47808),
    "messaging": (1883, 3478, 5060, 5061, 5222, 5223, 5228, 8883),
}
SERVICES = ("no_port", *SERVICE_PORTS, "system_port", "registered_port", "dynamic_port")
SERVICE = {name: number for number, name in enumerate(SERVICES)}

_SERVICE_OF_PORT = np.full(65536, SERVICE["dynamic_port"], np.uint8)
_SERVICE_OF_PORT[:32768] = SERVICE["registered_port"]  # Linux starts its ephemeral ports here, below IANA's 49152
_SERVICE_OF_PORT[:1024] = SERVICE["system_port"]
_SERVICE_OF_PORT[0] = SERVICE["no_port"]
for _name, _ports in SERVICE_PORTS.items():
    _SERVICE_OF_PORT[list(_ports)] = SERVICE[_name]

# A client may land on a named port above 1023 by chance, so those count for less than the system ports.
_SERVER_LIKENESS = np.where(SERVICE["system_port"] > _SERVICE_OF_PORT, 2, 0).astype(np.uint8)
_SERVER_LIKENESS[SERVICE["registered_port"] == _SERVICE_OF_PORT] = 1
_SERVER_LIKENESS[:1024] = 3
_SERVER_LIKENESS[0] = 0
SERVER_PORT = 2  # the least likeness of a port that names a service


def service_of(ports: np.ndarray) -> np.ndarray:
    return _SERVICE_OF_PORT.take(ports, mode="clip")


def server_likeness(ports: np.ndarray) -> np.ndarray:
    """From 0 for an ephemeral port to 3 for a system port."""
    return _SERVER_LIKENESS.take(ports, mode="clip")
