"""The baselines, in the form that quality.py trains and scores."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from hypclf import HypEmoClassifier

# The characters in a mean text above which the SVM reads words alone.
LONG_TEXT = 500
CUTOFF_QUANTILES = 1 - np.geomspace(0.5, 5e-4, 60)


@dataclass(eq=False, repr=False)
class LinearPeer(ClassifierMixin, BaseEstimator):
    """A linear model whose settings give the best ``metric`` on the validation rows.

    C rises until that falls. With several labels there is one model a label, with or
    without balanced weights, and one cutoff. As with hypclf, a text with no label gets
    its likeliest if every training row has one.
    """

    metric: Callable

    def fit(self, X, y, X_val, y_val):
        y, y_val = np.asarray(y), np.asarray(y_val)
        self.is_multilabel_ = y.ndim == 2
        self.at_least_one_ = self.is_multilabel_ and y.any(axis=1).all()
        self.classes_ = np.arange(y.shape[1]) if self.is_multilabel_ else np.unique(y)
        features, held = self.fit_features(X), self.features(X_val)

        best = -1
        for class_weight in [None, "balanced"] if self.is_multilabel_ else [None]:
            previous = -1
            for C in self.grid:
                weights, biases = self._fit_weights(features, y, C, class_weight)
                score, cutoff = self._best_cutoff(held @ weights.T + biases, y_val)
                if score < previous:
                    break
                previous = score
                if score > best:  # One set of weights can take a gigabyte.
                    best, self.C_, self.cutoff_ = score, C, cutoff
                    self.weights_, self.biases_ = weights, biases
        return self

    def decision_function(self, X):
        return self.features(X) @ self.weights_.T + self.biases_

    def predict(self, X):
        return self._decide(self.decision_function(X), self.cutoff_)

    def _fit_weights(self, features, y, C, class_weight):
        model = self.model(C).set_params(class_weight=class_weight)
        if not self.is_multilabel_:
            model.fit(features, y)
            return model.coef_, model.intercept_
        weights = np.zeros((y.shape[1], features.shape[1]), dtype=np.float32)
        biases = np.full(y.shape[1], -1e3)  # A label with no rows is never given.
        for label in np.flatnonzero(y.any(axis=0)):
            model.fit(features, y[:, label])
            weights[label], biases[label] = model.coef_[0], model.intercept_[0]
        return weights, biases

    def _best_cutoff(self, scores, y):
        cutoffs = np.quantile(scores, CUTOFF_QUANTILES) if self.is_multilabel_ else [0]
        return max((self.metric(y, self._decide(scores, c)), c) for c in cutoffs)

    def _decide(self, scores, cutoff):
        if not self.is_multilabel_:
            return self.classes_[scores.argmax(axis=1)]
        is_likeliest = scores == scores.max(axis=1, keepdims=True)
        return (scores > cutoff) | (is_likeliest & self.at_least_one_)


class TfidfSvm(LinearPeer):
    """A linear SVM on TF-IDF of words, their pairs, and runs of 2 to 5 characters."""

    grid = 4.0 ** np.arange(-3, 4)

    def model(self, C):
        return LinearSVC(C=C, tol=1e-2, random_state=0)

    def fit_features(self, X):
        texts = _joined(X)
        kinds = [TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)]
        if texts.str.len().mean() < LONG_TEXT:
            kinds.append(
                TfidfVectorizer(
                    analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True
                )
            )
        self.vectorizer_ = make_union(*kinds)
        return self.vectorizer_.fit_transform(texts)

    def features(self, X):
        return self.vectorizer_.transform(_joined(X))

    def predict_proba(self, X):
        """Return numbers that rank the texts by the lead of their best class."""
        return softmax(10 * self.decision_function(X), axis=1)


@dataclass(eq=False, repr=False)
class FrozenLogistic(LinearPeer):
    """Logistic regression on the centred unit vectors of a frozen encoder."""

    settings: dict

    grid = 4.0 ** np.arange(-1, 7)

    def model(self, C):
        return LogisticRegression(C=C, max_iter=1000)

    def fit_features(self, X):
        # The head is never used. This is a way to the encoder's cached vectors.
        self.encoder_ = HypEmoClassifier(None, n_trainable_layers=0, **self.settings)
        vectors = self.encoder_.fit(X[:2], ["one", "other"]).transform(X)
        self.mean_ = vectors.mean(axis=0)
        return normalize(vectors - self.mean_)

    def features(self, X):
        return normalize(self.encoder_.transform(X) - self.mean_)


def _joined(X):
    return pd.DataFrame(X).agg(" ".join, axis=1)


@dataclass(eq=False, repr=False)
class SetFitClassifier(BaseEstimator):
    """SetFit (Tunstall et al. 2022): contrastive pairs, then a logistic regression.

    Each text gets ``n_pairs`` partners of its own class and as many of others.
    """

    encoder: str
    n_pairs: int
    learning_rate: float
    device: str
    random_state: int

    def fit(self, X, y):
        from datasets import Dataset
        from setfit import SetFitModel, Trainer, TrainingArguments

        self.classes_, codes = np.unique(y, return_inverse=True)
        self.model_ = SetFitModel.from_pretrained(self.encoder, device=self.device)
        rows = Dataset.from_dict({"text": list(X), "label": codes})
        with tempfile.TemporaryDirectory() as folder:
            arguments = TrainingArguments(
                folder,
                num_iterations=self.n_pairs,
                body_learning_rate=self.learning_rate,
                seed=self.random_state,
                save_strategy="no",
                report_to="none",
                show_progress_bar=False,
            )
            Trainer(self.model_, arguments, train_dataset=rows).train()
        return self

    def predict(self, X):
        return self.classes_[self.model_.predict(list(X), as_numpy=True)]
