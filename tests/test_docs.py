"""The manual stays short, and what it shows is so."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from nidscli.cli.main import app
from tests.cli.scanning import nids

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall("^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_have_the_options_that_are_shown(page):
    program = get_command(app)
    for name, words in re.findall(r"(?:^|[`$|] ?)nids ([a-z]+)([^`#|\n]*)", page.read_text(), re.MULTILINE):
        known = {option for parameter in program.get_command(None, name).params for option in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", words)) <= known | {"--help"}, f"nids {name}{words}"


@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md"])
def test_each_line_of_shown_output_is_printed(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = "".join(re.findall("```console\n(.*?)```", (ROOT / name).read_text(), re.DOTALL))
    for session in blocks.split("$ nids ")[1:]:
        command, *shown = session.splitlines()
        printed = " ".join(nids(*shlex.split(command)).stdout.split())
        assert [line for line in shown if " ".join(line.split()) not in printed] == []


def test_the_manual_is_short():
    """Generated tables, in docs/figures, do not count."""
    assert sum(len(page.read_text().splitlines()) for page in PAGES) <= 1200
