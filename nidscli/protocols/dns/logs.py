"""Look-ups from Zeek's dns.log and EVE's dns events, and the names of the numbers in them."""

import re
import socket
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import distinct, from_texts, list_items, map_matching, take
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, first_item, gathered, only


def _numbered(runs: dict[int, str]) -> dict[int, str]:
    return {number: name for first, names in runs.items() for number, name in enumerate(names.split(), first)}


# From IANA's DNS parameters.
QTYPE_NAMES = _numbered(
    {
        1: """A NS MD MF CNAME SOA MB MG MR NULL WKS PTR HINFO MINFO MX TXT RP AFSDB X25 ISDN RT NSAP NSAP-PTR SIG KEY
            PX GPOS AAAA LOC NXT EID NIMLOC SRV ATMA NAPTR KX CERT A6 DNAME SINK OPT APL DS SSHFP IPSECKEY RRSIG NSEC
            DNSKEY DHCID NSEC3 NSEC3PARAM TLSA SMIMEA""",
        55: "HIP NINFO RKEY TALINK CDS CDNSKEY OPENPGPKEY CSYNC ZONEMD SVCB HTTPS",
        99: "SPF",
        249: "TKEY TSIG IXFR AXFR MAILB MAILA ANY URI CAA",
    }
)
NBNS_QTYPE_NAMES = {32: "NB", 33: "NBSTAT"}
RCODE_NAMES = _numbered(
    {
        0: "NOERROR FORMERR SERVFAIL NXDOMAIN NOTIMP REFUSED YXDOMAIN YXRRSET NXRRSET NOTAUTH NOTZONE",
        16: "BADVERS BADKEY BADTIME BADMODE BADNAME BADALG BADTRUNC BADCOOKIE",
    }
)
_SERVICE_PORTS = {"mdns": 5353, "llmnr": 5355, "nbns": 137}
_GROUPED = tuple(f"dns/grouped/{name}" for name in ("CNAME", "A", "AAAA", "PTR", "MX", "NS", "TXT"))


def _services(rows: Rows) -> pa.Array:
    source, target = rows.numbers("src_port"), rows.numbers("dst_port")
    at_port = [(source == port) | (target == port) for port in _SERVICE_PORTS.values()]
    return take(from_texts(["dns", *_SERVICE_PORTS]), np.select([target == 53, *at_port], range(4)))


def _zeek_answer(text: str) -> str | None:
    """Zeek writes each string of a TXT record after the word TXT and its length."""
    return None if text.startswith("<") else re.sub(r"(?:^| )TXT \d+ ", "", text)


def _zeek(rows: Rows, other: OtherLog) -> Made:
    owners, answers = list_items(rows["answers"])
    answers = map_matching(answers, "^(TXT |<unknown)", _zeek_answer)
    yield rows.events(
        "dns",
        service=_services(rows),
        query=rows["query"],
        qtype=rows["qtype"],
        rcode=rows["rcode"],
        answers=gathered(owners, answers, rows.has("answers") | rows.has("rcode")),
    )


def _numbers(names: pa.Array, known: dict[int, str]) -> np.ndarray:
    by_name = {name: number for number, name in known.items()}
    texts, index = distinct(names)
    return np.array([by_name.get(text, int(text) if re.fullmatch("[0-9]{1,5}", text) else np.nan) for text in texts])[
        index
    ]


def _short_address(text: str) -> str:
    """Suricata writes every zero of an IPv6 address."""
    with suppress(OSError, ValueError):
        return socket.inet_ntop(socket.AF_INET6, socket.inet_pton(socket.AF_INET6, text))
    return text


def _eve(rows: Rows, other: OtherLog) -> Made:
    """A question and its reply are two events, and before version 2 each answer was one."""
    rows = rows.turned(rows.from_server()).having(
        query=pc.coalesce(first_item(rows["dns/queries/rrname"]), rows["dns/rrname"]),
        qtype=pc.coalesce(first_item(rows["dns/queries/rrtype"]), rows["dns/rrtype"]),
    )
    is_reply = rows.among("dns/type", ["answer", "response"])
    questions, replies = np.flatnonzero(~is_reply), np.flatnonzero(is_reply)
    asked = np.append(questions, -1)[rows.take(replies).latest(rows.take(questions), "dns/id")]
    opener = np.arange(len(rows))  # the row that stands for each row's transaction
    opener[replies] = np.where(asked < 0, replies, asked)
    first_reply = np.full(len(rows), -1)
    first_reply[opener[replies][::-1]] = replies[::-1]
    answers = gathered(*_eve_answers(rows, opener, first_reply[opener] == np.arange(len(rows))), first_reply >= 0)
    rows = rows.having(answers=answers, rcode=take(rows["dns/rcode"], first_reply))
    rows = rows.where(opener == np.arange(len(rows)))
    yield rows.events(
        "dns",
        service=_services(rows),
        query=pc.ascii_lower(rows["query"]),
        qtype=_numbers(rows["qtype"], QTYPE_NAMES),
        rcode=_numbers(rows["rcode"], RCODE_NAMES),
        answers=rows["answers"],
    )


def _eve_answers(rows: Rows, opener: np.ndarray, is_first_reply: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    """Each answer's transaction, and the answers. A reply may list them in detail, grouped, or both."""
    detailed = rows.has("dns/answers/rdata")
    lists = [only(rows["dns/answers/rdata"], is_first_reply)]
    lists += [only(rows[name], is_first_reply & ~detailed) for name in _GROUPED]
    owners, texts = zip(*map(list_items, lists), (np.arange(len(rows)), rows["dns/rdata"]), strict=True)
    answers = map_matching(pa.concat_arrays(list(texts)), "^[0-9a-f]{4}:[0-9a-f:]{34}$", _short_address)
    return opener[np.concatenate(owners)], answers


ZEEK = {"dns": Log(fields(text="query", texts="answers", number="qtype rcode"), _zeek)}
EVE = {
    "dns": Log(
        fields("dns/", text="type rrname rrtype rcode rdata", number="id")
        | fields("dns/", texts="queries/rrname queries/rrtype answers/rdata")
        | fields(texts=" ".join(_GROUPED)),
        _eve,
    )
}
