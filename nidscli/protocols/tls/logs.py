"""Handshakes from Zeek's ssl, x509 and quic logs, and EVE's tls and quic events."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_texts, is_true, map_texts, take, to_numpy
from nidscli.protocols.logs.rows import Log, Made, OtherLog, Rows, fields, first_item, look_up, only

_UDP = 17


def _zeek(rows: Rows, other: OtherLog) -> Made:
    # Since Zeek 4.1 a certificate is logged once a day under its fingerprint; before, each time under a file's id.
    x509, chains = other("x509"), pc.coalesce(rows["cert_chain_fps"], rows["cert_chain_fuids"])
    leaves = x509.take(look_up(first_item(chains), pc.coalesce(x509["fingerprint"], x509["id"])))
    subject, issuer = (pc.coalesce(rows[name], leaves[f"certificate.{name}"]) for name in ("subject", "issuer"))
    lengths = to_numpy(pc.list_value_length(chains), np.float64, np.nan)
    is_dtls = is_true(pc.starts_with(rows["version"], "DTLS"))
    services = np.select([is_dtls, rows.numbers("protocol") == _UDP], [2, 1])
    yield rows.events(
        "tls",
        service=take(from_texts(["tls", "quic", "dtls"]), services),
        **{name: rows[name] for name in ("version", "server_name", "ja4", "next_protocol", "resumed")},
        subject=subject,
        issuer=issuer,
        self_signed=pc.equal(subject, issuer),
        chain_length=np.where(lengths > 0, lengths, np.nan),
        not_valid_before_ms=leaves["certificate.not_valid_before"],
        not_valid_after_ms=leaves["certificate.not_valid_after"],
        sni_matches_cert=rows["sni_matches_cert"],
    )


def _zeek_quic(rows: Rows, other: OtherLog) -> Made:
    rows = rows.where(look_up(rows["uid"], other("ssl")["uid"]) < 0).firsts()
    yield rows.events("tls", service="quic", server_name=rows["server_name"])


def _version(text: str) -> str | None:
    """Zeek's spelling of Suricata's `TLS 1.2`, `TLSv1` and `SSLv3`."""
    if found := re.match(r"TLS ?v?1\.?(\d?)", text):
        return f"TLSv1{found[1] or 0}"
    return text if text.startswith("SSL") else None


def _distinguished_name(text: str) -> str:
    """Suricata lists the parts as the certificate does. RFC 4514 and Zeek begin with the last."""
    return ",".join(part.replace(",", "\\,") for part in reversed(re.split(r", (?=[A-Za-z0-9.]+=)", text)))


def _milliseconds(dates: pa.Array) -> pa.Array:
    """A certificate's dates have no zone in EVE, and are UTC."""
    return pc.strptime(dates, format="%Y-%m-%dT%H:%M:%S", unit="ms", error_is_null=True).cast(pa.int64())


def _eve(rows: Rows, other: OtherLog) -> Made:
    subject, issuer = (map_texts(rows[name], _distinguished_name) for name in ("tls/subject", "tls/issuerdn"))
    yield rows.events(
        "tls",
        service="tls",
        version=map_texts(rows["tls/version"], _version),
        server_name=rows["tls/sni"],
        ja4=rows["tls/ja4"],
        next_protocol=first_item(rows["tls/server_alpns"]),
        resumed=only(rows["tls/session_resumed"].is_valid(), rows.has("tls/session_resumed") | rows.has("tls/subject")),
        subject=subject,
        issuer=issuer,
        self_signed=pc.equal(subject, issuer),
        not_valid_before_ms=_milliseconds(rows["tls/notbefore"]),
        not_valid_after_ms=_milliseconds(rows["tls/notafter"]),
    )


def _eve_quic(rows: Rows, other: OtherLog) -> Made:
    rows = rows.where(rows.has("quic/sni") | rows.has("quic/ja4")).firsts()
    yield rows.turned(rows.from_server()).events(
        "tls", service="quic", server_name=rows["quic/sni"], ja4=rows["quic/ja4"]
    )


ZEEK = {
    "ssl": Log(
        fields(
            text="version server_name ja4 next_protocol subject issuer",
            texts="cert_chain_fps cert_chain_fuids",
            flag="resumed sni_matches_cert",
        ),
        _zeek,
    ),
    "x509": Log(
        fields(text="fingerprint id")
        | fields("certificate.", text="subject issuer", time="not_valid_before not_valid_after")
    ),
    "quic": Log(fields(text="server_name"), _zeek_quic),
}
EVE = {
    "tls": Log(
        fields(
            "tls/",
            text="version sni ja4 subject issuerdn notbefore notafter",
            texts="server_alpns",
            flag="session_resumed",
        ),
        _eve,
    ),
    "quic": Log(fields("quic/", text="sni ja4"), _eve_quic),
}
