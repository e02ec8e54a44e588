"""A classifier that answers the easy texts with a shallow copy of itself."""

import math
import zlib
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state

from hypclf._sklearn import (
    HasMethods,
    Interval,
    RealNotInt,
    fit_context,
    num_samples,
)
from hypclf._targets.cells import read_y
from hypclf._targets.split import find_groups
from hypclf._view.roles import OwnClassifier
from hypclf._view.rows import parts_of, take
from hypclf._view.view import View, likeliest, view_of
from hypclf._warnings import held_back, one_call, warn
from hypclf._wrappers import risk
from hypclf._wrappers.base import CalibratedWrapper, refuse_a_lost_warm_start
from hypclf.serving import Text, is_above

# The texts that set the threshold: this share, or enough to allow two disagreements,
# but no more than allow twenty, and never more than half.
_HELD_SHARE, _DISAGREEMENTS, _MAX_HELD_SHARE = 0.2, (3, 21), 0.5
_WHERE_IT_RUNS = ("device", "inference_precision")


@dataclass(eq=False, repr=False)
class CascadeClassifier(CalibratedWrapper):
    """Let a shallow copy of a model answer where it is sure, and the model the rest.

    The copy is trained to imitate the full model, which needs no labels. Choose this to
    serve many texts, most of them easy, at nearly the full model's accuracy.

    Parameters
    ----------
    estimator : classifier
        A single-label ``HypEmoClassifier`` or ``GroupedBertClassifier`` with an
        encoder. It is cloned and fitted on all the rows, unless it is a
        :class:`~sklearn.frozen.FrozenEstimator`.
    agreement : float, default=0.995
        The share of answers that are the full model's, on average, for texts like
        those given to `fit`. A lower one leaves more texts to the copy.
    n_layers : int, default=0
        The encoder's lowest layers that the copy keeps. With 0 it is a table of token
        vectors.
    random_state : int, RandomState instance or None, default=None
        Fixes the copy's training, and the texts that set the threshold.

    Attributes
    ----------
    estimator_ : classifier
        The fitted full model.
    shallow_ : classifier
        The copy.
    classes_ : ndarray of shape (n_classes,)
        Their classes.
    threshold_ : float
        The probability that the copy's likeliest class must exceed for it to answer.
    answer_rate_ : float
        The share of held-out texts that the copy answers.

    See Also
    --------
    export_onnx : Write it to a folder, from which it is fastest.
    SelectiveClassifier : Abstain on the hard texts. It can wrap a cascade.
    """

    _fitted_attributes = (
        "estimator_",
        "shallow_",
        "classes_",
        "threshold_",
        "answer_rate_",
        "fit_stamp_",
    )
    _parameter_constraints = {
        "estimator": [HasMethods(["fit", "predict_proba"])],
        "agreement": [Interval(RealNotInt, 0, 1, closed="neither")],
        "n_layers": [Interval(Integral, 0, None, closed="left")],
        "random_state": ["random_state"],
    }

    estimator: Any
    _: KW_ONLY
    agreement: float = 0.995
    n_layers: int = 0
    random_state: int | np.random.RandomState | None = None

    @one_call()
    @fit_context(prefer_skip_nested_validation=False)
    def fit(
        self, X: Any, y: Any = None, *, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit the estimator, train its copy on most texts, and test it on the others.

        Parameters
        ----------
        X : sequence of str, or table of str
            The texts. The more there are, the more the copy will answer.
        y : array-like of shape (n_samples,), default=None
            One class a row. A frozen estimator needs none.
        groups : array-like of shape (n_samples,), default=None
            Passed to an estimator that takes groups.
        **fit_params : dict
            Passed to the estimator's ``fit``. The copy learns from the texts of any
            ``X_unlabeled`` too.

        Returns
        -------
        CascadeClassifier
            This estimator, fitted.
        """
        estimator = self.estimator
        if not isinstance(estimator, FrozenEstimator):
            self._check_unfitted(y)
            estimator = clone(estimator).fit(X, y, **self._route(groups, fit_params))
        view = view_of(estimator)
        _check_fitted(view)
        rng = check_random_state(self.random_state)
        texts = _distinct_texts(view, X, fit_params.get("X_unlabeled"))
        texts = take(texts, rng.permutation(len(texts)))
        n_held = _n_held(len(texts), self.agreement)
        train, held = texts[n_held:], texts[:n_held]
        shallow = view.core._distilled(train, self.n_layers, int(rng.randint(2**31)))

        self.threshold_, self.answer_rate_ = _threshold(
            view.core, shallow, held, self.agreement
        )
        self.shallow_ = shallow
        self._keep(view)
        return self

    @one_call()
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each text.

        Parameters
        ----------
        X : sequence of str, or table of str
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples,)
            Values of `classes_`.
        """
        codes, _ = likeliest(view_of(self).proba_chunks(X))
        return self.classes_[codes]

    @one_call()
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the copy's probabilities where it is sure, and else the full model's.

        Parameters
        ----------
        X : sequence of str, or table of str
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        view = self._view
        X = view.core_inputs(X)
        # The copy runs wherever the full model has been told to.
        live = {name: getattr(view.core, name) for name in _WHERE_IT_RUNS}
        shallow = self.shallow_._with(**live)
        proba = shallow.predict_proba(X)
        # The copy neither votes nor knows any text, so those are the full model's.
        is_sure = is_above(proba, self.threshold_) & ~view.core._are_known(X)
        rest = np.flatnonzero(~is_sure)
        if len(rest):
            proba[rest] = view.core.predict_proba(take(X, rest))
        return proba

    def score_samples(self, X: Any) -> np.ndarray:
        """Give the full model's score of how much each text is like its training texts.

        Parameters
        ----------
        X : sequence of str, or table of str
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples,)
            Every text goes through the full model for this.
        """
        view = self._view
        return view.core.score_samples(view.core_inputs(X))

    @one_call()
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy.

        Parameters
        ----------
        X : sequence of str, or table of str
            The texts, in the form that `fit` was given.
        y : array-like of shape (n_samples,)
            The true classes, read as the estimator's ``score`` reads them.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            From 0 to 1.
        """
        codes, _ = likeliest(view_of(self).proba_chunks(X))
        return self._share_right(codes, y, sample_weight)

    @property
    def _other_answers(self) -> list[Any]:
        return []

    @property
    def _proba_fingerprint(self) -> int:
        threshold = repr(self.threshold_).encode()
        return zlib.crc32(threshold, self.shallow_._fit_fingerprint)

    def _check_unfitted(self, y: Any) -> None:
        """Refuse, before any training, what `_check_fitted` would refuse after it."""
        refuse_a_lost_warm_start(self.estimator, type(self).__name__)
        parts = parts_of(self.estimator)
        own: list[Any] = [part for part in parts if isinstance(part, OwnClassifier)]
        if not own or own[0]._precomputed:
            raise _wrong_estimator_error(self.estimator)
        if y is not None and len(read_y(y, None, blanks=[]).shape) > 1:
            raise _wrong_estimator_error(self.estimator)


def _check_fitted(view: View) -> None:
    space = view.own_space
    if space is None or space.multilabel or view.wrappers:
        raise _wrong_estimator_error(view.estimator)
    if not view.core._encodes_texts:
        raise _wrong_estimator_error(view.estimator)


def _wrong_estimator_error(estimator: Any) -> ValueError:
    return ValueError(
        "A cascade needs a HypEmoClassifier or a GroupedBertClassifier that has an "
        "encoder and one class a row, with no other wrapper inside the cascade; got "
        f"{estimator!r:.200}."
    )


def _distinct_texts(view: View, X: Any, X_unlabeled: Any) -> list[Text]:
    """Read the texts that the full model would be given, each once."""
    texts: list[Text] = []
    for rows in X, X_unlabeled:
        if rows is not None and num_samples(rows):
            texts += view.core._read_texts(view.core_inputs(rows))
    _, firsts = np.unique(find_groups(texts), return_index=True)
    if len(firsts) < 2:
        raise ValueError(
            f"A cascade learns from texts, but X has {len(firsts)} distinct one(s). "
            "Pass some thousands, with labels or without."
        )
    return take(texts, firsts)


def _n_held(n_texts: int, agreement: float) -> int:
    fewest, most = np.divide(_DISAGREEMENTS, 1 - agreement)
    wanted = np.clip(_HELD_SHARE * n_texts, fewest, most)
    return math.ceil(min(wanted, _MAX_HELD_SHARE * n_texts))


def _threshold(
    full: Any, shallow: Any, texts: list[Text], agreement: float
) -> tuple[float, float]:
    """Return the threshold for this agreement, and the share of texts that pass it."""
    with held_back():  # Rows that were read from a table have lost their column names.
        wanted, _ = likeliest(view_of(full).proba_chunks(texts))
        codes, probabilities = likeliest(view_of(shallow).proba_chunks(texts))
    curve = risk.error_curve(probabilities, codes != wanted, np.arange(len(texts)))
    threshold = risk.threshold_for_mean(curve, 1 - agreement)
    if math.isinf(threshold):
        n_needed = round(agreement / (1 - agreement) / _MAX_HELD_SHARE)
        warn(
            f"The shallow copy cannot be shown to reach agreement={agreement}, so the "
            "full model will answer every text. Pass more texts (at least "
            f"{n_needed:,} distinct ones), or lower agreement."
        )
    return threshold, float(np.mean(probabilities > threshold))
