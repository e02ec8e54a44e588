"""A fitted classifier's names, hierarchy and probabilities, whatever is around it."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, gen_batches
from sklearn.utils.validation import check_is_fitted

from hypclf._inputs.tables import show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import locate
from hypclf._sklearn import num_samples
from hypclf._targets.cells import read_y
from hypclf._targets.class_space import ClassSpace
from hypclf._targets.space import LabelSpace
from hypclf.serving import OnnxClassifier

from .roles import EarlierAnswers, OwnClassifier, Wrapper
from .rows import take

CELLS_PER_CHUNK = 2**22  # of a table of rows by classes
_N_VALUES_HASHED = 256  # from each fitted array of someone else's classifier


def view_of(estimator: Any) -> "View":
    """Look inside pipelines, searches, frozen estimators and our own wrappers."""
    steps: list[Any] = []
    wrappers: list[Wrapper] = []
    inner = estimator
    while not isinstance(inner, OnnxClassifier):
        check_is_fitted(inner)
        if isinstance(inner, FrozenEstimator):
            inner = inner.estimator
        elif isinstance(inner, Pipeline):
            *before, inner = (step for _, step in inner.steps)
            steps += [step for step in before if step not in (None, "passthrough")]
        elif isinstance(inner, Wrapper):
            wrappers.append(inner)
            inner = inner.estimator_
        elif hasattr(inner, "best_estimator_"):  # Searches share no public base class.
            inner = inner.best_estimator_
        else:
            break
    return View(estimator, steps, wrappers, inner)


def likeliest(
    chunks: Iterable[tuple[slice, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column of each row's highest probability, and that probability."""
    found = [(proba.argmax(axis=1), proba.max(axis=1)) for _, proba in chunks]
    codes, probabilities = map(np.concatenate, zip(*found, strict=True))
    return codes, probabilities


