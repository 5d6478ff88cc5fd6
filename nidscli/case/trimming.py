"""Keeps a case to its last days."""

import math
import time
from pathlib import Path

from nidscli.flows.case.folder import Case
from nidscli.flows.case.parts import between, in_parts, read_parts, write_part

_DAY_MS = 86_400_000


def trim(case: Case, days: float) -> None:
    """They are counted back from its newest traffic, so that an old case is not emptied by opening it."""
    manifest = case.manifest
    cutoff = int(max(min(manifest.newest_ms, time.time() * 1000) - days * _DAY_MS, 0))
    parts = []
    for part in manifest.parts:
        if part.dated_from_ms >= cutoff:
            parts.append(part)
        elif part.end_ms >= cutoff:
            kept = between(read_parts(case, [part]), cutoff, math.inf)
            parts += [write_part(case, one) for one in in_parts(kept)]
    manifest.parts, manifest.trimmed_before_ms = parts, max(cutoff, manifest.trimmed_before_ms)
    manifest.findings = [one for one in manifest.findings if one.last_ms >= cutoff]
    for entry in manifest.inputs:
        entry.trimmed |= (entry.span[1] if entry.span else entry.added_at_ms) < cutoff
    # A file that is still there may be given again, with the rest of its folder.
    manifest.inputs = [
        one for one in manifest.inputs if not one.trimmed or (one.location and Path(one.location).exists())
    ]
