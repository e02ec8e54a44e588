"""What both text classifiers share: ``fit``, and the methods that predict."""

from __future__ import annotations

import copy
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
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

from hypclf._inputs.texts import read_texts
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._model.cache import warn_of_bad_cache
from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._model.prediction import Runtime, infer
from hypclf._nn.devices import (
    device_or_cpu,
    explain_out_of_memory,
    isolated,
    resolve_device,
    resolve_precision,
)
from hypclf._nn.encoder import Encoder
from hypclf._nn.heads import Head, Outputs
from hypclf._parameters import TextParameters
from hypclf._saving import encoder_fields, schema
from hypclf._saving.format import Fields
from hypclf._saving.state import PlainStateMixin
from hypclf._sklearn import CallbackSupportMixin, check_sample_weight, fit_context
from hypclf._targets.fit_labels import fit_labels
from hypclf._targets.space import LabelSpace
from hypclf._targets.targets import Targets
from hypclf._view.roles import OwnClassifier
from hypclf._warnings import one_call
from hypclf.serving import Text

from .attributes import ModelAttribute

if TYPE_CHECKING:
    from hypclf._training.data import Data
    from hypclf._training.names import Families
    from hypclf._training.start import Guide

_KEPT_BY_A_COPY = ("device", "inference_precision", "micro_batch_size", "verbose")

