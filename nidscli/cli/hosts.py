"""`nids hosts`"""

from typing import Annotated

from typer import Option

from nidscli.cli import options
from nidscli.cli.console import results, rich_results, say
from nidscli.cli.flows import end_with_accounts
from nidscli.cli.hunt import read_survey

_TOP_IN_A_TABLE, _TOP_FOR_PROGRAMS = 50, 10_000


def hosts(
    inputs: options.Inputs,
    host: Annotated[
        str | None, Option(metavar="ADDRESS|NAME", help="Tell all about this machine; also a MAC address or a user.")
    ] = None,
    outside_too: Annotated[bool, Option("--all", help="Also list the hosts outside the home network.")] = False,
    top: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help=f"Hosts, or entries of each kind. [default: {_TOP_FOR_PROGRAMS:,}; {_TOP_IN_A_TABLE} in a table]",
        ),
    ] = None,
    output_format: options.ListFormat = "table",
    home_net: options.HomeNet = None,
    model: options.Model = "default",
    device: options.Device = "auto",
    how: options.HowToRead = options.AS_FOUND,
    cluster: options.Cluster = None,
) -> None:
    """List who is on the network, or tell one machine's history.

    With --host, its peers, look-ups, logins, files and findings come in time order. The status is 3 if part of the
    input could not be read.

    \b
    Examples:
      nids hosts capture.pcap
      nids hosts capture.pcap --host pc-17
      nids hosts zeek-logs/ --format csv > hosts.csv
    """
    top = top or (_TOP_IN_A_TABLE if output_format == "table" else _TOP_FOR_PROGRAMS)
    one_machine = host is not None
    survey = read_survey(inputs, how, cluster, home_net, (model, device) if one_machine else None, one_machine)

    from nidscli.hunting.history import Entry
    from nidscli.hunting.inventory import Machine
    from nidscli.report.formats import write_json
    from nidscli.report.hunt_documents import write_rows
    from nidscli.report.inventory import HistoryDocument, build_inventory, print_inventory

    document = build_inventory(survey, host, outside_too, top)
    if output_format == "table":
        with rich_results() as console:
            print_inventory(document, console)
    else:
        with results() as stream:
            if output_format == "json":
                write_json(document, stream)
            elif isinstance(document, HistoryDocument):
                write_rows(Entry, document.timeline(), stream)
            else:
                write_rows(Machine, document.hosts, stream)
        if left_out := document.entries_left_out():
            say(f"nids: {left_out:,} more were left out; --top lists more")
    end_with_accounts(survey.inputs)
