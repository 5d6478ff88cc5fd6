"""Validation splits of KDDTrain+ that hold out whole kinds of attack, since a detector must meet new ones."""

import gzip
from collections import defaultdict

import numpy as np

HELD_OUT = {
    "a": {"smurf", "back", "satan", "nmap", "guess_passwd", "warezmaster", "imap", "rootkit", "perl"},
    "b": {"teardrop", "pod", "ipsweep", "portsweep", "ftp_write", "multihop", "phf", "buffer_overflow"},
}
KIND_COLUMN, ROWS_OF_A_KIND, VALIDATION_SHARE = 41, 100, 0.2


def write_split(source, name, folder):
    """The training file and the validation file. In the second, half of the rows are normal, and no kind dominates."""
    paths = folder / f"kdd-{name}-train.csv", folder / f"kdd-{name}-validation.csv"
    if all(path.exists() for path in paths):
        return paths
    with gzip.open(source, "rt") as file:
        lines = file.readlines()
    by_kind = defaultdict(list)
    for row in np.random.default_rng(0).permutation(len(lines)):
        by_kind[lines[row].split(",")[KIND_COLUMN]].append(lines[row])
    normal, train, validation = by_kind.pop("normal"), [], []
    for kind, rows in by_kind.items():
        held = len(rows) if kind in HELD_OUT[name] else int(VALIDATION_SHARE * len(rows))
        train += rows[held:]
        validation += rows[: min(held, ROWS_OF_A_KIND)]
    for path, rows in zip(
        paths, (train + normal[len(validation) :], validation + normal[: len(validation)]), strict=True
    ):
        path.write_text("".join(rows))
    return paths
