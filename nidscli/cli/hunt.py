"""`nids hunt`, and the reading that `nids hosts` shares."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from nidscli.cli import options
from nidscli.cli.console import results, rich_results, show_progress, warn
from nidscli.cli.flows import end_with_accounts, tasks_of

if TYPE_CHECKING:
    from nidscli.hunting.survey import Survey


def hunt(
    inputs: options.Inputs,
    by: Annotated[
        Literal["score", "beacon", "duration", "upload", "rarity"],
        Option(case_sensitive=False, help="What ranks the conversations."),
    ] = "score",
    host: Annotated[
        list[str] | None, Option(metavar="ADDRESS|CIDR|NAME", help="Only this host's conversations; may be repeated.")
    ] = None,
    top: Annotated[int, Option(metavar="N", min=1, help="How many to list.")] = 20,
    output_format: options.ListFormat = "table",
    home_net: options.HomeNet = None,
    model: options.Model = "default",
    device: options.Device = "auto",
    how: options.HowToRead = options.AS_FOUND,
    cluster: options.Cluster = None,
) -> None:
    """Rank conversations for a person to look through.

    A conversation is all that one client had with one port of a name or an address. The status is 3 if part of the
    input could not be read.

    \b
    Examples:
      nids hunt zeek-logs/ --by beacon
      nids hunt capture.pcap --by upload --host 10.0.0.5
      nids hunt capture.pcap --by rarity --top 500 --format csv > rare.csv
    """
    survey = read_survey(inputs, how, cluster, home_net, (model, device) if by == "score" else None)

    from nidscli.hunting.hunt import Conversation
    from nidscli.hunting.hunt import hunt as rank
    from nidscli.report.formats import write_json
    from nidscli.report.hunt_documents import HuntDocument, listing_fields, write_rows

    conversations, total = rank(survey, by, host or [], top)
    document = HuntDocument(**listing_fields(survey), total=total, by=by, conversations=conversations)
    if output_format == "table":
        from nidscli.report.hunt_terminal import print_hunt

        with rich_results() as console:
            print_hunt(document, console)
    else:
        with results() as stream:
            write_json(document, stream) if output_format == "json" else write_rows(Conversation, conversations, stream)
    end_with_accounts(survey.inputs)


def read_survey(
    inputs: list[str],
    how: options.HowToRead,
    cluster: str | None,
    home_net: list[str] | None,
    judge_with: tuple[str, Any] | None,
    hash_files: bool = False,
) -> "Survey":
    """`judge_with` holds the model and device, if findings are wanted."""
    home = options.home_networks(home_net)
    from nidscli.flows.addresses import PRIVATE_NETWORKS
    from nidscli.flows.read import open_inputs

    with tasks_of(cluster) as tasks, show_progress() as progress:
        from nidscli.findings.pipeline import ScanSettings
        from nidscli.hunting.survey import survey_inputs

        settings = ScanSettings(home=home or PRIVATE_NETWORKS)
        if judge_with:
            settings = replace(settings, model=judge_with[0], device=judge_with[1])
        read = open_inputs(inputs, how.options(meter="compiled", tasks=tasks, hash_files=hash_files))
        survey = survey_inputs(read, settings, judge_with is not None, progress)
    if survey.scored and (fallback := survey.scored.scorer.runtime.fallback):
        warn(f"nids: {fallback}")
    return survey
