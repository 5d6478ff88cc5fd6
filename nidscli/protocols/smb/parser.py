"""SMB's messages to actions. Kernels do all that is frequent; Python reads logins and RPC, and hashes files."""

from collections.abc import Iterator

import numpy as np

from nidscli.compiled import int64, lean_kernel
from nidscli.octets import u8
from nidscli.protocols.conversations import MALFORMED, Journal, Login, plain_rows, remember, text
from nidscli.protocols.dcerpc.association import Association, Pipe
from nidscli.protocols.gssapi.tokens import token_login
from nidscli.protocols.parser import END, Messages, Transactions
from nidscli.protocols.smb import commands as verbs
from nidscli.protocols.smb.commands import COMMAND, NONE
from nidscli.protocols.smb.digests import Digest
from nidscli.protocols.smb.framer import CONTENT, HASHED, UNREADABLE, VERSION_1
from nidscli.protocols.smb.ids import Ids
from nidscli.protocols.smb.tables import ActionTables, judge_login
from nidscli.protocols.smb.tracking import (
    ACTION,
    ACTIONS,
    IDS_PER_COMMAND,
    MAX_NAME,
    NAMES,
    ROWS_PER_COMMAND,
    track,
)
from nidscli.protocols.smb.version1 import MAX_CHAIN
from nidscli.protocols.smb.version1 import decode as decode_version_1
from nidscli.protocols.smb.version2 import decode as decode_version_2

MAX_PIPES = 1 << 14  # that are followed at once
_COMMANDS_AT_ONCE = 4096


@lean_kernel
def _decode(data: np.ndarray, messages: np.ndarray, commands: np.ndarray) -> tuple[int, int]:
    """As many messages as fit. Gives their count, and that of their commands."""
    count = int64(0)
    for number in range(messages.size):
        if count + MAX_CHAIN > commands.size:
            return number, count
        message, found = messages[number], int64(1)
        kept = data[message.start : message.start + message.size]
        if message.kind == END:
            found = 0
        elif message.kind == CONTENT:
            commands[count].verb = verbs.MORE_DATA
        elif message.kind == UNREADABLE:
            commands[count].verb = verbs.MALFORMED
        elif u8(kept, 0) == VERSION_1:
            found = decode_version_1(kept, commands[count:])
        else:
            decode_version_2(kept, commands[count])
        for place in range(count, count + found):
            commands[place].message = number
        count += found
    return messages.size, count


