"""Measure the coverage of back-off, and how specific its answers stay.

One TF-IDF and logistic regression model is fitted on each training set. The evaluation
split is then halved at random, many times: one half calibrates and the other is scored.
Plain abstention is the same procedure over a flat hierarchy.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit

from hypclf import BackoffClassifier, LabelHierarchy

COVERAGES = (0.8, 0.9, 0.95)
FEW_ROWS_A_CLASS = 5


def read_empathetic_dialogues(folder, split):
    names = dict(enumerate((folder / "labels.txt").read_text().split()))
    files = ("train.csv", "valid.csv" if split == "validation" else "test.csv")
    tables = (pd.read_csv(folder / file) for file in files)
    train, held = (table.assign(label=table["label"].map(names)) for table in tables)
    return train, held, LabelHierarchy("empathetic_dialogues")


def read_clinc150(folder, split):
    rows = json.loads((folder / "data_full.json").read_text(encoding="utf-8"))
    keys = ("train", "val" if split == "validation" else "test")
    train, held = (pd.DataFrame(rows[key], columns=["text", "label"]) for key in keys)
    domains = json.loads((folder / "domains.json").read_text())
    return train, held, LabelHierarchy(domains)


def describe(backoff, X, y):
    answers = backoff.predict(X)
    abstained = answers == backoff.abstain_label
    right = [
        answer in (label, *backoff.hierarchy_.ancestors(label))
        for answer, label in zip(answers, y, strict=True)
    ]
    is_class = pd.Series(answers).isin(backoff.classes_).to_numpy()
    return {
        "covered": np.mean(abstained | right),
        "class": np.mean(is_class),
        "inner node": np.mean(~is_class & ~abstained),
        "abstained": np.mean(abstained),
    }


def evaluate(train, held, hierarchy, n_splits):
    vectorizer = TfidfVectorizer(sublinear_tf=True)
    model = LogisticRegression(C=10, max_iter=300)
    model.fit(vectorizer.fit_transform(train["text"]), train["label"])
    X, y = vectorizer.transform(held["text"]), held["label"].to_numpy()
    methods = {
        "back-off": hierarchy,
        "abstention": LabelHierarchy({"any": model.classes_}),
    }
    halves = ShuffleSplit(n_splits, test_size=0.5, random_state=0)
    rows = []
    for calibration, scored in halves.split(X):
        for coverage in COVERAGES:
            for method, tree in methods.items():
                backoff = BackoffClassifier(
                    FrozenEstimator(model), hierarchy=tree, coverage=coverage
                ).fit(X[calibration], y[calibration])
                shares = describe(backoff, X[scored], y[scored])
                rows.append({"asked": coverage, "method": method, **shares})
    groups = pd.DataFrame(rows).groupby(["asked", "method"], sort=False)
    return model.score(X, y), groups.mean().assign(sd=groups["covered"].std())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--split", choices=["validation", "test"], default="test")
    parser.add_argument("--n-splits", type=int, default=50)
    args = parser.parse_args()

    train, *clinc = read_clinc150(args.data_dir / "clinc150", args.split)
    few = train.groupby("label").sample(FEW_ROWS_A_CLASS, random_state=0)
    jobs = {
        "EmpatheticDialogues": read_empathetic_dialogues(
            args.data_dir / "empathetic_dialogues", args.split
        ),
        "CLINC150": (train, *clinc),
        f"CLINC150, {FEW_ROWS_A_CLASS} rows a class": (few, *clinc),
    }
    for name, job in jobs.items():
        accuracy, table = evaluate(*job, args.n_splits)
        print(f"\n{name}: accuracy {accuracy:.1%}\n{(100 * table).round(1)}")


if __name__ == "__main__":
    main()
