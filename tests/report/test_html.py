import base64
import hashlib
import re
from html.parser import HTMLParser

import pytest

from nidscli.report.drawings import NODE_HEIGHT, host_graph
from nidscli.report.html import LONGEST_FILTER, scan_page
from tests.report.browser import CHROMIUM, open_page
from tests.report.documents import hostile_document, sample_document

SORT_BY_FLOWS = """
const classes = () => [...document.querySelectorAll("#findings tbody tr")].map(row => row.cells[1].textContent);
const button = document.querySelectorAll("#findings button")[4];
button.click(); const down = classes(); button.click();
document.title = `${down} ${classes()} ${performance.getEntriesByType("resource").length}`;
"""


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


def test_the_page_stays_under_5_mb_however_much_was_found(rule_model):
    document = sample_document(rule_model)
    finding = document.findings[0]
    finding.filter = "&" * (LONGEST_FILTER // 4) + "1" * (LONGEST_FILTER * 3 // 4)
    for edge in finding.top_edges:
        edge.server_name = "n" * 253
    document.findings, document.inputs = [finding] * 5000, document.inputs * 50_000
    assert len(scan_page(document).encode()) < 5_000_000


def test_the_graph_follows_the_attack_and_draws_attention(rule_model):
    document = sample_document(rule_model)
    document.findings[1].top_edges[0].attention = 4
    graph = host_graph(document)
    nodes = {node.label: node for node in graph.nodes}
    assert nodes["192.168.10.23"].x < nodes["192.168.10.5"].x < nodes["203.0.113.53"].x
    assert nodes["1,981 more hosts"].crowd and nodes["192.168.10.80"].home
    assert max(graph.links, key=lambda link: link.attention).classes == [
        "tunnel"
    ] and 'stroke-width="5.0"' in scan_page(document)
    assert all(a is b or a.x != b.x or abs(a.y - b.y) > NODE_HEIGHT for a in graph.nodes for b in graph.nodes)


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_in_a_browser_the_findings_sort_and_nothing_is_loaded(rule_model, tmp_path):
    digest = base64.b64encode(hashlib.sha256(SORT_BY_FLOWS.encode()).digest()).decode()
    page = scan_page(sample_document(rule_model)).replace("script-src ", f"script-src 'sha256-{digest}' ")
    (path := tmp_path / "report.html").write_text(page.replace("</body>", f"<script>{SORT_BY_FLOWS}</script></body>"))
    assert re.search("<title>(.*?)</title>", open_page(path, "--dump-dom"))[1] == "ddos,scan,tunnel tunnel,scan,ddos 0"
