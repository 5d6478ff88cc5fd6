"""The model card: what a model was trained on, how it scored, and what it cannot do."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from nidscli.text import encodable

FileText = Annotated[str, AfterValidator(encodable)]  # a file's name, or a sentence that may hold one


class Coarse(BaseModel):
    """Attack against benign. A figure is null where the flows lack the kind that it needs."""

    accuracy: float
    macro_f1: float
    recall: float | None
    precision: float | None
    false_positive_rate: float | None
    roc_auc: float | None


class ClassMetrics(BaseModel):
    flows: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float


class Fine(BaseModel):
    """Benign counts as one of the classes. Means are over the classes that occur among the true labels."""

    accuracy: float
    macro_f1: float
    weighted_f1: float
    by_class: dict[str, ClassMetrics]
    confusion: list[list[int]] = Field(description="Rows are true classes, columns predicted, in by_class's order.")


class Metrics(BaseModel):
    flows: int
    coarse: Coarse
    fine: Fine


class Check(BaseModel):
    """A point of the training curves."""

    step: int
    loss: float
    validation_loss: float | None = None
    validation_macro_f1: float | None = None


class History(BaseModel):
    checks: list[Check] = []
    kept_step: int = 0


class DataSource(BaseModel):
    name: FileText
    files: int
    flows: int
    sha256: list[str] = []  # of each file
    terms: list[str] = []  # as its publisher states them
    origins: list[str] = []


class Split(BaseModel):
    method: str
    train: dict[str, int]  # flows by class
    validation: dict[str, int]
    test: dict[str, int]


class Spread(BaseModel):
    mean: float
    deviation: float
    low: float  # the 5th percentile
    high: float  # the 95th


class Table(BaseModel):
    """Further figures, such as those of a cross-validation."""

    title: str
    columns: list[str]
    rows: list[list[FileText]]


class Parity(BaseModel):
    graph: str
    flows: int
    difference: float = Field(description="The largest between torch and ONNX Runtime; relative for values above 1.")


class Port(BaseModel):
    """An input or output of an ONNX file."""

    name: str
    type: str
    shape: list[int | str] = Field(description="A name stands for a size that may change from run to run.")


class Card(BaseModel):
    summary: str = ""
    parent: str | None = None  # the model that this one was adapted from
    data: list[DataSource] = []
    split: Split | None = None
    test: Metrics | None = None
    baselines: dict[str, Metrics] = {}  # on the same split
    history: History = History()
    statistics: dict[str, Spread] = {}  # of the network's inner values, on the test split
    tables: list[Table] = []
    limits: list[str] = []
    parameters: int = 0
    trained_on: str = "cpu"
    onnx_difference: float | None = None  # the largest that the parity check found
