"""Fit one linear correction of a head's logits to all the examples.

This is Eq. 7 of docs/label_model.md.

The new examples have their own labels as targets. Those that the head has learned, and
the stand-ins for rows that were not kept, have the head's own probabilities. So they
pull on nothing until the new ones move it.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp, softmax
from sklearn.preprocessing import normalize

from hypclf._label_model.linear import Linear
from hypclf._label_model.regression import fit_correction
from hypclf._label_model.vectors import Vectors, row_chunks
from hypclf._model.baseline import Baseline
from hypclf._model.rows import Role, Rows
from hypclf._nn.heads import Head
from hypclf._targets.targets import ClassTargets, Targets

from .context import FitContext
from .row_statistics import usual_weight
from .scaler import Scaler, head_logits, logit_scale
from .table import raised_weights

# The prior's standard deviation for each weight of a label with one row, as a share of
# the length of the head's weights. So an unsure head, with noisy labels, moves less.
_PRIOR_SHARE = 0.33
# A label is corrected if the examples' errors on it add up to this much probability.
_LEAST_ERROR = 0.02
# This many stand-ins are drawn, and this many of the learned examples are used.
_N_LEARNED = 4096
# Limits on the memory of one correction: its examples' logits, and their features.
_MAX_LOGITS, _MAX_FEATURES = 2**26, 2048


class Chunk(NamedTuple):
    """Some examples, with scaled and dense vectors."""

    vectors: np.ndarray
    weights: np.ndarray
    logits: np.ndarray  # calibrated, and as they would be without class weights
    targets: np.ndarray  # probabilities, or NaN where a cell was not judged


class Corrector:
    """The examples of one correction, a chunk at a time, and the fit to them."""

    def __init__(
        self,
        context: FitContext,
        head: Head,
        temperature: float,
        baseline: Baseline,
        rows: Rows | None,
    ) -> None:
        self.context, self.head, self.temperature = context, head, temperature
        self.baseline, self.rows = baseline, rows
        self.multilabel = context.labels.multilabel
        self.weights, self.is_new = np.empty(0), np.empty(0, dtype=bool)
        # How many rows of each label the head has learned, and how many are new to it.
        self.n_learned = baseline.label_counts
        self.n_new = np.zeros(len(context.labels))
        if rows:
            self.weights = raised_weights(rows) / usual_weight(baseline, rows)
            self.weights *= rows.targets.is_labelled
            self.is_new, members = rows.roles == Role.NEW, rows.targets.memberships
            self.n_learned = self.n_learned + (self.weights * ~self.is_new) @ members
            self.n_new = (self.weights * self.is_new) @ members
        self.is_new_label = (self.n_new > 0) & ~baseline.has_trained_source

    def fit(self) -> Linear:
        """Return what to add to each label's logit."""
        correction = Linear.zeros(len(self.context.labels), self.context.width)
        labels = self._labels_to_correct()
        if not len(labels):
            return correction
        columns = self._telling_columns()
        cut = partial(self._cut_down, labels=labels, columns=columns)
        chunks = [
            *map(cut, self._new()),
            *self._most_doubtful(map(cut, self._learned())),
        ]
        features, weights, logits, targets = map(
            np.concatenate, zip(*chunks, strict=True)
        )

        origin = np.average(features, axis=0, weights=weights).astype(np.float32)
        features -= origin
        radius = np.sqrt(np.square(features).sum(axis=1).mean())
        found = fit_correction(
            np.pad(features, [(0, 0), (0, 1)], constant_values=radius),
            logits,
            targets,
            weights,
            penalties=self._penalties()[labels],
            multilabel=self.multilabel,
        )
        linear = Linear(found[:, :-1], radius * found[:, -1]).around(origin)
        correction.weights[np.ix_(labels, columns)] = linear.weights
        correction.biases[labels] = linear.biases
        return correction

    def _penalties(self) -> np.ndarray:
        """Return the prior's precision for each label, which grows with its rows."""
        n_rows = np.where(self.is_new_label, self.n_new, self.n_learned).clip(min=1)
        deviation = _PRIOR_SHARE * logit_scale(self.head, self.temperature)
        return np.sqrt(n_rows) / deviation**2

    @cached_property
    def _log_growth(self) -> np.ndarray | int:
        """The offset that keeps the head from learning how common the classes are.

        New rows are seldom a random sample, and the head's own may be gone. As in a
        case-control study, each logit is offset by the log of its class's growth.
        """
        was_learned = self.n_learned > 0
        if self.multilabel or not was_learned.any():
            return 0
        growth = np.log1p(self.n_new / self.n_learned.clip(min=1), dtype=np.float32)
        # Any other class has been placed beside these, in proportion to its rows.
        return np.where(was_learned, growth, np.median(growth[was_learned]))

    def _labels_to_correct(self) -> np.ndarray:
        errors, n_examples = np.zeros(len(self.context.labels)), _N_LEARNED
        # A learned example is in error only on a new label.
        for chunks in [self._new, self._learned][: 1 + self.is_new_label.any()]:
            for _, weights, logits, targets in chunks():
                errors += weights @ np.abs(np.nan_to_num(targets - self._proba(logits)))
                n_examples += len(weights)
        n_labels = min(np.sum(errors > _LEAST_ERROR), _MAX_LOGITS // n_examples)
        return np.sort(np.argsort(-errors)[:n_labels])

    def _telling_columns(self) -> np.ndarray:
        """Return all the features, or of wide ones those that the new rows use most."""
        if self.context.width <= _MAX_FEATURES or not self.rows:
            return np.arange(self.context.width)
        new = self.rows[np.flatnonzero(self.is_new & (self.weights > 0))].matrix()
        energies = sparse.csr_array(new).power(2).sum(axis=0)
        return np.sort(np.argsort(-energies)[:_MAX_FEATURES])

    def _cut_down(self, chunk: Chunk, labels: np.ndarray, columns: np.ndarray) -> Chunk:
        """Keep what concerns the labels that change. Other classes become one more."""
        chunk = chunk._replace(logits=chunk.logits + self._log_growth)
        logits, targets = chunk.logits[:, labels], chunk.targets[:, labels]
        if not self.multilabel and len(labels) < chunk.logits.shape[1]:
            others = logsumexp(np.delete(chunk.logits, labels, axis=1), axis=1)
            logits = np.column_stack([logits, others])
            targets = np.column_stack([targets, 1 - targets.sum(axis=1)])
        return Chunk(chunk.vectors[:, columns], chunk.weights, logits, targets)

    def _most_doubtful(self, chunks: Iterator[Chunk]) -> list[Chunk]:
        """Keep the examples on which a change of the logits costs most."""
        kept: list[Chunk] = []
        for chunk in chunks:
            joined = Chunk(*map(np.concatenate, zip(*kept, chunk, strict=True)))
            proba = self._proba(joined.logits)
            doubts = joined.weights * (proba * (1 - joined.targets)).sum(axis=1)
            rows = np.sort(np.argsort(-doubts, stable=True)[:_N_LEARNED])
            kept = [Chunk(*(part[rows] for part in joined))]
        return kept

    def _new(self) -> Iterator[Chunk]:
        """Yield the rows and the phrases that the head was not trained on."""
        yield from self._of_rows(self.is_new, lambda own, x: own.wanted_proba(x))
        phrases, keys = self.context.phrases, self.context.labels.keys
        is_new = ~np.isin(phrases.fingerprints(keys), self.baseline.phrases)
        # Any other label starts from the label model, which has read its phrases.
        is_new &= self.baseline.has_trained_source[phrases.labels]
        if phrases.vectors is None or not is_new.any():
            return
        labels = phrases.labels[is_new]
        vectors = self._scaled(phrases.vectors[is_new].astype(np.float32))
        weights = 1 / np.bincount(labels)[labels]  # A label's phrases count as one row.
        for part in self._parts(len(labels)):
            logits = self._logits(own := vectors[part].to_array())
            targets = ClassTargets(labels[part], len(keys)).wanted_proba(logits)
            if self.multilabel:  # A phrase says nothing of the other labels.
                targets[targets == 0] = np.nan
            yield Chunk(own, weights[part], logits, targets)

    def _learned(self) -> Iterator[Chunk]:
        """Yield the rows that the head was trained on, or stand-ins for them."""
        yield from self._of_rows(
            ~self.is_new, lambda _, logits: self._own_proba(logits)
        )
        statistics = self.baseline.statistics
        assert statistics is not None
        is_left = np.append(np.diff(self.baseline.lineage.indptr) > 0, True)
        groups = np.flatnonzero((statistics.counts > 0) & (is_left | self.multilabel))
        n_each = -(-_N_LEARNED // max(len(groups), 1))
        groups, rng = groups.repeat(n_each), np.random.default_rng(self.context.seed)
        for part in self._parts(len(groups)):
            vectors = statistics.draw(groups[part], rng)
            if self.head.scaling == "rows":
                vectors = normalize(vectors, copy=False)
            logits = self._logits(vectors)
            weights = statistics.counts[groups[part]] / n_each
            yield Chunk(vectors, weights, logits, self._own_proba(logits))

    def _of_rows(
        self,
        are_wanted: np.ndarray,
        target: Callable[[Targets, np.ndarray], np.ndarray],
    ) -> Iterator[Chunk]:
        positions = np.flatnonzero(are_wanted & (self.weights > 0))
        for part in self._parts(len(positions)):
            assert self.rows is not None
            rows = self.rows[positions[part]]
            logits = self._logits(vectors := self._scaled(rows.matrix()).to_array())
            weights = self.weights[positions[part]]
            yield Chunk(vectors, weights, logits, target(rows.targets, logits))

    def _own_proba(self, logits: np.ndarray) -> np.ndarray:
        return self._proba(np.where(self.is_new_label, -np.inf, logits))

    def _proba(self, logits: np.ndarray) -> np.ndarray:
        return expit(logits) if self.multilabel else softmax(logits, axis=1)

    def _logits(self, vectors: np.ndarray) -> np.ndarray:
        # A class's weight multiplies its odds.
        log_weights = np.log(
            self.context.class_weights.clip(min=1e-6), dtype=np.float32
        )
        return head_logits(self.head, vectors, self.temperature) - log_weights

    def _scaled(self, matrix: np.ndarray) -> Vectors:
        return Scaler.of(self.head).transform(matrix)

    def _parts(self, n_examples: int) -> Iterator[slice]:
        width = max(
            self.context.width, self.head.n_labels, self.head.settings["n_labels"]
        )
        return iter(row_chunks(n_examples, width))
