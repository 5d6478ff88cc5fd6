"""How many attacks are a finding, or one of the first three leads? python -m tests.benchmarks.leads FOLDS MANIFEST

FOLDS holds the models of `nids train --cross-validate --keep-folds`, and each meets only its own fold's attacks. An
attack that fills its capture is nearly always a lead, so a run of its flows is also set on a host of a benign capture.
"""

import argparse
from collections import Counter
from pathlib import Path

from nidscli.flows.labelled import is_attack
from nidscli.robustness.problem_space import Fate
from nidscli.training.cache import Cache
from nidscli.training.dataset import DataReader
from tests.benchmarks.papers.tables import markdown
from tests.benchmarks.robustness import MOST_FLOWS, fold_inputs, load_detectors


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folds", type=Path)
    parser.add_argument("manifest")
    parser.add_argument("--cache", type=Path, help="as for nids train")
    arguments = parser.parse_args()

    captures = DataReader(cache=Cache(arguments.cache)).read([arguments.manifest], without_flows=True)
    whole, merged = Counter(), Counter()
    for fold, (_, pipeline) in load_detectors(arguments.folds, sorted({each.fold for each in captures})).items():
        own = [each for each in captures if each.fold == fold and len(each.table)]
        alone = [(each.table, each.events) for each in own if is_attack(each.table).any()]
        for counts, inputs in ((whole, alone), (merged, fold_inputs(own, MOST_FLOWS)[1])):
            for table, events in inputs:
                counts.update(pipeline.verdicts(table, events).fates(table, events).values())
    rows = [
        [name, *(str(counts[fate]) for fate in reversed(Fate)), f"{1 - counts[Fate.LOST] / counts.total():.1%}"]
        for name, counts in (("As captured", whole), ("On a host of a benign capture", merged))
    ]
    print(markdown(["Attacks", "A finding", "A lead", "Neither", "Shown"], rows))


if __name__ == "__main__":
    main()
