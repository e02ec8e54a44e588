"""The named fields in which a model is saved. docs/saving.md describes each.

These names are the format. Attributes may be renamed freely, as long as the two
functions here still give and take the same fields.
"""

from hypclf._inputs.label_space import LabelSpace
from hypclf._inputs.texts import Columns
from hypclf._model.decision import DecisionRule
from hypclf._model.model import Model
from hypclf._nn.heads import GroupedHead, Head, ProjectingHead
from hypclf._nn.network import Network
from hypclf._nn.pretrained import NoRandomWeights

from .encoder_fields import build_encoder, encoder_fields, load_weights, weights_of
from .format import Fields

HEADS = {"linear": Head, "projecting": ProjectingHead, "grouped": GroupedHead}


def to_fields(model: Model) -> Fields:
    """Describe a model in plain values. The weights are not copied."""
    labels, encoder, head = model.labels, model.network.encoder, model.network.head
    return Fields(
        columns=Fields(count=model.columns.count, names=model.columns.names),
        labels=Fields(
            classes=labels.classes,
            names=labels.names,
            multilabel=labels.multilabel,
            columns=labels.columns,
        ),
        encoder=encoder and encoder_fields(encoder),
        head=Fields(
            kind=next(kind for kind, cls in HEADS.items() if type(head) is cls),
            settings=Fields(head.settings),
            weights=weights_of(head),
        ),
        temperature=model.rule.temperature,
        thresholds=model.rule.thresholds,
        implied=model.rule.implied,
        support=model.support,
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
    saved = fields["labels"]
    labels = LabelSpace(
        saved["classes"], saved["names"], saved["multilabel"], saved["columns"]
    )
    return Model(
        columns=Columns(fields["columns"]["count"], fields["columns"]["names"]),
        network=Network(encoder, head).eval(),
        rule=DecisionRule(
            labels, fields["temperature"], fields["thresholds"], fields["implied"]
        ),
        support=fields["support"],
        fingerprint=fields["fingerprint"],
        hierarchy=fields["hierarchy"],
        embedder=fields["embedder"],
        label_groups=fields["label_groups"],
        history=fields["history"],
        best_epoch=fields["best_epoch"],
    )
