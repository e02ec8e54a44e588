"""The classifier that knows where its labels stand in a hierarchy."""

from __future__ import annotations

import copy
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy.sparse
import torch
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from hypclf._inputs.label_names import node_phrases
from hypclf._inputs.tables import show_some
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._labels.induce import check_classes, flat_hierarchy, induce_hierarchy
from hypclf._labels.lookup import ancestor_matrix, classes_below, locate, node_proba
from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._nn.ball import midpoint
from hypclf._nn.heads import Head, ProjectingHead
from hypclf._nn.losses import CrossEntropy, DistanceWeightedLoss
from hypclf._parameters import ATTRIBUTES_DOC, OTHER_PARAMETERS_DOC, PARAMETERS_DOC
from hypclf._sklearn import StrOptions
from hypclf._targets.accidents import warn_of_joined_labels
from hypclf._targets.space import LabelSpace
from hypclf._warnings import warn

from .attributes import ModelAttribute
from .classifier import Method, TextClassifier
from .embedder import PoincareLabelEmbedder
from .geometry import label_points, margin_loss

if TYPE_CHECKING:
    from hypclf._training.data import Data
    from hypclf._training.names import Families
    from hypclf._training.start import Guide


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

    hierarchy_ = ModelAttribute("hierarchy")
    embedder_ = ModelAttribute("embedder")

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
        points = label_points(model.embedder, model.labels)

        def place(rule: DecisionRule, logits: np.ndarray) -> np.ndarray:
            weights = torch.from_numpy(rule.predict_proba(logits)).double()
            return midpoint(weights, points).numpy()

        return self._from_logits(X, place)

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
        below = _below(self._model.hierarchy, self._model.labels)

        def combine(rule: DecisionRule, logits: np.ndarray) -> np.ndarray:
            proba = rule.predict_proba(logits)
            return node_proba(proba, below, multilabel=rule.labels.multilabel)

        return self._from_logits(X, combine)

    def _given_hierarchy(self) -> LabelHierarchy | None:
        if isinstance(self.hierarchy, str) and self.hierarchy == "auto":
            frozen = self._frozen_embedder()
            return None if frozen is None else frozen.hierarchy_
        return None if self.hierarchy is None else LabelHierarchy(self.hierarchy)

    def _read_structure(
        self, data: Data, hierarchy: LabelHierarchy | None
    ) -> LabelHierarchy | None:
        labels, frozen = data.labels, self._frozen_embedder()
        if self.loss == "euclidean":
            self._require_phrases(data, "loss='euclidean'")
        if frozen is None and self.embedder is not None:
            self.embedder._validate_params()
        if hierarchy is not None:
            _check_labels_are_nodes(labels, hierarchy)
            if not (self._classes_are_given or labels.multilabel):
                _warn_of_rival_branches(labels, hierarchy)
        else:
            warn_of_joined_labels(labels)
            if self.hierarchy is None:
                hierarchy = flat_hierarchy(labels.display_names)
            else:
                check_classes(labels.display_names)
        if frozen is not None:
            locate(frozen.hierarchy_, labels.display_names)
        return hierarchy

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

    def _families(
        self, data: Data, structure: LabelHierarchy | None
    ) -> Families | None:
        from hypclf._training.names import Families

        if structure is None or self.loss != "hierarchical":
            return None
        below = _below(structure, data.labels)
        sizes = below.sum(axis=0)
        nodes = np.flatnonzero((sizes > 1) & (sizes < len(data.labels)))
        names = [structure.nodes[node] for node in nodes]
        return Families(below[:, nodes], node_phrases(names, self.label_descriptions))

    def _fitted_embedder(
        self,
        hierarchy: LabelHierarchy,
        earlier: Model | None,
        rng: np.random.RandomState,
    ) -> PoincareLabelEmbedder:
        if (frozen := self._frozen_embedder()) is not None:
            return copy.deepcopy(frozen)  # Its owner may fit it again.
        embedder = self._nested_clone(rng)
        if earlier is not None and earlier.embedder.hierarchy_ == hierarchy:
            same_but_for_seed = {"random_state": earlier.embedder.random_state}
            if (
                embedder.get_params() | same_but_for_seed
                == earlier.embedder.get_params()
            ):
                return earlier.embedder
        return embedder.fit(hierarchy)

    def _build_method(
        self,
        data: Data,
        structure: LabelHierarchy | None,
        guide: Guide,
        **head: Any,
    ) -> Method:
        labels, weights = data.labels, torch.from_numpy(data.positive_weights)
        hierarchy = structure or _learned_hierarchy(data, guide)
        embedder = self._fitted_embedder(hierarchy, data.earlier, guide.rng)
        relations = {"hierarchy": hierarchy, "embedder": embedder}
        if labels.multilabel:
            relations["implied"] = _implied_ancestors(data, hierarchy)

        if self.loss == "hierarchical" and not labels.multilabel:
            return Head(**head), margin_loss(label_points(embedder, labels)), relations
        if self.loss in ("hierarchical", "cross_entropy"):
            return Head(**head), CrossEntropy(weights), relations
        if hyperbolic := self.loss == "hypemo":
            points = label_points(embedder, labels).float()
        else:
            points = torch.tensor(guide.names())
        head |= {"n_components": points.shape[1], "hyperbolic": hyperbolic}
        return (
            ProjectingHead(detached=bool(self.detach_weight), **head),
            DistanceWeightedLoss(weights, points, hyperbolic=hyperbolic),
            relations,
        )


