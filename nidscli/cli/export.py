"""`nids export`"""

import hashlib
from pathlib import Path
from typing import Annotated

from typer import Option

from nidscli import earlier_outputs
from nidscli.cli import options
from nidscli.cli.console import show_progress
from nidscli.cli.evaluate import show
from nidscli.cli.exits import require_extra
from nidscli.errors import InputError, NidsError
from nidscli.files import Output, atomic_file, guard_outputs


def export(
    model: options.Model = "default",
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="[default: the model's name, with .onnx]")
    ] = None,
    example: Annotated[
        str | None,
        Option(metavar="INPUT", help="Also check on this input's first window, and save its arrays as FILE.npz."),
    ] = None,
    force: options.Force = False,
    output_format: options.Format = "table",
    meter: options.Meter = "auto",
    how: options.HowToRead = options.AS_FOUND,
) -> None:
    """Write a model as ONNX, and prove that it scores the same.

    The file takes graphs of any size, and carries its classes, thresholds and column names as metadata.

    \b
    Examples:
      nids export --output default.onnx
      nids export --model ./nids-model --output site.onnx --example capture.pcap
    """
    require_extra("train", "nids export")
    import numpy as np

    from nidscli.features.extraction import extract_features
    from nidscli.flows.read import read_inputs
    from nidscli.graphs.windows import windows
    from nidscli.report.model_documents import ExportDocument, stamp
    from nidscli.report.model_terminal import print_export
    from nidscli.scoring.model import load_model
    from nidscli.scoring.scorer import Scorer, typical_flows

    saved = load_model(model)
    description, output = saved.description, output or Path(f"{saved.folder.resolve().name}.onnx")
    if str(output) == "-":
        raise NidsError("an ONNX file is not text; name a file with --output")
    arrays_file = Path(f"{output}.npz") if example else None
    outputs = [Output(output, earlier_outputs.exported_network), Output(arrays_file, earlier_outputs.exported_example)]
    guard_outputs([example, saved.folder], outputs, force=force, also_read=[how.column_map])
    scorer, real = Scorer(saved, "cpu"), []
    with show_progress() as progress:
        if example:
            read_options = how.options(
                meter=meter,
                keep_own_columns=bool(description.inputs.own),
            )
            reading = read_inputs([example], read_options, progress)
            if not len(table := reading.table):
                raise InputError(example, "holds no flows")
            description.inputs.check(table)
            features = extract_features(table, reading.events)
            real = [("the example", scorer.inputs(features, windows(features, description.graph)[0]))]
        progress("Comparing with torch", 0, None)
        from nidscli.training.export import TOLERANCE, check_parity, made_up_windows, ports, standalone_onnx
        from nidscli.training.saving import load_network

        network, onnx = load_network(saved), standalone_onnx(saved)
        parity = check_parity(network, onnx, [*made_up_windows(network, typical_flows(description, 1)), *real])

    with atomic_file(output) as draft:
        draft.write_bytes(onnx)
    if arrays_file:
        with atomic_file(arrays_file) as draft:
            np.savez_compressed(draft, allow_pickle=False, **real[0][1], **scorer.run(real[0][1]))
    input_ports, output_ports = ports(onnx)
    document = ExportDocument(
        model=stamp(saved, scorer.provider),
        output=str(output),
        sha256=hashlib.sha256(onnx).hexdigest(),
        example=str(arrays_file) if arrays_file else None,
        inputs=input_ports,
        outputs=output_ports,
        tolerance=TOLERANCE,
        max_difference=max(check.difference for check in parity),
        parity=parity,
    )
    show(document, output_format, print_export)
