"""`nids scan`"""

import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from nidscli import earlier_outputs
from nidscli.cli import cases, options
from nidscli.cli.console import results, rich_results, say, show_progress, warn
from nidscli.cli.exits import Status
from nidscli.cli.flows import save_tables, table_format, tasks_of, warn_of_unread
from nidscli.errors import NidsError
from nidscli.files import Output, atomic_files_in, check_added, guard_outputs
from nidscli.progress import Progress
from nidscli.text import amount

if TYPE_CHECKING:
    from nidscli.findings.incident import Detector
    from nidscli.findings.result import Scan
    from nidscli.report.document import ScanDocument

_TOP_IN_A_TABLE = 20
_FORMAT_OF_SUFFIX = {".json": "json", ".jsonl": "jsonl", ".csv": "csv"}
_MANIFEST = "manifest.json"


def scan(
    inputs: options.Inputs,
    output_format: Annotated[
        Literal["table", "json", "jsonl", "eve", "csv"] | None,
        Option("--format", help="eve is Suricata's alert format. [default: by the name of --output, or else table]"),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the report here, not to standard output.")
    ] = None,
    html: options.Html = None,
    flows: Annotated[
        Path | None, Option(metavar="FILE", help="Also write every flow with its score: .csv, .parquet or .jsonl.")
    ] = None,
    evidence: Annotated[
        Path | None, Option(metavar="DIR", help="Also write each finding's packets, as DIR/ID.pcapng.")
    ] = None,
    case: Annotated[
        Path | None,
        Option(metavar="DIR", help="Add the inputs to this case, judge them with all it holds, and tell what is new."),
    ] = None,
    keep_days: Annotated[float | None, Option(metavar="N", help="Then trim the case to its last N days.")] = None,
    home_net: options.HomeNet = None,
    allow: Annotated[
        Path | None, Option(metavar="FILE", help="TOML rules for traffic that is known to be in order.")
    ] = None,
    ioc: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Addresses, domains, URLs, JA4 or SHA-256 to look for. May be repeated."),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    threshold: Annotated[
        float | None,
        Option(
            metavar="P", help="The score, from 0 to 1, that makes a finding. [default: the model's, for each class]"
        ),
    ] = None,
    top: Annotated[
        int | None,
        Option(
            metavar="N", min=1, help=f"List only the N worst findings. [default: all, or {_TOP_IN_A_TABLE} in a table]"
        ),
    ] = None,
    fail_on: Annotated[
        Literal["low", "medium", "high", "critical", "never"], Option(help="The least severity that gives status 1.")
    ] = "low",
    force: options.Force = False,
    model: options.Model = "default",
    device: options.Device = "auto",
    meter: options.Meter = "auto",
    how: options.HowToRead = options.AS_FOUND,
    cluster: options.Cluster = None,
) -> None:
    """Find and explain attacks.

    \b
    Examples:
      nids scan capture.pcap
      nids scan captures/ --html report.html --evidence evidence/
      nids scan 0905.pcap --case site/ --format eve >> eve.json
      nids scan conn.log --home-net 198.51.100.0/24 --allow allow.toml
      nids scan capture.pcap --format json | jq '.findings[].filter'

    \b
    Exit status:
      0  all input was read, and no finding reaches --fail-on
      1  findings
      2  wrong usage, unreadable input or any other failure
      3  no findings, but part of the input could not be read
    """
    chosen_format = output_format or _FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", "table")
    flows_format, home = table_format(flows), options.home_networks(home_net)
    start, end = options.period(since, until)
    if threshold is not None and not 0 <= threshold <= 1:
        raise NidsError(f"--threshold must be from 0 to 1, not {threshold}")
    if [str(path) for path in (output or "-", flows, html)].count("-") > 1:
        raise NidsError("only one output can go to standard output; name a file for the report with --output")
    model_files = Path(model).iterdir() if Path(model).is_dir() else ()
    outputs = [
        Output(output, earlier_outputs.scan_report),
        Output(flows, earlier_outputs.scored_flow_table),
        Output(html, earlier_outputs.scan_page),
        Output(evidence, earlier_outputs.evidence, "added to"),
    ]
    if keep_days is not None and not (case and 0 < keep_days < math.inf):
        raise NidsError("--keep-days needs --case, and a number above 0")
    inputs = cases.guard_case(case, inputs, outputs) if case else inputs
    traffic = [*inputs, case and case / "case.json"]  # which is as private as all that the case holds
    guard_outputs(traffic, outputs, force=force, also_read=[allow, how.column_map, *(ioc or []), *model_files])
    if evidence:
        check_added(evidence / _MANIFEST)

    from nidscli.flows.addresses import PRIVATE_NETWORKS
    from nidscli.flows.read import open_inputs

    shown = top or (_TOP_IN_A_TABLE if chosen_format == "table" else None)
    matchers, seeks_hashes = _read_indicators(ioc) if ioc else ([], False)
    read_once = any(path == "-" or Path(path).is_fifo() for path in inputs)  # so no file can be hashed afterwards
    with ExitStack() as stack:
        reading = how.options(
            meter=meter,
            keep_packets=bool(evidence),
            hash_files=seeks_hashes or read_once,
            hash_inputs=True,
            scoring_order=True,
            tasks=stack.enter_context(tasks_of(cluster)),
        )
        if case:
            changing = stack.enter_context(cases.changed_on_success(case))
        else:
            read = open_inputs(inputs, reading)  # another core hashes while Numba and the rest load
        with show_progress() as progress:
            from nidscli.findings.pipeline import ScanSettings, scan_inputs
            from nidscli.report.document import FINDINGS_ON_A_PAGE, build_document

            settings = ScanSettings(
                model=model,
                device=device,
                threshold=threshold,
                detectors=[*ScanSettings.detectors, *matchers],
                home=home or PRIVATE_NETWORKS,
                allow=allow,
                since=start,
                until=end,
                top=FINDINGS_ON_A_PAGE if html and shown and not top else shown,
            )
            if case:
                from nidscli.case.scanning import scan_with_case

                news = scan_with_case(changing, inputs, reading, settings, progress, keep_days, bool(flows))
            result = news.scan if case else scan_inputs(read, settings, progress)
            if result.fallback:
                warn(f"nids: {result.fallback}")
            if evidence:
                _save_evidence(result, evidence, top, progress)
            if flows:
                from nidscli.report.scored_flows import scored_flows

                progress("Writing the flow table", 0, None)
                save_tables(scored_flows(news.labelled or result if case else result), flows, flows_format)
            progress("Hashing the input", 0, None)
            if case:
                result = replace(result, inputs=news.inputs)
            document = cases.as_news(build_document(result), news) if case else build_document(result)

        if html:
            from nidscli.report.html import scan_page

            with results(html) as stream:
                stream.write(scan_page(document, result.findings[:top]))
            say(f"Wrote {html}")
        _report(document, chosen_format, output, shown)
    if output or chosen_format != "table":  # the table on standard output says all this itself
        warn_of_unread(result.inputs)
        say(document.summary.verdict)
    _exit(document, fail_on)


