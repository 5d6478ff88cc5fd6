"""What a case remembers of a finding that it has reported."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class KnownFinding:
    id: str
    attack_class: str
    severity: str | None  # the highest that a report has brought to its reader
    last_ms: int
    hosts: list[tuple[str, str]]  # a few sources, each with a target
    flows: list[tuple[str, int, str, int, int]]  # the five-tuples of its first and last few
