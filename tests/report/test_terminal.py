import io

import pytest
from rich.console import Console

from nidscli.report.terminal import print_scan
from tests.report.documents import hostile_document, sample_document


def printed(document, width=80, **options):
    print_scan(document, Console(file=(stream := io.StringIO()), width=width, **options))
    return stream.getvalue()


def test_the_verdict_comes_first_then_findings_hosts_and_inputs(rule_model):
    text = printed(sample_document(rule_model))
    assert text.startswith("3 findings (2 high, 1 medium). Look first at 192.168.10.5.\n")
    parts = [
        "HIGH        Flood on 192.168.10.80",
        "MEDIUM      Scan of 1,000 ports",
        "was scanned, then",
        "\nLeads: unproven",
        "\nOverview\n",
        "\nRead\n",
    ]
    assert sorted(parts, key=text.index) == parts
    assert not any(word in text for word in ("attention", "meter", "ExecutionProvider"))


@pytest.mark.parametrize("make", [sample_document, hostile_document])
@pytest.mark.parametrize("width", [60, 80])
def test_every_line_fits_and_is_plain_text(rule_model, make, width):
    assert all(len(line) <= width and line.isprintable() for line in printed(make(rule_model), width).split("\n"))


def test_on_a_terminal_only_our_own_escapes_appear(rule_model):
    text = printed(hostile_document(rule_model), 200, force_terminal=True, color_system="standard", no_color=False)
    assert "\x1b[1;31mHIGH" in text and "\x1b[2J" not in text and "[red]" in text and "NOT READ" in text
