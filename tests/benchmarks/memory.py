"""How time and memory grow with the input."""

from tests.benchmarks.bench import LAN_FLOWS
from tests.benchmarks.timing import measure


def memory(bench):
    yield "Workload", "`nids scan --format json`", "CPU", "Peak memory"
    floods = [(f"flood, {times} million flows", lambda times=times: bench.flood(times)) for times in (1, 3, 10, 30)]
    for name, make in (*floods, ("lan", bench.lan), ("ten times lan", lambda: bench.generated("lan", 10 * LAN_FLOWS))):
        run = measure(bench.json_scan(make()))
        yield name, f"{run.wall:.1f} s", f"{run.cpu:.1f} s", f"{run.peak_mb:,.0f} MB"
