"""Measure how much a classifier answers alone, at a guaranteed error.

    python examples/benchmarks/selective.py --data-dir DIR --models FOLDER

Each model trains on the training split, calibrates on the validation split, and is
scored on the test split. FOLDER keeps the fitted models for other runs.
"""

import argparse
from pathlib import Path

import numpy as np
from experiments import full_model
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from tasks import TASKS

from hypclf import SelectiveClassifier

MAX_ERRORS = {"naics": 0.05, "banking77": 0.02, "clinc150": 0.02}


class MarginSVC(LinearSVC):
    """An SVM whose "probabilities" rank rows by the lead of their best class."""

    def predict_proba(self, X):
        return softmax(10 * self.decision_function(X), axis=1)


def svm(task):
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    )
    return make_pipeline(features, MarginSVC(random_state=0)).fit(*task.train)


def main(data_dir, models):
    for name, max_error in MAX_ERRORS.items():
        task = TASKS[name](data_dir)
        ours = full_model(task, models / f"{name}.hypclf")
        for method, model in {"hypclf": ours, "SVM": svm(task)}.items():
            clf = SelectiveClassifier(FrozenEstimator(model), max_error=max_error)
            answers = clf.fit(*task.validation).predict(task.test.X)
            given = answers != "abstain"
            wrong = np.sum(given & (answers != task.test.y)) / max(given.sum(), 1)
            print(
                f"{name}, {method}: accuracy {model.score(*task.test):.1%}, "
                f"answers {given.mean():.1%}, of which {wrong:.1%} are wrong"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--models", type=Path, required=True)
    main(**vars(parser.parse_args()))
