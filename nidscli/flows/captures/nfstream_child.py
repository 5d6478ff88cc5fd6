"""Run as a script: meters the capture on standard input with nfstream, and prints its flows as columns of JSON.

It calls nfstream's metering loop directly, for one file. NFStreamer would fork a worker, hang if that died, and take
a name that is not a file for an interface to sniff.
"""

import json
import os
import sys
import threading
from types import ModuleType, SimpleNamespace
from typing import Any

IP_BYTES = 1  # nfstream's accounting mode


def main(fields: list[str], **settings: int) -> None:
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # nfstream prints its warnings
    sys.modules["pandas"] = ModuleType("pandas")  # it takes half a second to import, and only `to_pandas` needs it
    from nfstream import meter
    from nfstream.utils import NFEvent, NFMode

    meter.set_affinity = lambda _: None
    columns: dict[str, list[Any]] = {name: [] for name in fields}

    def take(event: Any) -> None:
        if event is not None and event.id == NFEvent.ERROR:
            sys.exit(event.message)
        if event is not None and event.id == NFEvent.FLOW:
            for name, column in columns.items():
                column.append(getattr(event, name))

    lock = threading.Lock()
    lock.acquire()  # the loop releases it, to start workers that are not there
    meter.meter_workflow(
        source="-",
        mode=NFMode.SINGLE_FILE,
        snaplen=0,
        decode_tunnels=False,  # it is given the innermost packets
        bpf_filter=None,
        promisc=False,
        n_roots=1,
        root_idx=0,
        accounting_mode=IP_BYTES,
        udps=[],
        statistics=True,
        splt=0,
        channel=SimpleNamespace(put=take),
        tracker=[SimpleNamespace() for _ in range(3)],
        lock=lock,
        group_id=0,
        system_visibility_mode=0,
        socket_buffer_size=0,
        **settings,
    )
    with results:
        results.write(json.dumps(columns))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
