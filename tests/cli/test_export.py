import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime

from nidscli import earlier_outputs
from tests.cli.scanning import nids


def test_the_exported_file_runs_in_plain_onnx_runtime(trained, tmp_path):
    output = tmp_path / "tiny.onnx"
    result = nids("export", "--model", trained.folder, "-o", output, "--example", trained.data, "--format", "json")
    document = json.loads(result.stdout)
    assert document["max_difference"] < 1e-4 and document["parity"][-1]["graph"] == "the example"
    assert document["inputs"][2] == {"name": "edge_index", "type": "int64", "shape": [2, "flows"]}

    session = onnxruntime.InferenceSession(output, providers=["CPUExecutionProvider"])
    window = np.load(document["example"])
    (score,) = session.run(["score"], {each.name: window[each.name] for each in session.get_inputs()})
    np.testing.assert_allclose(score, window["score"], atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["bruteforce", "scan"]
    assert earlier_outputs.exported_network(output) and earlier_outputs.exported_example(Path(document["example"]))


def test_it_does_not_write_over_the_model(model_copy):
    result = nids("export", "--model", model_copy, "--output", model_copy / "network.onnx")
    assert result.exit_code == 2 and nids("models", model_copy).exit_code == 0


def test_another_network_is_replaced_only_by_force(trained, tmp_path):
    theirs = Path(shutil.copy(trained.folder / "network.onnx", tmp_path))
    command = ("export", "--model", trained.folder, "--output", theirs)
    assert nids(*command).exit_code == 2 and not earlier_outputs.exported_network(theirs)
    assert nids(*command, "--force").exit_code == 0 and earlier_outputs.exported_network(theirs)
