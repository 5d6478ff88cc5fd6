"""The JA4 fingerprint of a client's hello, as FoxIO specifies it."""

from hashlib import sha256

from nidscli.protocols.tls.handshakes import ALPN, OFFER_HEADER, SERVER_NAME

_VERSIONS = {0x304: "13", 0x303: "12", 0x302: "11", 0x301: "10", 0x300: "s3", 2: "s2"}


def ja4(offer: bytes, transport: str) -> str:
    words = memoryview(offer).cast("H").tolist()
    (version, alpn, cipher_count, extension_count), rest = words[:OFFER_HEADER], words[OFFER_HEADER:]
    ciphers, extensions = rest[:cipher_count], rest[cipher_count : cipher_count + extension_count]
    ends = alpn.to_bytes(2)  # of the first protocol's name
    protocol = ends.decode() if ends.isalnum() else ends.hex()[::3]
    summary = f"{transport}{_VERSIONS.get(version, '00')}{'d' if SERVER_NAME in extensions else 'i'}"
    summary += f"{min(cipher_count, 99):02}{min(extension_count, 99):02}{protocol}"
    hashed = [extension for extension in extensions if extension not in (SERVER_NAME, ALPN)]
    return f"{summary}_{_digest(sorted(ciphers))}_{_digest(hashed, rest[cipher_count + extension_count :])}"


def _digest(*groups: list[int]) -> str:
    text = "_".join(",".join(map("{:04x}".format, group)) for group in groups if group)
    return sha256(text.encode()).hexdigest()[:12] if text else "0" * 12
