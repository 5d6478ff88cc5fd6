"""The commands of SMB 1 (MS-CIFS, section 2.2.4). Each is a counted run of words, and then one of bytes."""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.octets import little_u16, u8, u32
from nidscli.protocols.smb import commands as verbs
from nidscli.protocols.smb.commands import little_u32, little_u64, set_data

MAX_CHAIN = 8  # of AndX commands
_CREATE_DIRECTORY, _DELETE_DIRECTORY, _OPEN, _CREATE, _CLOSE, _DELETE, _RENAME = 0, 1, 2, 3, 4, 6, 7
_QUERY_INFORMATION, _SET_INFORMATION, _READ, _WRITE, _CREATE_NEW, _CHECK_DIRECTORY = 8, 9, 0x0A, 0x0B, 0x0F, 0x10
_LOCKING_ANDX, _TRANSACTION, _OPEN_ANDX, _READ_ANDX, _WRITE_ANDX, _TRANSACTION2 = 0x24, 0x25, 0x2D, 0x2E, 0x2F, 0x32
_SESSION_SETUP_ANDX, _LOGOFF_ANDX, _TREE_CONNECT_ANDX = 0x73, 0x74, 0x75
_NT_TRANSACT, _NT_CREATE_ANDX, _NT_RENAME = 0xA0, 0xA2, 0xA5
# Subcommands and levels of information.
_TRANSACT_PIPE, _NT_CREATE, _NT_LAST = 0x26, 1, 8
_OPEN2, _FIND_FIRST2, _QUERY_PATH, _SET_PATH, _SET_FILE, _CREATE_DIRECTORY2 = 0, 1, 5, 6, 8, 13
_SESSION_SETUP2, _REFERRAL = 14, 16
_DISPOSITION, _END_OF_FILE, _NT_RENAMING, _NT_DISPOSITION, _NT_END_OF_FILE = 0x102, 0x104, 1010, 1013, 1020
_RESPONSE_SIZE = 24  # of LM and NTLM; any other password is in clear

_VERBS = np.full(256, verbs.IGNORED, np.uint8)
_VERBS[[_CREATE_DIRECTORY, _OPEN, _CREATE, _CREATE_NEW, _OPEN_ANDX, _NT_CREATE_ANDX]] = verbs.OPEN
_VERBS[[_QUERY_INFORMATION, _SET_INFORMATION, _CHECK_DIRECTORY]] = verbs.QUERY
_VERBS[[_DELETE_DIRECTORY, _DELETE]] = verbs.DELETE
_VERBS[[_RENAME, _NT_RENAME]] = verbs.RENAME
_VERBS[[_READ, _READ_ANDX]] = verbs.READ
_VERBS[[_WRITE, _WRITE_ANDX]] = verbs.WRITE
_VERBS[[_TRANSACTION, _TRANSACTION2, _NT_TRANSACT]] = verbs.TRANSACTION
_VERBS[[_CLOSE, _SESSION_SETUP_ANDX, _TREE_CONNECT_ANDX]] = verbs.CLOSE, verbs.LOGIN, verbs.CONNECT
_CHAINS = np.zeros(256, np.bool_)
_CHAINS[[_LOCKING_ANDX, _OPEN_ANDX, _READ_ANDX, _WRITE_ANDX, _NT_CREATE_ANDX]] = True
_CHAINS[[_SESSION_SETUP_ANDX, _LOGOFF_ANDX, _TREE_CONNECT_ANDX]] = True


@lean_kernel
def decode(data: np.ndarray, commands: np.ndarray) -> int:
    """Gives how many of `commands` it has filled."""
    code, at, opened = u8(data, 4), int64(32), False
    for count in range(MAX_CHAIN):
        command, words = commands[count], u8(data, at)
        command.id = little_u16(data, 30) | little_u16(data, 26) << 16 | code << 32
        command.tree, command.session, command.wide = little_u16(data, 24), little_u16(data, 28), u8(data, 11) >> 7
        command.verb, command.related, command.handle = _VERBS[code], opened, verbs.NONE
        following = little_u16(data, at + 3)
        is_last = not (_CHAINS[code] and words >= 2 and u8(data, at + 1) != 0xFF and following > at)
        if at + 1 + 2 * words > data.size:
            command.verb = verbs.MALFORMED
        elif not u8(data, 9) & 0x80:
            _decode_request(data, code, at + 1, words, command)
        elif command.verb != verbs.IGNORED:
            command.verb, command.status = verbs.REPLY, little_u32(data, 5) * is_last
            _decode_reply(data, code, at + 1, words, command)
        if is_last:
            return count + 1
        code, at, opened = u8(data, at + 1), following, opened | (command.verb == verbs.OPEN)
    return MAX_CHAIN


@subroutine
def _aligned(at: int, command: np.record) -> int:
    return at + (at & command.wide)


