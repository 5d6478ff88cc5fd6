"""Measures the tables of docs/performance.md: python -m tests.benchmarks [--all | --only TABLE...] [--write-docs]"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from nidscli.bundled import SAMPLES
from tests.benchmarks.bench import ROOT, Bench
from tests.benchmarks.figures import MAIN_TABLES, TABLES
from tests.benchmarks.timing import measure

PAGE, FIGURES = ROOT / "docs/performance.md", ROOT / "docs/figures/speed.md"
_FIGURES_HEAD = """# Speed in figures

`python -m tests.benchmarks --only NAME --write-docs` writes each table.
[performance.md](../performance.md) has the method.
"""


def markdown(rows):
    for number, row in enumerate(rows):
        yield f"| {' | '.join(row)} |"
        if not number:
            yield "|---" * len(row) + "|"


def write_table(name, lines):
    """In its place in the page, if it has one, or else among the other figures."""
    start, end = f"<!-- benchmark: {name} -->\n", "<!-- end -->"
    page = PAGE if start in PAGE.read_text() else FIGURES
    text = page.read_text() if page.exists() else _FIGURES_HEAD
    text += f"\n## `{name}`\n\n{start}{end}\n" * (start not in text)
    before, _, rest = text.partition(start)
    page.write_text("\n".join([before + start, *lines, "", end + rest.partition(end)[2]]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(MAIN_TABLES))
    parser.add_argument("--all", dest="only", action="store_const", const=list(TABLES))
    parser.add_argument("--write-docs", action="store_true", help="put each table in the page as it is finished")
    parser.add_argument("--cache", type=Path, default=ROOT / ".cache/benchmarks", help="for 16 GB of workloads")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the workloads, for a quick trial")
    arguments = parser.parse_args()
    shared = Path(os.environ.get("NIDS_DATA", ROOT.parent / "shared"))
    if not (shared / "tools/workloads.py").is_file():
        parser.error(f"{shared} has no tools/workloads.py; set NIDS_DATA")
    if arguments.write_docs and arguments.scale != 1:
        parser.error("the page holds figures at full scale only")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    measure([sys.executable, "-m", "compileall", "-q", ROOT / "nidscli"])  # as installing does

    failed = []
    for name in arguments.only:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory(dir=arguments.cache) as scratch:
            bench, lines = Bench(arguments.cache, Path(scratch), shared, arguments.scale, arguments.repeats), []
            try:
                measure(bench.scan(SAMPLES / "attacks.pcap", "--meter", "compiled"))  # compiles
                for line in markdown(TABLES[name](bench)):
                    print(line, flush=True)
                    lines.append(line)
            except (RuntimeError, OSError) as error:  # a missing peer or extra should not cost the other tables
                print(error, file=sys.stderr)
                failed.append(name)
                continue
        if arguments.write_docs:
            write_table(name, lines)
    sys.exit(f"not measured: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
