"""What the checks found. Every rate is worked out from counts, so results on several inputs can be pooled."""

# mypy: disable-error-code="prop-decorator"

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Self, TypeVar

from pydantic import BaseModel, Field, computed_field

from nidscli.flows.table import BENIGN


def rate(count: float, total: float) -> float | None:
    return count / total if total else None


class _Tally(BaseModel, frozen=True):
    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: value + getattr(other, name) for name, value in self})


Tally = TypeVar("Tally", bound=_Tally)


class Count(_Tally, frozen=True):
    """The flows of one true class."""

    flows: int = 0
    right: int = Field(
        default=0, description="Judged rightly before any change: flagged, or for benign flows not flagged."
    )
    lost: int = Field(default=0, description="Of those, judged wrongly after a change.")
    gained: int = Field(default=0, description="Of the others, judged rightly after a change of traffic.")


class Survival(_Tally, frozen=True):
    """What became of the attacks of one class that gave a finding before a change. Each input has at most one."""

    attacks: int = 0
    findings: int = Field(default=0, description="Those of which a finding is still mostly made.")
    leads: int = Field(default=0, description="Those that are now only one of the first three leads.")
    below_hiding: int = Field(default=0, description="Those that a disguise sank further than hiding all metadata did.")

    @property
    def lost(self) -> int:
        return self.attacks - self.findings - self.leads


def pool_counts(parts: Iterable[Mapping[str, Tally]]) -> dict[str, Tally]:
    pooled: dict[str, Tally] = {}
    for part in parts:
        for name, count in part.items():
            pooled[name] = pooled[name] + count if name in pooled else count
    return dict(sorted(pooled.items()))


class Figures(BaseModel, frozen=True):
    """Attack against benign, at the model's thresholds. A figure is null when no flow bears on it."""

    accuracy: float | None
    recall: float | None
    false_positive_rate: float | None

    @classmethod
    def of(cls, counts: Mapping[str, Count], *, changed: bool) -> Self:
        right = {name: count.right + changed * (count.gained - count.lost) for name, count in counts.items()}
        flows, benign = sum(count.flows for count in counts.values()), counts.get(BENIGN, Count()).flows
        return cls(
            accuracy=rate(sum(right.values()), flows),
            recall=rate(sum(right.values()) - right.get(BENIGN, 0), flows - benign),
            false_positive_rate=rate(benign - right.get(BENIGN, 0), benign),
        )


class Outcome(BaseModel):
    """How the verdicts stood up to one kind of change."""

    counts: dict[str, Count]

    @property
    def attacks(self) -> Count:
        return sum((count for name, count in self.counts.items() if name != BENIGN), Count())

    @computed_field(description="The share of detected attack flows that a change hides.")
    @property
    def evasion_rate(self) -> float | None:
        return rate(self.attacks.lost, self.attacks.right)

    @computed_field(description="The evasion rate of each class that has a detected flow.")
    @property
    def by_class(self) -> dict[str, float]:
        return {name: n.lost / n.right for name, n in self.counts.items() if name != BENIGN and n.right}

    @computed_field(description="The mean of by_class.")
    @property
    def evasion_rate_macro(self) -> float | None:
        return fmean(self.by_class.values()) if self.by_class else None


class View(Outcome):
    """The worst case for each flow, over all methods."""

    by_method: dict[str, int] = Field(default={}, description="Of the overturned verdicts, those that each reached.")
    by_method_fixed_context: dict[str, int] = Field(default={}, description="The same before confirmation.")

    @computed_field
    @property
    def robust(self) -> Figures:
        return Figures.of(self.counts, changed=True)

    @computed_field(description="The paper's attack success rate: all wrong verdicts, clean errors included.")
    @property
    def asr(self) -> float | None:
        return None if self.robust.accuracy is None else 1 - self.robust.accuracy


class Room(BaseModel, frozen=True):
    """How far one measurement can grow within eps."""

    share: float = Field(description="Of the attack flows: those in which it can grow at all.")
    added: float = Field(description="The median growth among those.")
    relative: float | None = Field(description="The median growth as a share of what was there.")


class CurvePoint(View):
    """One eps. The figures at this level are the protocol-constrained view."""

    eps: float
    confirmed: bool = Field(description="Whether the changed flows went through feature extraction again.")
    evasion_rate_fixed_surroundings: float | None = Field(description="What the methods reached before that.")
    changeable_share: float | None = Field(description="The attack flows that can be changed at all within eps.")
    room: dict[str, Room] = Field(description="What eps means in the sender's bytes, packets and milliseconds.")
    unconstrained: View = Field(description="The paper's view: every feature of every labelled flow may move.")

    @computed_field
    @property
    def clean(self) -> Figures:
        return Figures.of(self.counts, changed=False)


class TrafficPoint(Outcome):
    """One change of the traffic itself, at one strength."""

    change: str
    trick: str = Field(description="The change and its strength, in words.")
    strength: float
    unit: str
    attacks_found: int = Field(description="Classes of an input with at least half of their flows in findings before.")
    attacks_kept: int = Field(description="Those of them for which that still holds.")
    survival: dict[str, Survival] = Field(default={}, description="By class.")

    @property
    def survivors(self) -> Survival:
        return sum(self.survival.values(), Survival())

    @computed_field(description="The share of all attack flows that are flagged after the change.")
    @property
    def recall(self) -> float | None:
        return Figures.of(self.counts, changed=True).recall

    @computed_field(description="The share of detected attack flows that are still flagged.")
    @property
    def kept(self) -> float | None:
        return None if self.evasion_rate is None else 1 - self.evasion_rate


class Attribution(BaseModel, frozen=True):
    """One feature's part in the verdicts on detected attack flows."""

    feature: str
    meaning: str
    share: float = Field(description="Of gradient times input, where that speaks for an attack; classes weigh alike.")
    sender_controls: bool = Field(description="Whether the protocol-constrained attack can move it.")


class Assessment(CurvePoint):
    """All that was found. The figures at this level are those of the first eps."""

    curve: list[CurvePoint]
    traffic: list[TrafficPoint] = Field(description="The checks that are not bounded by eps.")
    features: list[Attribution] = Field(description="Those that the model leans on most.")
    zero_gradient_share: float | None = Field(description="Of the detected attack flows.")
    labelled: bool = Field(description="False if the model's own verdicts stood in for the truth of some input.")
    warnings: list[str] = Field(description="Reasons to doubt the figures.")
    notes: list[str]
