"""The command line's side of `nids scan --case`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from nidscli.cli.console import say, verbosity
from nidscli.errors import NidsError
from nidscli.files import Output, guard_outputs
from nidscli.text import amount

if TYPE_CHECKING:
    from nidscli.case.scanning import News
    from nidscli.flows.case.folder import Case
    from nidscli.report.document import ScanDocument


def guard_case(case: Path, inputs: list[str], outputs: Sequence[Output]) -> list[str]:
    """The inputs without the case itself, which may be named to have all of it judged again."""
    folder = Path(os.path.realpath(case))
    for output in outputs:
        if output.path and str(output.path) != "-" and Path(os.path.realpath(output.path)).is_relative_to(folder):
            raise NidsError(f"{output.path}: is inside the case; write the output somewhere else")
    inputs = [path for path in inputs if not path or os.path.realpath(path) != str(folder)]
    guard_outputs(inputs, [Output(case, kind="case")])
    return inputs


@contextmanager
def changed_on_success(path: Path) -> Iterator["Case"]:
    """The report is written within the block. A run that dies before its end has added nothing, and told nothing."""
    from nidscli.flows.case.folder import changing_case

    with changing_case(path, lambda: say(f"nids: waiting for another run on {path}")) as case:
        told = {one.id: one.severity for one in case.manifest.findings}
        yield case
        if verbosity.was_cut_off:  # the next add tells them again
            case.manifest.findings = [replace(one, severity=told.get(one.id)) for one in case.manifest.findings]
        case.commit()


def as_news(document: "ScanDocument", news: "News") -> "ScanDocument":
    summary = document.summary
    verdict = summary.verdict.replace("No findings", "No new findings")
    if summary.findings:
        verdict = f"New or more severe: {verdict}"
    if news.earlier:
        verdict += f" The case has {amount(news.earlier, 'earlier finding')}."
    if news.unread and summary.complete:
        verdict = verdict.replace("All input was read.", "All new input was read.")
        verdict += f" Earlier, {amount(news.unread, 'input')} could not be read in full."
    return document.model_copy(update={"summary": summary.model_copy(update={"verdict": verdict})})
