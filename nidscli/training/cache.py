"""`--cache DIR`: results that several runs can share, such as read captures and augmented samples."""

import hashlib
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import nidscli
from nidscli.errors import NidsError
from nidscli.files import atomic_file

Value = TypeVar("Value")
READING_CODE = ("flows", "protocols", "octets.py", "arrow.py")


@dataclass(frozen=True)
class Cache:
    folder: Path | None = None  # None keeps nothing

    def get(self, kind: str, code: tuple[str, ...], key: Callable[[], object], make: Callable[[], Value]) -> Value:
        """What `make` gives. It is made anew when the repr of `key()` changes, or any source file under `code`."""
        if self.folder is None:
            return make()
        digest = hashlib.sha256(repr((_source_digest(code), key())).encode()).hexdigest()
        entry = self._private_folder(self.folder) / f"{kind}-{digest[:32]}.pickle"
        if entry.exists():
            return pickle.loads(entry.read_bytes())
        value = make()
        with atomic_file(entry) as draft:
            draft.write_bytes(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        return value

    @staticmethod
    def _private_folder(folder: Path) -> Path:
        """Entries hold traffic, and loading a pickle runs code, so nobody else may read or write there."""
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise NidsError(f"{folder}: cannot be made: {str(error.strerror).lower()}") from error
        if folder.stat().st_mode & 0o077 or folder.stat().st_uid != os.getuid():
            raise NidsError(f"{folder}: other users can open it; give --cache a new folder, or your own with mode 700")
        return folder


@cache
def _source_digest(code: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for part in (Path(nidscli.__file__).parent / name for name in code):
        for file in sorted([part] if part.is_file() else (*part.rglob("*.py"), *part.rglob("*.toml"))):
            digest.update(file.read_bytes())
    return digest.hexdigest()
