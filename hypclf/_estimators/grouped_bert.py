"""The classifier whose head shares layers among related labels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from scipy import sparse
from scipy.special import expit
from sklearn.preprocessing import normalize

from hypclf._inputs.label_vectors import read_label_vectors
from hypclf._model.model import Model
from hypclf._nn.heads import GroupedHead
from hypclf._nn.losses import GroupedLoss, SummedGroupedLoss
from hypclf._parameters import ATTRIBUTES_DOC, OTHER_PARAMETERS_DOC, PARAMETERS_DOC
from hypclf._sklearn import Interval, StrOptions
from hypclf._targets.accidents import warn_of_joined_labels
from hypclf._targets.groups import read_label_groups
from hypclf._targets.space import LabelSpace

from .attributes import ModelAttribute
from .classifier import Method, TextClassifier
from .grouper import LabelGrouper

if TYPE_CHECKING:
    from hypclf._training.data import Data
    from hypclf._training.names import Families
    from hypclf._training.start import Guide

_ROWS_FOR_FULL_BOOST = 200


@dataclass(eq=False, repr=False)
class GroupedBertClassifier(TextClassifier):
    __doc__ = f"""Fine-tune a transformer on labels that fall into groups.

    Choose it where a text may have several labels. The head is that of Grouped BERT
    [1]_: a shared layer, a layer for each group and one for each label, with an output
    for every group and every label.

    The defaults are the best settings that we know, and `from_paper` has the published
    ones. The other parameters follow in this order: the method, training, validation,
    the network, and hardware.

    Parameters
    ----------
    label_groups : sequence of sequences, mapping, "valueeval" or None, default=None
        The labels of each group. ``"valueeval"`` names the paper's five groups. With
        None, ``grouper`` finds them.
{PARAMETERS_DOC}

    Other Parameters
    ----------------
    grouper : LabelGrouper, default=None
        It is cloned and fitted to the training labels. Its ``label_vectors`` may be
        ``"encoder"``: the labels' descriptions or names, embedded by the encoder.
        Single labels never occur together, so by default they are grouped by their
        texts.
    group_loss_weight : float, default=0.25
        The weight of the groups' loss, beside 1 for the labels'.
    loss : {{"reweighted", "cross_entropy", "summed"}}, default="reweighted"
        For multi-label y, ``"cross_entropy"`` is the mean over the labels.
        ``"reweighted"`` also weights a label's positive cases by the square root of the
        odds against it, without biasing its probability. That weight fades to 1 for a
        label with few rows. ``"summed"``, the paper's, adds up the mean of each
        group. For single-label y they are the same.
    skip_connection : bool, default=True
        Whether a linear layer goes straight from the encoder to the labels, beside
        the paper's head. With it, the shared layer also gets a ReLU.
{OTHER_PARAMETERS_DOC}

    Attributes
    ----------
    label_groups_ : list of list
        The labels of each group: their names where they have names.
{ATTRIBUTES_DOC}

    See Also
    --------
    HypEmoClassifier : For one label a text, or for labels that form a tree.
    LabelGrouper : What finds the groups.

    References
    ----------
    .. [1] Mopidevi and Chenna, "Quintilian at SemEval-2023 Task 4: Grouped BERT for
       Multi-Label classification", SemEval 2023.

    Examples
    --------
    >>> import numpy as np
    >>> from hypclf import GroupedBertClassifier
    >>> X = np.random.RandomState(0).normal(size=(400, 4))
    >>> Y = X > 0
    >>> clf = GroupedBertClassifier([[0, 1], [2, 3]], encoder="precomputed")
    >>> clf.set_params(random_state=0).fit(X, Y).predict([[2, -2, -2, 2]])
    array([[1, 0, 0, 1]])
    """

    label_groups: Any = None
    _: KW_ONLY
    grouper: LabelGrouper | None = None
    group_loss_weight: float = 0.25
    loss: str = "reweighted"
    skip_connection: bool = True

    label_groups_ = ModelAttribute("label_groups")

    _nested = "grouper", LabelGrouper
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TextClassifier._parameter_constraints,
        "label_groups": "no_validation",
        "grouper": [LabelGrouper, None],
        "group_loss_weight": [Interval(Real, 0, None, closed="left")],
        "loss": [StrOptions({"cross_entropy", "reweighted", "summed"})],
        "skip_connection": ["boolean"],
    }

    @classmethod
    def from_paper(cls, **overrides: Any) -> Self:
        """Return an unfitted classifier with the published settings.

        Parameters
        ----------
        **overrides
            Parameters to set otherwise.

        Returns
        -------
        GroupedBertClassifier
            The paper's head alone, trained for 200 epochs on frozen BERT-base.
        """
        return cls(
            grouper=LabelGrouper(group_size=4, label_vectors="encoder"),
            group_loss_weight=4.0,
            loss="summed",
            skip_connection=False,
            encoder="google-bert/bert-base-uncased",
            n_trainable_layers=0,
            pooling="cls",
            segment_ids=False,
            head_init="random",
            dropout=0.0,
            max_epochs=200,
            early_stopping=False,
            batch_size=64,
            learning_rate=1e-4,
            head_learning_rate=None,
            warmup_fraction=0.2,
            lr_schedule="linear",
            threshold=0.5,
        ).set_params(**overrides)

    def predict_group_proba(self, X: Any) -> np.ndarray:
        """Predict the probability that each text has a label of each group.

        Parameters
        ----------
        X : sequence of str, table of str, or numeric matrix
            The texts, in the form that `fit` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_groups)
            In the order of `label_groups_`. For single-label y, the sum over the
            group's classes. For multi-label y, the head's output for the group, or if
            ``group_loss_weight`` was 0 the highest probability among its labels.
        """
        multilabel = self._model.labels.multilabel
        if multilabel and self.module_.head.trains_groups:
            return expit(np.concatenate(list(self._infer(X, "group_logits"))))
        groups = np.array(self.module_.head.settings["groups"])
        order = groups.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        combine = np.maximum if multilabel else np.add
        return self._from_logits(
            X,
            lambda rule, x: combine.reduceat(
                rule.predict_proba(x)[:, order], starts, 1
            ),
        )

    def _read_structure(self, data: Data, hierarchy: Any) -> np.ndarray | None:
        if self.label_groups is not None:
            return read_label_groups(self.label_groups, data.labels)
        warn_of_joined_labels(data.labels)
        grouper, n_labels = self.grouper or LabelGrouper(), len(data.labels.classes)
        grouper._validate_params()
        if (grouper.n_groups or 0) > n_labels:
            raise ValueError(
                f"n_groups={grouper.n_groups}, but y has {n_labels} labels. Ask for "
                f"{n_labels} groups or fewer."
            )
        if isinstance(grouper.label_vectors, str):
            self._require_phrases(data, "label_vectors='encoder'")
        elif grouper.label_vectors is not None:
            _in_label_order(grouper.label_vectors, data.labels)
        return None

    def _families(self, data: Data, structure: np.ndarray | None) -> Families | None:
        from hypclf._training.names import Families

        if structure is None:
            return None
        members = sparse.eye_array(structure.max() + 1, format="csr")[structure]
        sizes = members.sum(axis=0)
        return Families(members[:, (sizes > 1) & (sizes < len(structure))], [])

    def _build_method(
        self,
        data: Data,
        structure: np.ndarray | None,
        guide: Guide,
        **head: Any,
    ) -> Method:
        labels, weights = data.labels, torch.from_numpy(data.positive_weights)
        groups = structure
        if (
            groups is None
            and not data.starts_afresh
            and data.earlier
            and (data.known >= 0).any()
        ):
            groups = _nearest_groups(data.earlier, data.known, normalize(guide.means()))
        elif groups is None:
            groups = self._find_groups(labels, guide)
        names = np.array(labels.names or labels.classes, dtype=object)
        members = [names[groups == group].tolist() for group in np.unique(groups)]
        boosts = torch.ones_like(weights)
        if self.loss == "reweighted" and labels.multilabel:
            boosts = torch.from_numpy(_boosts(guide)).float()
        earlier = (
            None if data.starts_afresh else data.earlier and data.earlier.network.head
        )
        skip = bool(self.skip_connection) or earlier is not None  # An update is linear.
        relu = earlier.shared_relu if isinstance(earlier, GroupedHead) else skip
        loss = SummedGroupedLoss if self.loss == "summed" else GroupedLoss
        return (
            GroupedHead(
                groups=groups.tolist(),
                skip=skip,
                shared_relu=relu,
                trains_groups=bool(self.group_loss_weight > 0),
                **head,
            ),
            loss(weights, torch.tensor(groups), float(self.group_loss_weight), boosts),
            {"label_groups": members},
        )

    def _find_groups(self, labels: LabelSpace, guide: Guide) -> np.ndarray:
        from hypclf._training.data import has_few_positives

        grouper = self._nested_clone(guide.rng)
        vectors = grouper.label_vectors
        if isinstance(vectors, str):
            vectors = guide.names()
        elif vectors is not None:
            vectors = _in_label_order(vectors, labels)
        elif not labels.multilabel or has_few_positives(guide.targets):
            vectors = guide.coordinates()
        grouper.set_params(label_vectors=vectors)
        flags = (
            guide.targets.memberships if vectors is None else np.zeros((1, len(labels)))
        )
        return grouper.fit(flags).labels_


def _boosts(guide: Guide) -> np.ndarray:
    """Return the root of the odds against each label, or less if it has few rows.

    Heavy weights on a few rows would only teach the head those rows by heart.
    """
    n_positives = guide.targets.memberships.sum(axis=0)
    trust = np.minimum(n_positives / _ROWS_FOR_FULL_BOOST, 1)
    return np.exp(-trust * guide.targets.prior_logits(guide.weights) / 2)


def _in_label_order(vectors: Any, labels: LabelSpace) -> np.ndarray:
    if labels.names is None and isinstance(vectors, Mapping):
        vectors = {str(code): vector for code, vector in vectors.items()}
    return read_label_vectors(vectors, len(labels.classes), labels.display_names)


def _nearest_groups(
    earlier: Model, known: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Keep each known label's group, and put a new one with the label most like it."""
    groups, old = np.array(earlier.network.head.settings["groups"])[known], known >= 0
    groups[~old] = groups[old][(vectors[~old] @ vectors[old].T).argmax(axis=1)]
    return np.unique(groups, return_inverse=True)[1]
