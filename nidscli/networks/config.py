"""Every setting of a network and its training. `--config` sets these names, and a saved model records them."""

from typing import Literal

from pydantic import Field

from nidscli.graphs.arrays import GraphSettings


class Config(GraphSettings, frozen=True, allow_inf_nan=False):
    arch: str = "ah-eat"
    paper: bool = False
    seed: int = Field(0, ge=0, lt=2**32)

    # Inputs
    without: tuple[str, ...] = ()  # features, topics or own columns that the network does not see
    categories: Literal["one-hot", "target", "ordinal"] = "one-hot"  # how a dataset's text columns become numbers
    hide_packets: float = Field(0.15, ge=0, le=1)  # the share of windows shown without packet statistics, as in logs
    noise: float = Field(0.0, ge=0)  # the deviation of random noise on the standardised features in training
    flag_noise: float = Field(1.0, ge=0)  # the share of that noise which facts and signs get
    blend: float = Field(0.0, ge=0, le=0.5)  # in training, each flow moves up to this far towards a random other one
    signs: bool = False  # adds the features of features/signs.py, which are written for the shipped classes
    flag_scale: float = Field(0.0, ge=0)  # the least scale of a yes-or-no feature, so that a rare one does not shout
    unit_length: bool = False  # the published host networks divide each flow's features by their L2 norm

    # Composed graphs, for a manifest that is split by source
    scenes: float = Field(20, ge=0)  # about this many for a source's only capture; 0 replays the captures as they are
    simulated: float = Field(1.5, ge=0)  # scenes of simulated traffic for each of real traffic

    # Adapting a model, with --from
    rehearsal: float = Field(1.2, ge=0)  # how firmly it is held to its parent's answers on simulated traffic
    rehearsed_scenes: int = Field(1500, ge=1)

    # The network
    width: int = Field(64, ge=8, multiple_of=8)
    layers: int = Field(2, ge=1)
    heads: int = Field(4, ge=1)
    dropout: float = Field(0.0, ge=0, lt=1)
    host_dropout: float = Field(0.0, ge=0, lt=1)  # the share of AH-EAT's hosts that say nothing in a training step
    most_degree: int = Field(4096, ge=1)  # larger degrees look alike; for training on samples of large graphs
    attention: bool = True  # False: a plain mean of the messages
    hierarchy: bool = True  # False: one head over benign and all attack classes
    ramps: int = Field(0, ge=0)  # of the first layer's piecewise-linear encoding, shared among the features
    masking: float = Field(0.0, ge=0, lt=1)  # the share of features hidden in the published adversarial graph
    structure_noise: float = Field(0.0, ge=0, le=1)  # and the share of its edges that are moved
    transformer_layers: int = Field(1, ge=1)
    degree_encoding: bool = True  # this and the next two are parts of the hybrid
    global_context: bool = True
    gated: bool = True  # False: the mean of its two branches
    cross_correlation: bool = True  # False: a plain CNN

    # The loss
    temperature: float = 1.0  # of the fine loss's entropy weights
    attack_margin: float = 0.0  # the logit that attack flows are trained to pass
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    balance: Literal["none", "weights", "oversample", "egan"] = "weights"
    balance_power: float = Field(0.5, ge=0, le=1)  # 1 gives every class the same total weight
    egan_steps: int = Field(500, ge=1)
    disguise: float = Field(0.0, ge=0, le=0.5)  # the share of own columns that attack flows borrow from benign ones

    # Adversarial training
    eps: float = Field(0.0, ge=0)  # in standardised features; 0 turns it off
    pgd_steps: int = Field(2, ge=1)
    constrained: bool = True  # only what an attack's sender controls; False: the whole ball, for every flow
    adversarial_share: float = Field(0.5, ge=0, le=1)  # of the steps; the others see clean flows

    # The optimiser
    optimiser: Literal["adamw", "adam", "muon"] = "adamw"  # muon: for hidden layers, with AdamW for the rest
    learning_rate: float = Field(5e-3, gt=0)
    weight_decay: float = Field(1e-2, ge=0)
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    clip_norm: float | None = Field(1.0, gt=0)
    average: float = Field(0.0, ge=0, lt=1)  # the decay of a moving average of the weights; 0 keeps none
    anchor: float = Field(0.0, ge=0, lt=1)  # each step draws the weights back by this share towards where they began
    threads: int = Field(1, ge=1, le=1024)  # fixed, since the order of torch's sums depends on it
    mixed_precision: bool = True  # where the device is faster with it

    # How long, and in what pieces
    batch_flows: int = Field(4096, ge=1)  # windows are packed into a batch up to this size; 1 gives one window a step
    epochs: int = Field(60, ge=1)
    min_steps: int = Field(600, ge=0)  # more epochs for small data
    max_steps: int = Field(12_000, ge=1)  # and fewer for large
    steps: int | None = Field(None, ge=0)  # exactly this many, whatever the three above say
    pretrain_steps: int = Field(0, ge=0)  # self-supervised steps, before the others
    checks: int = Field(20, ge=1)  # how many times validation is scored and a checkpoint written
    keep: Literal["best", "last"] = "best"  # best by macro F1 on the validation split
    patience: int | None = Field(None, ge=1)  # stop after this many checks without a gain
    min_checks: int = Field(0, ge=0)  # but never before this many
