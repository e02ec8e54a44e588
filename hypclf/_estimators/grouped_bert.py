"""The classifier whose head shares layers among related labels."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._parameters import ATTRIBUTES_DOC, OTHER_PARAMETERS_DOC, PARAMETERS_DOC
from hypclf._sklearn import Interval, StrOptions
from hypclf._targets.space import LabelSpace

from .attributes import ModelAttribute
from .classifier import TextClassifier
from .grouped_method import GroupedMethod, group_numbers
from .grouper import LabelGrouper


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

    label_groups_ = ModelAttribute("relations.label_groups")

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
            group's classes. For multi-label y, the head's output for the group. Where
            that was not trained, or the labels have changed since, it is the highest
            probability among the group's labels.
        """
        labels, relations = self._model.labels, self._model.relations
        if labels.multilabel and relations.head_predicts_groups:
            return expit(np.concatenate(list(self._infer(X, "group_logits"))))
        groups = group_numbers(relations, labels)
        order = groups.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
        combine = np.maximum if labels.multilabel else np.add
        return self._from_answers(
            X, lambda answers: combine.reduceat(answers.proba()[:, order], starts, 1)
        )

    def _method(
        self, labels: LabelSpace, hierarchy: LabelHierarchy | None
    ) -> GroupedMethod:
        return GroupedMethod(self, labels)
