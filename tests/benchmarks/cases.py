"""Times an add of five minutes to a case of a week: python -m tests.benchmarks.cases LAN.pcap FOLDER

The case is the hour of the `lan` workload again and again, so every host and server has 12 hours of context. The hours
within reach are written and scored. The older ones, which an add never opens, are links to those files.
"""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from tests.benchmarks.timing import measure

HOUR_MS, WRITTEN_HOURS, WEEK_HOURS = 3_600_000, 13, 168
START_S, PIECE_S = 1_700_000_000, 300  # of the workload
TIMED = range(5, 10)  # pieces, while the workload is at its full rate
NIDS = [sys.executable, "-m", "nidscli"]


def write_earlier_hours(lan, folder):
    from nidscli.arrow import from_numpy
    from nidscli.case.adding import add_inputs
    from nidscli.case.large import caches_of
    from nidscli.flows.accounting import ReadOptions
    from nidscli.flows.case.folder import DETAILS, FLOWS, changing_case, events_folder
    from nidscli.flows.case.parts import Stored, read_parts, write_part
    from nidscli.flows.events import times_of
    from nidscli.flows.table import FIRST_SEEN, LAST_SEEN

    def written(part, ms):
        table, events = rows[part]
        table = table.with_columns(**{name: table[name] - ms for name in (FIRST_SEEN, LAST_SEEN)})
        events = {name: one.set_column(0, "time_ms", from_numpy(times_of(one) - ms)) for name, one in events.items()}
        return write_part(case, Stored(table, events))

    def linked(part, ms):
        times = {name: getattr(part, name) - ms for name in ("start_ms", "dated_from_ms", "end_ms")}
        copy = replace(part, number=case.new_number(), **times)
        for table in (FLOWS, DETAILS, *map(events_folder, part.events)):
            os.link(case.file(table, part.number), case.file(table, copy.number))
        return copy

    with changing_case(folder, print) as case:
        add_inputs(caches_of(case), [str(lan)], ReadOptions(), lambda *_: None)
        manifest = case.manifest
        rows, (entry,) = {part: read_parts(case, [part]) for part in manifest.parts}, manifest.inputs
        hours = range(WEEK_HOURS, 0, -1)
        make = {hour: written if hour <= WRITTEN_HOURS else linked for hour in hours}
        manifest.parts = [make[hour](part, hour * HOUR_MS) for hour in hours for part in rows]
        starts = range(START_S * 1000 - WEEK_HOURS * HOUR_MS, START_S * 1000, PIECE_S * 1000)
        manifest.inputs = [replace(entry, location=None, span=(ms, ms + PIECE_S * 1000 - 1)) for ms in starts]
        manifest.newest_ms -= HOUR_MS
        case.commit()
        print(f"{sum(part.flows for part in manifest.parts):,} flows in {len(manifest.parts):,} parts")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lan", type=Path)
    parser.add_argument("folder", type=Path, help="for 5 GB")
    parser.add_argument("--fill", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder, week, case = arguments.folder, arguments.folder / "week", arguments.folder / "case"
    if arguments.fill:
        return write_earlier_hours(arguments.lan, week)

    def add(files, case):
        return measure([*NIDS, "scan", *files, "--case", case, "--format", "json", "--fail-on", "never"])

    if not week.exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["editcap", "-F", "pcap", "-i", str(PIECE_S), arguments.lan, folder / "lan.pcap"], check=True)
        subprocess.run([sys.executable, "-m", __spec__.name, *sys.argv[1:], "--fill"], check=True)
        print("All within reach:", add(sorted(folder.glob("*.pcap"))[: TIMED[0]], week)[:3])
    shutil.rmtree(case, ignore_errors=True)
    shutil.copytree(week, case, copy_function=os.link)
    print("| Add | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
    for piece in sorted(folder.glob("*.pcap"))[TIMED[0] : TIMED[-1] + 1]:
        run, size = add([piece], case), piece.stat().st_size / 1e6
        print(f"| {size:.0f} MB | {run.wall:.1f} | {run.cpu:.1f} | {run.peak_mb:.0f} |", flush=True)
    return None


if __name__ == "__main__":
    main()