@lean_kernel
def _decode_request(data: np.ndarray, code: int, at: int, words: int, command: np.record) -> None:
    rest, verb = at + 2 * words + 2, command.verb
    command.name_end = 1 << 16  # a name ends at its terminator
    if verb == verbs.LOGIN:
        first, second = little_u16(data, at + 14), little_u16(data, at + 16) * (words == 13)
        set_data(command, rest, first)
        if words != 12:
            hashed = (first == _RESPONSE_SIZE) | (second >= _RESPONSE_SIZE)
            command.legacy, command.cleartext = True, (first + second > 2) & (not hashed)
            set_data(command, _aligned(rest + first + second, command), data.size)
    elif verb == verbs.CONNECT:
        command.name_start = _aligned(rest + little_u16(data, at + 6), command)
    elif verb == verbs.TRANSACTION:
        _decode_transaction(data, code, at, rest, command)
    elif (code == _READ_ANDX) | (code == _WRITE_ANDX):
        high = 20 if code == _READ_ANDX else 24
        command.handle = little_u16(data, at + 4)
        command.offset = little_u32(data, at + 6) | little_u32(data, at + high) * (2 * words > high) << 32
        if code == _WRITE_ANDX:
            set_data(command, little_u16(data, at + 22), little_u16(data, at + 18) << 16 | little_u16(data, at + 20))
    elif (code == _READ) | (code == _WRITE) | (code == _CLOSE):
        command.handle, command.offset = little_u16(data, at), little_u32(data, at + 4)
        set_data(command, rest + 3, little_u16(data, at + 2) * (code == _WRITE))
    elif verb != verbs.IGNORED:  # the older commands put a byte before each name
        command.name_start = _aligned(rest + (not _CHAINS[code]), command)
        command.deletes = (code == _NT_CREATE_ANDX) & (little_u32(data, at + 39) & verbs.DELETE_ON_CLOSE != 0)
        if verb == verbs.RENAME:
            end = command.old_name_start = command.name_start
            while little_u16(data, end) if command.wide else u8(data, end):
                end += 1 + command.wide
            command.name_start = _aligned(end + 2 + command.wide, command)


@subroutine
def _decode_transaction(data: np.ndarray, code: int, at: int, rest: int, command: np.record) -> None:
    """One that is about no file, or that no Windows client sends, stays a TRANSACTION."""
    function, parameters, payload = little_u16(data, at + 28), little_u16(data, at + 20), little_u16(data, at + 24)
    if code == _TRANSACTION:
        if u8(data, at + 26) == 2 and function == _TRANSACT_PIPE:
            command.verb, command.handle = verbs.TRANSCEIVE, little_u16(data, at + 30)
            set_data(command, payload, little_u16(data, at + 22))
        else:
            command.name_start = _aligned(rest, command)
    elif code == _NT_TRANSACT:
        function, parameters = little_u16(data, at + 36), little_u32(data, at + 23)
        if function == _NT_CREATE:
            command.verb, command.name_start = verbs.OPEN, parameters + 53 + command.wide
            command.name_end = command.name_start + little_u32(data, parameters + 44)
            command.deletes = little_u32(data, parameters + 32) & verbs.DELETE_ON_CLOSE != 0
        elif 0 < function <= _NT_LAST:
            command.verb = verbs.IGNORED
    elif parameters < rest:
        return
    elif (function == _OPEN2) | (function == _CREATE_DIRECTORY2):
        command.verb, command.name_start = verbs.OPEN, parameters + (28 if function == _OPEN2 else 4)
    elif (function == _FIND_FIRST2) | (function == _QUERY_PATH) | (function == _SET_PATH):
        command.verb, command.name_start = verbs.QUERY, parameters + (12 if function == _FIND_FIRST2 else 6)
    elif function == _REFERRAL:
        command.verb, command.name_start = verbs.QUERY, parameters + 2
    elif function != _SESSION_SETUP2:
        level = little_u16(data, parameters + 2) * (function == _SET_FILE)
        command.verb, command.handle = verbs.IGNORED, little_u16(data, parameters)
        if ((level == _DISPOSITION) | (level == _NT_DISPOSITION)) and u8(data, payload):
            command.verb = verbs.DELETE
        elif ((level == _END_OF_FILE) | (level == _NT_END_OF_FILE)) and payload + 8 <= data.size:
            command.verb, command.file_size = verbs.RESIZE, little_u64(data, payload)
        elif level == _NT_RENAMING:
            command.verb, command.name_start = verbs.RENAME, payload + 12
            command.name_end = command.name_start + little_u32(data, payload + 8)


@lean_kernel
def _decode_reply(data: np.ndarray, code: int, at: int, words: int, command: np.record) -> None:
    rest = at + 2 * words + 2
    command.file_size = verbs.NONE
    if not words:
        return
    if code == _SESSION_SETUP_ANDX:
        command.guest = u8(data, at + 4) & 1
    elif code == _TREE_CONNECT_ANDX:
        command.pipe = u32(data, rest) == 0x49504300  # "IPC"
    elif code == _NT_CREATE_ANDX:
        command.handle, command.file_size = little_u16(data, at + 5), little_u64(data, at + 55)
        command.pipe = 1 <= little_u16(data, at + 63) <= 2
    elif code == _OPEN_ANDX:
        command.handle, command.file_size = little_u16(data, at + 4), little_u32(data, at + 12)
    elif code == _READ_ANDX:
        set_data(command, little_u16(data, at + 12), little_u16(data, at + 14) << 16 | little_u16(data, at + 10))
    elif code == _READ:
        set_data(command, rest + 3, little_u16(data, at))
    elif code == _TRANSACTION:
        set_data(command, little_u16(data, at + 14), little_u16(data, at + 12))
    elif code == _TRANSACTION2:
        if little_u16(data, at + 6) >= 12:  # the parameters of OPEN2
            command.handle = little_u16(data, little_u16(data, at + 8))
    elif code == _NT_TRANSACT:
        parameters = little_u32(data, at + 15)
        command.handle, command.file_size = little_u16(data, parameters + 2), little_u64(data, parameters + 56)
    else:
        command.handle = little_u16(data, at)
