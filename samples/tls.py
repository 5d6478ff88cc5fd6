"""TLS as a browser speaks it, and as the library of Windows 10 does. Keys and signatures are random filler."""

import struct

from scapy.asn1.asn1 import ASN1_BIT_STRING, ASN1_OID, ASN1_UTC_TIME, ASN1_UTF8_STRING
from scapy.layers import x509

from samples.wire import Connection

_CHANGE_CIPHER = b"\x14\3\3\0\1\1"
_LONGEST_RECORD = 16_384
_BROWSER_CIPHERS = "2a2a130113021303c02bc02fc02cc030cca9cca8c013c014009c009d002f0035"
_BROWSER_EXTENSIONS = {
    0x17: "",
    0xFF01: "00",
    0xA: "00089a9a001d00170018",
    0xB: "0100",
    0x23: "",
    0x10: "000c02683208687474702f312e31",  # h2 and http/1.1
    5: "0100000000",
    0xD: "001004030804040105030805050108060601",
    0x12: "",
    0x2D: "0101",
    0x2B: "06baba03040303",
    0x1B: "020002",
}
_WINDOWS_CIPHERS = "c02cc02bc030c02fc024c023c028c027c00ac009c014c013009d009c003d003c0035002f000a"
_WINDOWS_EXTENSIONS = {
    5: "0100000000",
    0xA: "0006001d00170018",
    0xB: "0100",
    0xD: "0018080408050806040105010201040305030203020206010603",
    0x23: "",
    0x17: "",
    0xFF01: "00",
}


class Tls(Connection):
    """After a handshake, `request` and `reply` send encrypted records of which only the headers are stored."""

    def start_as_browser(self, name):
        """TLS 1.3, which hides the certificate."""
        random = self.wire.random
        session, share = random.randbytes(32), b"\0\x1d" + _sized(random.randbytes(32))
        offered = _extensions(name, _BROWSER_EXTENSIONS) + _extension(0x33, _sized(share))
        offered += _extension(0x15, bytes(max(0, 395 - len(offered))))  # browsers pad the hello to 512 bytes
        self.ask(_record(self._hello(1, session, _sized(bytes.fromhex(_BROWSER_CIPHERS)) + b"\1\0", offered)))
        chosen = _extension(0x2B, b"\3\4") + _extension(0x33, b"\0\x1d" + _sized(random.randbytes(32)))
        hidden = random.randint(2400, 4200)
        self.answer(_record(self._hello(2, session, b"\x13\1\0", chosen)) + _CHANGE_CIPHER + _header(hidden), hidden)
        self.ask(_CHANGE_CIPHER + _header(53), 53)

    def start_as_windows(self, name, certificate=None, session=b""):
        """TLS 1.2. With the session that it gives, a later connection resumes this one, and sees no certificate."""
        random, ciphers = self.wire.random, _sized(bytes.fromhex(_WINDOWS_CIPHERS)) + b"\1\0"
        self.ask(_record(self._hello(1, session, ciphers, _extensions(name, _WINDOWS_EXTENSIONS))))
        given = session or random.randbytes(32)
        hello = _record(self._hello(2, given, b"\xc0\x30\0", _extension(0xFF01, b"\0") + _extension(0x17, b"")))
        finished = [_CHANGE_CIPHER + _record(bytes(8) + random.randbytes(32)) for _ in range(2)]
        if session:
            self.answer(hello + finished[0])
            self.ask(finished[1])
            return session
        key = b"\3\0\x1d" + _sized(random.randbytes(32), 1) + b"\x08\4" + _sized(random.randbytes(256))
        messages = _message(11, _sized(_sized(certificate, 3), 3)), _message(12, key), _message(14, b"")
        self.answer(hello + b"".join(map(_record, messages)))
        self.ask(_record(_message(16, _sized(random.randbytes(32), 1))) + finished[0])
        self.answer(finished[1])
        return given

    def request(self, size):
        self._records(self.ask, size)

    def reply(self, size):
        self._records(self.answer, size)

    @staticmethod
    def _records(send, size):
        for start in range(0, size, _LONGEST_RECORD):
            length = min(size - start, _LONGEST_RECORD) + 24
            send(_header(length), length)

    def _hello(self, kind, session, middle, extensions):
        return _message(
            kind, b"\3\3" + self.wire.random.randbytes(32) + _sized(session, 1) + middle + _sized(extensions)
        )


def certificate(random, subject, issuer, not_before, not_after):
    def name(text):
        return [x509.X509_RDN(rdn=[x509.X509_AttributeTypeAndValue(type="2.5.4.3", value=ASN1_UTF8_STRING(text))])]

    key = x509.RSAPublicKey(modulus=random.getrandbits(2048) | 1 << 2047 | 1, publicExponent=65537)
    rsa = x509.X509_AlgorithmIdentifier(algorithm=ASN1_OID("1.2.840.113549.1.1.1"))
    signed = x509.X509_TBSCertificate(
        serialNumber=random.getrandbits(126),
        issuer=name(issuer),
        subject=name(subject),
        validity=x509.X509_Validity(not_before=ASN1_UTC_TIME(not_before), not_after=ASN1_UTC_TIME(not_after)),
        subjectPublicKeyInfo=x509.X509_SubjectPublicKeyInfo(signatureAlgorithm=rsa, subjectPublicKey=key),
        extensions=None,
    )
    signature = ASN1_BIT_STRING(random.randbytes(256), readable=True)
    return bytes(x509.X509_Cert(tbsCertificate=signed, signatureValue=signature))


def revocation_list(issued):
    return bytes(x509.X509_CRL(tbsCertList=x509.X509_TBSCertList(this_update=ASN1_UTC_TIME(issued))))


def _extensions(name, others):
    named = _extension(0, _sized(b"\0" + _sized(name.encode())))
    return named + b"".join(_extension(kind, bytes.fromhex(body)) for kind, body in others.items())


def _extension(kind, body):
    return kind.to_bytes(2) + _sized(body)


def _message(kind, body):
    return bytes([kind]) + _sized(body, 3)


def _record(handshake):
    return b"\x16\3\3" + _sized(handshake)


def _header(length):
    return struct.pack("!BHH", 23, 0x303, length)


def _sized(body, width=2):
    return len(body).to_bytes(width) + body
