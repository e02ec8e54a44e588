"""Measure what the examples' vote costs, beside the same model without them.

python examples/benchmarks/voting.py --data-dir DATA
"""

import copy
import time

from bench import make_parser, parse
from codebooks import occupation_coder
from experiments import fitted

import hypclf
from hypclf.serving import OnnxClassifier

N_TEXTS, N_REPEATS = 2000, 3


def seconds(model, texts):
    """Return the least processor time of several runs."""
    times = []
    for _ in range(N_REPEATS):
        start = time.process_time()
        model.predict(texts)
        times.append(time.process_time() - start)
    return min(times)


def costs(clf, texts, folder):
    folder.mkdir(parents=True, exist_ok=True)
    hypclf.save(clf.set_params(memory=None), folder / "model")
    hypclf.export_onnx(clf, folder / "int8", precision="int8")
    return {
        "predict": seconds(clf, texts),
        "int8": seconds(OnnxClassifier(folder / "int8"), texts),
        "bytes": (folder / "model").stat().st_size,
        "examples": len(clf.examples_),
    }


def kept_rows(bench):
    task = bench.task("naics")
    clf, _ = fitted("naics/all/kept", task, bench)
    return clf, copy.deepcopy(clf).forget(), task.validation.X


def phrases(bench):
    book, clf = occupation_coder(bench)
    models = (
        copy.copy(clf).set_params(label_descriptions=own).fit([], [])
        for own in (book.phrases, book.names)
    )
    return *models, book.texts["text"]


def main():
    bench, _ = parse(make_parser(__doc__))
    for name, make in {"rows": kept_rows, "phrases": phrases}.items():
        *models, texts = make(bench)
        more, fewer = (
            costs(clf, list(texts)[:N_TEXTS], bench.work_dir / "voting")
            for clf in models
        )
        found = {way: fewer[way] / more[way] for way in ("predict", "int8")}
        n_examples = more["examples"] - fewer["examples"]
        found["bytes"] = (more["bytes"] - fewer["bytes"]) / n_examples
        bench.record(f"voting/{name}", 0, found)


if __name__ == "__main__":
    main()
