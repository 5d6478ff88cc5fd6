"""Commands to actions: replies find their requests, and ids their sessions, shares and files."""

import numpy as np

from nidscli.compiled import int64, lean_kernel, subroutine
from nidscli.octets import little_u16, u8
from nidscli.protocols.dcerpc.framer import fragment_length
from nidscli.protocols.file_kinds import MAGIC_BYTES, kind_number
from nidscli.protocols.smb import commands as verbs
from nidscli.protocols.smb.commands import NONE
from nidscli.protocols.smb.ids import ANY_CONNECTION, HANDLE, LAST_FILE, REQUEST, SESSION, TREE, put, slot_of

MAX_NAME = 1024  # characters
ROWS_PER_COMMAND, IDS_PER_COMMAND = 3, 4  # at most
UNSEEN_OPEN = 255  # the verb of a file that was opened before the capture began
MORE_PROCESSING_REQUIRED, _BUFFER_OVERFLOW = 0xC0000016, 0x80000005
_BACKSLASH = 92

# All the reads of one opening of a file are one action, and so are all its writes. NONE stands for what is not known.
ACTION = np.dtype(
    [
        ("time_ns", np.int64),
        ("status", np.int64),
        ("byte_count", np.int64),  # of the file when it was opened, or of all that was read or written
        ("name", np.int64),  # where it starts among the names
        ("old_name", np.int64),
        ("connection", np.int32),
        # The rows of its login, its tree connect and its file's opening.
        ("session", np.int32),
        ("tree", np.int32),
        ("file", np.int32),
        ("verb", np.uint8),
        ("kind", np.uint8),  # of file, by the first bytes read or written
        ("guest", np.bool_),
        ("binds", np.bool_),
        ("pipe", np.bool_),
        # Only an opening has these.
        ("rpc", np.bool_),
        ("closed", np.bool_),
        ("reading", np.int32),
        ("writing", np.int32),
        ("file_size", np.int64),  # as it is now
    ],
    align=True,
)
ACTIONS, NAMES = 0, 1  # in `used`


@subroutine
def _row_of(slots: np.ndarray, seed: int, kind: int, connection: int, number: int) -> int:
    return int64(slots[slot_of(slots, seed, int64(kind), int64(connection), number)].row)


@subroutine
def _put(slots: np.ndarray, seed: int, kind: int, connection: int, number: int, row: int, note: int) -> None:
    put(slots, seed, int64(kind), int64(connection), int64(number), int64(row), int64(note))


@lean_kernel
def track(
    data: np.ndarray,
    messages: np.ndarray,
    commands: np.ndarray,
    actions: np.ndarray,
    names: np.ndarray,
    used: np.ndarray,
    slots: np.ndarray,
    seed: int,
) -> None:
    for number in range(commands.size):
        command = commands[number]
        command.action, command.file = NONE, NONE
        if command.verb > verbs.REPLY:
            continue
        message = messages[command.message]
        kept = data[message.start : message.start + message.size]
        # The next free row holds what all this command's actions have in common.
        draft = actions[used[ACTIONS]]
        draft.time_ns, draft.connection, draft.kind = message.time_ns, message.connection, 0
        draft.status = draft.byte_count = draft.name = draft.old_name = draft.file_size = NONE
        draft.file = draft.reading = draft.writing = NONE
        draft.guest = draft.rpc = draft.closed = False
        draft.session = _row_of(slots, seed, SESSION, message.connection, command.session)
        # With several channels, a session's ids hold on all its connections.
        owner = int64(message.connection if draft.session == NONE else actions[draft.session].connection)
        draft.tree = _row_of(slots, seed, TREE, owner, command.tree)
        draft.pipe = draft.tree != NONE and actions[draft.tree].pipe
        if command.verb == verbs.REPLY:
            _track_reply(kept, command, owner, actions, used, slots, seed)
        else:
            _track_request(kept, command, owner, actions, names, used, slots, seed)


@subroutine
def _add(actions: np.ndarray, used: np.ndarray, verb: int, file: int) -> int:
    """Make an action of the draft, and give its row."""
    row = used[ACTIONS]
    used[ACTIONS] += 1
    actions[row + 1] = actions[row]
    action = actions[row]
    action.verb, action.file = verb, row if file == NONE else file
    if file != NONE:
        action.name, action.tree, action.session = actions[file].name, actions[file].tree, actions[file].session
    return row


@lean_kernel
def _add_name(kept: np.ndarray, start: int, command: np.record, names: np.ndarray, used: np.ndarray) -> int:
    """Keep it as UTF-16 with a terminator, and give where."""
    if start == 0 or (start >= kept.size and start < command.name_end):
        return int64(NONE)
    first = at = used[NAMES]
    for place in range(start, min(command.name_end, kept.size) - command.wide, 1 + command.wide):
        letter = little_u16(kept, place) if command.wide else u8(kept, place)
        if letter == 0 or at - first == MAX_NAME:
            break
        if (at > first) | (letter != _BACKSLASH) | (command.verb == verbs.CONNECT):
            names[at] = letter
            at += 1
    names[at], used[NAMES] = 0, at + 1
    return first