class SmbParser:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._ids = journal, Ids()
        self._actions, self._names, self._used = np.zeros(0, ACTION), np.zeros(0, np.uint16), np.zeros(2, np.int64)
        # These three are by the row of an action.
        self._logins: dict[int, Login] = {}
        self._pipes: dict[int, Pipe] = {}
        self._digests: dict[int, Digest] = {}
        # By connection and direction, the block being hashed: its digest, its span in the stream, its file offset.
        self._blocks: dict[tuple[int, bool], tuple[Digest, int, int, int]] = {}

    def add(self, messages: Messages) -> None:
        rows = messages.rows
        while len(rows):
            commands = np.zeros(min(len(rows) + MAX_CHAIN, _COMMANDS_AT_ONCE), COMMAND)
            done, count = _decode(messages.data, rows, commands)
            self._add_commands(messages.data, rows, commands[:count])
            self._ids.ended.append(rows["connection"][:done][rows["kind"][:done] == END])
            rows = rows[done:]

    def finish(self) -> Iterator[Transactions]:
        actions = self._actions[: self._used[ACTIONS]]
        outcomes = plain_rows(actions.take(list(self._logins)), "status", "guest", "binds")
        for login, outcome in zip(self._logins.values(), outcomes, strict=True):
            judge_login(login, *outcome)
        return ActionTables(actions, self._names[: self._used[NAMES]], self._logins, self._digests).transactions()

    def _add_commands(self, data: np.ndarray, messages: np.ndarray, commands: np.ndarray) -> None:
        named = np.count_nonzero(commands["name_start"]) + np.count_nonzero(commands["old_name_start"])
        self._actions = _with_room(self._actions, self._used[ACTIONS], ROWS_PER_COMMAND * len(commands) + 1)
        self._names = _with_room(self._names, self._used[NAMES], (MAX_NAME + 1) * int(named))
        self._ids.reserve(IDS_PER_COMMAND * len(commands))
        track(data, messages, commands, self._actions, self._names, self._used, self._ids.slots, self._ids.seed)

        verb, file = commands["verb"], commands["file"]
        self._journal.unparsed += int(np.count_nonzero(verb == verbs.MALFORMED))
        has_data = (file != NONE) & ((commands["data_end"] > commands["data_start"]) | (verb == verbs.CLOSE))
        is_rpc, is_file = self._actions["rpc"][file], ~self._actions["pipe"][file]
        is_hashed = has_data & is_file & (messages["kind"][commands["message"]] == HASHED)
        for wanted, read in (
            (verb == verbs.LOGIN, self._read_logins),
            (has_data & is_rpc, self._read_pipes),
            (is_hashed | (verb == verbs.MORE_DATA), self._hash),
        ):
            if wanted.any():
                chosen = commands.compress(wanted)
                read(data.data, messages.take(chosen["message"]), chosen)

    def _read_logins(self, data: memoryview, messages: np.ndarray, commands: np.ndarray) -> None:
        columns = (
            plain_rows(messages, "connection", "time_ns"),
            plain_rows(commands, "action", "legacy", "wide", "cleartext"),
        )
        for token, (connection, time_ns), (row, legacy, wide, cleartext) in zip(
            _data(data, messages, commands), *columns, strict=True
        ):
            if login := _legacy_login(token, wide, cleartext) if legacy else token_login(token):
                self._logins[row] = self._journal.add(connection, time_ns, login)

    def _read_pipes(self, data: memoryview, messages: np.ndarray, commands: np.ndarray) -> None:
        columns = (
            plain_rows(messages, "connection", "time_ns"),
            plain_rows(commands, "verb", "file", "data_start", "data_end"),
        )
        for kept, (connection, time_ns), (verb, file, start, end) in zip(
            _data(data, messages, commands), *columns, strict=True
        ):
            if verb == verbs.CLOSE:
                self._pipes.pop(file, None)
                continue
            if file not in self._pipes:
                association = Association(self._journal, connection, self._pipe_name(file))
                remember(self._pipes, file, Pipe(association), MAX_PIPES)
            try:
                self._pipes[file].read(connection, time_ns, verb != verbs.REPLY, kept, end - start)
            except MALFORMED:
                self._journal.unparsed += 1

    def _pipe_name(self, file: int) -> str | None:
        start = self._actions["name"][file]
        letters = self._names[start : min(start + MAX_NAME, self._used[NAMES])].tobytes()
        return None if start == NONE else text(letters, wide=True).partition("\0")[0].rpartition("\\")[2]

    def _hash(self, data: memoryview, messages: np.ndarray, commands: np.ndarray) -> None:
        for (connection, from_client, position, at, size), (verb, row, file, offset, start, end) in zip(
            plain_rows(messages, "connection", "from_client", "offset", "start", "size"),
            plain_rows(commands, "verb", "action", "file", "offset", "data_start", "data_end"),
            strict=True,
        ):
            if verb == verbs.CLOSE:
                for row in self._actions[["reading", "writing"]][file].tolist():
                    if row in self._digests:
                        self._digests[row].close()
                continue
            if verb != verbs.MORE_DATA:
                if row not in self._digests:
                    self._digests[row] = Digest(self._journal, written=verb == verbs.WRITE)
                block = self._digests[row], position + start, position + end, offset
                remember(self._blocks, (connection, from_client), block, MAX_PIPES)
            if (connection, from_client) in self._blocks:
                digest, start, end, offset = self._blocks[connection, from_client]
                first, last = max(start, position), min(end, position + size)
                if first < last:
                    digest.add(offset + first - start, data[at + first - position : at + last - position].tobytes())


def _with_room(array: np.ndarray, used: int, room: int) -> np.ndarray:
    if used + room <= len(array):
        return array
    larger = np.zeros(2 * (used + room), array.dtype)
    larger.view(np.uint8)[: used * array.itemsize] = array[:used].view(np.uint8)
    return larger


def _data(data: memoryview, messages: np.ndarray, commands: np.ndarray) -> Iterator[bytes]:
    """What was kept of each command's data."""
    starts, ends = (
        messages["start"] + np.minimum(commands[name], messages["size"]) for name in ("data_start", "data_end")
    )
    return (data[start:end].tobytes() for start, end in zip(starts.tolist(), ends.tolist(), strict=True))


def _legacy_login(names: bytes, wide: bool, cleartext: bool) -> Login:
    """From before extended security, when the account and domain followed the password or response."""
    user, domain, *_ = *text(names, wide).split("\0")[:-1], None, None
    return Login("smb" if cleartext else "ntlm", user, domain or None, cleartext=cleartext)