@dataclass(frozen=True, eq=False)
class View:
    """A fitted estimator, as the tools read it.

    Attributes
    ----------
    estimator : estimator
        The whole, which takes the user's X.
    steps : list
        The transformers that X passes through.
    wrappers : list
        This package's wrappers, the outermost first.
    core : estimator
        What is inside all of those.
    """

    estimator: Any
    steps: list[Any]
    wrappers: list[Wrapper]
    core: Any

    @cached_property
    def classes(self) -> np.ndarray:
        """The class of each column of probabilities, as y writes it."""
        classes = self.core.classes_
        if isinstance(classes, list):  # A multi-output forest has an array a label.
            return np.arange(len(classes))
        classes = np.asarray(classes)
        return classes.astype(object) if classes.dtype.kind in "UT" else classes

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """The name that the classifier has for each class, if it has names."""
        names = getattr(self.core, "label_names_", None)
        return None if names is None else tuple(names)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each class by its name, or else as y writes it."""
        return self.classes if self.names is None else np.array(self.names, object)

    @property
    def own_space(self) -> LabelSpace | None:
        """The label space of one of our classifiers, or None for any other."""
        return self.core._label_space if isinstance(self.core, OwnClassifier) else None

    @property
    def class_space(self) -> ClassSpace:
        """The space by which to read a y of one class a row."""
        if isinstance(space := self.own_space, ClassSpace):
            return space
        return ClassSpace(self.classes, self.names)

    @property
    def other_answers(self) -> list[Any]:
        """What the wrappers may answer in place of a label."""
        return [label for wrapper in self.wrappers for label in wrapper._other_answers]

    @property
    def fit_fingerprint(self) -> int:
        """A number that changes when the classifier is fitted again.

        Of someone else's classifier, it covers the fitted attributes that are arrays.
        """
        if isinstance(self.core, OwnClassifier):
            of_wrappers = sum(wrapper._proba_fingerprint for wrapper in self.wrappers)
            return self.core._fit_fingerprint + of_wrappers
        checksum = 0
        for name, value in sorted(vars(self.core).items()):
            is_array = isinstance(value, np.ndarray) and value.dtype.kind in "iuf"
            if is_array and name.endswith("_"):
                checksum = zlib.crc32(value.flat[:_N_VALUES_HASHED].tobytes(), checksum)
        return checksum

    def attribute(self, name: str) -> Any:
        """Give a fitted attribute of the classifier, or None if it has none."""
        return getattr(self.core, name, None)

    def require(self, name: str, expected: str) -> Any:
        """Give an attribute of the classifier, or say which estimators have it."""
        if (value := self.attribute(name)) is None:
            raise TypeError(
                f"Got a {type(self.core).__name__}, which has no {name}. Pass "
                f"{expected}, alone or at the end of a Pipeline or a refitted search."
            )
        return value

    def find_hierarchy(self, given: Any = None) -> LabelHierarchy | None:
        """Give the hierarchy that was passed, or else the estimator's own, or None."""
        own = (
            getattr(part, "hierarchy_", None) for part in [*self.wrappers, self.core]
        )
        for source in (given, *own):
            if source is not None:
                return LabelHierarchy(source)
        return None

    def hierarchy(self, given: Any = None) -> LabelHierarchy:
        """Do as `find_hierarchy`, where there must be one."""
        if (hierarchy := self.find_hierarchy(given)) is None:
            raise ValueError(
                f"hierarchy is None, and {type(self.core).__name__} has no hierarchy_ "
                "to use in its place. Pass hierarchy=."
            )
        return hierarchy

    def rename(self, labels: np.ndarray) -> np.ndarray:
        """Replace each code that has a name by that name."""
        name_of: dict[Any, str] = {}
        if isinstance(space := self.own_space, ClassSpace) and space.partial:
            name_of |= space.partial.name_of_code
        if self.names is not None:
            name_of |= zip(self.classes.tolist(), self.names, strict=True)
        return np.array(
            [name_of.get(label, label) for label in labels.tolist()], object
        )

    def locate(self, labels: np.ndarray, hierarchy: LabelHierarchy) -> np.ndarray:
        """Give the index in the hierarchy of each label, or of the name of its code."""
        codes, values = pd.factorize(labels)
        names = self.rename(values)
        numbers = [name for name in names if not isinstance(name, str)]
        if self.names is None:  # Otherwise a code is a node's name only by chance.
            numbers = [number for number in numbers if number not in hierarchy]
        if numbers:
            raise ValueError(
                f"The codes {show_some(numbers)} have no node in the hierarchy. Use "
                "names as labels, or an estimator that takes label_names and was "
                "fitted on every code."
            )
        return locate(hierarchy, names)[codes]

    def is_multilabel(self, X: Any) -> bool:
        """Tell whether it gives several labels a row, by trying one of X if need be."""
        if self.own_space is not None:
            return self.own_space.multilabel
        return np.ndim(self.estimator.predict(take(X, np.arange(1)))) == 2

    def core_inputs(self, X: Any) -> Any:
        """Give what the steps transform X into."""
        for step in self.steps:
            X = step.transform(X)
        return X

    def earlier_answers(self, X: Any) -> EarlierAnswers | None:
        """Say which rows our classifier has kept, and how it had answered them."""
        if not isinstance(self.core, OwnClassifier):
            return None
        return self.core._earlier_answers(self.core_inputs(X))

    def suggestions(self, X: Any, k: int) -> np.ndarray:
        """Give each row's likeliest labels, with the nearest example of each."""
        core = self.core
        if not isinstance(core, OwnClassifier | OnnxClassifier):
            raise TypeError(
                f"Got a {type(core).__name__}, which has no examples to cite. Pass a "
                "HypEmoClassifier or a GroupedBertClassifier, or use top_labels."
            )
        for wrapper in self.wrappers:
            wrapper._check_calibration()
        is_changed = any(wrapper._proba_fingerprint for wrapper in self.wrappers)
        if isinstance(core, OnnxClassifier) or not is_changed:
            return core._suggestions(self.core_inputs(X), k)
        parts = []
        for part, proba in self.proba_chunks(X):
            rows = self.core_inputs(take(X, np.arange(part.start, part.stop)))
            parts.append(core._suggestions(rows, k, proba))
        return np.concatenate(parts)

    def vectors(self, X: Any) -> Any:
        """Give what the steps, and then the classifier if it can, transform X into."""
        X = self.core_inputs(X)
        return self.core.transform(X) if hasattr(self.core, "transform") else X

    def vector_chunks(self, X: Any) -> Iterator[tuple[Any, np.ndarray]]:
        """Yield the `vectors` and the probabilities of runs of rows."""
        if isinstance(self.core, OwnClassifier) and self.core._encodes_texts:
            yield from self.core._vectors_and_proba(self.core_inputs(X))
            return
        for part, proba in self.proba_chunks(X):
            rows = take(X, np.arange(part.start, part.stop))
            if isinstance(self.core, OwnClassifier):  # It would make sparse rows dense.
                yield self.core_inputs(rows), proba
            else:
                yield self.vectors(rows), proba

    def proba_chunks(self, X: Any) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield runs of rows and their probabilities, which may be changed."""
        rows = np.arange(num_samples(X))
        size = 1 + CELLS_PER_CHUNK // len(self.classes)
        if len(rows) <= size:
            yield slice(0, len(rows)), self._proba(X)
            return
        for part in gen_batches(len(rows), size):
            yield part, self._proba(take(X, rows[part]))

    def predicted_flags(self, X: Any, part: slice, proba: np.ndarray) -> np.ndarray:
        """Mark the labels that a multi-label model gives to one of `proba_chunks`."""
        is_own = isinstance(self.core, OwnClassifier)  # It may save a second pass.
        if is_own and (flags := self.core._predict_from_proba(proba)) is not None:
            return flags == 1
        predicted = self.estimator.predict(take(X, np.arange(part.start, part.stop)))
        table = read_y(predicted, len(proba), "predict(X)", multilabel=True)
        return table.to_array() == 1

    def _proba(self, X: Any) -> np.ndarray:
        proba = self.estimator.predict_proba(X)
        if isinstance(proba, list):  # A multi-output forest has a table a label.
            pairs = zip(proba, self.core.classes_, strict=True)
            proba = np.column_stack([p @ (classes == 1) for p, classes in pairs])
        return check_array(proba, dtype=np.float64, copy=True)