def _learned_hierarchy(data: Data, guide: Guide) -> LabelHierarchy:
    """Cluster the labels, unless a warm start has the very labels that it had."""
    earlier, names = data.earlier, data.labels.display_names
    if earlier and earlier.hierarchy and earlier.labels.display_names == names:
        return earlier.hierarchy
    return induce_hierarchy(names, guide.coordinates())


def _check_labels_are_nodes(labels: LabelSpace, hierarchy: LabelHierarchy) -> None:
    are_nodes = all(code in hierarchy for code in labels.classes.tolist())
    if labels.names is None and are_nodes and not labels.multilabel:
        # cross_val_predict and its like renumber codes, which may then match by chance.
        raise ValueError(
            f"y holds the numbers {show_some(labels.classes)}, and the hierarchy has "
            "nodes of those names. If they are the same, pass "
            "y.astype(int).astype(str). If the numbers stand for other nodes, pass "
            "label_names."
        )
    locate(hierarchy, labels.require_names("the hierarchy"))


def _related(labels: LabelSpace, hierarchy: LabelHierarchy) -> np.ndarray:
    """Return (2, n_pairs): each label that is below another, and that other."""
    rows = locate(hierarchy, labels.display_names)
    return np.array(ancestor_matrix(hierarchy)[rows][:, rows].nonzero(), dtype=np.int64)


def _warn_of_rival_branches(labels: LabelSpace, hierarchy: LabelHierarchy) -> None:
    if len(branches := np.unique(_related(labels, hierarchy)[1])):
        warn(
            "Some classes have other classes below them, and will compete with those: "
            f"{labels.show_labels(branches)}. If such a label means one of the classes "
            "below it, pass classes='leaves'. If it is a class of its own, list all "
            "the classes in classes=[...], which ends this warning."
        )


def _implied_ancestors(data: Data, hierarchy: LabelHierarchy) -> np.ndarray | None:
    """Return the (label, ancestor) pairs such that every row with one has the other."""
    pairs = _related(data.labels, hierarchy)
    flags = data.train.targets.memberships.tocsc()
    holds = (flags[:, pairs[0]] > flags[:, pairs[1]]).sum(axis=0) == 0
    is_tested = flags.sum(axis=0)[pairs[0]] > 0
    if not data.starts_afresh:  # It must have held in the earlier rows too.
        assert data.earlier is not None
        implied = data.earlier.rule.implied
        held = set() if implied is None else set(zip(*implied, strict=True))
        earlier = data.known[pairs.T]
        was_tested = (earlier >= 0).all(axis=1) & (data.carried_support[pairs[0]] > 0)
        holds &= ~was_tested | np.array([tuple(p) in held for p in earlier], bool)
        is_tested |= was_tested
    # A label with no rows follows the others, if they all bring their ancestors.
    holds[~is_tested] = is_tested.any() and holds[is_tested].all()
    return pairs[:, holds] if holds.any() else None


def _below(hierarchy: Any, labels: LabelSpace) -> scipy.sparse.csr_array:
    """Return (n_labels, n_nodes): 1 where the label is at or below the node."""
    rows = locate(hierarchy, labels.display_names)
    return classes_below(hierarchy, rows).astype(np.float32)
