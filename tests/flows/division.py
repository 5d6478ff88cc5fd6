"""Reading inputs whole, and again in many small lots and partitions."""

import io
from dataclasses import replace
from unittest.mock import patch

from nidscli.flows import assembly, gathering, segments, shuffle
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.captures import first_pass, frames
from nidscli.flows.dissection import dissector, messages, neighbours
from nidscli.flows.netflow import nfcapd, sequences
from nidscli.flows.netflow import reader as netflow
from nidscli.flows.read import read_inputs
from nidscli.flows.tables import sorting, sources
from nidscli.flows.write import write_flow_parts
from nidscli.tasks.runner import local_tasks
from nidscli.tasks.spill import Spill

OPTIONS = ReadOptions(meter="compiled")


def result(reading):
    written = io.BytesIO()
    write_flow_parts([(segment.flows(), {}) for segment in reading.segments], written, "csv")
    return written.getvalue().splitlines(), reading.events, reading.inputs


def read_divided(paths, options, memory, pieces, lot=100, use=result):
    """What `use` makes of the reading, and the number of its segments. `pieces` is that of the partitions."""
    whole = read_inputs(paths, options)
    rows = whole.segments[0].rows
    with (
        patch.object(assembly, "partitions", lambda *_: [shuffle.Partition(at, pieces) for at in range(pieces)]),
        patch.object(segments, "WHOLE_ROWS", max(rows * 2 // 3, 2)),
        patch.multiple(shuffle, PIECE_ROWS=lot // 4, MOST_PIECES=4),
        patch.object(first_pass, "LOT_PACKETS", 4 * lot),
        patch.object(frames, "BATCH_FRAMES", lot),
        patch.object(dissector, "LOT_CONNECTIONS", 1),
        patch.object(messages, "_OUTPUT_MESSAGES", lot),
        patch.object(neighbours, "LOT_CLAIMS", lot // 10),
        patch.multiple(gathering, LOG_LOT_BYTES=100 * lot, _JOB_BYTES=1),
        patch.object(sorting, "LOT_ROWS", lot // 2),
        patch.object(sources, "BLOCK_BYTES", 50 * lot),
        patch.object(netflow, "LOT_MESSAGES", lot // 20),
        patch.object(nfcapd, "LOT_RECORDS", lot),
        patch.object(sequences, "NEIGHBOURS", lot // 20),
        local_tasks(Spill(memory), threads=2) as tasks,
    ):
        reading = read_inputs(paths, replace(options, tasks=tasks))
        return use(reading), len(reading.segments)


def assert_undivided(paths, options=OPTIONS, lot=100):
    """Gives the whole reading."""
    paths = list(map(str, paths))
    flows, events, accounts = result(whole := read_inputs(paths, options))
    for memory, pieces in ((50_000, 8), (1 << 28, 2)):
        (its_flows, its_events, its_accounts), count = read_divided(paths, options, memory, pieces, lot)
        assert count > 1
        assert its_accounts == accounts, (its_accounts, accounts)
        assert its_flows == flows, set(its_flows) ^ set(flows)
        assert its_events.keys() == events.keys()
        for event_type, table in events.items():
            assert its_events[event_type].equals(table) or its_events[event_type].to_pylist() == table.to_pylist(), (
                event_type
            )
    return whole
