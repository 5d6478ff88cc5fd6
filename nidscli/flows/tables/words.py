"""What the words in a table mean: protocol names, TCP flags and states, and labels."""

import re
import socket
from fnmatch import fnmatchcase

from nidscli.flows.table import ACK, BENIGN, FIN, PSH, RST, SYN, TCP, UDP, UNKNOWN
from nidscli.flows.tables.cells import BAD, BLANK, number
from nidscli.flows.tables.layout import FLAG_NAMES, key, tidy

ATTACK = "attack"  # the class of a flow whose label says no more
NOT_IP = -2

# IANA's keywords by number, with the spellings of Argus, nfdump and Zeek after a bar. A dot is a number without one.
_PROTOCOL_NAMES = """
    hopopt|ip icmp igmp ggp ipv4|ipip|ipnip|ipencap st|st2 tcp cbt egp igp bbn-rcc-mon|bbn-rcc nvp-ii|nvp pup argus
    emcon xnet chaos udp|rtp|rtcp|udt mux dcn-meas|dcn hmp prm xns-idp trunk-1 trunk-2 leaf-1 leaf-2 rdp irtp iso-tp4
    netblt mfe-nsp merit-inp dccp|sep 3pc idpr xtp ddp idpr-cmtp tp++ il ipv6 sdrp ipv6-route ipv6-frag|frag6 idrp rsvp
    gre dsr|mhrp bna esp ah i-nlsp swipe narp mobile tlsp skip ipv6-icmp|icmp6|icmpv6 ipv6-nonxt|ipv6-no ipv6-opts .
    cftp . sat-expak kryptolan rvd ippc . sat-mon visa ipcv cpnx cphb wsn pvp br-sat-mon sun-nd wb-mon wb-expak iso-ip
    vmtp secure-vmtp vines ttp|iptm nsfnet-igp dgp tcf eigrp ospfigp|ospf sprite-rpc larp mtp ax.25 . micp scc-sp
    etherip encap . gmtp ifmp pnni pim aris scps qnx a/n ipcomp snp compaq-peer ipx-in-ip|ipx-n-ip vrrp pgm . l2tp ddx
    iatp stp srp uti smp sm ptp isis fire crtp crudp sscopmce|sccopmce iplt sps pipe sctp fc rsvp-e2e-ignore
    mobility-header udplite mpls-in-ip manet hip shim6 wesp rohc
"""
_PROTOCOLS = {
    **{key(name): n for n, names in enumerate(_PROTOCOL_NAMES.split()) for name in names.split("|") if name != "."},
    **dict.fromkeys(("arp", "rarp", "llc", "lldp", "ipxspx", "loop", "eapol", "decnet", "man"), NOT_IP),
    **{"t": TCP, "u": UDP},  # Azure's
}

_FLAG_LETTERS = {name[0].upper(): 1 << bit for bit, name in enumerate(FLAG_NAMES)}
_FLAG_LETTERS |= {"W": _FLAG_LETTERS["C"], "1": _FLAG_LETTERS["C"], "2": _FLAG_LETTERS["E"]}  # pf's, and Windows'
_FLAG_WORDS = {name: 1 << bit for bit, name in enumerate(FLAG_NAMES)}
_HISTORY = {"s": SYN, "h": SYN | ACK, "a": ACK, "d": PSH | ACK, "f": FIN, "r": RST, "i": FIN | RST, "q": SYN | RST}
_OPEN = SYN | ACK
_ZEEK_STATES = {  # the flags that each side must have sent
    "S0": (SYN, 0),
    "S1": (_OPEN, _OPEN),
    "S2": (_OPEN | FIN, _OPEN),
    "S3": (_OPEN, _OPEN | FIN),
    "SF": (_OPEN | FIN, _OPEN | FIN),
    "REJ": (SYN, RST | ACK),
    "RSTO": (_OPEN | RST, _OPEN),
    "RSTR": (_OPEN, _OPEN | RST),
    "RSTOS0": (SYN | RST, 0),
    "RSTRH": (0, _OPEN | RST),
    "SH": (SYN | FIN, 0),
    "SHR": (0, _OPEN | FIN),
}
_VERDICTS = {
    **dict.fromkeys(("0", "0_0", "false", "no", "benign", "normal", "normal_traffic", "benign_traffic"), BENIGN),
    **dict.fromkeys(("1", "1_0", "true", "yes", "attack", "malicious", "anomaly"), ATTACK),
    **dict.fromkeys(("", "unknown", "background", "unlabelled", "unlabeled"), UNKNOWN),
}


def protocol(text: str) -> float:
    """A name that we do not know leaves the protocol missing; the flow is real all the same."""
    value = _PROTOCOLS.get(key(text), number(text, whole=True))
    return BLANK if value == BAD and text[0].isalpha() else value


def port(text: str) -> float:
    """Unless told otherwise, Argus prints a service's name from the system's list."""
    try:
        return BLANK if text == "*" else socket.getservbyname(text.lower())
    except (OSError, ValueError):
        return BAD


def duration(text: str) -> float:
    """Seconds, from hours, minutes and seconds."""
    found = re.fullmatch(r"(\d{1,6}):(\d\d):(\d\d(?:\.\d+)?)", text, re.ASCII)
    return int(found[1]) * 3600 + int(found[2]) * 60 + float(found[3]) if found else BAD


def tcp_flags(text: str, hexadecimal: bool) -> float:
    """From a number, letters (`...AP.S.`) or words (`SYN,ACK`)."""
    if hexadecimal:
        return number("0x" + text)
    if (value := number(text, whole=True)) != BAD:
        return value
    words = set(re.findall("[a-z]+", text.lower()))
    if words and words <= _FLAG_WORDS.keys():
        return sum(_FLAG_WORDS[word] for word in words)
    letters = set(text.upper()) - set(". ")
    return sum(_FLAG_LETTERS[letter] for letter in letters) if letters <= _FLAG_LETTERS.keys() else BAD


def _both(sent: int, received: int) -> int:
    return sent | received << 8


def zeek_history(text: str) -> float:
    """The source's flags in the low byte and the destination's in the high one, as in the two functions below."""
    sides = [0, 0]
    for letter in set(text):
        sides[letter.islower()] |= _HISTORY.get(letter.lower(), 0)
    # Zeek does not note the ACK that rides on a FIN after the handshake, or on the RST that refuses a SYN.
    for side, other in ((0, 1), (1, 0)):
        if (sides[side] & FIN and sides[other] & ACK) or (sides[side] == RST and sides[other] == SYN):
            sides[side] |= ACK
    return _both(*sides) or BLANK


def zeek_state(text: str) -> float:
    return _both(*_ZEEK_STATES[text.upper()]) if text.upper() in _ZEEK_STATES else BLANK


def argus_state(text: str) -> float:
    """Flags as `ra -Zb` prints them (`FSPA_RA`). Of its plain states, only a lone request tells them."""
    sent, separator, received = text.upper().partition("_")
    if not separator:
        return _both(SYN, 0) if sent == "REQ" else BLANK
    return _both(*(sum(_FLAG_LETTERS.get(letter, 0) for letter in set(side)) for side in (sent, received)))


def argus_direction(text: str) -> float:
    """1 if the destination sent something. For TCP the arrow tells who began, and no more."""
    return "<" in text


def label(text: str, classes: dict[str, list[str]]) -> str:
    """BENIGN, UNKNOWN, ATTACK or a tidy class name."""
    name = tidy(text)
    for its_class, patterns in classes.items():
        if name and any(fnmatchcase(name, tidy(pattern)) for pattern in patterns):
            return tidy(its_class)
    return _VERDICTS.get(name, name)
