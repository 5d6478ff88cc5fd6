"""The tables of docs/figures/papers.md. Each function gives Markdown, by the name of its place in that page."""

from dataclasses import replace
from statistics import fmean, stdev

from scipy.stats import ttest_rel

from nidscli.features.catalog import CONTEXT_FEATURES
from tests.benchmarks.papers.kinds import HELD_OUT
from tests.benchmarks.papers.runs import Data, Run

TON = Data("ToN-IoT", "ton-iot/train_test_network.csv.gz")
BOT = Data("NF-BoT-IoT-v2", "nf-bot-iot-v2/NF-BoT-IoT-v2_sample.csv.gz")
UNSW_FIRST = Data("UNSW-NB15 `first20k`", "unsw-nb15/UNSW-NB15_1_first20k.csv.gz", split="time")
UNSW_POOLED = Data("UNSW-NB15 `raw_pooled`", "unsw-nb15/UNSW-NB15_raw_pooled.csv.gz")
CIC = Data("CIC-IDS2017 sample", "cic-ids2017/cleaned_53col_sample.csv.gz")
KDD = Data("NSL-KDD", "nsl-kdd/KDDTrain+.txt.gz", test="nsl-kdd/KDDTest+.txt.gz")

NO_CONTEXT = {"without": tuple(feature.name for feature in CONTEXT_FEATURES)}
HOST_BUDGET = {"steps": 300, "batch_flows": 2048, "window_flows": 2048, "checks": 2}
FLOW_BUDGET = {"steps": 200, "batch_flows": 1024, "window_flows": 1024, "checks": 1}
CNN_BUDGET = {"steps": 500, "batch_flows": 256, "checks": 1}
KDD_BASE = {"steps": 400, "batch_flows": 256, "checks": 1, "ema_decay": 0.0}
KDD_CANDIDATES = [
    {"balance": "weights"},
    {"balance": "egan"},
    {"balance": "oversample"},
    {"balance": "oversample", "noise": 0.3},
    {"balance": "oversample", "noise": 0.15, "ramps": 0},
    {"balance": "oversample", "feature_swapping": 0.1},
    {"balance": "oversample", "feature_swapping": 0.35, "ema_decay": 0.99},
    {"balance": "oversample", "steps": 1500, "ema_decay": 0.99},
]

COARSE = {"Accuracy": "coarse_accuracy", "Macro F1": "coarse_macro_f1", "Recall": "coarse_recall"}
FALSE_ALARMS = {"False positives": "coarse_false_positive_rate"}
FINE = {"Fine accuracy": "fine_accuracy", "Fine macro F1": "fine_macro_f1"}
ROBUST = {
    "Clean accuracy": "coarse_accuracy",
    "Robust accuracy, ball": "ball_accuracy",
    "ASR, ball": "ball_asr",
    "ASR, constrained": "asr",
    "Evasion, constrained": "evasion",
}


def markdown(header, rows):
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def cell(values):
    if None in values:
        return "none"
    return f"{values[0]:.4f}" if len(values) == 1 else f"{fmean(values):.4f} ± {stdev(values):.4f}"


def comparison(results, runs, columns, first="Model"):
    """`runs` maps a row's title to its run."""
    rows = []
    for title, run in runs.items():
        figures = results.of(run)
        cells = (cell([of_seed.get(name) for of_seed in figures]) for name in columns.values())
        rows.append([title, str(len(figures)), *cells])
    return markdown([first, "Seeds", *columns], rows)


def paired_tests(results, runs, pairs, columns):
    rows = []
    for one, other in pairs:
        for title, name in columns.items():
            paired = list(zip(results.of(runs[one]), results.of(runs[other]), strict=False))
            ones, others = ([figures[side][name] for figures in paired] for side in (0, 1))
            p_value = f"{ttest_rel(ones, others).pvalue:.2g}" if len(paired) > 1 else "none"
            rows.append(
                [f"{one} against {other}", title, str(len(paired)), f"{fmean(ones) - fmean(others):+.4f}", p_value]
            )
    return markdown(["Paired t-test", "Figure", "Seeds", "Mean difference", "p"], rows)


def defaults(results):
    rows = []
    for arch, data, split, names in (
        ("ah-eat", TON, "stratified", ["fine_macro_f1"]),
        ("ah-eat", BOT, "stratified", ["fine_accuracy", "fine_macro_f1"]),
        ("sage-transformer", UNSW_FIRST, "by time", ["coarse_macro_f1"]),
        ("sage-transformer", UNSW_POOLED, "stratified", ["coarse_macro_f1"]),
        ("ccnn-bilstm", KDD, "KDDTrain+, KDDTest+", ["fine_accuracy", "recall_r2l", "coarse_false_positive_rate"]),
    ):
        figures = results.of(Run(data, arch))
        for name in names:
            title = name.replace("_", " ").replace("f1", "F1").replace("r2l", "of R2L")
            measured, seconds = cell([each[name] for each in figures]), fmean(each["seconds"] for each in figures)
            rows.append([f"`{arch}`", f"{data.name}, {split}", title, str(len(figures)), measured, f"{seconds:.0f}"])
    return {"defaults": markdown(["Detector", "Data and split", "Figure", "Seeds", "Measured", "CPU seconds"], rows)}


def kdd_validation(results):
    """What the settings of `ccnn-bilstm` were chosen on. KDDTest+ has no part in it."""
    splits, rows = [replace(KDD, test=None, share=0.2, held_out=name) for name in HELD_OUT], []
    for settings in KDD_CANDIDATES:
        by_split = [results.of(Run(data, "ccnn-bilstm", KDD_BASE | settings)) for data in splits]
        by_seed = list(zip(*by_split, strict=False))
        names = ("fine_accuracy", "coarse_false_positive_rate")
        cells = (cell([fmean(each[name] for each in figures) for figures in by_seed]) for name in names)
        title = ", ".join(f"`{name} = {value}`" for name, value in settings.items())
        rows.append([title, str(len(by_seed)), *cells])
    return {"kdd-validation": markdown(["Change", "Seeds", "Fine accuracy", "False positives"], rows)}


