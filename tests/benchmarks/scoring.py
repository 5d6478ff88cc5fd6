"""How fast a saved model scores flows whose features are ready, and how much memory that adds.

python -m tests.benchmarks.scoring INPUT... [--model NAME|DIR] [--device cpu|cuda]
"""

import argparse
import time
import tracemalloc

from nidscli.features.extraction import extract_features
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.progress import no_progress
from nidscli.scoring.model import load_model
from nidscli.scoring.scorer import Scorer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--model", default="default")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    scorer = Scorer(load_model(arguments.model), arguments.device)
    for path in arguments.inputs:
        features = extract_features(read_inputs([path], ReadOptions(meter="compiled"), no_progress).table)
        began, used = time.perf_counter(), time.process_time()
        scorer.score(features)
        wall, cpu = time.perf_counter() - began, time.process_time() - used
        tracemalloc.start()
        scorer.score(features)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{path}: {len(features):,} flows on {scorer.provider}: {len(features) / wall:,.0f} flows/s, "
            f"{cpu / len(features) * 1e6:.2f} us of CPU a flow, {peak / 1e6:.0f} MB of arrays with the scores"
        )


if __name__ == "__main__":
    main()
