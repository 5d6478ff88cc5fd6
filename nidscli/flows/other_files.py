"""Files that no reader takes: traffic in a format that we do not read, and what is known to be no traffic."""

import re
from collections.abc import Sequence

from nidscli.flows.streams import HEAD_BYTES

_EDITCAP = "convert it with: editcap -F pcapng FILE out.pcapng"
_FOREIGN = {
    rb".{4,8}\xe5(\x61\x7a|\x71\x2d|\x71\x50)\xcb": (
        "Argus's binary format; convert it with: ra -n -u -c , -r FILE -s +spkts +sbytes > flows.csv"
    ),
    rb"\xde\xad\xbe\xef": "a SiLK file; convert it with: rwsilk2ipfix FILE --ipfix-output=flows.ipfix",
    rb"\xcf\x10[\1\2][\1\3]": "a flow-tools file; convert it with: ft2nfdump -r FILE -w flows.nfcapd",
    # After the first buffer's header comes the event that describes the log.
    rb".{72}.\0[\1\2]\xc0..\0\0": (
        "a Windows ETL trace; convert it with: pktmon etl2pcap FILE, or if netsh wrote it: etl2pcapng FILE out.pcapng"
    ),
    rb"GMBU|RTSS": f"a Microsoft Network Monitor (NetMon) capture; {_EDITCAP}",
    rb"snoop\0\0\0": f"a snoop capture; {_EDITCAP}",
    rb"TRSNIFF data|XCP\0": f"a Sniffer capture; {_EDITCAP}",
    rb"\x7fver": f"an OmniPeek capture; {_EDITCAP}",
    rb"\x04\x22\x4d\x18": "compressed with LZ4; give it as: lz4 -dc FILE | nids scan -",
}

_FOLDER_METADATA = rb"\0\0\0\x01Bud1|\0\x05\x16\x07\0\x02\0\0|b0VIM "  # .DS_Store, AppleDouble, and Vim's swap files
_CHECKSUMS = rb"(?:(?:[0-9a-f]{32,128} [ *][^\n\0]+|(?:MD5|SHA\d+) \([^\n\0]+\) = [0-9a-f]{32,128})\r?\n)+"
_OUR_DOCUMENT = rb'\{\s*"schema_version": ?\d+,\s*"tool": ?\{\s*"name": ?"nids"'
_ADDRESS = rb"(?:(?:\d{1,3}\.){3}\d|(?:[0-9a-f]{1,4}:){3}|[0-9a-f]::[0-9a-f])"
_LIKE_A_LOG = rb"\APAR1|%s[^\n]{1,500}?%s" % (_ADDRESS, _ADDRESS)
_TOOL_FOLDERS = (".git", ".hg", ".svn", ".state")  # the last is Zeek's
_TOOL_FILES = re.compile(
    r"\.(git\w+|directory|nfstat|cmdline|env_vars|pid|startup|status|rotated\..*|shadow\..*)|desktop\.ini|Thumbs\.db"
)


def foreign_format(head: bytes) -> str | None:
    """What the file is, and how to make it readable."""
    return next((f"it is {what}" for magic, what in _FOREIGN.items() if re.match(magic, head, re.S)), None)


def cannot_be_traffic(head: bytes, hidden: bool) -> bool:
    """By the content of a file that was found in a folder."""
    if re.match(_FOLDER_METADATA, head) or re.match(_OUR_DOCUMENT, head):
        return True
    # Without a digit, text has no address, time or count.
    patterns = (_CHECKSUMS, rb"[\t\n\r -/:-~]*") if hidden else (_CHECKSUMS,)
    return len(head) < HEAD_BYTES and any(re.fullmatch(pattern, head) for pattern in patterns)


def is_tools_own(path: Sequence[str], head: bytes) -> bool:
    """By its names below the folder that was given. Anybody can choose a name, so the content must not gainsay it."""
    named = _TOOL_FILES.fullmatch(path[-1]) or any(folder in _TOOL_FOLDERS for folder in path[:-1])
    return bool(named) and not foreign_format(head) and not re.search(_LIKE_A_LOG, head)
