"""SMB's actions as events."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from nidscli.arrow import from_numpy, from_texts
from nidscli.protocols.conversations import Login, column
from nidscli.protocols.file_kinds import FILE_KINDS
from nidscli.protocols.parser import Transactions
from nidscli.protocols.smb import commands as verbs
from nidscli.protocols.smb.commands import NONE
from nidscli.protocols.smb.digests import Digest
from nidscli.protocols.smb.statuses import status_name
from nidscli.protocols.smb.tracking import MORE_PROCESSING_REQUIRED

# By verb: on a file, and on a pipe.
_ACTION_NAMES = {
    verbs.CONNECT: ("TREE_CONNECT", "TREE_CONNECT"),
    verbs.OPEN: ("FILE_OPEN", "PIPE_OPEN"),
    verbs.READ: ("FILE_READ", "PIPE_READ"),
    verbs.WRITE: ("FILE_WRITE", "PIPE_WRITE"),
    verbs.DELETE: ("FILE_DELETE", "FILE_DELETE"),
    verbs.RENAME: ("FILE_RENAME", "FILE_RENAME"),
    verbs.QUERY: ("FILE_QUERY", "FILE_QUERY"),
    verbs.TRANSACTION: ("TRANSACTION", "TRANSACTION"),
}


def judge_login(login: Login, status: int, guest: bool, binds: bool) -> None:
    if guest and (login.user or "guest").lower() != "guest":  # the server let it in without knowing the account
        login.error_msg = "MAPPED_TO_GUEST"
    elif status == 0:
        login.success = True
    elif status not in (NONE, MORE_PROCESSING_REQUIRED):
        # A further channel of a session is refused for other reasons than its password.
        login.success, login.error_msg = None if binds else False, status_name(status)


class ActionTables:
    def __init__(
        self, actions: np.ndarray, names: np.ndarray, logins: dict[int, Login], digests: dict[int, Digest]
    ) -> None:
        self._actions, self._logins, self._digests = actions, logins, digests
        self._name_ends = np.flatnonzero(names == 0)
        encoded = np.frombuffer(names.tobytes().decode("utf-16-le", "replace").encode(), np.uint8)
        ends = np.flatnonzero(encoded == 0)
        offsets = np.append(0, ends - np.arange(len(ends))).astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(encoded[encoded != 0])]
        self._names = pa.Array.from_buffers(pa.string(), len(ends), buffers)

    def transactions(self) -> Iterator[Transactions]:
        actions = self._actions
        verb, file = actions["verb"], actions["file"]
        moves_data = (verb == verbs.READ) | (verb == verbs.WRITE)
        # RPC has events of its own.
        shown = (verb >= verbs.CONNECT) & (verb <= verbs.TRANSACTION) & ~(moves_data & actions["rpc"][file])
        transfers = moves_data & ~actions["pipe"][file] & (actions["byte_count"] > 0)
        for event_type, wanted, columns in (("smb", shown, self._smb_columns), ("file", transfers, self._file_columns)):
            if len(rows := np.flatnonzero(wanted)):
                yield Transactions(event_type, actions["connection"][rows], actions["time_ns"][rows], columns(rows))

    def _smb_columns(self, rows: np.ndarray) -> dict[str, pa.Array]:
        actions = self._actions
        verb, name, tree, size = (actions[field][rows] for field in ("verb", "name", "tree", "byte_count"))
        connects, is_pipe = verb == verbs.CONNECT, actions["pipe"][actions["file"][rows]]
        labels = from_texts([label for pair in _ACTION_NAMES.values() for label in pair])
        statuses, status = np.unique(actions["status"][rows], return_inverse=True)
        users = column([login.user for login in self._logins.values()], pa.string())
        login_numbers = np.full(len(actions) + 1, NONE)
        login_numbers[list(self._logins)] = np.arange(len(self._logins))
        return {
            "share": self._named(np.where(connects, name, np.where(tree == NONE, NONE, actions["name"][tree]))),
            "path": self._named(np.where(connects, NONE, name)),
            "previous_path": self._named(actions["old_name"][rows]),
            "action": labels.take(from_numpy(2 * (verb - verbs.CONNECT) + is_pipe)),
            "status": from_texts(list(map(status_name, statuses.tolist()))).take(
                from_numpy(status, statuses[status] != NONE)
            ),
            "size": from_numpy(size, (size >= 0) & ~(is_pipe & (verb == verbs.OPEN))),
            "user": _take(users, login_numbers[actions["session"][rows]]),
        }

    def _file_columns(self, rows: np.ndarray) -> dict[str, pa.Array]:
        transfers = self._actions.take(rows)
        files, upload = self._actions.take(transfers["file"]), transfers["verb"] == verbs.WRITE
        sized = (files["verb"] == verbs.OPEN) & (upload | (files["byte_count"] != NONE)) & (files["file_size"] >= 0)
        columns = {
            "service": from_texts(["smb"]).take(from_numpy(np.zeros(len(rows), np.int8))),
            "name": self._named(transfers["name"]),
            "kind": from_texts(FILE_KINDS).take(from_numpy(transfers["kind"], transfers["kind"] != 0)),
            "size": from_numpy(files["file_size"], sized),
            "upload": from_numpy(upload),
        }
        if self._digests:
            # Until it is closed, more may be written.
            sizes = np.where(sized & (files["closed"] | ~upload), files["file_size"], NONE).tolist()
            digests = map(self._digests.get, rows.tolist())
            hashes = [digest and digest.of_whole(size) for digest, size in zip(digests, sizes, strict=True)]
            columns["sha256"] = column(hashes, pa.string())
        return columns

    def _named(self, starts: np.ndarray) -> pa.Array:
        return _take(self._names, np.where(starts == NONE, NONE, np.searchsorted(self._name_ends, starts)))


def _take(values: pa.Array, indices: np.ndarray) -> pa.Array:
    return values.take(from_numpy(indices, indices != NONE))
