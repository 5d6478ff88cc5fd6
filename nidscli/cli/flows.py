"""`nids flows`"""

from nidscli.cli import options


def flows(inputs: options.Inputs, quiet: options.Quiet = False, debug: options.Debug = False) -> None:
    """Convert captures, NetFlow and logs to the flow table."""
    from nidscli.flows.read import read_inputs  # noqa: F401
