"""Measure how specific a back-off's answers stay, and how it finds unknown texts.

    python examples/benchmarks/backoff.py --data-dir DATA

The defaults are trained on ten rows a class. A back-off is calibrated on the validation
split, and sees no unknown text before it is scored.
"""

import numpy as np
from bench import make_parser, parse
from experiments import ED, default_classifier, fitted
from sklearn.frozen import FrozenEstimator

from hypclf import BackoffClassifier

COVERAGES = {ED: 0.8, "clinc150": 0.98}
REJECT_FRACTION = 0.05


def back_off(clf, task, coverage):
    backoff = BackoffClassifier(FrozenEstimator(clf), coverage=coverage)
    answers = backoff.fit(*task.validation).predict(task.test.X)
    is_covered = [
        answer in ("abstain", label, *task.hierarchy.ancestors(label))
        for answer, label in zip(answers, task.test.y, strict=True)
    ]
    is_class, abstains = np.isin(answers, clf.classes_), answers == "abstain"
    return {
        "asked": coverage,
        "covered": np.mean(is_covered),
        "classes": is_class.mean(),
        "inner_nodes": np.mean(~is_class & ~abstains),
        "abstentions": abstains.mean(),
    }


def reject(clf, task):
    backoff = BackoffClassifier(FrozenEstimator(clf), reject_fraction=REJECT_FRACTION)
    backoff.fit(*task.validation)
    return {
        "unknown": np.mean(backoff.predict(task.unknown) == "unknown"),
        "ordinary": np.mean(backoff.predict(task.test.X) == "unknown"),
    }


def main():
    bench, _ = parse(make_parser(__doc__))
    for data, coverage in COVERAGES.items():
        task = bench.task(data)
        clf, _ = fitted(f"{data}/10/hypclf", task, bench)
        bench.record(f"backoff/{data}", 0, back_off(clf, task, coverage))
        if data == "clinc150":
            bench.record("unknown/clinc150", 0, reject(clf, task))

    task = bench.task("banking77")
    classes = np.random.default_rng(0).permutation(task.hierarchy.leaves)
    task = task.without(classes[: len(classes) // 4])
    clf = default_classifier(task, bench, 0).fit(*task.few_rows(10, 0))
    bench.record("unknown/banking77", 0, reject(clf, task))


if __name__ == "__main__":
    main()
