"""The files of a zip archive (PKWARE's APPNOTE.TXT).

zipfile reads the directory. The content is read here, since zipfile decrypts a megabyte a second, knows no AES, and
puts no cap on what bzip2 and LZMA expand to.
"""

import bz2
import lzma
import os
import stat
import struct
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from isal import igzip_lib, isal_zlib

from nidscli.errors import InputError
from nidscli.flows.accounting import InputAccount
from nidscli.flows.archives.members import PIECE_BYTES, Allowance, Entry, Spool, entry_path, open_seekable
from nidscli.flows.streams import Source

NEEDS_PASSWORD = "it is encrypted; give its password with --password"
WRONG_PASSWORD = "the --password does not open it"
DAMAGED = "its data in the archive is cut short or damaged"
_DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype"}  # Office and OpenDocument files are zips too
_ENCRYPTED, _HAS_END_MARKER, _HAS_DESCRIPTOR, _STRONG_ENCRYPTION = 1, 2, 8, 64
_AES_METHOD, _AES_FIELD = 99, 0x9901
_METHOD_NAMES = {9: "Deflate64", 93: "zstd", 95: "xz", 98: "PPMd"}
_LOCAL_HEADER = struct.Struct("<4s6xH14xHH")  # signature, time, and the lengths of the name and the extra fields
_FAULTS = (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, OSError, struct.error, lzma.LZMAError)


def read_zip(
    archive: Source, account: InputAccount, spool: Spool, allowance: Allowance, password: str | None
) -> list[Entry] | None:
    """None for a document that only has the form of a zip."""
    with archive.open() as stream:
        if stream.compression:
            archive = spool.keep(archive.path, _spending(allowance, stream))
    with open_seekable(archive) as file:
        try:
            listed = zipfile.ZipFile(file).infolist()
        except _FAULTS as error:
            raise InputError(archive.path, "the zip archive is cut short or damaged; `zip -FF` may mend it") from error
        if any(one.filename in _DOCUMENT_PARTS for one in listed):
            return None
        allowance.spend(sum(max(one.file_size, one.compress_size) for one in listed), len(listed))
        links = sum(stat.S_ISLNK(one.external_attr >> 16) for one in listed)
        account.notes += [f"Symbolic links in an archive are not followed: {links:,}."] * bool(links)
        files = [one for one in listed if not stat.S_ISLNK(one.external_attr >> 16) and not _is_folder(one)]
        entries = [_entry(file, entry_path(archive, one.filename), one, spool, password) for one in files]
    for fault in (NEEDS_PASSWORD, WRONG_PASSWORD):
        if entries and all(entry.fault == fault for entry in entries):
            raise InputError(archive.path, fault)
    return entries


def _spending(allowance: Allowance, stream: IO[bytes]) -> Iterator[bytes]:
    while piece := stream.read(PIECE_BYTES):
        allowance.spend(len(piece), files=0)
        yield piece


def _is_folder(listed: zipfile.ZipInfo) -> bool:
    return listed.filename.endswith(("/", "\\")) and not listed.file_size


def _entry(file: IO[bytes], path: str, listed: zipfile.ZipInfo, spool: Spool, password: str | None) -> Entry:
    entry = spool.keep_until_damage(path, _checked_content(file, path, listed, password))
    if entry.fault == DAMAGED and listed.flag_bits & _ENCRYPTED:  # one wrong password in 256 passes the first check
        return Entry(path, None, f"{WRONG_PASSWORD}, or {DAMAGED}")
    return entry


def _checked_content(file: IO[bytes], path: str, listed: zipfile.ZipInfo, password: str | None) -> Iterator[bytes]:
    size = crc = 0
    try:
        method, pieces = _decrypted(file, path, listed, password)
        for piece in _decompressed(pieces, path, method, listed):
            size, crc = size + len(piece), isal_zlib.crc32(piece, crc)
            if size > listed.file_size:
                break
            yield piece
    except (*_FAULTS, igzip_lib.IsalError) as error:  # type: ignore[misc]
        raise InputError(path, DAMAGED) from error
    has_crc = listed.CRC or listed.compress_type != _AES_METHOD  # its signature may stand in for it
    if size != listed.file_size or (has_crc and crc != listed.CRC):
        raise InputError(path, DAMAGED)


def _decrypted(
    file: IO[bytes], path: str, listed: zipfile.ZipInfo, password: str | None
) -> tuple[int, Iterator[bytes]]:
    """The method of compression, and the compressed bytes."""
    file.seek(listed.header_offset)
    signature, time, *lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    if signature != b"PK\3\4":
        raise InputError(path, DAMAGED)
    file.seek(sum(lengths), os.SEEK_CUR)
    if not listed.flag_bits & _ENCRYPTED:
        return listed.compress_type, _pieces(file, listed.compress_size)
    if listed.flag_bits & _STRONG_ENCRYPTION:
        raise InputError(path, "it has PKWARE's own encryption, which is not read; unpack it with `7z x`")
    if password is None:
        raise InputError(path, NEEDS_PASSWORD)
    from nidscli.flows.archives.ciphers import WinZipAes, ZipCrypto

    method, secret = listed.compress_type, os.fsencode(password)
    cipher: WinZipAes | ZipCrypto
    if method == _AES_METHOD:
        strength, method = _aes_settings(listed.extra)
        cipher = WinZipAes(secret, strength)
    else:
        cipher = ZipCrypto(secret, check=time >> 8 if listed.flag_bits & _HAS_DESCRIPTOR else listed.CRC >> 24)
    if not cipher.accepts(file.read(cipher.header_bytes)):
        raise InputError(path, WRONG_PASSWORD)

    def plain_pieces() -> Iterator[bytes]:
        yield from map(cipher.decrypt, _pieces(file, listed.compress_size - cipher.header_bytes - cipher.trailer_bytes))
        if not cipher.is_authentic(file.read(cipher.trailer_bytes)):
            raise InputError(path, DAMAGED)

    return method, plain_pieces()


def _aes_settings(extra: bytes) -> tuple[int, int]:
    """The key's strength and the real method."""
    at = 0
    while (field := struct.unpack_from("<HH", extra, at))[0] != _AES_FIELD:
        at += 4 + field[1]
    return struct.unpack_from("<BH", extra, at + 8)


def _pieces(file: IO[bytes], size: int) -> Iterator[bytes]:
    while size > 0 and (piece := file.read(min(size, PIECE_BYTES))):
        size -= len(piece)
        yield piece


def _decompressed(pieces: Iterator[bytes], path: str, method: int, listed: zipfile.ZipInfo) -> Iterator[bytes]:
    if method == zipfile.ZIP_STORED:
        yield from pieces
        return
    decompressor: Any
    if method == zipfile.ZIP_DEFLATED:
        decompressor = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
    elif method == zipfile.ZIP_BZIP2:
        decompressor = bz2.BZ2Decompressor()
    elif method == zipfile.ZIP_LZMA:
        decompressor = lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=1 << 31)
    else:
        name = _METHOD_NAMES.get(method, f"method {method}")
        raise InputError(path, f"it is compressed with {name}, which is not read; unpack it with `7z x`")
    for number, piece in enumerate(pieces):
        if method == zipfile.ZIP_LZMA and not number:  # its own header, in place of zip's: properties, then the size
            size = b"\xff" * 8 if listed.flag_bits & _HAS_END_MARKER else listed.file_size.to_bytes(8, "little")
            piece = piece[4:9] + size + piece[9:]
        while not decompressor.eof and (content := decompressor.decompress(piece, PIECE_BYTES)):
            piece = b""
            yield content
