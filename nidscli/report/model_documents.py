"""The JSON documents of `train`, `evaluate`, `export` and `models`."""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from nidscli.report.envelope import SCHEMA_VERSION, Envelope, ModelStamp, Tool
from nidscli.scoring.card import Card, FileText, Metrics, Parity, Port
from nidscli.scoring.model import SavedModel

if TYPE_CHECKING:
    from nidscli.scoring.scorer import Scorer
    from nidscli.training.dataset import Dataset


class LabelledInput(BaseModel):
    path: FileText
    flows: int
    complete: bool


class EvaluateDocument(Metrics, Envelope):
    inputs: list[LabelledInput]
    baselines: dict[str, Metrics]
    notes: list[FileText]

    @classmethod
    def of(
        cls, scorer: "Scorer", dataset: "Dataset", metrics: Metrics, baselines: dict[str, Metrics], notes: list[str]
    ) -> "EvaluateDocument":
        captures = [part.capture for part in dataset.parts]
        return cls(
            **dict(metrics),
            model=stamp(scorer.model, scorer.provider),
            inputs=[LabelledInput(path=each.name, flows=len(each.table), complete=each.complete) for each in captures],
            baselines=baselines,
            notes=notes,
        )


class CardDocument(Card, Envelope):
    """What `train` made, or what `models NAME` shows."""

    path: FileText
    format_version: int
    arch: str
    classes: list[str]
    thresholds: dict[str, float]
    features: list[str] = Field(description="What the network sees. Those that begin with own: are a dataset's own.")
    config: dict[str, Any]

    @classmethod
    def of(cls, model: SavedModel, provider: str) -> "CardDocument":
        description = model.description
        return cls(
            **dict(description.card),
            model=stamp(model, provider),
            path=str(model.folder),
            format_version=description.format_version,
            arch=str(description.config.get("arch")),
            classes=list(description.classes),
            thresholds=description.decision.thresholds,
            features=list(description.scaler.features),
            config=description.config,
        )


class ListedModel(BaseModel):
    name: str
    sha256: str
    path: FileText
    arch: str
    classes: list[str]
    summary: str

    @classmethod
    def of(cls, name: str, model: SavedModel) -> "ListedModel":
        card = CardDocument.of(model, "none")
        return cls(name=name, sha256=model.sha256, **card.model_dump(include={"path", "arch", "classes", "summary"}))


class ModelsDocument(BaseModel):
    schema_version: int = SCHEMA_VERSION
    tool: Tool = Tool()
    models: list[ListedModel]


class ExportDocument(Envelope):
    output: FileText
    sha256: str
    example: FileText | None
    inputs: list[Port]
    outputs: list[Port]
    tolerance: float
    max_difference: float
    parity: list[Parity]


def stamp(model: SavedModel, provider: str) -> ModelStamp:
    return ModelStamp(name=model.description.name, sha256=model.sha256, provider=provider)
