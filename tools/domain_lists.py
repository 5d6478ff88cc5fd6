"""Writes nidscli/features/domain_lists.npz from the `lists` folder of MISP's warning lists (CC0).

    python -m tools.domain_lists misp-warninglists/lists

The file holds hashes of domains, and how often each three characters follow one another in them. Saved models read
features that come from it, so other lists need features of other names.
"""

import json
import sys
from pathlib import Path

import numpy as np

from nidscli.features.domains import LISTS_FILE, hashes, registered_domain
from nidscli.features.protocols.text import COST_A_BIT, SYMBOL_OF_BYTE, SYMBOLS

POPULAR = (
    "tranco10k",
    "cisco_top20k",
    "majestic_million",
    "microsoft",
    "microsoft-win10-connection-endpoints",
    "apple",
)
KNOWN = ("tranco",)
AS_LISTED = {"dynamic": "dynamic-dns", "hosting": "lots-project", "address_check": "whats-my-ip"}


def trigram_costs(domains: set[str]) -> np.ndarray:
    labels = "..".join(domain.partition(".")[0] for domain in sorted(domains))
    symbols = SYMBOL_OF_BYTE[np.frombuffer(f"..{labels}".encode(), np.uint8)].astype(np.int64)
    trigrams = (symbols[:-2] * SYMBOLS + symbols[1:-1]) * SYMBOLS + symbols[2:]
    counts = np.bincount(trigrams, minlength=SYMBOLS**3).reshape(-1, SYMBOLS) + 0.5
    bits = -np.log2(counts / counts.sum(1, keepdims=True))
    return (COST_A_BIT * bits).round().clip(0, 255).astype(np.uint8).ravel()


def main(folder: Path) -> None:
    def entries(*lists: str) -> set[str]:
        read = (json.loads((folder / name / "list.json").read_text())["list"] for name in lists)
        return {entry.lower().strip(".*") for names in read for entry in names}

    popular = set(map(registered_domain, entries(*POPULAR)))
    known = popular | set(map(registered_domain, entries(*KNOWN)))
    lists = {"popular": popular, "known": known} | {name: entries(source) for name, source in AS_LISTED.items()}
    arrays = {name: np.unique(hashes(domains)) for name, domains in lists.items()}
    np.savez(LISTS_FILE, allow_pickle=False, trigram_costs=trigram_costs(known), **arrays)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
