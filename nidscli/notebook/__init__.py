"""The Python interface: a scan's flows, events and findings as pandas frames. docs/outputs.md shows its use."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from io import BytesIO
from ipaddress import ip_network
from os import fspath
from pathlib import Path

import pandas as pd
import pyarrow as pa

from nidscli.files import AnyPath
from nidscli.findings.finding import DocumentModel, Finding, Host
from nidscli.findings.pipeline import ScanSettings, scan_inputs
from nidscli.findings.result import Scan
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.addresses import PRIVATE_NETWORKS
from nidscli.flows.read import open_inputs
from nidscli.flows.write import write_flows
from nidscli.flows.write_events import shown_columns
from nidscli.protocols.events import EVENT_COLUMNS, FLOW, INTERNAL_TYPES
from nidscli.report.document import ScanDocument, build_document
from nidscli.report.scored_flows import scored_flows

__all__ = ["Result", "scan"]


@dataclass(frozen=True, repr=False)
class Result:
    """Each frame is made when it is first asked for."""

    _scan: Scan
    _document: ScanDocument

    def __repr__(self) -> str:
        return self._document.summary.verdict

    @property
    def complete(self) -> bool:
        """Whether all input was read. If not, `document["inputs"]` says why."""
        return self._document.summary.complete

    @cached_property
    def document(self) -> dict[str, object]:
        """What `nids scan --format json` writes."""
        return self._document.model_dump(mode="json")

    @cached_property
    def findings(self) -> pd.DataFrame:
        return _frame(self._document.findings, Finding)

    @cached_property
    def leads(self) -> pd.DataFrame:
        return _frame(self._document.leads, Finding)

    @cached_property
    def hosts(self) -> pd.DataFrame:
        return _frame(self._document.hosts, Host)

    @cached_property
    def flows(self) -> pd.DataFrame:
        """What `nids scan --flows` writes."""
        ((table, added),) = scored_flows(self._scan)
        write_flows(table, parquet := BytesIO(), "parquet", added)
        return pd.read_parquet(parquet, dtype_backend="numpy_nullable")

    @cached_property
    def events(self) -> dict[str, pd.DataFrame]:
        """By type, what `nids events` writes, with `flow`: the event's row of `flows`, or -1."""
        store, frames = next(iter(self._scan.verdicts)).store, {}
        for event_type in (name for name in EVENT_COLUMNS if name not in INTERNAL_TYPES):
            events = store.events(event_type).table()
            shown = shown_columns(event_type, events, store.flows_as_read()) | {FLOW: events[FLOW]}
            frames[event_type] = pa.table(shown).to_pandas().convert_dtypes()
        return frames


def scan(
    *inputs: AnyPath,
    model: AnyPath = "default",
    threshold: float | None = None,
    home_net: Sequence[str] = (),
    allow: AnyPath | None = None,
    timezone: tzinfo | None = None,
) -> Result:
    """As `nids scan` does. Where that exits with status 2, this raises `nidscli.errors.NidsError`."""
    settings = ScanSettings(
        model=fspath(model),
        threshold=threshold,
        home=[ip_network(text, strict=False) for text in home_net] or PRIVATE_NETWORKS,
        allow=Path(allow) if allow else None,
        whole=True,
    )
    result = scan_inputs(
        open_inputs([fspath(path) for path in inputs], ReadOptions(hash_inputs=True, timezone=timezone)), settings
    )
    return Result(result, build_document(result))


def _frame(parts: Sequence[DocumentModel], kind: type[DocumentModel]) -> pd.DataFrame:
    columns = [field.serialization_alias or name for name, field in kind.model_fields.items()]
    return pd.DataFrame([part.model_dump() for part in parts], columns=columns)
