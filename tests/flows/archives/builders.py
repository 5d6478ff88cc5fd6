"""Archives from a dict of names and contents. Encrypted zips are written from the formats' own descriptions."""

import hashlib
import hmac
import io
import struct
import tarfile
import zipfile
import zlib

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return content.getvalue()


def tarred(files, format=tarfile.PAX_FORMAT):
    """A content that is text is a symbolic link's target."""
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w", format=format) as archive:
        for name, data in files.items():
            header = tarfile.TarInfo(name)
            if isinstance(data, str):
                header.type, header.linkname, data = tarfile.SYMTYPE, data, b""
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return content.getvalue()


def _zip_crypto(packed, password, crc):
    keys = [0x12345678, 0x23456789, 0x34567890]

    def update(byte):
        keys[0] = ~zlib.crc32(bytes([byte]), ~keys[0] & 0xFFFFFFFF) & 0xFFFFFFFF
        keys[1] = ((keys[1] + keys[0] % 256) * 134775813 + 1) & 0xFFFFFFFF
        keys[2] = ~zlib.crc32(bytes([keys[1] >> 24]), ~keys[2] & 0xFFFFFFFF) & 0xFFFFFFFF

    for byte in password:
        update(byte)
    encrypted = bytearray()
    for byte in bytes(11) + bytes([crc >> 24]) + packed:
        encrypted.append(byte ^ ((keys[2] | 2) * (keys[2] & ~2 ^ 3) >> 8) & 255)
        update(byte)
    return bytes(encrypted)


def _aes(packed, password, size):
    salt = bytes(range(size // 2))
    keys = hashlib.pbkdf2_hmac("sha1", password, salt, 1000, 2 * size + 2)
    counters = b"".join(number.to_bytes(16, "little") for number in range(1, len(packed) // 16 + 2))
    stream = Cipher(algorithms.AES(keys[:size]), modes.ECB()).encryptor().update(counters)
    encrypted = bytes(one ^ other for one, other in zip(packed, stream, strict=False))
    return salt + keys[-2:] + encrypted + hmac.digest(keys[size:-2], encrypted, "sha1")[:10]


def encrypted_zip(files, password, aes_bits=0):
    entries = directory = b""
    for name, data in files.items():
        packed, crc, method, extra = zlib.compress(data, wbits=-15), zlib.crc32(data), 8, b""
        if aes_bits:
            extra = struct.pack("<HHH2sBH", 0x9901, 7, 2, b"AE", aes_bits // 64 - 1, method)
            packed, crc, method = _aes(packed, password.encode(), aes_bits // 8), 0, 99
        else:
            packed = _zip_crypto(packed, password.encode(), crc)
        fields = struct.pack("<5H3I2H", 20, 1, method, 0, 33, crc, len(packed), len(data), len(name), len(extra))
        directory += b"PK\1\2\x14\0" + fields + struct.pack("<10xI", len(entries)) + name.encode() + extra
        entries += b"PK\3\4" + fields + name.encode() + extra + packed
    return (
        entries + directory + struct.pack("<4s4xHHIIH", b"PK\5\6", *[len(files)] * 2, len(directory), len(entries), 0)
    )
