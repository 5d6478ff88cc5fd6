"""nfstream in a child process, so that its crashes, hangs and output cannot reach ours. It is fed through a pipe."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from nidscli.errors import NidsError
from nidscli.flows.table import ACTIVE_TIMEOUT_MS, DIRECTIONS, FIRST_SEEN, IDLE_TIMEOUT_MS, LAST_SEEN, PACKET_STATISTICS

DISSECTED_PACKETS = 20  # nfstream's default
PATIENCE_S = 20.0  # for work that should take about a second
TCP_FLAGS = ("fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr")  # from the lowest bit up
NUMBERS = (
    *("src_port", "dst_port", "protocol", "vlan_id", FIRST_SEEN, LAST_SEEN),
    *(f"{direction}_{name}" for direction in DIRECTIONS for name in ("packets", "bytes", *PACKET_STATISTICS)),
)
NAMES = (
    *("application_name", "application_category_name", "application_is_guessed", "requested_server_name"),
    *("client_fingerprint", "server_fingerprint", "user_agent", "content_type"),
)
_FLAG_COUNTS = tuple(f"{direction}_{flag}_packets" for direction in DIRECTIONS for flag in TCP_FLAGS)
_CHILD = Path(__file__).with_name("nfstream_child.py")


class NfstreamError(NidsError):
    """The child failed, and gave no flows."""


class NfstreamProcess:
    """Starts at once, so that it loads while we work. Leaving the `with` block ends it, whatever it is doing."""

    def __enter__(self) -> Self:
        settings = {
            "fields": ["src_ip", "dst_ip", *NUMBERS, *_FLAG_COUNTS, *NAMES],
            "idle_timeout": IDLE_TIMEOUT_MS,
            "active_timeout": ACTIVE_TIMEOUT_MS,
            "n_dissections": DISSECTED_PACKETS,
        }
        # In its own session it gets no Ctrl-C. If we are killed, its input ends and so does it.
        self._child = subprocess.Popen(
            [sys.executable, "-P", _CHILD, json.dumps(settings)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        with suppress(BrokenPipeError), self._child:  # closes the pipes, and waits
            pass

    def meter(self, capture: Iterable[memoryview], patience_s: float | None) -> dict[str, list[Any]]:
        """nfstream's columns for the capture made of these pieces."""
        child = self._child
        assert child.stdin and child.stdout
        watchdog = threading.Timer(patience_s or threading.TIMEOUT_MAX, child.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            # The child prints nothing until its input ends, so the two pipes cannot block each other.
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.writelines(capture)
            printed, status = child.stdout.read(), child.wait()
        finally:
            watchdog.cancel()
        if status:
            raise NfstreamError(
                f"nfstream {'was ended by signal' if status < 0 else 'failed with status'} {abs(status)}"
            )
        columns = json.loads(printed)
        return columns | {name: [str(value) or None for value in columns[name]] for name in NAMES}
