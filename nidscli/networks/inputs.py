"""What a network takes in, by name, and how each feature is standardised. Saved with the model."""

from dataclasses import replace
from functools import cache
from typing import Self

import numpy as np
from pydantic import BaseModel, PositiveFloat, model_validator

from nidscli.errors import ModelError
from nidscli.features.catalog import CONTEXT_INPUT, FLOW_FIELDS
from nidscli.features.extraction import Features
from nidscli.features.own_columns import OwnColumns
from nidscli.flows.table import FlowTable
from nidscli.graphs.arrays import FlowArrays
from nidscli.text import listing

_FLOW_NAMES = tuple(field.name for field in FLOW_FIELDS)
_CONTEXT_NAMES = tuple(feature.name for feature in CONTEXT_INPUT)


class Inputs(BaseModel, frozen=True):
    flow: tuple[str, ...]  # the columns of the input `flow`
    context: tuple[str, ...]  # the columns of the input `context`
    own: OwnColumns | None = None  # how a dataset's own columns become the input `own`

    @property
    def unknown(self) -> list[str]:
        """The names that this version cannot compute."""
        return sorted({*self.flow, *self.context} - {*_FLOW_NAMES, *_CONTEXT_NAMES})

    def check(self, flows: FlowTable | Features) -> None:
        if self.own and len(flows) and (lacking := [name for name in self.own.columns if name not in flows.own]):
            raise ModelError(
                "the model was trained on a dataset's own columns, and this input lacks "
                f"{listing(lacking[:3], len(lacking))}; a model trained with --features common reads any input"
            )

    def arrays(self, features: Features, rows: np.ndarray | slice) -> FlowArrays:
        src, dst = features.ends(rows)
        return FlowArrays(
            flow=_by_name(features.flow(rows), _FLOW_NAMES, self.flow),
            context=features.context(rows, _places(_CONTEXT_NAMES, self.context)),
            own=self.own.encode({name: column[rows] for name, column in features.own.items()}) if self.own else None,
            src=src,
            dst=dst,
        )

    def select(self, flows: FlowArrays) -> FlowArrays:
        """Of all the columns that this version computes, those that the network takes."""
        flow = _by_name(flows.flow, _FLOW_NAMES, self.flow)
        return replace(flows, flow=flow, context=_by_name(flows.context, _CONTEXT_NAMES, self.context))


class Scaler(BaseModel, frozen=True):
    """Fitted on the training split. A feature that never varied there is left out."""

    features: tuple[str, ...]  # derived, then context, own and indicators
    mean: tuple[float, ...]
    scale: tuple[PositiveFloat, ...]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not 0 < len(self.features) == len(self.mean) == len(self.scale):
            raise ValueError("each feature needs a mean and a scale")
        return self


def _by_name(columns: np.ndarray, names: tuple[str, ...], wanted: tuple[str, ...]) -> np.ndarray:
    return columns if wanted == names else columns.take(_places(names, wanted), axis=1)


@cache
def _places(names: tuple[str, ...], wanted: tuple[str, ...]) -> np.ndarray:
    return np.array([names.index(name) for name in wanted], np.int64)
