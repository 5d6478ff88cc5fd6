"""The tables of docs/performance.md. Each function gives its header and then its rows."""

import json

from nidscli.bundled import SAMPLES
from tests.benchmarks.bench import FLOOD_FLOWS, NIDS, PYTHON, ROWS
from tests.benchmarks.cluster import cluster
from tests.benchmarks.memory import memory
from tests.benchmarks.timing import in_turn, measure

PROBE = [*PYTHON, "tests.benchmarks.probes"]
LOGS = ("zeek tsv", "zeek json", "suricata-eve", "argus", "aws-vpc", "nfdump csv", "nfdump json", "cicflowmeter 2017")
COPIES = {"dns": 1_000_000, "http": 100_000, "smb": 20_000}  # conversations
DISTINCT_ROWS = 25_000
NETFLOW = ("netflow v5", "netflow v9", "ipfix", "netflow capture", "nfcapd")


def cost(run):
    return f"{run.wall:.2f} s, {run.peak_mb:,.0f} MB" if run else ""


def ratio(peer, ours):
    return f"{peer.wall / ours.wall:.1f}x" if peer else ""


def _against_peers(bench, path, readable=True, repeats=1):
    commands = [
        bench.json_scan(path),
        readable and bench.ndpi_reader(path),
        bench.flows(path),
        readable and bench.nfpcapd(path),
    ]
    runs = iter(in_turn([command for command in commands if command], repeats))
    scan, ndpi, flows, nfpcapd = (next(runs) if command else None for command in commands)
    return cost(scan), cost(ndpi), ratio(ndpi, scan), cost(flows), cost(nfpcapd), ratio(nfpcapd, flows)


_PEER_COLUMNS = ("`nids scan --format json`", "ndpiReader", "Ratio", "`nids flows`", "nfpcapd", "Ratio")


def peers(bench):
    yield "Workload", *_PEER_COLUMNS
    for name, make in (("lan", bench.lan), ("office", bench.office), ("flood", bench.flood)):
        yield name, *_against_peers(bench, make(), repeats=bench.repeats)


def shapes(bench):
    yield "Workload", "Size", *_PEER_COLUMNS
    office = bench.office()
    for name, readable, *workload in (
        ("real captures, tiled", True, "tiled", bench.shared / "corpus/benign", office.stat().st_size),
        ("office as IPv6", True, "ipv6", office),
        ("office with fragments", True, "fragments", office),
        ("office as pcapng", True, "pcapng", office),
        ("office as gzip", False, "gzip", office),
        ("Zeek log", False, "zeek tsv", bench.scaled(ROWS)),
    ):
        path = bench.workload(*workload)
        yield name, f"{path.stat().st_size / 1e6:,.0f} MB", *_against_peers(bench, path, readable)


def growth(bench):
    yield "Ten times as large", "Command", "Once", "Ten times", "Time", "Memory"
    for name, make in (
        ("flood, in the same minute", bench.flood),
        ("office headers, for ten hours", lambda times: bench.workload("hours", bench.office(), times)),
    ):
        for title, command in (("scan", bench.scan), ("flows", bench.flows)):
            once, ten = (measure(command(make(times))) for times in (1, 10))
            yield name, f"`{title}`", cost(once), cost(ten), ratio(ten, once), f"{ten.peak_mb / once.peak_mb:.1f}x"


def nfstream(bench):
    yield "Workload", "`nids scan --format json`", "nfstream's metering", "Ratio"
    for name, path in (("office", bench.office()), ("flood", bench.flood())):
        (ours,), theirs = in_turn([bench.json_scan(path)], bench.repeats), measure(bench.nfstream(path))
        yield name, cost(ours), cost(theirs), ratio(theirs, ours)


def start(bench):
    yield "`nids scan --format json`", "Now", "Release 0.1.0", "Ratio"
    log = bench.workload("repeated log", bench.workload("zeek tsv", DISTINCT_ROWS), bench.scaled(ROWS))
    for name, path, repeats in (("500 packets", bench.small(), 5), ("a million rows of a Zeek log", log, 1)):
        commands = [bench.json_scan(path), bench.first_release(bench.json_scan(path))]
        now, then = in_turn(commands, repeats * bench.repeats)
        yield name, cost(now), cost(then), f"{then.wall / now.wall:.2f}x"


def install(bench):
    yield "With nothing compiled yet", "Now", "Release 0.1.0"
    first, empty = bench.json_scan(SAMPLES / "attacks.pcap"), {"NUMBA_CACHE_DIR": str(bench.scratch / "compiled")}
    now, then = measure(first, empty), measure(bench.first_release(first), empty)
    yield "Scan of the sample", cost(now), cost(then)


