"""Reading inputs whole, and again in many small lots and partitions."""

import io
from dataclasses import replace
from unittest.mock import patch

from nidscli.flows import gathering, segments, shuffle
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.captures import first_pass, frames
from nidscli.flows.dissection import dissector, messages, neighbours
from nidscli.flows.read import read_inputs
from nidscli.flows.write import write_flow_parts
from nidscli.tasks.runner import local_tasks
from nidscli.tasks.spill import Spill

OPTIONS = ReadOptions(meter="compiled")


def result(reading):
    written = io.BytesIO()
    write_flow_parts([(segment.flows(), {}) for segment in reading.segments], written, "csv")
    return written.getvalue().splitlines(), reading.events, reading.inputs


def read_divided(paths, options, memory, pieces, lot=100, use=result):
    """What `use` makes of the reading, and the number of its segments. `pieces` is about that of its partitions."""
    rows = sum(segment.rows for segment in read_inputs(paths, options).segments)
    with (
        patch.object(segments, "WHOLE_ROWS", max(2 * rows // pieces, 2)),
        patch.multiple(shuffle, PIECE_ROWS=lot // 4, MOST_PIECES=4),
        patch.multiple(first_pass, LOT_PACKETS=4 * lot, MOST_PIECES=4),
        patch.object(frames, "BATCH_FRAMES", lot),
        patch.object(dissector, "LOT_CONNECTIONS", 1),
        patch.object(messages, "_OUTPUT_MESSAGES", lot),
        patch.object(neighbours, "LOT_CLAIMS", lot // 10),
        patch.multiple(gathering, LOG_LOT_BYTES=100 * lot, _JOB_BYTES=1),
        local_tasks(Spill(memory), threads=2) as tasks,
    ):
        reading = read_inputs(paths, replace(options, tasks=tasks))
        return use(reading), len(reading.segments)


def assert_undivided(paths, options=OPTIONS, lot=100):
    """Gives the whole reading."""
    paths = list(map(str, paths))
    flows, events, accounts = result(whole := read_inputs(paths, options))
    for memory, pieces in ((0, 8), (1 << 28, 3)):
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
