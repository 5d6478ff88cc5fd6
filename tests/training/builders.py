"""Labelled tables as files, as captures and as graphs, and settings that train in a moment."""

from dataclasses import replace

import numpy as np

from nidscli.flows.content_order import in_content_order
from nidscli.flows.labelled import LabelledCapture
from nidscli.flows.table import BENIGN, FIRST_SEEN, LAST_SEEN
from nidscli.flows.write import write_flows
from nidscli.training.dataset import split_dataset
from nidscli.training.experiment import dataset_run
from nidscli.training.settings import merge_settings
from tests.robustness.builders import traffic_table

QUICK = {"steps": 30, "checks": 3, "width": 16, "window_flows": 128, "batch_flows": 256, "learning_rate": 0.02}


def quick(arch="ah-eat", **settings):
    return merge_settings(QUICK | {"arch": arch, "eps": 0} | settings)


def table_of(flows=400, seed=0):
    return traffic_table(flows, seed, overlap=False)


def untimed(table):
    columns = {name: column for name, column in table.columns.items() if name not in (FIRST_SEEN, LAST_SEEN)}
    return replace(table, columns=columns).with_columns(bidirectional_duration_ms=table.duration_ms)


def capture_of(table, name="table", source=None, fold=None):
    return LabelledCapture(
        name=name, source=source or name, fold=fold, table=in_content_order(table), from_manifest=source is not None
    )


def run_of(table, recipe, **options):
    dataset = split_dataset([capture_of(table)], **options)
    return dataset, dataset_run(dataset, recipe)


def save_table(path, table, **added):
    with path.open("wb") as file:
        write_flows(table, file, "csv", added)
    return path


def with_telling_columns(table):
    """Own columns, of which `tool` names the class."""
    rng = np.random.default_rng(0)
    noise = np.where(rng.random(len(table)) < 0.1, np.nan, rng.normal(size=len(table))).astype(np.float32)
    return replace(table, own={"tool": np.where(table.labels == BENIGN, None, table.labels), "noise": noise})


def save_config(path, **settings):
    path.write_text("".join(f"{name} = {str(value).lower()}\n" for name, value in (QUICK | settings).items()))
    return path
