"""Features of TLS handshakes and certificates. Versions and ciphers are left out: they tell the year."""

from nidscli.features.protocols.names import RANDOM_COST, Names
from nidscli.features.protocols.transactions import Codes, Transactions
from nidscli.tasks.keyed import mix

_WEEK_MS = 7 * 86_400_000
_SET_CLOCK_MS = 946_684_800_000  # a capture from before 2000 was made with a clock that was never set
_PLACEHOLDER = (
    r"(?i)internet widgits|some-?(state|org|city)|default (company|city)|example\.(com|org)|=(localhost|test|xx)(,|$)"
    r"|=,|CN=[\d.]+(,|$)"
)


def tls_codes(tls: Transactions) -> Codes:
    hello, subject, now = tls.text("ja4"), tls.text("subject"), tls.number("time_ms")
    begins, ends = tls.number("not_valid_before_ms"), tls.number("not_valid_after_ms")
    values = subject.rewritten(r"(^|,)\s*\w+=", " ")
    owner = Names(subject.rewritten(r"^(?:.*?CN=(?:\*\.)?([\w.-]+\.[a-zA-Z]{2,})(?:,.*)?|.*)$", r"\1"))
    placeholder, random = subject.matches(_PLACEHOLDER), values["cost"] >= RANDOM_COST
    unvouched = (tls.number("self_signed") == 1) | (tls.number("chain_length") == 1) | placeholder
    return {
        "tls_no_name": tls.most(~tls.text("server_name").present & (hello.known | subject.known)),
        "tls_no_alpn": tls.most(hello.matches("^.{8}00_")),
        "tls_offers_h2": tls.most(hello.matches("^.{8}h[23]_") | tls.text("next_protocol").matches("^h[23]")),
        "tls_hello_servers": tls.distinct_near(mix(tls.client, hello.key), tls.server, "1h", hello.known),
        "certificate_seen": tls.any(subject.known),
        "certificate_self_signed": tls.any(tls.number("self_signed") == 1),
        "certificate_alone": tls.any(tls.number("chain_length") == 1),
        "certificate_wrong_name": tls.any(tls.number("sni_matches_cert") == 0),
        "certificate_no_host": tls.any(subject.known & ~subject.matches(r"CN=[\w*.-]+\.[a-zA-Z]{2,}(,|$)")),
        "certificate_random": tls.any(random),
        "certificate_placeholder": tls.any(placeholder),
        "certificate_known_owner": tls.any(owner.known & ~placeholder),
        "certificate_homemade": tls.any(unvouched & (placeholder | owner.unlisted | random & ~owner.known)),
        "certificate_fresh": tls.any((begins > 0) & (now >= begins) & (now - begins < _WEEK_MS)),
        "certificate_expired": tls.any((ends > 0) & (now > ends) & (now > _SET_CLOCK_MS)),
    }
