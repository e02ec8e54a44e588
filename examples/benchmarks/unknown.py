"""Measure how well score_samples finds texts that belong to no class.

python examples/benchmarks/unknown.py few|full|domains|banking77 --data-dir DIR
"""

import argparse
import json
from pathlib import Path

import numpy as np
from quality import evaluate
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from tasks import banking77, clinc150

import hypclf

REJECT_FRACTION, COVERAGE, N_HALVINGS = 0.05, 0.98, 20
# Other scores that the logits allow, to compare on the validation split.
RIVALS = {
    "highest_logit": lambda logits: logits.max(axis=1),
    "highest_probability": lambda logits: (
        -np.exp(logits - logits.max(1)[:, None]).sum(1)
    ),
}


def problem(case, data_dir, seed):
    """Return the task with its known classes alone, and each split's unknown texts."""
    task = banking77(data_dir) if case == "banking77" else clinc150(data_dir)
    task = task if case == "full" else task.few_shot(10, seed)
    if case in ("few", "full"):
        rows = json.loads((data_dir / "clinc150" / "data_full.json").read_text())
        # Nothing trains on oos_train, so it can help to choose the score.
        splits = {
            "validation": rows["oos_val"] + rows["oos_train"],
            "test": rows["oos_test"],
        }
        return task, {name: [text for text, _ in own] for name, own in splits.items()}
    rng, tree = np.random.default_rng(seed), task.hierarchy
    if case == "domains":
        held = [
            c for root in rng.permutation(tree.roots)[:3] for c in tree.children(root)
        ]
    else:
        held = rng.permutation(tree.leaves)[:19].tolist()
    splits = {"validation": task.validation, "test": task.test}
    unknown = {name: list(X[np.isin(y, held)]) for name, (X, y) in splits.items()}
    return task.only([leaf for leaf in tree.leaves if leaf not in held]), unknown


def auroc(known, unknown):
    truth = np.r_[np.ones(len(known)), np.zeros(len(unknown))]
    return round(roc_auc_score(truth, np.r_[known, unknown]), 4)


class Remembered(FrozenEstimator):
    """A classifier whose X is rows' numbers, so that each text is encoded once."""

    def remember(self, texts):
        self.outputs = (
            self.estimator.predict_proba(texts),
            self.estimator.score_samples(texts),
        )
        return self

    def predict_proba(self, X):
        return self.outputs[0][X]

    def score_samples(self, X):
        return self.outputs[1][X]


def back_off(remembered, y, n_unknown):
    """Calibrate on half of the known texts, and average over random halvings."""
    results = []
    for seed in range(N_HALVINGS):
        half, rest = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
        clf = hypclf.BackoffClassifier(remembered, coverage=COVERAGE)
        answers = (
            clf.set_params(reject_fraction=REJECT_FRACTION)
            .fit(half, y[half])
            .predict(rest)
        )
        covered = [
            answer in ("unknown", "abstain", label, *clf.hierarchy_.ancestors(label))
            for answer, label in zip(answers, y[rest], strict=True)
        ]
        caught = clf.predict(len(y) + np.arange(n_unknown)) == "unknown"
        results.append([np.mean(answers == "unknown"), np.mean(covered), caught.mean()])
    return dict(
        zip(
            ["rejected", "covered", "caught"], np.mean(results, 0).round(4), strict=True
        )
    )


def main(case, data_dir, seed, splits, save):
    task, unknown = problem(case, data_dir, seed)
    validation = {"X_val": task.validation.X, "y_val": task.validation.y}
    clf = hypclf.HypEmoClassifier(task.hierarchy, random_state=seed)
    clf.fit(*task.train, **validation if case == "full" else {})
    if save:
        hypclf.save(clf, save)
    record = {"experiment": f"unknown/{case}", "seed": seed}
    for name in splits:
        X, y = getattr(task, name)
        remembered = Remembered(clf).remember([*X, *unknown[name]])
        record[name] = {"auroc": auroc(*np.split(remembered.outputs[1], [len(X)]))}
        if name == "validation":
            logits = clf.decision_function([*X, *unknown[name]])
            record[name] |= {
                k: auroc(*np.split(f(logits), [len(X)])) for k, f in RIVALS.items()
            }
        else:
            record[name] |= back_off(remembered, y, len(unknown[name]))
            record[name] |= (
                evaluate(clf, task.test, task.hierarchy) if case == "full" else {}
            )
    print(json.dumps(record))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["few", "full", "domains", "banking77"])
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    splits = ["validation", "test"]
    parser.add_argument("--splits", nargs="+", choices=splits, default=splits)
    parser.add_argument("--save", type=Path, help="a file for the fitted model")
    main(**vars(parser.parse_args()))
