"""Rerun the papers' comparisons and ablations, and write their tables into docs/figures/papers.md.

    python -m tests.benchmarks.papers [defaults] [kdd-validation] [ah-eat] [hybrid] [ccnn] --seeds 5

Every row gets one seed before any gets a second, and each result is kept in --cache, so a stopped command has written
what it had and goes on from there. Empty that folder after changing code.
"""

import argparse
import os
import re
from pathlib import Path

import torch

from nidscli import __version__
from nidscli.files import atomic_file
from tests.benchmarks.papers.runs import Results
from tests.benchmarks.papers.tables import SECTIONS

ROOT = Path(__file__).parents[3]


def put_table(page, name, table):
    place = re.compile(rf"(<!-- table: {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    table += f"\n\nMeasured with version {__version__}.\n"
    text, found = place.subn(lambda match: match[1] + table + match[2], page.read_text(encoding="utf-8"))
    if not found:
        raise SystemExit(f"{page} has no place for the table {name}")
    with atomic_file(page) as draft:
        draft.write_text(text, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help="default: all")
    parser.add_argument("--seeds", type=int, default=5, help="at least so many; a row shows all that the cache has")
    parser.add_argument("--data", type=Path, default=os.environ.get("NIDS_DATA", ROOT.parent / "shared"))
    parser.add_argument("--cache", type=Path, default=ROOT / ".cache" / "papers")
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "figures" / "papers.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    if not (arguments.data / "datasets").is_dir():
        parser.error(f"there are no datasets in {arguments.data}; set --data or NIDS_DATA")

    torch.set_num_threads(1)  # sums are then added in one order, and a run repeats exactly
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for seeds in range(1, arguments.seeds + 1):
        results = Results(arguments.data / "datasets", arguments.cache, seeds)
        for section in arguments.sections:
            for name, table in SECTIONS[section](results).items():
                put_table(arguments.page, name, table)


if __name__ == "__main__":
    main()
