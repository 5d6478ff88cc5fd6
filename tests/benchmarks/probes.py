"""One stage by itself, warmed up: python -m tests.benchmarks.probes read|events SMALL LARGE | score MODEL INPUT

It prints the rows or flows a second.
"""

import sys
import time

from nidscli.features.extraction import extract_features
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.read import read_inputs
from nidscli.scoring.model import load_model


def read(small, large):
    read_inputs([small])
    start = time.perf_counter()
    return sum(account.records for account in read_inputs([large]).inputs) / (time.perf_counter() - start)


def events(small, large):
    options = ReadOptions(flows_needed=False)
    read_inputs([small], options)
    start = time.perf_counter()
    return sum(account.units for account in read_inputs([large], options).inputs) / (time.perf_counter() - start)


def score(model, path):
    from nidscli.scoring.scorer import Scorer

    scorer, features = Scorer(load_model(model)), extract_features(read_inputs([path]).table)
    start = time.perf_counter()
    return len(scorer.score(features)) / (time.perf_counter() - start)


if __name__ == "__main__":
    print({"read": read, "events": events, "score": score}[sys.argv[1]](*sys.argv[2:]))