def _read_indicators(paths: list[Path]) -> tuple[list["Detector"], bool]:
    """A detector for each list, and whether any of them has hashes of files."""
    from nidscli.findings.ioc.detector import detector_of
    from nidscli.findings.ioc.lists import read_list

    lists = list(map(read_list, paths))
    return list(map(detector_of, lists)), any(one.has_hashes for one in lists)


def _save_evidence(scan: "Scan", folder: Path, top: int | None, progress: Progress) -> None:
    from nidscli.findings.evidence import collect_evidence, lacks_captures
    from nidscli.report.evidence import evidence_manifest
    from nidscli.report.formats import write_json

    with atomic_files_in(folder, [account.path for account in scan.inputs]) as drafts:
        manifest = evidence_manifest(scan, collect_evidence(scan, drafts, top, progress), top)
        with (drafts / _MANIFEST).open("w") as stream:
            write_json(manifest, stream)
    say(f"Wrote the packets of {amount(len(manifest.files), 'finding')} to {folder}")
    if lacks_captures(scan):
        warn("nids: some captures of the case are no longer at hand, so the evidence lacks their packets")
    elif lacking := manifest.without_packets:
        warn(f"nids: no evidence for {amount(len(lacking), 'finding')}: only the IP flows of captures have packets")


def _report(document: "ScanDocument", output_format: str, output: Path | None, shown: int | None) -> None:
    if output_format == "table":
        from nidscli.report.terminal import print_scan

        with rich_results(output) as console:
            print_scan(document.model_copy(update={"findings": document.findings[:shown]}), console)
    else:
        from nidscli.report.formats import WRITERS

        with results(output) as stream:
            WRITERS[output_format](document, stream)


def _exit(document: "ScanDocument", fail_on: str) -> None:
    from nidscli.findings.finding import SEVERITIES

    failing = () if fail_on == "never" else SEVERITIES[SEVERITIES.index(fail_on) :]
    if any(document.summary.by_severity[severity] for severity in failing):
        raise typer.Exit(Status.FINDINGS)
    if not document.summary.complete:
        raise typer.Exit(Status.INCOMPLETE)
