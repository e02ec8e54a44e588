"""What this package's estimators tell the tools, which know them by these classes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hypclf._targets.space import LabelSpace
from hypclf._targets.targets import Targets


class EarlierAnswers(NamedTuple):
    """For each of some texts, what a classifier said of it before it kept it."""

    is_kept: np.ndarray  # (n,)
    # (n, a few): the likeliest classes, or -1, and their probabilities. Those are all 0
    # for a text of the first fit, and for one that is not kept.
    classes: np.ndarray
    proba: np.ndarray


class OwnClassifier(ABC):
    """One of the text classifiers, seen without importing torch."""

    @property
    @abstractmethod
    def _label_space(self) -> LabelSpace:
        """The labels that it was fitted on."""

    @property
    @abstractmethod
    def _encodes_texts(self) -> bool:
        """Whether it was fitted with an encoder, and not on precomputed features."""

    @property
    @abstractmethod
    def _fit_fingerprint(self) -> int:
        """A number that changes whenever its answers may."""

    @abstractmethod
    def _predict_from_proba(self, proba: np.ndarray) -> np.ndarray | None:
        """Return the tags of rows with these probabilities, if those alone decide."""

    @abstractmethod
    def _earlier_answers(self, X: Any) -> EarlierAnswers | None:
        """Look the texts up among the kept rows, if there are any."""

    @abstractmethod
    def _suggestions(
        self, X: Any, k: int, proba: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each text's likeliest labels, with the nearest example of each.

        ``proba``, if given, ranks the labels in place of its own probabilities.
        """

    @abstractmethod
    def _vectors_and_proba(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield ``transform`` and ``predict_proba`` for runs of rows, from one pass."""

    @abstractmethod
    def _cache_vectors_in(self, folder: str) -> None:
        """Give it a ``memory``, unless it has one."""

    @abstractmethod
    def _read_partial_labels(self, y: Any, n_rows: int) -> Targets | None:
        """Read y as ``fit`` would, if ``classes`` lets it hold branches and blanks."""


class Wrapper(ABC):
    """An estimator that answers for the fitted classifier in its ``estimator_``."""

    estimator_: Any

    @property
    @abstractmethod
    def _other_answers(self) -> list[Any]:
        """What ``predict`` may give besides labels, such as "abstain"."""

    @abstractmethod
    def _check_calibration(self) -> None:
        """Refuse to go on unless the classifier is the one that was calibrated."""

    @property
    def _proba_fingerprint(self) -> int:
        """A number for how it changes the classifier's probabilities, or 0."""
        return 0
