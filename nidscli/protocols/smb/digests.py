"""The SHA-256 of a file whose blocks come in any order."""

from hashlib import sha256

from nidscli.protocols.conversations import Journal

MAX_EARLY_BYTES = 64 << 20  # of blocks that wait for one before them, in all files together
_OVERHEAD = 128  # of holding one


class Digest:
    def __init__(self, journal: Journal, written: bool) -> None:
        self._journal, self._written = journal, written
        self._hash, self._size, self._spoiled = sha256(), 0, False
        self._early: dict[int, bytes] = {}

    def add(self, offset: int, block: bytes) -> None:
        if self._spoiled or not block:
            return
        if offset > self._size:
            self._take(offset)
            self._early[offset] = block
            self._journal.held_bytes += len(block) + _OVERHEAD
            self._spoiled = self._journal.held_bytes > MAX_EARLY_BYTES
        elif offset < self._size and self._written:  # over what has been hashed
            self._spoiled = True
        else:
            block = block[self._size - offset :]
            while block:
                self._hash.update(block)
                self._size += len(block)
                block = self._take(self._size)
        if self._spoiled:
            self.close()

    def close(self) -> None:
        self._spoiled |= self._written and bool(self._early)
        for offset in list(self._early):
            self._take(offset)

    def of_whole(self, size: int) -> str | None:
        return self._hash.hexdigest() if self._size == size and not self._spoiled else None

    def _take(self, offset: int) -> bytes:
        if block := self._early.pop(offset, b""):
            self._journal.held_bytes -= len(block) + _OVERHEAD
        return block
