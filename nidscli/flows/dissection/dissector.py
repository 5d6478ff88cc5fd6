"""The dissection of a sequence of packets."""

from collections import Counter

from nidscli.flows.captures.decode import Batch
from nidscli.protocols.events import Events


class Dissector:
    def __init__(self, hash_files: bool = False) -> None:
        self.unparsed: Counter[str] = Counter()

    def add(self, batch: Batch) -> None:
        pass

    def finish(self) -> Events:
        return {}
