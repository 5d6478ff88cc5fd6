"""One DCE-RPC connection or pipe: the interfaces that it has bound, its login and its calls."""

import re
import struct
from uuid import UUID

from nidscli.protocols.conversations import Call, Conversation, Journal, Login, Message, remember
from nidscli.protocols.dcerpc.arguments import HANDLE_PLACES, HANDLE_SIZE, NAME_READERS
from nidscli.protocols.dcerpc.framer import (
    ALTER_CONTEXT,
    AUTH3,
    BIND,
    BIND_NAK,
    FAULT,
    FIRST_FRAGMENT,
    HEADER_SIZE,
    KEPT,
    REQUEST,
    RESPONSE,
)
from nidscli.protocols.dcerpc.interfaces import Interface, interface, usual_interface
from nidscli.protocols.gssapi.tokens import token_login

_HAS_OBJECT = 0x80
_PRIVACY = 6  # the level of authentication at which arguments are encrypted
_TRAILER_SIZE, _STUB_AT = 8, 24
_REFUSALS = {5: "ACCESS_DENIED", 0x721: "SEC_PKG_ERROR"}
# By whether it is little-endian: the fragment's length, the token's, and the call's number.
_HEADERS = struct.Struct(">8xHHI"), struct.Struct("<8xHHI")
_PAIRS = struct.Struct(">HH"), struct.Struct("<HH")
_HEADER_START = re.compile(rb"\x05[\0\1][\0-\x14].[\x10\0]\0\0\0", re.S)


class Association(Conversation):
    def __init__(self, journal: Journal, connection: int, pipe: str | None = None) -> None:
        super().__init__(journal, connection)
        self._pipe = pipe
        self._contexts: dict[int, Interface] = {}
        self._opening: dict[int, Call] = {}  # the calls that ask for a handle, by their numbers
        self._handles: dict[bytes, str | None] = {}
        self._login: Login | None = None  # without a verdict yet

    def read(self, message: Message) -> None:
        self.read_fragment(message.time_ns, message.data)

    def read_fragment(self, time_ns: int, data: bytes) -> None:
        kind, little = data[2], data[4] != 0
        if kind <= RESPONSE and not data[3] & FIRST_FRAGMENT:
            return
        length, token_size, number = _HEADERS[little].unpack_from(data)
        if kind == REQUEST:
            self._read_request(time_ns, data, number, _stub(data, length, token_size))
        elif kind == RESPONSE:
            self._judge_login(True)
            if (call := self._opening.pop(number, None)) and (stub := _stub(data, length, token_size)):
                remember(self._handles, stub[HANDLE_PLACES[call.operation]], call.detail)
        elif kind in (BIND, ALTER_CONTEXT, AUTH3):
            if token_size and (login := token_login(data[length - token_size :])):
                self._login = self.log(time_ns, login)
            if kind != AUTH3:
                self._read_contexts(data, little)
        elif kind == BIND_NAK:
            self._judge_login(None)
        elif kind == FAULT:
            refusal = _REFUSALS.get(int.from_bytes(data[_STUB_AT : _STUB_AT + 4], "little" if little else "big"))
            self._judge_login(False if refusal else None, refusal)

    def _judge_login(self, success: bool | None, error: str | None = None) -> None:
        """The last token has no answer of its own. The first call's answer tells."""
        if self._login:
            self._login.success, self._login.error_msg, self._login = success, error, None

    def _read_contexts(self, data: bytes, little: bool) -> None:
        at = 28
        for _ in range(data[24]):
            uuid = data[at + 4 : at + 20]
            bound = interface(uuid if little else UUID(bytes=uuid).bytes_le)
            remember(self._contexts, _PAIRS[little].unpack_from(data, at)[0], bound)
            at += 24 + 20 * data[at + 2]

    def _read_request(self, time_ns: int, data: bytes, number: int, stub: bytes) -> None:
        context, operation_number = _PAIRS[data[4] != 0].unpack_from(data, 20)
        bound = self._contexts.get(context) or usual_interface(self._pipe)
        operation = bound.operation(operation_number)
        if reader := NAME_READERS.get((bound.name, operation)):
            name = reader(stub) or None
        else:
            name = self._handles.get(stub[:HANDLE_SIZE]) if any(stub[:HANDLE_SIZE]) else None
        call = self.log(time_ns, Call("dce_rpc", bound.name, operation, name, self._pipe))
        if operation in HANDLE_PLACES:
            remember(self._opening, number, call)


def _stub(data: bytes, length: int, token_size: int) -> bytes:
    """The arguments or results, if they are little-endian and known to be in clear."""
    end = length
    if token_size:
        end -= token_size + _TRAILER_SIZE
        if not 0 <= end < len(data) - 2 or data[end + 1] >= _PRIVACY:
            return b""
        end -= data[end + 2]  # padding
    return data[_STUB_AT + (16 if data[3] & _HAS_OBJECT else 0) : max(end, 0)] if data[4] else b""


class Pipe:
    """A named pipe is a stream each way, in which a fragment may be spread over many writes."""

    def __init__(self, association: Association) -> None:
        self._association = association
        self._begun = [b"", b""]  # the start of a fragment, by direction
        self._to_skip = [0, 0]

    def read(self, connection: int, time_ns: int, from_client: bool, data: bytes, length: int) -> None:
        """`data` is the start of `length` bytes. SMB 3 may carry one pipe on several connections."""
        self._association.connection = connection
        begun, skipped = self._begun[from_client], self._to_skip[from_client]
        if len(data) >= HEADER_SIZE and _HEADER_START.match(data):  # whatever was awaited has been lost
            begun, skipped = b"", 0
        data, length, at = begun + data, len(begun) + length, skipped
        self._begun[from_client], self._to_skip[from_client] = b"", 0
        whole = len(data) == length
        while at < length:
            if whole and length - at < HEADER_SIZE:
                self._begun[from_client] = data[at:]
                return
            if not _HEADER_START.match(data, at):
                return
            size = max(HEADER_SIZE, _HEADERS[data[at + 4] != 0].unpack_from(data, at)[0])
            if whole and length - at < min(size, KEPT):
                self._begun[from_client] = data[at:]
                return
            self._to_skip[from_client] = max(0, at + size - length)
            self._association.read_fragment(time_ns, data[at : at + size])
            at += size
        self._to_skip[from_client] = at - length
