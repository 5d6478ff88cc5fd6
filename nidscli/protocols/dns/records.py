"""A DNS message's questions and answers as text, in the forms that Zeek logs."""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.octets import append_bytes, lower, pattern, u8, u16
from nidscli.protocols.dns.framer import HEADER, POINTER, name_end
from nidscli.protocols.parser import END
from nidscli.protocols.services import MDNS, NBNS

MAX_QUESTIONS, MAX_ANSWERS = 64, 64  # of one message
MAX_NAME, MAX_POINTERS, MAX_TXT = 255, 32, 2048
MAX_EXPANSION = 8  # of a message into text, through its pointers
ROOM_FOR_MESSAGE = (MAX_QUESTIONS + MAX_ANSWERS) * (MAX_TXT + 512)  # of text

_A, _NS, _CNAME, _SOA, _PTR, _MX, _TXT, _AAAA, _NB, _SRV, _DNAME = 1, 2, 5, 6, 12, 15, 16, 28, 32, 33, 39
_DIGITS, _TXT_WORD, _UNKNOWN_TYPE = pattern(b"0123456789abcdef"), pattern(b"TXT "), pattern(b"<unknown type=")
_ELLIPSIS = pattern("…".encode())
_RELEASE, _GROUP_NAME = 6, 0x80  # an opcode and a flag of NBNS
_SPACE, _DOT, _COLON, _CLOSING = b" .:>"

# One for each question of a message, or one for a message without questions.
ENTRY = np.dtype(
    [
        ("time_ns", np.int64),
        ("connection", np.int32),
        ("name_hash", np.uint32),  # 0 if a reply has no question
        ("qtype", np.int32),
        ("id", np.uint16),
        ("answers", np.uint8),
        ("rcode", np.int8),  # -1 for a query
        ("service", np.uint8),
        ("server_asks", np.bool_),
    ],
    align=True,
)


@subroutine
def _write_name(message: np.ndarray, at: int, text: np.ndarray, start: int) -> int:
    """Gives the end of the name in `text`; -1 if it is malformed or too long; or the negated end if it is cut short."""
    end, pointers = start, 0
    while pointers <= MAX_POINTERS:
        size = u8(message, at)
        if at + 1 + (size if size < 64 else 1) > message.size:
            for place in range(at + 1, message.size):
                text[end], end = lower(u8(message, place)), end + 1
            return -append_bytes(text, end, _ELLIPSIS) if end > start else -1
        if size >= POINTER:
            at, pointers = u16(message, at) & 0x3FFF, pointers + 1
            continue
        if size == 0:
            text[start] = text[start] if end > start else _DOT
            return max(end - 1, start + 1)
        if size >= 64 or end - start + size > MAX_NAME:
            break
        for place in range(size):
            text[end + place] = lower(u8(message, at + 1 + place))
        text[end + size], end, at = _DOT, end + size + 1, at + size + 1
    return -1


@subroutine
def _decode_netbios(text: np.ndarray, start: int, end: int) -> int:
    """Two letters stand for each byte of 15 padded characters and a suffix."""
    if end - start < 30:
        return end
    for at in range(start, start + 30):
        if not 97 <= text[at] < 97 + 16:
            return end
    end = start
    for place in range(15):
        byte = text[start + place] = (text[start + 2 * place] - 97) << 4 | text[start + 2 * place + 1] - 97
        end = start + place + 1 if (byte != _SPACE) & (byte != 0) else end
    return end


@subroutine
def _write_number(number: int, base: int, text: np.ndarray, at: int) -> int:
    digits, rest = int64(1), number // base
    while rest:
        digits, rest = digits + 1, rest // base
    for place in range(digits):
        text[at + digits - 1 - place], number = _DIGITS[number % base], number // base
    return at + digits


@subroutine
def _write_ipv4(address: np.ndarray, text: np.ndarray, at: int) -> int:
    for place in range(4):
        at = _write_number(u8(address, place), int64(10), text, at) + 1
        text[at - 1] = _DOT
    return at - 1


@subroutine
def _write_ipv6(address: np.ndarray, text: np.ndarray, at: int) -> int:
    """As RFC 5952 has it: the first longest run of two or more zero groups is left out."""
    run, longest, run_end = 0, 1, -1
    for group in range(8):
        run = 0 if u16(address, 2 * group) else run + 1
        if run > longest:
            longest, run_end = run, group
    for group in range(8):
        if run_end - longest < group <= run_end:
            text[at], at = _COLON, at + ((group == 0) | (group == run_end))
        else:
            at = _write_number(u16(address, 2 * group), int64(16), text, at)
            text[at], at = _COLON, at + (group < 7)
    return at


