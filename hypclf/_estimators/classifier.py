"""What both text classifiers share: ``fit``, and the methods that predict."""

from __future__ import annotations

import threading
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import torch
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    clone,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from hypclf._fit.method import Method
from hypclf._inputs.texts import read_texts
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._model.answering import answer, answerer_of
from hypclf._model.examples import digests_of, examples_table
from hypclf._model.lookups import earlier_answers, nearest_examples
from hypclf._model.model import Model
from hypclf._model.prediction import Inputs, Runtime, infer
from hypclf._model.reading import as_read
from hypclf._nn.devices import (
    device_or_cpu,
    explain_out_of_memory,
    isolated,
    resolve_precision,
)
from hypclf._parameters import TextParameters
from hypclf._saving import format3, schema
from hypclf._saving.format import Fields
from hypclf._saving.state import PlainStateMixin
from hypclf._sklearn import (
    CallbackSupportMixin,
    check_sample_weight,
    fit_context,
    num_samples,
)
from hypclf._targets.fit_labels import fit_labels
from hypclf._targets.space import LabelSpace
from hypclf._targets.targets import Targets
from hypclf._view.roles import EarlierAnswers, OwnClassifier
from hypclf._warnings import one_call
from hypclf.serving import Answers, Text, find, logit

from .attributes import ModelAttribute

if TYPE_CHECKING:
    from hypclf._fit.arguments import Call

_KEPT_BY_A_COPY = (
    "device",
    "fix_spelling",
    "inference_precision",
    "micro_batch_size",
    "verbose",
)
# Threads that update one model take turns, so that each goes on from the one before.
_UPDATE_LOCKS: WeakKeyDictionary[Any, threading.RLock] = WeakKeyDictionary()


