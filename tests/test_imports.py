"""Data flows one way between the folders. Imports inside functions count too."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import nidscli

PACKAGE = Path(nidscli.__file__).parent
ORDER = [
    "tasks",
    "protocols",
    "flows",
    "features",
    "store",
    "graphs",
    "networks",
    "scoring",
    "findings",
    "hunting",
    "robustness",
    "training",
    "report",
    "case",
    "notebook",
    "cli",
]
LONGEST_FILE = 400


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


@cache
def modules():
    return {module_name(path): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def imported_by(node):
    """The project's modules. A block for the type checker alone never runs, so it is left out."""
    if isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        names = (f"{node.module}.{alias.name}" for alias in node.names)
        return {name if name in modules() else node.module for name in names} & modules().keys()
    if isinstance(node, ast.Import):
        return {alias.name for alias in node.names} & modules().keys()
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return set()
    return set().union(*map(imported_by, ast.iter_child_nodes(node)))


def rank(module):
    """The small modules at the top of the package come before every folder."""
    part = module.removeprefix("nidscli").strip(".").split(".")[0]
    if part and (PACKAGE / part).is_dir():
        return ORDER.index(part)
    return len(ORDER) if part == "__main__" else -1


def test_no_folder_imports_a_later_one():
    pairs = [(name, other) for name, tree in modules().items() for other in imported_by(tree)]
    assert ("nidscli.cli.scan", "nidscli.findings.pipeline") in pairs
    assert [(name, other) for name, other in pairs if rank(other) > rank(name)] == []


def test_there_is_no_cycle():
    graph = {name: imported_by(tree) for name, tree in modules().items()}
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_only_the_command_line_prints_or_exits():
    speaking = {
        name
        for name, tree in modules().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("print", "sys.exit", "typer.Exit")
    }
    # nfstream's child is a program of its own.
    assert {name for name in speaking if not name.startswith("nidscli.cli")} == {
        "nidscli.flows.captures.nfstream_child"
    }


def test_files_stay_short():
    assert [path for path in PACKAGE.rglob("*.py") if len(path.read_text().splitlines()) > LONGEST_FILE] == []
