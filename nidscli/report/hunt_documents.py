"""The results of `nids hunt` and `nids hosts`, and their CSV form."""

import csv
from collections.abc import Iterable
from typing import Any, TextIO

from pydantic import Field

from nidscli.findings.finding import DocumentModel
from nidscli.hunting.hunt import Conversation, Measure
from nidscli.hunting.survey import Survey
from nidscli.report.document import Input, describe_input
from nidscli.report.envelope import Envelope, ModelStamp
from nidscli.text import spreadsheet_text


class Listing(Envelope):
    model: ModelStamp | None = Field(description="Null where no model ran.")  # type: ignore[assignment]
    inputs: list[Input]
    complete: bool = Field(description="All input was read.")
    zone_unknown: bool = Field(description="Some times had no zone, so their Z does not mean UTC.")
    total: int = Field(description="How many there are, whatever --top leaves out.")

    @property
    def zone(self) -> str:
        return "(zone unknown)" if self.zone_unknown else "UTC"


class HuntDocument(Listing):
    by: Measure
    conversations: list[Conversation]


def listing_fields(survey: Survey) -> dict[str, Any]:
    stamp = None
    if survey.scored:
        scorer = survey.scored.scorer
        stamp = ModelStamp(name=scorer.description.name, sha256=scorer.model.sha256, provider=scorer.provider)
    return {
        "model": stamp,
        "inputs": [describe_input(account) for account in survey.inputs],
        "complete": all(account.complete for account in survey.inputs),
        "zone_unknown": any(account.zone_unknown for account in survey.inputs),
    }


def write_rows(kind: type[DocumentModel], rows: Iterable[DocumentModel], stream: TextIO) -> None:
    """CSV, with lists joined by semicolons."""

    def cell(value: object) -> object:
        value = ";".join(value) if isinstance(value, list) else str(value).lower() if isinstance(value, bool) else value
        return spreadsheet_text(value) if isinstance(value, str) else value

    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(kind.model_fields)
    writer.writerows(map(cell, row.model_dump(mode="json").values()) for row in rows)