class TextClassifier(
    OwnClassifier,
    CallbackSupportMixin,
    PlainStateMixin,
    TextParameters,
    ClassNamePrefixFeaturesOutMixin,
    ClassifierMixin,
    TransformerMixin,
    BaseEstimator,
    metaclass=ABCMeta,
):
    """A text classifier, less its label structure, its head and its loss."""

    # The parameter that holds another estimator, and the class that None stands for.
    _nested: ClassVar[tuple[str, type]]
    _model_: Model
    _fitted_attributes = ("_model_",)

    classes_ = ModelAttribute("rule.labels.classes")
    encoder_ = ModelAttribute("encoder_name")
    threshold_ = ModelAttribute("rule.thresholds", "with_thresholds")
    temperature_ = ModelAttribute("rule.temperature", "with_temperature")
    history_ = ModelAttribute("history")
    best_epoch_ = ModelAttribute("best_epoch")
    module_ = ModelAttribute("network")
    n_features_in_ = ModelAttribute("columns.count")
    feature_names_in_ = ModelAttribute("columns.names")

    @abstractmethod
    def _method(self, labels: LabelSpace, hierarchy: LabelHierarchy | None) -> Method:
        """Check the method's settings against the labels, before anything loads."""

    @one_call()
    @fit_context(prefer_skip_nested_validation=False)
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
        X_unlabeled: Any = None,
        crosswalk: Any = None,
    ) -> Self:
        """Train the classifier. If this fails, the classifier stays as it was.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts. Of a table, the first column is the first segment of a pair, and
            the others, joined by a space, are the second. With
            ``encoder="precomputed"``, the features.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            One class a row; or several labels a row, as a 0/1 matrix or as lists of
            names. A missing cell of the matrix was not judged. Where ``classes`` is
            given, a single label may be a branch or be missing, y may be None, and X
            may be empty.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        X_val : same form as X, default=None
            Validation rows, used in place of a split of X.
        y_val : same form as y, default=None
            Their labels.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same value stay on one side of the validation split.
        X_unlabeled : same form as X, default=None
            More rows, with no labels. Cross-validation neither splits nor scores them.
        crosswalk : mapping or table of two columns, default=None
            In a warm start, what became of the fitted labels: each old one with its new
            name, a list of its parts, or None if it is dropped.

        Returns
        -------
        self
            The fitted classifier.
        """
        # Imported here, so that a process that only predicts never loads skorch.
        from hypclf._fit.arguments import read_call

        with _UPDATE_LOCKS.setdefault(self, threading.RLock()):
            hierarchy = self._given_hierarchy()
            earlier = getattr(self, "_model_", None) if self.warm_start else None
            call = read_call(
                self,
                hierarchy,
                earlier,
                X,
                y,
                sample_weight,
                X_val=X_val,
                y_val=y_val,
                X_unlabeled=X_unlabeled,
                groups=groups,
                crosswalk=crosswalk,
            )
            self._model_ = self._make_model(call, hierarchy, earlier, (X, y))
        return self

    @one_call()
    @fit_context(prefer_skip_nested_validation=False)
    def forget(self, X: Any = None) -> Self:
        """Take texts out of the model, or else stop keeping any row.

        A fine-tuned encoder and its head still reflect what they were trained on. Any
        wrapper must be calibrated again.

        Parameters
        ----------
        X : sequence of str, table of str, numeric matrix, or None, default=None
            Texts that the model has kept. It is refitted without them. With None, all
            the rows go into its statistics and the head stays, for a model to share.

        Returns
        -------
        self
            The classifier.
        """
        from hypclf._fit import forget

        with _UPDATE_LOCKS.setdefault(self, threading.RLock()):
            model = self._model
            if X is None:
                model = forget.summarise_rows(model)
                if model.words:
                    model = replace(model, words={})
                self._model_ = replace(model, n_updates=model.n_updates + 1)
                return self
            hierarchy = self._given_hierarchy()
            rest = forget.without_texts(model, self._inputs(X))
            call = forget.refit_call(self, hierarchy, model, rest)
            self._model_ = self._make_model(call, hierarchy, rest, (None, None))
        return self

    def _make_model(
        self,
        call: Call,
        hierarchy: LabelHierarchy | None,
        earlier: Model | None,
        X_y: tuple[Any, Any],
    ) -> Model:
        from hypclf._fit.make import make_model
        from hypclf._training.checkpoints import checkpoint_stem, random_numbers

        method = self._method(call.labels, hierarchy)
        stem = checkpoint_stem(
            self, [call, method.structure, earlier and earlier.fit_fingerprint]
        )
        rng = random_numbers(self.random_state, stem)
        seed = int(rng.randint(2**31))
        if earlier and earlier.seed and not isinstance(self.random_state, Integral):
            seed = earlier.seed
        model = make_model(self, call, method, earlier, seed, stem, X_y)
        if isinstance(self.random_state, np.random.RandomState):
            self.random_state.set_state(rng.get_state(legacy=False))
        return model

    def set_params(self, **params: Any) -> Self:
        """Set parameters, even those of an ``embedder`` or ``grouper`` that is None.

        Parameters
        ----------
        **params
            The new values.

        Returns
        -------
        self
            The classifier.
        """
        name, default = self._nested
        is_none = params.get(name, getattr(self, name)) is None
        if is_none and any(key.startswith(f"{name}__") for key in params):
            params[name] = default()
        return super().set_params(**params)

    def _nested_clone(self, seed: int) -> Any:
        """Clone the nested estimator, and give it this seed unless it has one."""
        name, default = self._nested
        part = clone(getattr(self, name) or default())
        return part.set_params(random_state=seed) if part.random_state is None else part

    def _given_hierarchy(self) -> LabelHierarchy | None:
        """Return the hierarchy that the user gave, if this classifier takes one."""
        return None

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class of each text, or all its labels.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            Values of `classes_`, or for multi-label y a 0/1 matrix.
        """
        fixed = self._with()  # An update in another thread may replace the model.
        return fixed._from_answers(X, fixed._model.rule.labels_of)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each label.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_labels)
            In the order of `classes_`. Rows sum to 1, except for multi-label y.
        """
        return self._from_answers(X, Answers.proba)

    def decision_function(self, X: Any) -> np.ndarray:
        """Score each label on the scale of log-odds.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_labels), or (n_samples,) for two classes
            For multi-label y, a score is above 0 just where `predict` gives 1.
        """
        fixed = self._with()
        return fixed._from_answers(X, fixed._model.rule.scores_of)

    def score_samples(self, X: Any) -> np.ndarray:
        """Score how much each text is like the training texts.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher for a text that is more like them. The scale is the model's own, so
            set a cutoff on held-out texts, as `BackoffClassifier` does.
        """
        head = self._model.network.head
        inputs = as_read(self._model, self._inputs(X))
        chunks = infer(self._model.network, inputs, self._placed())
        with torch.no_grad():
            scores = [head.familiarity(x["vectors"], x["scores"]) for x in chunks]
        return torch.cat(scores).cpu().numpy()

    def transform(self, X: Any) -> np.ndarray:
        """Embed each text with the fitted encoder.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The vectors that the head sees. Precomputed features come back dense.
        """
        return np.concatenate(list(self._infer(X, "vectors")))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, or for multi-label y the macro F1.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The true labels. A class that the model lacks counts as an error. Where
            ``classes`` was given, any class below a branch is right, and rows with no
            label are skipped.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            The score, from 0 to 1.
        """
        rule = self._model.rule
        predicted = rule.targets_of(answers for answers, _ in self._answers(X))
        truth = rule.labels.encode(y, len(predicted))
        weights = check_sample_weight(sample_weight, np.empty(len(truth)))
        return truth.score(predicted, weights)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.input_tags.sparse = tags.input_tags.two_d_array = self._precomputed
        tags.input_tags.string = tags.input_tags.one_d_array = not self._precomputed
        return tags

    @property
    def label_names_(self) -> np.ndarray | None:
        """The name of each class, where y or ``label_names`` gave them."""
        names = self._model_.labels.names
        return None if names is None else np.array(names, dtype=object)

    @property
    def examples_(self) -> pd.DataFrame:
        """The phrases and the kept rows."""
        return examples_table(self._model_)

    @property
    def _n_features_out(self) -> int:
        return len(self._model_.network.head.center)

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        return self._model_

    @property
    def _label_space(self) -> LabelSpace:
        return self._model.labels

    @property
    def _encodes_texts(self) -> bool:
        return self._model.network.encoder is not None

    @property
    def _fit_fingerprint(self) -> int:
        return self._model.fit_fingerprint

    def _predict_from_proba(self, proba: np.ndarray) -> np.ndarray | None:
        rule, steps = self._model.rule, answerer_of(self._model)
        if steps.remap or steps.known:
            return None
        return rule.predict(rule.temperature * logit(proba))

    def _vectors_and_proba(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((vectors, answers.proba()) for answers, vectors in self._answers(X))

    def _are_known(self, X: Any) -> np.ndarray:
        """Mark the texts whose label is given by a kept row or a phrase."""
        inputs, known = self._inputs(X), answerer_of(self._model).known
        are_known = np.zeros(len(inputs), dtype=bool)
        if known is not None:
            digests = digests_of(inputs, self._model.network.encoder)
            are_known[find(digests, known.digests)[0]] = True
        return are_known

    def _earlier_answers(self, X: Any) -> EarlierAnswers | None:
        return (
            earlier_answers(self._model, self._inputs(X)) if self._model.rows else None
        )

    def _suggestions(
        self, X: Any, k: int, proba: np.ndarray | None = None
    ) -> np.ndarray:
        return nearest_examples(self._model, self._inputs(X), self._placed(), k, proba)

    def _distilled(self, texts: list[Text], n_layers: int, seed: int) -> Self:
        """Return a classifier of fewer layers, trained on this one's probabilities."""
        from hypclf._fit.distil import distil

        # The settings that trained this one would not suit a table of tokens.
        kept = {name: getattr(self, name) for name in _KEPT_BY_A_COPY}
        device = device_or_cpu(str(self.device))
        shallow = type(self)(n_layers=n_layers, **kept)
        if self.precision != "float16" or device.type != "cpu":
            shallow.precision = self.precision
        with explain_out_of_memory(), isolated(seed, device):
            runtime = Runtime(device, resolve_precision(shallow.precision, device))
            shallow._model_ = distil(self._model, texts, shallow, runtime, seed)
        return shallow

    def _with(self, **parameters: Any) -> Self:
        """Return a twin that shares the fitted model, but has these parameters."""
        twin: Any = object.__new__(type(self))
        vars(twin).update(vars(self), **parameters)
        return twin

    def _read_texts(self, X: Any) -> list[Text]:
        texts, columns = read_texts(X)
        if not self._model.takes_any_columns:
            self._model.columns.check(columns, "X")
        return texts

    def _cache_vectors_in(self, folder: str) -> None:
        self.set_params(memory=self.memory or folder)

    def _read_partial_labels(self, y: Any, n_rows: int) -> Targets | None:
        if not self._classes_are_given:
            return None
        return fit_labels(
            y,
            n_rows,
            classes=self.classes,
            label_names=self.label_names,
            hierarchy=self._given_hierarchy(),
        )[1]

    def _fitted_fields(self) -> Fields:
        return schema.to_fields(self._model_)

    def _restore_fitted(self, fields: Fields) -> None:
        if "rule" not in fields:  # It is from format 3, or was brought up to that.
            fields = format3.upgrade(self, fields)
        self._model_ = schema.from_fields(fields)

    def _from_answers(
        self, X: Any, finish: Callable[[Answers], np.ndarray]
    ) -> np.ndarray:
        """Write each chunk into the result, which may be too large to hold twice."""
        inputs, start = self._inputs(X), 0
        for answers, _ in answer(self._model, inputs, self._placed()):
            part = finish(answers)
            if not start:
                result = np.empty((num_samples(inputs), *part.shape[1:]), part.dtype)
            result[start : start + len(part)] = part
            start += len(part)
        return result

    def _answers(self, X: Any) -> Iterator[tuple[Answers, np.ndarray]]:
        """Check X, and yield its answers and its vectors a chunk at a time."""
        return answer(self._model, self._inputs(X), self._placed())

    def _infer(self, X: Any, output: str) -> Iterator[np.ndarray]:
        """Yield one of the network's own outputs, a chunk at a time."""
        inputs = as_read(self._model, self._inputs(X))
        chunks = infer(self._model.network, inputs, self._placed())
        return (outputs[output].cpu().numpy() for outputs in chunks)

    def _inputs(self, X: Any) -> Inputs:
        if self._encodes_texts:
            return self._read_texts(X)
        return validate_data(
            self, X, reset=False, accept_sparse="csr", dtype=np.float32
        )

    def _placed(self) -> Runtime:
        """Move the network to its device, and say how it is to run there."""
        runtime = self._runtime(
            device_or_cpu(str(self.device)), self._model.fingerprint
        )
        self._model.network.move_to(runtime.device)
        return runtime
