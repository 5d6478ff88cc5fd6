"""What a network takes in, by name, and how each feature is standardised. Saved with the model."""

from pydantic import BaseModel

from nidscli.features.own_columns import OwnColumns


class Inputs(BaseModel, frozen=True):
    flow: tuple[str, ...]  # the columns of the input `flow`
    context: tuple[str, ...]  # the columns of the input `context`
    own: OwnColumns | None = None  # how a dataset's own columns become the input `own`


class Scaler(BaseModel, frozen=True):
    """Fitted on the training split. A feature that never varied there is left out."""

    features: tuple[str, ...]  # derived, then context, then own
    mean: tuple[float, ...]
    scale: tuple[float, ...]
