"""The commands of SMB 2 and 3 (MS-SMB2, section 2.2). Offsets count from the start of the 64-byte header."""

import numpy as np

from nidscli.compiled import lean_kernel, subroutine
from nidscli.octets import little_u16, u8
from nidscli.protocols.smb import commands as verbs
from nidscli.protocols.smb import framer as codes
from nidscli.protocols.smb.commands import little_u32, little_u64, set_data

_IS_REPLY, _IS_RELATED = 1, 4
_PENDING = 0x103  # the true reply follows
_ERROR_BODY = 9
_PIPE_TRANSCEIVE, _REFERRAL, _REFERRAL_EX = 0x11C017, 0x60194, 0x601B0
_FILE_INFORMATION, _RENAME, _DISPOSITION, _END_OF_FILE, _DISPOSITION_EX, _RENAME_EX = 1, 10, 13, 20, 64, 65
_PIPE_SHARE = 2
_MIXER = 0x2545F4914F6CDD1D  # folds two ids into one


@subroutine
def _handle(data: np.ndarray, at: int) -> int:
    return little_u64(data, at) * _MIXER + little_u64(data, at + 8)


@lean_kernel
def decode(data: np.ndarray, command: np.record) -> None:
    code, flags = little_u16(data, 12), u8(data, 16)
    command.id, command.session, command.wide = little_u64(data, 24), little_u64(data, 40), True
    command.tree = command.session * _MIXER + little_u32(data, 36)
    if flags & _IS_REPLY:
        needed = _decode_reply(data, code, command)
    else:
        command.related = flags & _IS_RELATED != 0
        needed = _decode_request(data, code, command)
    if data.size < needed:
        command.verb = verbs.MALFORMED


@subroutine
def _decode_request(data: np.ndarray, code: int, command: np.record) -> int:
    """Gives how many bytes it relied on."""
    command.handle = _handle(data, 72 if (code == codes.CLOSE) | (code == codes.IOCTL) else 80)
    if code == codes.SESSION_SETUP:
        command.verb, command.binds = verbs.LOGIN, u8(data, 66) & 1
        set_data(command, little_u16(data, 76), little_u16(data, 78))
        return 80
    if (code == codes.TREE_CONNECT) | (code == codes.CREATE):
        at = 108 if code == codes.CREATE else 68
        command.verb = verbs.OPEN if code == codes.CREATE else verbs.CONNECT
        command.deletes = (code == codes.CREATE) & (little_u32(data, 104) & verbs.DELETE_ON_CLOSE != 0)
        command.name_start = max(little_u16(data, at), 64)
        command.name_end = command.name_start + little_u16(data, at + 2)
        return at + 4
    if code == codes.CLOSE:
        command.verb = verbs.CLOSE
        return 88
    if code == codes.IOCTL:
        control, at, size = little_u32(data, 68), little_u32(data, 88), little_u32(data, 92)
        command.verb = verbs.IGNORED
        if control == _PIPE_TRANSCEIVE:
            command.verb = verbs.TRANSCEIVE
            set_data(command, at, size)
        elif (control == _REFERRAL) | (control == _REFERRAL_EX):  # where a path of DFS leads
            command.verb, command.name_end = verbs.QUERY, at + size
            command.name_start = at + (2 if control == _REFERRAL else 10)
    elif code == codes.SET_INFO:
        at, what = little_u16(data, 72), u8(data, 67) * (u8(data, 66) == _FILE_INFORMATION)
        command.verb = verbs.IGNORED
        if (what == _RENAME) | (what == _RENAME_EX):
            command.verb = verbs.RENAME
            command.name_start, command.name_end = at + 20, at + 20 + little_u32(data, at + 16)
        elif ((what == _DISPOSITION) | (what == _DISPOSITION_EX)) and u8(data, at) & 1:
            command.verb = verbs.DELETE
        elif what == _END_OF_FILE:
            command.verb, command.file_size = verbs.RESIZE, little_u64(data, at)
            return at + 8
    else:
        command.verb, command.offset = verbs.READ, little_u64(data, 72)
        if code == codes.WRITE:
            command.verb = verbs.WRITE
            set_data(command, little_u16(data, 66), little_u32(data, 68))
    return 96


@subroutine
def _decode_reply(data: np.ndarray, code: int, command: np.record) -> int:
    command.status = little_u32(data, 8)
    command.verb = verbs.IGNORED if (command.status == _PENDING) | (code == codes.CLOSE) else verbs.REPLY
    if code == codes.SESSION_SETUP:
        command.guest = (command.status == 0) & (u8(data, 66) & 1 != 0)
    elif command.status != 0 and little_u16(data, 64) <= _ERROR_BODY:
        return 32
    elif code == codes.TREE_CONNECT:
        command.pipe = u8(data, 66) == _PIPE_SHARE
    elif code == codes.CREATE:
        command.file_size, command.handle = little_u64(data, 112), _handle(data, 128)
        return 144
    elif code == codes.READ:
        set_data(command, u8(data, 66), little_u32(data, 68))
        return 72
    elif code == codes.IOCTL:
        set_data(command, little_u32(data, 96), little_u32(data, 100))
        return 104
    return 48