def _host_runs(data):
    def run(arch, **settings):
        return Run(data, arch, HOST_BUDGET | settings, attacked=True)

    unsupervised = {"steps": 0, "pretrain_steps": HOST_BUDGET["steps"]}
    return {
        "E-GraphSAGE": run("e-graphsage", paper=True),
        "E-GCN": run("e-gcn", paper=True),
        "Anomal-E": run("anomal-e", paper=True, **unsupervised),
        "AH-EAT": run("ah-eat", paper=True),
        "AH-EAT, no attention": run("ah-eat", paper=True, attention=False),
        "AH-EAT, no hierarchy": run("ah-eat", paper=True, hierarchy=False),
        "AH-EAT, no adversarial training": run("ah-eat", paper=True, eps=0),
        "Ours": run("ah-eat"),
        "Ours, no context": run("ah-eat", **NO_CONTEXT),
        "Ours, no ramps": run("ah-eat", ramps=0),
        "Ours, no adversarial training": run("ah-eat", eps=0),
    }


def ah_eat(results):
    tables = {}
    for name, data in (("ton", replace(TON, share=0.1)), ("bot", replace(BOT, share=0.07))):
        runs = _host_runs(data)
        with_majority = {"Majority class": Run(data, "majority")} | runs
        tables[f"ah-eat-{name}"] = comparison(results, with_majority, COARSE | FINE)
        tables[f"robustness-{name}"] = comparison(results, runs, ROBUST)
        if name == "ton":
            columns, pairs = {"Macro F1": "coarse_macro_f1"} | FINE, [("AH-EAT", "E-GraphSAGE"), ("Ours", "AH-EAT")]
            tables["ah-eat-tests"] = paired_tests(results, runs, pairs, columns)
    return tables


def _flow_runs(data, budget):
    published = budget | {"paper": True}
    names = {"MLP": "mlp", "GCN": "gcn", "GAT": "gat", "GraphSAGE": "graphsage", "Transformer": "transformer"}
    runs = {title: Run(data, arch, published) for title, arch in (names | {"Hybrid": "sage-transformer"}).items()}
    return runs | {"Ours": Run(data, "sage-transformer", budget)}


def hybrid(results):
    data, columns = replace(UNSW_POOLED, share=0.5, binary=True), COARSE | FALSE_ALARMS
    single, brief = _flow_runs(data, FLOW_BUDGET), FLOW_BUDGET | {"steps": 100}

    def changed(title, **settings):
        return replace(single[title], settings=single[title].settings | settings)

    ablations = {
        "Hybrid": single["Hybrid"],
        "No degree encoding": changed("Hybrid", degree_encoding=False),
        "No global context": changed("Hybrid", global_context=False),
        "Mean in place of the gate": changed("Hybrid", gated=False),
        "No temporal chain": changed("Hybrid", chain=False),
        "Ours": single["Ours"],
        "Ours, no context": changed("Ours", **NO_CONTEXT),
        "Ours, no ramps": changed("Ours", ramps=0),
    }
    gate = {"Gate, mean": "gate", "5th percentile": "gate_low", "95th": "gate_high"}
    sweep = {str(k): changed("Hybrid", k=k) for k in (2, 4, 6, 8, 10)}
    pairs = [("Hybrid", "GraphSAGE"), ("Hybrid", "Transformer"), ("Ours", "Hybrid")]
    return {
        "hybrid-unsw": comparison(results, {"Majority class": Run(data, "majority")} | single, columns),
        "hybrid-tests": paired_tests(results, single, pairs, {"Macro F1": "coarse_macro_f1"}),
        "hybrid-ablations": comparison(results, ablations, COARSE | gate),
        "hybrid-k": comparison(results, sweep, COARSE | {"Mean degree": "degree"}, first="k"),
        "hybrid-time": comparison(results, _flow_runs(replace(UNSW_FIRST, binary=True), brief), columns),
        "hybrid-cic": comparison(results, _flow_runs(replace(CIC, binary=True), brief), columns),
    }


def ccnn(results):
    def run(arch="ccnn-bilstm", **settings):
        return Run(KDD, arch, CNN_BUDGET | settings)

    runs = {
        "Majority class": Run(KDD, "majority"),
        "CCNN, no balancing": run(paper=True, balance="none"),
        "CCNN, class weights": run(paper=True, balance="weights"),
        "CCNN, oversampling": run(paper=True, balance="oversample"),
        "CCNN, EGAN": run(paper=True),
        "Plain CNN, EGAN": run("cnn-bilstm", paper=True),
        "Ours, class weights": run(balance="weights"),
        "Ours, oversampling": run(balance="oversample"),
        "Ours, EGAN": run(balance="egan"),
        "Ours, plain CNN": run("cnn-bilstm"),
        "Ours, no feature swapping": run(feature_swapping=0),
    }
    pairs = [("CCNN, EGAN", "CCNN, oversampling"), ("CCNN, EGAN", "Plain CNN, EGAN")]
    rare = {"R2L recall": "recall_r2l", "U2R recall": "recall_u2r"}
    return {
        "ccnn": comparison(results, runs, FINE | rare | FALSE_ALARMS),
        "ccnn-tests": paired_tests(results, runs, pairs, FINE),
    }


SECTIONS = {"defaults": defaults, "kdd-validation": kdd_validation, "ah-eat": ah_eat, "hybrid": hybrid, "ccnn": ccnn}