def events(bench):
    yield "Workload", "`nids events`", "ndpiReader", "Ratio"
    paths = {
        f"all {kind.upper()}": bench.workload("copies", kind, bench.scaled(count)) for kind, count in COPIES.items()
    }
    for name, path in ({"lan": bench.lan()} | paths).items():
        ours, *peer = in_turn(list(filter(None, [bench.events(path), bench.ndpi_reader(path)])), bench.repeats)
        yield name, cost(ours), *((cost(peer[0]), ratio(peer[0], ours)) if peer else ("", ""))


def protocol_logs(bench):
    yield "Zeek's log", "Rows/s", "Peak memory"
    for kind in ("dns", "http", "ssl"):
        real = bench.shared / f"networks/activecm__home_proxy/{kind}.160000-170000.log.zst"
        run = measure([*PROBE, "events", real, bench.workload("repeated log", real, bench.scaled(ROWS))])
        yield kind, f"{float(run.printed):,.0f}", f"{run.peak_mb:,.0f} MB"


def findings(bench):
    yield "What", "Measured"
    report = bench.scratch / "findings.json"
    run = measure(bench.json_scan(bench.workload("copies", "scans", bench.scaled(10_000)), "--output", report))
    yield f"JSON of {len(json.loads(report.read_bytes())['findings']):,} findings", cost(run)
    sample, forms = SAMPLES / "attacks.pcap", ("mixed", "csv", "ipv6")
    lists = [bench.workload("indicators", form, bench.scaled(ROWS)) for form in forms]
    without, *runs = in_turn([bench.scan(sample), *(bench.scan(sample, "--ioc", one) for one in lists)], bench.repeats)
    for form, run in zip(forms, runs, strict=True):
        yield f"A million indicators ({form}) add", f"{run.wall - without.wall:.2f} s"


def models(bench):
    yield "Model", "Scan of office", "Scan of a quarter of flood", "Scan of flood", "Scoring alone, on flood"
    flood = bench.flood()
    paths = bench.office(), bench.generated("flood", FLOOD_FLOWS // 4), flood
    for model in ("default", "sage-transformer", "ccnn-bilstm"):
        rates = [int(path.stem.split("-")[1]) / measure(bench.scan(path, "--model", model)).wall for path in paths]
        rates.append(float(measure([*PROBE, "score", model, flood]).printed))
        yield f"`{model}`", *(f"{rate:,.0f}" for rate in rates)


def readers(bench):
    yield "Input", "Rows/s", "Peak memory"
    files = {kind: (bench.workload(kind, 240), bench.workload(kind, bench.scaled(ROWS))) for kind in (*LOGS, *NETFLOW)}
    for suffix in ("csv", "parquet", "jsonl"):
        files[f"our {suffix}"] = bench.our_table(bench.small(), suffix), bench.our_table(bench.flood(), suffix)
    for name, paths in files.items():
        run = measure([*PROBE, "read", *paths])
        yield name, f"{float(run.printed):,.0f}", f"{run.peak_mb:,.0f} MB"


def options(bench):
    yield "Command", "office", "flood"
    out, paths = bench.scratch, (bench.office(), bench.flood())
    for name, command in {
        "scan": bench.scan,
        "scan --format json": lambda path: bench.scan(path, "--format", "json"),
        "scan --html --evidence": lambda path: bench.scan(
            path, "--html", out / "a.html", "--evidence", out / path.stem
        ),
        "scan --flows FILE.parquet": lambda path: bench.scan(path, "--flows", out / "scored.parquet"),
        "flows --output FILE.csv": lambda path: bench.flows(path, "csv"),
        "flows --output FILE.jsonl": lambda path: bench.flows(path, "jsonl"),
    }.items():
        yield f"`{name}`", *(cost(measure(command(path))) for path in paths)


def commands(bench):
    yield "Command, on the installed sample", "Measured"
    for arguments in (
        ["models"],
        ["evaluate", SAMPLES / "manifest.csv"],
        ["export", "--output", bench.scratch / "model.onnx"],
        ["attack"],
        ["train", "--out", bench.scratch / "trained"],
    ):
        yield f"`nids {arguments[0]}`", cost(measure([*NIDS, *arguments]))
    adapt = ["train", "--from", "default", "--benign", bench.office(), "--out", bench.scratch / "site"]
    yield "`nids train --from default --benign`, on office", cost(measure([*NIDS, *adapt]))
    flood = bench.generated("flood", FLOOD_FLOWS // 10)
    yield "`nids attack`, on 100,000 flows of flood", cost(measure([*NIDS, "attack", flood]))


def training(bench):
    yield "Network", "Flows/s", "Ratio"
    rates = json.loads(measure([*PYTHON, "tests.benchmarks.training"]).printed)
    for name, rate in rates.items():
        yield name, f"{rate:,.0f}", f"{rate / next(iter(rates.values())):.2f}x"


MAIN_TABLES = {
    table.__name__: table
    for table in (
        peers,
        nfstream,
        start,
        install,
        events,
        protocol_logs,
        findings,
        growth,
        shapes,
        models,
        training,
        cluster,
    )
}
TABLES = MAIN_TABLES | {table.__name__: table for table in (memory, readers, options, commands)}
