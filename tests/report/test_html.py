import base64
import hashlib
import re
from html.parser import HTMLParser

import pytest

from nidscli.report.drawings import NODE_HEIGHT, host_graph
from nidscli.report.html import LONGEST_FILTER, scan_page
from tests.report.browser import CHROMIUM, open_page
from tests.report.documents import changed, hostile_document, sample_document

SORT_BY_FLOWS = """
const classes = () => [...document.querySelectorAll("#findings tbody tr")].map(row => row.cells[1].textContent);
const button = document.querySelectorAll("#findings button")[4];
button.click(); const down = classes(); button.click();
document.title = `${down} ${classes()} ${performance.getEntriesByType("resource").length}`;
"""


SEARCH = """
const box = document.getElementById("search");
const shown = selector => document.querySelectorAll(`${selector}:not([hidden])`).length;
const seek = text => {
  box.value = text; box.dispatchEvent(new Event("input"));
  return `${shown("#findings tbody tr")}/${shown("details")}`;
};
document.title = ["NUMBER-3-", "number-3- t1498.001", "nowhere", ""].map(seek).join(" ");
"""


def many_findings(model, count):
    document = sample_document(model)
    findings = [changed(document.findings[0], id=f"number-{number}-") for number in range(count)]
    return changed(document, findings=findings, leads=[])


def title_after(script, document, folder):
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = scan_page(document).replace("script-src ", f"script-src 'sha256-{digest}' ")
    (path := folder / "report.html").write_text(page.replace("</body>", f"<script>{script}</script></body>"))
    return re.search("<title>(.*?)</title>", open_page(path, "--dump-dom"))[1]


def tags(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda name, attributes: found.append((name, dict(attributes)))
    parser.feed(page)
    return found


def test_the_page_has_the_hashes_and_refers_to_nothing_outside(rule_model):
    document = sample_document(rule_model)
    page = scan_page(document)
    assert document.inputs[0].sha256 in page and document.model.sha256 in page
    ids = {f"#{attributes.get('id')}" for _, attributes in tags(page)}
    links = {attributes[name] for _, attributes in tags(page) for name in ("href", "src") if name in attributes}
    assert links - ids == {"data:,"} and "default-src 'none'" in page


def test_hostile_text_adds_no_markup(rule_model):
    page = scan_page(hostile_document(rule_model))
    assert "&lt;img src=x" in page and "{{7*7}}" in page and page.replace("\n", "").isprintable()
    assert not any(name == "img" or "onerror" in attributes for name, attributes in tags(page))
    assert "http://evil.example/" in page
    assert all(attributes["href"].startswith("#") for name, attributes in tags(page) if name == "a")


def test_the_page_stays_under_5_mb_however_much_was_found(rule_model):
    document = many_findings(rule_model, 5000)
    longest = "&" * (LONGEST_FILTER // 4) + "1" * (LONGEST_FILTER * 3 // 4)
    edges = [changed(edge, server_name="n" * 253) for edge in document.findings[0].top_edges]
    findings = [changed(finding, filter=longest, top_edges=edges) for finding in document.findings]
    document = changed(document, findings=findings, inputs=document.inputs * 50_000)
    assert len(scan_page(document).encode()) < 5_000_000


def test_the_graph_follows_the_attack_and_draws_attention(rule_model):
    document = sample_document(rule_model)
    flood, tunnel, scan = document.findings
    document = changed(
        document, findings=[flood, changed(tunnel, top_edges=[changed(tunnel.top_edges[0], attention=4)]), scan]
    )
    graph = host_graph(document)
    nodes = {node.label: node for node in graph.nodes}
    assert nodes["192.168.10.23"].x < nodes["192.168.10.5"].x < nodes["t.example.net"].x
    assert nodes["1,979 more hosts"].crowd and nodes["192.168.10.80"].home
    assert max(graph.links, key=lambda link: link.attention).classes == [
        "tunnel"
    ] and 'stroke-width="5.0"' in scan_page(document)
    assert all(a is b or a.x != b.x or abs(a.y - b.y) > NODE_HEIGHT for a in graph.nodes for b in graph.nodes)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_in_a_browser_the_findings_sort_and_nothing_is_loaded(rule_model, tmp_path):
    assert title_after(SORT_BY_FLOWS, sample_document(rule_model), tmp_path) == "ddos,scan,tunnel tunnel,scan,ddos 0"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("count", [5, 5000])
def test_in_a_browser_the_search_box_finds_a_finding_by_its_details(rule_model, tmp_path, count):
    assert title_after(SEARCH, many_findings(rule_model, count), tmp_path) == f"1/1 1/1 0/0 {count}/{min(count, 200)}"