# A head, its loss, and the fields of `Model` that say how the labels are related.
Method = tuple[Head, torch.nn.Module, dict[str, Any]]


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
    threshold_ = ModelAttribute("rule.thresholds", DecisionRule.with_thresholds)
    temperature_ = ModelAttribute("rule.temperature", DecisionRule.with_temperature)
    history_ = ModelAttribute("history")
    best_epoch_ = ModelAttribute("best_epoch")
    module_ = ModelAttribute("network")
    n_features_in_ = ModelAttribute("columns.count")
    feature_names_in_ = ModelAttribute("columns.names")

    @abstractmethod
    def _read_structure(self, data: Data, hierarchy: LabelHierarchy | None) -> Any:
        """Check the hierarchy or groups against the labels, before anything loads."""

    @abstractmethod
    def _build_method(
        self, data: Data, structure: Any, guide: Guide, **head: Any
    ) -> Method:
        """Fit the label structure, and build the head and the loss that use it."""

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
        from hypclf._training import calibration, checkpoints, data, fitting, names

        hierarchy = self._given_hierarchy()
        earlier = getattr(self, "_model_", None) if self.warm_start else None
        arguments = X, y, sample_weight, X_val, y_val, X_unlabeled, groups, crosswalk
        given = data.read_data(self, hierarchy, earlier, *arguments)
        structure = self._read_structure(given, hierarchy)
        stem = checkpoints.checkpoint_stem(self, given, structure)
        rng = checkpoints.random_numbers(self.random_state, stem)
        given = given.split(self, rng)
        rule = calibration.first_rule(self, given)
        device, seed = self._training_device(), int(rng.randint(2**31))

        with explain_out_of_memory(), isolated(seed, device):
            encoder, fingerprint = self._load_encoder(device, given)
            runtime = self._runtime(device, fingerprint)
            families = self._families(given, structure)
            model = fitting.fit_model(
                self,
                names.Names(given, families, encoder, runtime),
                rule,
                partial(self._build_method, given, structure),
                fitting.Run(rng, seed, stem, (X, y)),
            )
        self._model_ = replace(model, fingerprint=fingerprint)
        if isinstance(self.random_state, np.random.RandomState):
            self.random_state.set_state(rng.get_state(legacy=False))
        return self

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

    def _nested_clone(self, rng: np.random.RandomState) -> Any:
        """Clone the nested estimator, and seed it from ``rng`` unless it has a seed."""
        name, default = self._nested
        part, seed = clone(getattr(self, name) or default()), int(rng.randint(2**31))
        return part.set_params(random_state=seed) if part.random_state is None else part

    def _given_hierarchy(self) -> LabelHierarchy | None:
        """Return the hierarchy that the user gave, if this classifier takes one."""
        return None

    def _families(self, data: Data, structure: Any) -> Families | None:
        """Return the nodes under which labels share what they learn, if they do."""
        return None

    def _require_phrases(self, data: Data, purpose: str) -> None:
        """Refuse a setting that embeds the labels' words, where that cannot be done."""
        if self._precomputed:
            raise ValueError(
                f"{purpose} embeds the labels' names, which encoder='precomputed' "
                "cannot do. Choose another setting, or a text encoder."
            )
        if data.phrases is None:
            data.labels.require_names(purpose)

    def _training_device(self) -> torch.device:
        device = resolve_device(str(self.device))
        for precision in (self.precision, self.inference_precision):
            resolve_precision(precision, device)
        return device

    def _load_encoder(
        self, device: torch.device, data: Data
    ) -> tuple[Encoder | None, str | None]:
        """Return the encoder, and the name of its cache if it is to have one."""
        if self._precomputed:
            return None, None
        if data.earlier is not None and data.earlier.network.encoder is not None:
            encoder = data.earlier.network.encoder
            if data.may_fine_tune(self):
                encoder = copy.deepcopy(encoder).requires_grad_()
            elif data.earlier.fingerprint or not self._cache_root():
                return encoder.to(device), data.earlier.fingerprint
        else:
            encoder = Encoder.from_pretrained(
                str(self.encoder), pooling=self.pooling, max_length=self.max_length
            )
            encoder.takes_types &= bool(self.segment_ids)
            if self.n_layers is not None:
                encoder = encoder.lowest_layers(int(self.n_layers))
        if self.n_trainable_layers is not None and data.may_fine_tune(self):
            encoder.train_only_top(self.n_trainable_layers)
        fingerprint = None
        if self.n_trainable_layers == 0 and (root := self._cache_root()):
            fingerprint = encoder_fields.fingerprint(encoder)
            try:
                (root / fingerprint).mkdir(parents=True, exist_ok=True)
            except OSError as error:
                warn_of_bad_cache(root, error)
        return encoder.to(device), fingerprint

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
        return self._from_logits(X, DecisionRule.predict)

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
        return self._from_logits(X, DecisionRule.predict_proba)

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
        return self._from_logits(X, DecisionRule.decision_function)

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
        chunks = self._outputs(X)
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
        predicted = rule.decide(self._infer(X, "logits"))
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
    def _fit_stamp(self) -> int:
        return self._model.stamp

    def _predict_from_proba(self, proba: np.ndarray) -> np.ndarray:
        return self._model.rule.predict_from_proba(proba)

    def _vectors_and_proba(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for outputs in self._outputs(X):
            vectors, logits = (outputs[x].cpu().numpy() for x in ("vectors", "logits"))
            yield vectors, self._model.rule.predict_proba(logits)

    def _imitation(self, texts: list[Text], n_layers: int, seed: int) -> Self:
        """Return a classifier of fewer layers, trained on this one's probabilities."""
        from hypclf._training.imitation import imitate

        # The settings that trained this one would not suit a table of tokens.
        kept = {name: getattr(self, name) for name in _KEPT_BY_A_COPY}
        device = device_or_cpu(str(self.device))
        shallow = type(self)(n_layers=n_layers, **kept)
        if self.precision != "float16" or device.type != "cpu":
            shallow.precision = self.precision
        with explain_out_of_memory(), isolated(seed, device):
            runtime = Runtime(device, resolve_precision(shallow.precision, device))
            shallow._model_ = imitate(self._model, texts, shallow, runtime, seed)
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
        self._model_ = schema.from_fields(fields)

    def _from_logits(
        self, X: Any, finish: Callable[[DecisionRule, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        rule = self._model.rule
        return np.concatenate([finish(rule, x) for x in self._infer(X, "logits")])

    def _infer(self, X: Any, output: str) -> Iterator[np.ndarray]:
        return (outputs[output].cpu().numpy() for outputs in self._outputs(X))

    def _outputs(self, X: Any) -> Iterator[Outputs]:
        """Check X, and yield the network's outputs a chunk at a time."""
        model = self._model
        if model.network.encoder is None:
            inputs = validate_data(
                self, X, reset=False, accept_sparse="csr", dtype=np.float32
            )
        else:
            inputs = self._read_texts(X)
        runtime = self._runtime(device_or_cpu(str(self.device)), model.fingerprint)
        model.network.move_to(runtime.device)
        return infer(model.network, inputs, runtime)

    def _runtime(self, device: torch.device, fingerprint: str | None) -> Runtime:
        """Say how the encoder predicts, with any cache that ``fit`` made."""
        precision = self.inference_precision
        if precision == "float16" and device.type == "cpu":  # Its GPU is absent.
            precision = "float32"
        dtype = resolve_precision(precision, device)
        root, cache = self._cache_root(), None
        if root and fingerprint and (root / fingerprint).is_dir():
            cache = root / fingerprint / str(dtype)
        return Runtime(device, dtype, cache)
