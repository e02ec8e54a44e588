"""The named fields in which a model is saved. docs/formats.md lists them.

These names are the format. Attributes may be renamed freely, as long as the two
functions here still give and take the same fields.
"""

import numpy as np

from hypclf._inputs.texts import Columns
from hypclf._labels.hierarchy import LabelHierarchy
from hypclf._model.decision import DecisionRule, MultiLabelRule, ThresholdOrigin
from hypclf._model.model import Model, Remapping
from hypclf._model.phrases import Phrases
from hypclf._model.relations import Relations
from hypclf._nn.heads import GroupedHead, Head, ProjectingHead
from hypclf._nn.network import Network
from hypclf._nn.pretrained import NoRandomWeights
from hypclf._targets.class_space import ClassSpace, PartialLabels
from hypclf._targets.multilabel_space import MultiLabelSpace
from hypclf._targets.space import LabelSpace
from hypclf.serving import Blend

from . import example_fields as examples
from .encoder_fields import build_encoder, encoder_fields, load_weights, weights_of
from .format import Fields

HEADS = {"linear": Head, "projecting": ProjectingHead, "grouped": GroupedHead}
# These are saved as they are.
_PLAIN = (
    *("lists_phrases", "rows_vote", "seed", "n_updates", "encoder_name"),
    *("fingerprint", "history", "best_epoch"),
)


def to_fields(model: Model) -> Fields:
    """Describe a model in plain values. The weights are not copied."""
    encoder, head = model.network.encoder, model.network.head
    relations, remapping = model.relations, model.remapping
    return Fields(
        {name: getattr(model, name) for name in _PLAIN},
        columns=Fields(count=model.columns.count, names=model.columns.names),
        encoder=encoder and encoder_fields(encoder),
        head=Fields(
            kind=next(kind for kind, cls in HEADS.items() if type(head) is cls),
            settings=Fields(head.settings),
            weights=weights_of(head),
        ),
        rule=_rule_fields(model.rule),
        hierarchy=relations.hierarchy,
        embedder=relations.embedder_so_far,
        label_groups=relations.label_groups,
        head_predicts_groups=relations.head_predicts_groups,
        phrases=examples.phrase_fields(model.phrases),
        ancestor_phrases=examples.phrase_fields(model.ancestor_phrases),
        rows=None if model.rows is None else examples.row_fields(model.rows),
        words=_word_fields(model.words),
        blend=model.blend and Fields(model.blend._asdict()),
        baseline=model.baseline and examples.baseline_fields(model.baseline),
        remapping=remapping
        and Fields(
            fitted_rule=_rule_fields(remapping.fitted_rule),
            lineage=examples.matrix_fields(remapping.lineage),
        ),
    )


def from_fields(fields: Fields) -> Model:
    """Rebuild a model on the CPU, with no network and no model cache."""
    try:
        encoder = fields["encoder"] and build_encoder(fields["encoder"])
        with NoRandomWeights():
            head = HEADS[fields["head"]["kind"]](**fields["head"]["settings"])
            baseline = fields["baseline"] and examples.build_baseline(
                fields["baseline"]
            )
        load_weights(head.float(), fields["head"]["weights"])
    except Exception as error:  # tokenizers raises a bare Exception
        raise ValueError(f"The saved network cannot be rebuilt: {error}") from error
    hierarchy, remapping = fields["hierarchy"], fields["remapping"]
    return Model(
        columns=Columns(fields["columns"]["count"], fields["columns"]["names"]),
        network=Network(encoder, head).eval(),
        rule=_build_rule(fields["rule"], hierarchy),
        relations=Relations(
            hierarchy,
            fields["embedder"],
            fields["label_groups"],
            fields["head_predicts_groups"],
        ),
        phrases=Phrases(**fields["phrases"]),
        ancestor_phrases=Phrases(**fields["ancestor_phrases"]),
        rows=fields["rows"] and examples.build_rows(fields["rows"]),
        words=_build_words(fields["words"]),
        blend=fields["blend"] and Blend(**fields["blend"]),
        baseline=baseline,
        remapping=remapping
        and Remapping(
            _build_rule(remapping["fitted_rule"], None),
            examples.build_matrix(remapping["lineage"]),
        ),
        **{name: fields[name] for name in _PLAIN},
    )


def _word_fields(words: dict[str, int] | None) -> Fields | None:
    if words is None:
        return None
    return Fields(texts=list(words), counts=np.array(list(words.values()), np.int64))


def _build_words(fields: Fields | None) -> dict[str, int] | None:
    if fields is None:
        return None
    return dict(zip(fields["texts"], fields["counts"].tolist(), strict=True))


def _rule_fields(rule: DecisionRule) -> Fields:
    tags = None
    if isinstance(rule, MultiLabelRule):
        tags = Fields(
            rule.origin._asdict(),
            thresholds=rule.thresholds,
            implied=rule.implied,
            at_least_one=rule.at_least_one,
        )
    return Fields(
        labels=_label_fields(rule.labels),
        temperature=rule.temperature,
        keeps_temperature=rule.keeps_temperature,
        tags=tags,
    )


def _build_rule(fields: Fields, hierarchy: LabelHierarchy | None) -> DecisionRule:
    labels, tags = build_label_space(fields["labels"], hierarchy), fields["tags"]
    common = labels, fields["temperature"], fields["keeps_temperature"]
    if tags is None:
        return DecisionRule(*common)
    return MultiLabelRule(
        *common,
        thresholds=tags["thresholds"],
        origin=ThresholdOrigin(tags["tuned_for"], tags["fitted"], tags["is_kept"]),
        implied=tags["implied"],
        at_least_one=tags["at_least_one"],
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


def build_label_space(fields: Fields, hierarchy: LabelHierarchy | None) -> LabelSpace:
    """Rebuild the labels."""
    past = {key: fields[key] for key in ("retired", "crosswalk_fingerprint")}
    if fields["multilabel"]:
        return MultiLabelSpace(
            fields["classes"], fields["names"], fields["columns"], **past
        )
    partial = None
    if (saved := fields["partial"]) is not None:
        nodes = hierarchy if saved["takes_nodes"] else None
        partial = PartialLabels(nodes, saved["name_of_code"])
    return ClassSpace(fields["classes"], fields["names"], partial, **past)
