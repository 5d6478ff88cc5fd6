"""Running `nids scan` in tests, with the hand-set model."""

import json
import sys

from typer.testing import CliRunner

from nidscli.bundled import SAMPLES
from nidscli.cli.main import app

ATTACKS, ORDINARY = SAMPLES / "attacks.pcap", SAMPLES / "ordinary.pcap"
NIDS = [sys.executable, "-m", "nidscli"]


def nids(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def scanner(model):
    def scan(*arguments):
        return nids("scan", "--model", model, "--meter", "compiled", *arguments)

    return scan


def document_of(scan, *arguments):
    return json.loads(scan(*arguments, "--format", "json").stdout)
