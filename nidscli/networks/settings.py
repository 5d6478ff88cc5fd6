"""The settings that shape a network and its inputs. Those of its training are in training/settings.py."""

from typing import Literal

from pydantic import Field

from nidscli.graphs.arrays import GraphSettings


class NetworkSettings(GraphSettings, frozen=True, allow_inf_nan=False):
    arch: str = "ah-eat"
    paper: bool = False

    # Inputs
    without: tuple[str, ...] = ()  # features, topics or own columns that the network does not see
    categories: Literal["one-hot", "target", "ordinal"] = "one-hot"  # how a dataset's text columns become numbers
    indicators: bool = False  # adds those of features/indicators.py, which are written for the shipped classes
    boolean_scale: float = Field(0.0, ge=0)  # a boolean feature's least scale, so that a rare one does not dominate

    # Size
    width: int = Field(64, ge=8, multiple_of=8)
    layers: int = Field(2, ge=1)
    heads: int = Field(4, ge=1)
    ramps: int = Field(0, ge=0)  # of the first layer's piecewise-linear encoding, shared among the features
    dropout: float = Field(0.0, ge=0, lt=1)
    hierarchy: bool = True  # False: one head over benign and all attack classes

    # AH-EAT
    attention: bool = True  # False: a plain mean of the messages
    message_passing: bool = True  # False: no host sends a message, so each flow is judged by its features alone
    host_dropout: float = Field(0.0, ge=0, lt=1)  # in training, the share of hosts (or the hybrid's flows) cut off
    most_degree: int = Field(4096, ge=1)  # degrees are clipped here; for training on samples of large graphs

    # AH-EAT as published
    unit_length: bool = False  # divides each flow's features by their L2 norm
    masking: float = Field(0.0, ge=0, lt=1)  # the share of features hidden in the adversarial graph
    structure_noise: float = Field(0.0, ge=0, le=1)  # and the share of its edges that are moved

    # The SAGE-Transformer
    transformer_layers: int = Field(1, ge=1)
    degree_encoding: bool = True
    global_context: bool = True
    gated: bool = True  # False: the mean of its two branches

    # CCNN-BiLSTM
    cross_correlation: bool = True  # False: a plain CNN
