"""Segments to lines."""

from nidscli.protocols.conversations import Conversation, Journal, Message

MAX_LINE = 16384  # the rest of a longer one is dropped


class LineConversation(Conversation):
    def __init__(self, journal: Journal, connection: int) -> None:
        super().__init__(journal, connection)
        # By whether it is the client's direction.
        self._begun: list[bytes | None] = [b"", b""]  # of a line; None in one that is too long
        self._expected = [0, 0]  # offset

    def read(self, message: Message) -> None:
        side, data, at = message.from_client, message.data, 0
        if message.offset != self._expected[side]:
            self._begun[side] = b""
            self.note_loss(side)
        self._expected[side] = message.offset + len(data)
        while (at := self.read_body(message, at)) < len(data):
            end, begun = data.find(b"\n", at) + 1, self._begun[side]
            line = None if begun is None else begun + data[at : end or None]
            if not end:
                self._begun[side] = line if line is not None and len(line) <= MAX_LINE else None
                return
            self._begun[side], at = b"", end
            if line is None or b"\0" in line:  # zeros stand where a trimmed capture had bytes
                self.note_loss(side)
                line = (line or b"").rpartition(b"\0")[2]
            if side:  # after a bare carriage return may come the password
                self.read_command(line.partition(b"\r")[0].rstrip(b"\n"), message.time_ns, message.offset + end)
            else:
                self.read_reply(line.rstrip(b"\r\n"))

    def read_body(self, message: Message, at: int) -> int:
        """Take what is no line from here on, and give where lines start again."""
        return at

    def read_command(self, line: bytes, time_ns: int, end: int) -> None:
        """`end` is the offset after the line."""
        raise NotImplementedError

    def read_reply(self, line: bytes) -> None:
        raise NotImplementedError

    def note_loss(self, from_client: bool) -> None:
        """Lines may have been missed."""
        raise NotImplementedError
