"""What a server's certificate says."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

from cryptography import x509

_LONGEST_NAME = 1024
_LABELS = {x509.NameOID.EMAIL_ADDRESS: "emailAddress", x509.NameOID.SERIAL_NUMBER: "serialNumber"}
_MALFORMED = (ValueError, TypeError, KeyError, x509.InvalidVersion, x509.DuplicateExtension)


@dataclass(frozen=True)
class Certificate:
    subject: str
    issuer: str
    not_valid_before_ms: int
    not_valid_after_ms: int
    names: frozenset[str]  # of the hosts that it is for

    def covers(self, server_name: str) -> bool:
        name = server_name.rstrip(".")
        return name in self.names or "*." + name.partition(".")[2] in self.names


def read_certificate(der: bytes) -> Certificate | None:
    with warnings.catch_warnings(action="ignore"), suppress(*_MALFORMED):
        certificate = x509.load_der_x509_certificate(der)
        subject = certificate.subject
        names = [str(name.value) for name in subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
        with suppress(*_MALFORMED, x509.ExtensionNotFound, x509.UnsupportedGeneralNameType):
            alternatives = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            names = alternatives.get_values_for_type(x509.DNSName) or names
        return Certificate(
            subject.rfc4514_string(_LABELS)[:_LONGEST_NAME],
            certificate.issuer.rfc4514_string(_LABELS)[:_LONGEST_NAME],
            int(certificate.not_valid_before_utc.timestamp()) * 1000,
            int(certificate.not_valid_after_utc.timestamp()) * 1000,
            frozenset(name.lower() for name in names),
        )
    return None
