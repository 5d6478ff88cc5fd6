"""A tiny corpus: each source has an office, a port scan and a beacon."""

from nidscli.features.extraction import extract_features
from nidscli.flows.labelled import LabelledCapture
from nidscli.training.corpus.judging import ScoredCapture
from tests.findings.builders import port_scan, scores_from_labels, sessions, table_of
from tests.training.builders import save_table

CLASSES = ("botnet", "scan")


def office(net=0):
    hosts = [(f"10.0.{net}.{20 + host}", f"198.51.100.{1 + host % 3}") for host in range(12)]
    return [one for at, pair in enumerate(hosts) for one in sessions(*pair, 443, "benign", 10, at, every=7 + at)]


def beacon(net=0, label="botnet", count=40):
    return sessions(f"10.0.{net}.7", "203.0.113.9", 4444, label, count)


def files_of(net):
    return {"benign": office(net), "scan": port_scan(f"10.0.{net}.9", f"10.0.{net}.5", 60 + net), "botnet": beacon(net)}


def capture_of(flows, attack_class=None, source="source", fold=None):
    return LabelledCapture(
        name=f"{source}-{attack_class}",
        source=source,
        fold=fold,
        attack_classes=(attack_class,) if attack_class else (),
        table=table_of(flows),
        from_manifest=True,
    )


def corpus(sources, fold=lambda net: None):
    return [
        capture_of(flows, None if name == "benign" else name, f"s{net}", fold(net))
        for net in range(sources)
        for name, flows in files_of(net).items()
    ]


def scored(flows, verdicts, attack_class=None, source="source"):
    """`verdicts` are the same flows, labelled as the detector sees them."""
    capture = capture_of(flows, attack_class, source)
    return ScoredCapture(
        capture, capture.table, extract_features(capture.table), scores_from_labels(table_of(verdicts), CLASSES)
    )


def save_manifest(folder, sources):
    lines = ["file,source,fold,class,attacker"]
    for net in range(sources):
        for name, flows in files_of(net).items():
            path = save_table(folder / f"{net}-{name}.csv", table_of(flows))
            lines.append(f"{path.name},s{net},{1 + net % 3},{name},{'' if name == 'benign' else '*'}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"
