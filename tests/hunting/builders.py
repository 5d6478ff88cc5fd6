"""Surveys of hand-made flows and events."""

from nidscli.arrow import from_texts
from nidscli.findings.pipeline import ScanSettings
from nidscli.flows.accounting import InputAccount, Reading
from nidscli.flows.naming import plain_names
from nidscli.hunting.survey import survey_inputs
from nidscli.progress import no_progress
from tests.findings.builders import events_of, flow, table_of

DESK, RESOLVER, PROXY = "10.0.0.7", "10.0.0.53", "10.0.0.80"


def call(source, target, port, at, name="", **columns):
    """A flow with a server name. It travels in the label, which a hunt does not read."""
    return flow(source, target, port, at, name, **columns)


def survey_of(flows, events=lambda table: {}):
    """`events` gives the rows of each type, given the table."""
    table = table_of(flows)
    table = table.with_texts(server_name=plain_names(from_texts(list(table.labels))).dictionary_encode())
    reading = Reading.of(table, events_of(table, **events(table)), inputs=[InputAccount(path="made-up")])
    return survey_inputs(lambda *_: reading, ScanSettings(), False, no_progress)
