"""The named fields in which a model is saved. docs/formats.md lists them.

These names are the format. Attributes may be renamed freely, as long as the two
functions here still give and take the same fields.
"""

from hypclf._inputs.texts import Columns
from hypclf._label_model.covariance import Scatter
from hypclf._label_model.statistics import Statistics
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._nn.heads import GroupedHead, Head, ProjectingHead
from hypclf._nn.network import Network
from hypclf._nn.pretrained import NoRandomWeights
from hypclf._targets.class_space import ClassSpace, PartialLabels
from hypclf._targets.multilabel_space import MultiLabelSpace
from hypclf._targets.space import LabelSpace

from .encoder_fields import build_encoder, encoder_fields, load_weights, weights_of
from .format import Fields

HEADS = {"linear": Head, "projecting": ProjectingHead, "grouped": GroupedHead}


def to_fields(model: Model) -> Fields:
    """Describe a model in plain values. The weights are not copied."""
    labels, encoder, head = model.labels, model.network.encoder, model.network.head
    return Fields(
        columns=Fields(count=model.columns.count, names=model.columns.names),
        labels=_label_fields(labels),
        encoder=encoder and encoder_fields(encoder),
        head=Fields(
            kind=next(kind for kind, cls in HEADS.items() if type(head) is cls),
            settings=Fields(head.settings),
            weights=weights_of(head),
        ),
        temperature=model.rule.temperature,
        thresholds=model.rule.thresholds,
        implied=model.rule.implied,
        at_least_one=model.rule.at_least_one,
        support=model.support,
        statistics=_statistics_fields(model.statistics),
        fingerprint=model.fingerprint,
        hierarchy=model.hierarchy,
        embedder=model.embedder,
        label_groups=model.label_groups,
        history=model.history,
        best_epoch=model.best_epoch,
    )


def from_fields(fields: Fields) -> Model:
    """Rebuild a model on the CPU, with no network and no model cache."""
    try:
        encoder = fields["encoder"] and build_encoder(fields["encoder"])
        with NoRandomWeights():
            head = HEADS[fields["head"]["kind"]](**fields["head"]["settings"])
        load_weights(head.float(), fields["head"]["weights"])
    except Exception as error:  # tokenizers raises a bare Exception
        raise ValueError(f"The saved network cannot be rebuilt: {error}") from error
    labels = _label_space(fields["labels"], fields["hierarchy"])
    return Model(
        columns=Columns(fields["columns"]["count"], fields["columns"]["names"]),
        network=Network(encoder, head).eval(),
        rule=DecisionRule(
            labels,
            fields["temperature"],
            fields["thresholds"],
            fields["implied"],
            fields["at_least_one"],
        ),
        support=fields["support"],
        statistics=_statistics(fields["statistics"]),
        fingerprint=fields["fingerprint"],
        hierarchy=fields["hierarchy"],
        embedder=fields["embedder"],
        label_groups=fields["label_groups"],
        history=fields["history"],
        best_epoch=fields["best_epoch"],
    )


def _label_fields(labels: LabelSpace) -> Fields:
    fields = Fields(
        classes=labels.classes,
        names=labels.names,
        multilabel=labels.multilabel,
        columns=None,
        partial=None,
        retired=labels.retired,
        crosswalk_fingerprint=labels.crosswalk_fingerprint,
    )
    if isinstance(labels, MultiLabelSpace):
        fields["columns"] = labels.columns
    elif isinstance(labels, ClassSpace) and labels.partial is not None:
        fields["partial"] = Fields(
            name_of_code=labels.partial.name_of_code,
            takes_nodes=labels.partial.hierarchy is not None,
        )
    return fields


def _label_space(fields: Fields, hierarchy: LabelHierarchy | None) -> LabelSpace:
    # Formats 1 to 3 lack these.
    past = {
        key: fields[key]
        for key in ("retired", "crosswalk_fingerprint")
        if key in fields
    }
    if fields["multilabel"]:
        return MultiLabelSpace(
            fields["classes"], fields["names"], fields["columns"], **past
        )
    partial = None
    if (saved := fields["partial"]) is not None:
        nodes = hierarchy if saved["takes_nodes"] else None
        partial = PartialLabels(nodes, saved["name_of_code"])
    return ClassSpace(fields["classes"], fields["names"], partial, **past)


def _statistics_fields(statistics: Statistics | None) -> Fields | None:
    if statistics is None:
        return None
    scatter = statistics.scatter
    return Fields(
        counts=statistics.counts,
        means=statistics.means,
        axes=scatter.axes,
        squares=scatter.squares,
        total=float(scatter.total),
        degrees_of_freedom=float(scatter.degrees_of_freedom),
    )


def _statistics(fields: Fields | None) -> Statistics | None:
    if fields is None:
        return None
    scatter = Scatter(
        fields["axes"], fields["squares"], fields["total"], fields["degrees_of_freedom"]
    )
    return Statistics(fields["counts"], fields["means"], scatter)
