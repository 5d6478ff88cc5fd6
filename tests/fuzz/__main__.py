"""Fuzzes the project's parsers: python -m tests.fuzz [TARGET...] [--seconds N] [--seed N]

A case depends only on its target, seed and number. The first case of each kind of fault is kept in .cache/fuzz, and
`--case N` runs it again. The status is 1 if there was a fault.
"""

import argparse
import sys
import tempfile

from tests.fuzz.runner import KEPT, TARGETS, fuzz, run_case

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)} (default: all)")
parser.add_argument("--seconds", type=float, default=600, help="for each target (default: 600)")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--case", type=int, help="run only this case, and show its traceback")
arguments = parser.parse_args()
if unknown := set(arguments.targets) - set(TARGETS):
    parser.error(f"no such target: {unknown.pop()}")

KEPT.mkdir(parents=True, exist_ok=True)
faults = 0
with tempfile.TemporaryDirectory() as folder:
    for target in arguments.targets or TARGETS:
        if arguments.case is None:
            faults += fuzz(target, arguments.seed, arguments.seconds, folder)
        else:
            print("accepted" if run_case(target, arguments.seed, arguments.case, folder) else "refused")
sys.exit(bool(faults))