@lean_kernel
def _track_request(
    kept: np.ndarray,
    command: np.record,
    owner: int,
    actions: np.ndarray,
    names: np.ndarray,
    used: np.ndarray,
    slots: np.ndarray,
    seed: int,
) -> None:
    verb, connection, note = command.verb, actions[used[ACTIONS]].connection, int64(0)
    by_name = (verb <= verbs.OPEN) | (verbs.QUERY <= verb <= verbs.TRANSACTION) | (command.old_name_start != 0)
    if by_name or (verb == verbs.DELETE and command.name_start):
        row = _add(actions, used, verb, NONE)
        actions[row].name = _add_name(kept, command.name_start, command, names, used)
        actions[row].old_name = _add_name(kept, command.old_name_start, command, names, used)
        if verb == verbs.OPEN:
            _put(slots, seed, LAST_FILE, connection, 0, row, 0)
            note = int64(command.deletes)
        elif verb == verbs.LOGIN:
            actions[row].binds = command.binds
            note = _row_of(slots, seed, SESSION, ANY_CONNECTION, command.session) if command.binds else int64(NONE)
    else:
        command.file = row = _file_of(command, owner, actions, used, slots, seed)
        if verb == verbs.CLOSE:
            return
        if verb == verbs.RESIZE:
            actions[row].file_size = command.file_size
            return
        if verb == verbs.DELETE:
            row = _add(actions, used, verb, row)
        elif verb == verbs.RENAME:
            row = _add(actions, used, verb, row)
            actions[row].old_name = actions[row].name
            actions[row].name = _add_name(kept, command.name_start, command, names, used)
        else:
            file, note = actions[row], command.offset
            file.pipe |= verb == verbs.TRANSCEIVE
            if verb != verbs.READ:
                if file.writing == NONE:
                    file.writing = _add(actions, used, verbs.WRITE, row)
                _count_data(kept, command, actions[file.writing], file)
                note = command.data_end - command.data_start
            if (verb != verbs.WRITE) & (file.reading == NONE):
                file.reading = _add(actions, used, verbs.READ, row)
            row = int64(file.writing if verb == verbs.WRITE else file.reading)
    command.action = row
    _put(slots, seed, REQUEST, connection, command.id, row, note)


@subroutine
def _file_of(
    command: np.record, owner: int, actions: np.ndarray, used: np.ndarray, slots: np.ndarray, seed: int
) -> int:
    connection = actions[used[ACTIONS]].connection
    slot = slots[slot_of(slots, seed, int64(HANDLE), owner, command.handle)]
    row = int64(slot.row)
    if command.related:
        row = _row_of(slots, seed, LAST_FILE, connection, int64(0))
    if command.verb == verbs.CLOSE:
        if row != NONE:
            actions[row].closed = True
        if slot.row == row:
            slot.row = NONE
        return row
    if row == NONE:
        row = _add(actions, used, UNSEEN_OPEN, NONE)
        _put(slots, seed, HANDLE, owner, command.handle, row, 0)
    _put(slots, seed, LAST_FILE, connection, 0, row, 0)
    return row


@lean_kernel
def _count_data(kept: np.ndarray, command: np.record, action: np.record, file: np.record) -> None:
    size, start = command.data_end - command.data_start, kept[command.data_start : command.data_end]
    action.byte_count = max(action.byte_count, 0) + size
    if file.pipe:
        file.rpc |= (u8(start, 0) == 5) & (u8(start, 1) == 0)
    elif file.tree == NONE and command.offset <= 0 and fragment_length(start) == size > 0:
        file.pipe = file.rpc = True
    elif size:
        file.file_size = max(file.file_size, command.offset + size)
        if command.offset == 0 and start.size >= min(size, MAGIC_BYTES):
            action.kind = kind_number(start)


@lean_kernel
def _track_reply(
    kept: np.ndarray,
    command: np.record,
    owner: int,
    actions: np.ndarray,
    used: np.ndarray,
    slots: np.ndarray,
    seed: int,
) -> None:
    draft = actions[used[ACTIONS]]
    connection = int64(draft.connection)
    request = slots[slot_of(slots, seed, int64(REQUEST), connection, command.id)]
    row, note = int64(request.row), request.note
    if row == NONE:
        return
    request.row, action = NONE, actions[row]
    command.action, command.file = row, action.file
    if action.tree == NONE:  # the request came in one chain with its login and tree connect
        action.tree = draft.tree
    if action.session == NONE:
        action.session = draft.session
    status = 0 if command.status == _BUFFER_OVERFLOW else command.status
    if action.status != 0:  # a read past the end does not undo those before it
        action.status = status
    if status != 0:
        action.byte_count -= note * (action.verb == verbs.WRITE)
    elif action.verb == verbs.LOGIN:
        action.guest = command.guest
        _put(slots, seed, SESSION, connection, command.session, row if note == NONE else note, 0)
        if note == NONE:
            _put(slots, seed, SESSION, ANY_CONNECTION, command.session, row, 0)
    elif action.verb == verbs.CONNECT:
        action.pipe = command.pipe
        _put(slots, seed, TREE, owner, command.tree, row, 0)
    elif action.verb == verbs.OPEN:
        action.pipe |= command.pipe | draft.pipe
        action.byte_count, action.file_size = command.file_size, max(action.file_size, command.file_size)
        if not action.closed:
            _put(slots, seed, HANDLE, owner, command.handle, row, 0)
        if note:
            actions[_add(actions, used, verbs.DELETE, row)].status = 0
    elif action.verb == verbs.READ:
        command.offset = note
        _count_data(kept, command, action, actions[action.file])
