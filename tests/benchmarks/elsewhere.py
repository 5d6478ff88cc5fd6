"""A model on published flow tables that are not in the corpus: python -m tests.benchmarks.elsewhere DATASETS [MODEL]

Only tables with addresses and times are of use. The labels are their publishers'. Tune nothing on these.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from nidscli.features.extraction import extract_features
from nidscli.findings.grouping import find_incidents
from nidscli.flows.accounting import ReadOptions
from nidscli.flows.labelled import is_attack
from nidscli.flows.read import read_inputs
from nidscli.flows.table import BENIGN
from nidscli.scoring.model import load_model
from nidscli.scoring.scorer import Scorer

TABLES = {
    "IoT-23, capture 34": "iot-23/CTU-IoT-Malware-Capture-34-1.conn.log.labeled.gz",
    "Stratosphere 001, njRAT": "stratosphere-zeek/001-njrat.conn.log.labeled.gz",
    "Stratosphere 008": "stratosphere-zeek/008-zeek-mixed.conn.log.labeled.gz",
    "Stratosphere 010": "stratosphere-zeek/010-zeek-mixed.conn.log.labeled.gz",
    "UNSW-NB15, first 20,000": "unsw-nb15/UNSW-NB15_1_first20k.csv.gz",
    "CIC-IDS2017, attacks only": "cic-ids2017/TrafficLabelling_attacks_only.csv.gz",
    "CIC-DDoS2019, DNS": "cic-ddos2019/DrDoS_DNS_part.csv.gz",
    "CIC-DDoS2019, NTP": "cic-ddos2019/DrDoS_NTP_part.csv.gz",
}


def main(folder, model="default"):
    scorer = Scorer(load_model(model))
    print("| Table | Attack flows in findings | Benign flows in findings | Findings, mostly of attack flows | Others |")
    print("|---" * 5 + "|")
    for name, file in TABLES.items():
        reading = read_inputs([str(Path(folder, file))], ReadOptions())
        features = extract_features(reading.table, reading.events)
        labels, description = features.table.labels, scorer.description
        attack, flagged, findings = is_attack(features.table), np.zeros(len(labels), bool), {}
        for incident in find_incidents(features, scorer.score(features), description.classes, description.decision):
            flagged[incident.rows] = True
            findings.setdefault(attack[incident.rows].mean() >= 0.5, Counter())[incident.attack_class] += 1
        cells = [f"{flagged[rows].sum():,} of {rows.sum():,}" for rows in (attack, labels == BENIGN)]
        for true in (True, False):
            cells.append(", ".join(f"{count} `{kind}`" for kind, count in findings.get(true, Counter()).most_common()))
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
