"""Time the ways to serve a model, beside transformers' pipeline and other peers.

    python examples/benchmarks/deploying.py --data-dir DATA

The models are quality.py's, with all the rows. What is exported stays in --work-dir, so
a second run only times. Each way runs in a process of its own: see serve_once.py.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
from bench import make_parser, parse
from experiments import ED, fitted
from sklearn.frozen import FrozenEstimator

import hypclf

WAYS = [
    *(
        f"clinc150/{way}"
        for way in (
            "pipeline",
            "load",
            "float32",
            "usual_int8",
            "token_table",
            "model2vec",
        )
    ),
    *(
        f"{data}/{way}"
        for data in ("clinc150", "banking77", ED)
        for way in ("int8", "cascade")
    ),
]


def write_usual_int8(clf, folder):
    """Quantise our weights as sentence-transformers' and SetFit's exports do."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    hypclf.export_onnx(clf, folder)
    graph = onnx.load(folder / "model.onnx")
    quantize_dynamic(graph, folder / "int8.onnx", per_channel=True)
    (folder / "classes.json").write_text(json.dumps(clf.classes_.tolist()))


def write_model2vec(encoder, rows, path):
    """Fit model2vec's classifier, on a table that it distils from the same encoder."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    clf = StaticModelForClassification.from_static_model(model=distill(encoder))
    clf.fit(list(rows.X), list(rows.y), device="cpu")
    joblib.dump(clf.to_pipeline(), path)


def write(data, way, task, bench, path):
    """Write what one way serves."""
    model = "token_table" if way == "token_table" else "hypclf"
    clf, _ = fitted(f"{data}/all/{model}", task, bench)
    match way:
        case "pipeline":
            hypclf.export_encoder(clf, path)
        case "load":
            hypclf.save(clf.set_params(memory=None), path)
        case "float32":
            hypclf.export_onnx(clf, path)
        case "int8" | "token_table":
            hypclf.export_onnx(clf, path, precision="int8")
        case "cascade":
            cascade = hypclf.CascadeClassifier(FrozenEstimator(clf), random_state=0)
            hypclf.export_onnx(cascade.fit(task.train.X), path, precision="int8")
        case "usual_int8":
            write_usual_int8(clf, path)
        case "model2vec":
            write_model2vec(bench.encoder(), task.train, path)


def serve(way, path, texts):
    """Return the figures of one way, and its answers."""
    script = Path(__file__).with_name("serve_once.py")
    output = subprocess.check_output(
        [sys.executable, script, way, path], input=json.dumps(list(texts)), text=True
    )
    figures = json.loads(output.splitlines()[-1])
    return figures, np.array(figures.pop("answers"))


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", default="", help="a regular expression for data/way")
    parser.add_argument("--no-timing", action="store_true", help="only fit and export")
    bench, args = parse(parser)
    answers = {}
    for name in filter(re.compile(args.only).search, WAYS):
        data, way = name.split("/")
        task, path = bench.task(data), bench.work_dir / "served" / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write(data, way, task, bench, path)
        if args.no_timing:
            continue
        rows = getattr(task, bench.split)
        rows = rows.take(np.sort(np.unique(rows.X, return_index=True)[1]))
        figures, answers[name] = serve(way, path, rows.X)
        if way != "pipeline":  # Its head is random, so only its times count.
            figures["accuracy"] = np.mean(answers[name] == rows.y)
        if way == "cascade" and f"{data}/int8" in answers:
            figures["agreement"] = np.mean(answers[name] == answers[f"{data}/int8"])
        bench.record(f"deploying/{name}", 0, figures)


if __name__ == "__main__":
    main()
