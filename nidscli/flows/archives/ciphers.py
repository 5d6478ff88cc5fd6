"""The two ways in which zip files are encrypted. Each reads a header, then the content in pieces, then a trailer."""

import hashlib
import hmac
import zlib

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine

_AES_BLOCK = 16


class ZipCrypto:
    """PKWARE's traditional stream cipher (APPNOTE.TXT, section 6.1)."""

    header_bytes, trailer_bytes = 12, 0

    def __init__(self, password: bytes, check: int) -> None:
        self._check, self._keys = check, np.array([0x12345678, 0x23456789, 0x34567890], np.int64)
        self._crc_table = np.array([zlib.crc32(bytes([byte]), 0xFFFF_FFFF) ^ 0xFFFF_FFFF for byte in range(256)])
        _run_cipher(np.frombuffer(bytearray(password), np.uint8), self._keys, self._crc_table, 0)

    def accepts(self, header: bytes) -> bool:
        return self.decrypt(header)[-1:] == bytes([self._check])

    def decrypt(self, piece: bytes) -> bytes:
        data = np.frombuffer(bytearray(piece), np.uint8)
        _run_cipher(data, self._keys, self._crc_table, 0xFF)
        return data.tobytes()

    def is_authentic(self, trailer: bytes) -> bool:
        return True  # only the content's CRC can tell


@subroutine
def _crc_step(crc: int, byte: int, table: np.ndarray) -> int:
    return crc >> 8 ^ table[(crc ^ byte) & 0xFF]


@lean_kernel
def _run_cipher(data: np.ndarray, keys: np.ndarray, crc_table: np.ndarray, mask: int) -> None:
    """Decrypt in place and advance the keys. A `mask` of 0 takes `data` as plain already, as the password is."""
    first, second, third = keys[0], keys[1], keys[2]
    for at in range(len(data)):
        low = third & 0xFFFF | 2
        data[at] = plain = int64(data[at]) ^ (low * (low ^ 1) >> 8 & mask)
        first = _crc_step(first, plain, crc_table)
        second = ((second + (first & 0xFF)) * 134775813 + 1) & 0xFFFF_FFFF
        third = _crc_step(third, second >> 24, crc_table)
    keys[0], keys[1], keys[2] = first, second, third


class WinZipAes:
    """WinZip's AE-1 and AE-2: AES in counter mode, with a little-endian counter, and HMAC-SHA1."""

    trailer_bytes = 10

    def __init__(self, password: bytes, strength: int) -> None:
        if not 1 <= strength <= 3:
            raise ValueError("unknown length of key")
        self._password, self._key_bytes, self._blocks = password, 8 + 8 * strength, 0
        self.header_bytes = self._key_bytes // 2 + 2  # the salt, and a check of the password

    def accepts(self, header: bytes) -> bool:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        size = self._key_bytes
        keys = hashlib.pbkdf2_hmac("sha1", self._password, header[:-2], 1000, 2 * size + 2)
        self._encryptor = Cipher(algorithms.AES(keys[:size]), modes.ECB()).encryptor()
        self._signature = hmac.new(keys[size:-2], digestmod="sha1")
        return keys[-2:] == header[-2:]

    def decrypt(self, piece: bytes) -> bytes:
        """Every piece but the last must be whole blocks."""
        self._signature.update(piece)
        counters = np.zeros((-(-len(piece) // _AES_BLOCK), 2), "<u8")
        counters[:, 0] = np.arange(len(counters)) + self._blocks + 1
        self._blocks += len(counters)
        stream = np.frombuffer(self._encryptor.update(counters.tobytes()), np.uint8, len(piece))
        return (np.frombuffer(piece, np.uint8) ^ stream).tobytes()

    def is_authentic(self, trailer: bytes) -> bool:
        return hmac.compare_digest(self._signature.digest()[: self.trailer_bytes], trailer)
