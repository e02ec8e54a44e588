"""The classifier that knows where its labels stand in a hierarchy."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.lookup import node_proba
from hypclf._nn.ball import midpoint
from hypclf._nn.heads import ProjectingHead
from hypclf._parameters import ATTRIBUTES_DOC, OTHER_PARAMETERS_DOC, PARAMETERS_DOC
from hypclf._sklearn import StrOptions
from hypclf._targets.space import LabelSpace
from hypclf.serving import Answers

from .attributes import ModelAttribute
from .classifier import TextClassifier
from .embedder import PoincareLabelEmbedder
from .geometry import label_points
from .hypemo_method import HypEmoMethod, labels_below


@dataclass(eq=False, repr=False)
class HypEmoClassifier(TextClassifier):
    __doc__ = f"""Fine-tune a transformer on labels that form a hierarchy.

    Choose it where each text has one label, or where you want the probabilities of a
    tree's inner nodes. The labels are embedded in the Poincaré ball, as in HypEmo [1]_,
    and the loss knows how far apart they are.

    The defaults are the best settings that we know, and `from_paper` has the published
    ones. The other parameters follow in this order: the method, training, validation,
    the network, and hardware.

    Parameters
    ----------
    hierarchy : LabelHierarchy, anything that it takes, "auto" or None, default="auto"
        How the labels are related. ``"auto"`` learns a tree from the training texts,
        and None puts every label under one root.
{PARAMETERS_DOC}

    Other Parameters
    ----------------
    embedder : PoincareLabelEmbedder or FrozenEstimator, default=None
        It is cloned and fitted to the hierarchy. A ``FrozenEstimator`` around a fitted
        one is used as it is, and with ``hierarchy="auto"`` brings its own hierarchy.
    loss : {{"hierarchical", "hypemo", "euclidean", "cross_entropy"}}, \
default="hierarchical"
        ``"hierarchical"`` is cross-entropy with a margin for each wrong class, which
        grows with its distance in the ball, and a start in which relatives share
        what their rows and names say. Multi-label y gets no margins.
        ``"hypemo"`` is the paper's Eq. 7, ``"euclidean"`` its LabelEmb baseline, and
        ``"cross_entropy"`` its plain one.
    detach_weight : bool, default=False
        With ``loss="hypemo"`` or ``"euclidean"``, whether the distance that weights
        the cross-entropy gives the encoder no gradient, as in the authors' code. The
        projection still learns from it.
{OTHER_PARAMETERS_DOC}

    Attributes
    ----------
    hierarchy_ : LabelHierarchy
        The hierarchy, as given or learned.
    embedder_ : PoincareLabelEmbedder
        The fitted embedder.
{ATTRIBUTES_DOC}

    See Also
    --------
    GroupedBertClassifier : For several labels a text.
    LabelHierarchy : Read a taxonomy from a table.
    SelectiveClassifier : Let the model answer alone, at a guaranteed error.
    BackoffClassifier : Answer with a more general label where the model is unsure.

    References
    ----------
    .. [1] Chen, Hung, Hsu and Ku, "Label-Aware Hyperbolic Embeddings for Fine-grained
       Emotion Classification", ACL 2023.

    Examples
    --------
    >>> from hypclf import HypEmoClassifier
    >>> edges = [("joy", "proud"), ("joy", "glad"), ("fear", "afraid")]
    >>> X = [[1, 0, 0], [0, 1, 0], [0, 0, 1]] * 10
    >>> y = ["proud", "glad", "afraid"] * 10
    >>> clf = HypEmoClassifier(edges, encoder="precomputed", random_state=0).fit(X, y)
    >>> clf.predict([[0, 0, 1]]).tolist()
    ['afraid']
    """

    hierarchy: Any = "auto"
    _: KW_ONLY
    embedder: PoincareLabelEmbedder | FrozenEstimator | None = None
    loss: str = "hierarchical"
    detach_weight: bool = False

    hierarchy_ = ModelAttribute("relations.hierarchy")
    embedder_ = ModelAttribute("relations.embedder")

    _nested = "embedder", PoincareLabelEmbedder
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TextClassifier._parameter_constraints,
        "hierarchy": "no_validation",
        "embedder": [PoincareLabelEmbedder, FrozenEstimator, None],
        "loss": [StrOptions({"hierarchical", "hypemo", "euclidean", "cross_entropy"})],
        "detach_weight": ["boolean"],
    }

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Return an unfitted classifier with the published settings.

        Parameters
        ----------
        **overrides
            Parameters to set otherwise. The paper's ``hierarchy`` depends on the data
            set, so pass one.

        Returns
        -------
        HypEmoClassifier
            RoBERTa-base, trained with Eq. 7 at a constant rate of 1e-5.
        """
        return cls(
            embedder=PoincareLabelEmbedder(n_components=100, learning_rate=0.01),
            loss="hypemo",
            detach_weight=True,
            encoder="FacebookAI/roberta-base",
            pooling="cls",
            head_init="random",
            max_epochs=20,
            early_stopping=True,
            batch_size=16,
            learning_rate=1e-5,
            head_learning_rate=None,
            weight_decay=0.01,
            warmup_fraction=0.0,
            lr_schedule="constant",
            max_length=200,
        ).set_params(**overrides)

    def project(self, X: Any) -> np.ndarray:
        """Place each text in the ball, among the points of `embedder_`.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            With ``loss="hypemo"``, the point that the head learned to give. Otherwise,
            the midpoint of the labels' points, weighted by their probabilities.
        """
        model = self._model
        head = model.network.head
        if isinstance(head, ProjectingHead) and head.hyperbolic:
            return np.concatenate(list(self._infer(X, "points")), dtype=np.float64)
        points = label_points(model.relations.embedder, model.labels)

        def place(answers: Answers) -> np.ndarray:
            return midpoint(torch.from_numpy(answers.proba()).double(), points).numpy()

        return self._from_answers(X, place)

    def predict_node_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of every node, inner ones included.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_nodes)
            For each of ``hierarchy_.nodes``, the probability of that node or one below
            it. Multi-label probabilities are combined as if they were independent.
        """
        labels = self._model.labels
        below = labels_below(self.hierarchy_, labels)
        return self._from_answers(
            X, lambda x: node_proba(x.proba(), below, multilabel=labels.multilabel)
        )

    def _given_hierarchy(self) -> LabelHierarchy | None:
        if isinstance(self.hierarchy, str) and self.hierarchy == "auto":
            frozen = self._frozen_embedder()
            return None if frozen is None else frozen.hierarchy_
        return None if self.hierarchy is None else LabelHierarchy(self.hierarchy)

    def _method(
        self, labels: LabelSpace, hierarchy: LabelHierarchy | None
    ) -> HypEmoMethod:
        return HypEmoMethod(self, labels, hierarchy)

    def _frozen_embedder(self) -> PoincareLabelEmbedder | None:
        if not isinstance(self.embedder, FrozenEstimator):
            return None
        inner = self.embedder.estimator
        if not isinstance(inner, PoincareLabelEmbedder):
            raise TypeError(
                f"embedder is a FrozenEstimator around a {type(inner).__name__}. "
                "Expected one around a fitted PoincareLabelEmbedder."
            )
        check_is_fitted(inner)
        return inner