@subroutine
def _write_txt(strings: np.ndarray, text: np.ndarray, start: int) -> int:
    at, end = int64(0), start
    while at < strings.size and end - start < MAX_TXT:
        size = u8(strings, at)
        end = _write_number(size, int64(10), text, append_bytes(text, end, _TXT_WORD))
        text[end] = _SPACE
        end, at = append_bytes(text, end + 1, strings[at + 1 : at + 1 + size]) + 1, at + 1 + size
        text[end - 1] = _SPACE
    return end - 1


@subroutine
def _write_answer(message: np.ndarray, at: int, size: int, kind: int, netbios: bool, text: np.ndarray, end: int) -> int:
    value = message[at : at + size]
    if (kind == _A) & (size == 4) | (kind == _NB) & netbios & (size >= 6):
        return _write_ipv4(value[2 * (kind == _NB) :], text, end)
    if (kind == _AAAA) & (size == 16):
        return _write_ipv6(value, text, end)
    if kind == _TXT:
        return _write_txt(value, text, end)
    is_name = (kind == _NS) | (kind == _CNAME) | (kind == _SOA) | (kind == _PTR) | (kind == _DNAME)
    if (is_name | (kind == _MX) | (kind == _SRV)) & (not netbios):
        return _write_name(message, at + 2 * (kind == _MX) + 6 * (kind == _SRV), text, end)
    end = _write_number(kind, int64(10), text, append_bytes(text, end, _UNKNOWN_TYPE))
    text[end] = _CLOSING
    return end + 1


@lean_kernel
def read_messages(
    data: np.ndarray, rows: np.ndarray, entries: np.ndarray, names: np.ndarray, answers: np.ndarray, text: np.ndarray
) -> tuple[int, int, int, int]:
    """Until an output is nearly full. Gives the counts of messages, unreadable ones, entries and answers."""
    unreadable, count, answer_count, end = 0, int64(0), int64(0), int64(0)
    for number in range(rows.size):
        row = rows[number]
        if (
            (end + ROOM_FOR_MESSAGE > text.size)
            | (count + MAX_QUESTIONS > entries.size)
            | (answer_count + MAX_ANSWERS > len(answers))
        ):
            return number, unreadable, count, answer_count
        if row.kind == END:
            continue
        message, first = data[row.start + row.kind : row.start + row.size], count
        is_reply, questions, netbios = u8(message, 2) >= 0x80, u16(message, 4), row.service == NBNS
        is_bare = (questions | u16(message, 6) == 0) & (message.size >= HEADER)  # as many refusals are
        at, most = int64(HEADER), end + MAX_EXPANSION * message.size
        # Without a question, as in mDNS and NBNS, the first answer names the subject.
        for _ in range(min(max(questions, 1), MAX_QUESTIONS)):
            start, after = end, name_end(message, at)
            stop = start if is_bare else _write_name(message, at, text, start)
            if stop < -1 and row.size < row.length:  # the start of a name still shows a tunnel
                stop = -stop
            if stop < 0 or end > most or (is_bare and not is_reply):
                break
            end = _decode_netbios(text, start, stop) if netbios else stop
            entry, name_hash = entries[count], int64(1)
            for place in range(start, end):
                name_hash = name_hash * 31 + text[place] & 0x7FFFFFFF
            entry.time_ns, entry.connection, entry.service = row.time_ns, row.connection, row.service
            entry.name_hash = name_hash | 1 << 31 if questions or row.service == MDNS else 0
            entry.qtype = -1 if is_bare or after + 2 > message.size else u16(message, after)
            entry.id, entry.rcode, entry.answers = u16(message, 0), u8(message, 3) & 15 if is_reply else -1, 0
            entry.server_asks = row.from_client == is_reply
            names[count, 0], names[count, 1], count = start, end, count + 1
            at = after + 4 if questions else at
        unreadable += count == first
        if count - first != max(questions, 1):
            continue
        # A NetBIOS registration has its address in an additional record.
        registers = netbios & (u8(message, 2) >> 3 != 0) & (u8(message, 2) >> 3 != _RELEASE) & (u16(message, 10) > 0)
        for _ in range(min(u16(message, 6), MAX_ANSWERS) if is_reply else int64(registers)):
            at = name_end(message, at) + 10
            size = u16(message, at - 2)
            if at < HEADER or at + size > message.size or end > most:
                break
            if netbios & (size >= 6) & (u16(message, at - 10) == _NB) & (u8(message, at) >= _GROUP_NAME):
                break  # a workgroup is nobody's own name
            stop = _write_answer(message, at, size, u16(message, at - 10), netbios, text, end)
            if stop > end:
                answers[answer_count, 0], answers[answer_count, 1], end = end, stop, stop
                answer_count += 1
                entries[first].answers += 1
            at += size
    return rows.size, unreadable, count, answer_count
