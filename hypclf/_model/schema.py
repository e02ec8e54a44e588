"""The named fields in which a model is saved. docs/saving.md describes each.

These names are the format. Attributes may be renamed freely, as long as the two
functions here still give and take the same fields.
"""

import hashlib
import json

import numpy as np
import torch
from torch import nn

from hypclf._inputs.label_space import LabelSpace
from hypclf._inputs.texts import Columns
from hypclf._nn.encoder import Encoder
from hypclf._nn.heads import GroupedHead, Head, ProjectingHead
from hypclf._nn.network import Network
from hypclf._nn.pretrained import NoRandomWeights, rebuild
from hypclf._nn.tokens import Tokenizer
from hypclf._saving.format import Fields

from .decision import DecisionRule
from .model import Model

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
            weights=_weights(head),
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


def encoder_fields(encoder: Encoder) -> Fields:
    """Describe all that decides an encoder's vectors."""
    return Fields(
        config=json.dumps(encoder.config),
        tokenizer=encoder.tokenizer.definition,
        max_length=encoder.tokenizer.max_length,
        prompt=encoder.tokenizer.prompt,
        truncation_side=encoder.tokenizer.truncation_side,
        split_special_tokens=encoder.tokenizer.split_special_tokens,
        pooling=encoder.pooling,
        normalize=encoder.normalize,
        takes_types=encoder.takes_types,
        weights=_weights(encoder.model),
    )


def fingerprint(encoder: Encoder) -> str:
    """Return a digest of all that decides an encoder's vectors."""
    fields = encoder_fields(encoder)
    weights = fields.pop("weights")
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    for weight in weights.values():
        digest.update(np.ascontiguousarray(weight).data)
    return digest.hexdigest()[:32]


def from_fields(fields: Fields) -> Model:
    """Rebuild a model on the CPU, with no network and no model cache."""
    try:
        encoder = fields["encoder"] and _build_encoder(fields["encoder"])
        with NoRandomWeights():
            head = HEADS[fields["head"]["kind"]](**fields["head"]["settings"])
        _load(head.float(), fields["head"]["weights"])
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


def _build_encoder(fields: Fields) -> Encoder:
    model = rebuild(json.loads(fields["config"]), len(fields["weights"]))
    _load(model, fields["weights"])
    tokenizer = Tokenizer(
        fields["tokenizer"],
        fields["max_length"],
        fields["prompt"],
        fields["truncation_side"],
        fields["split_special_tokens"],
    )
    return Encoder(
        model, tokenizer, fields["pooling"], fields["takes_types"], fields["normalize"]
    )


def _weights(module: nn.Module) -> Fields:
    return Fields({name: x.cpu().numpy() for name, x in module.state_dict().items()})


def _load(module: nn.Module, weights: Fields) -> None:
    types = {name: x.dtype for name, x in module.state_dict().items()}
    tensors = {k: torch.as_tensor(x, dtype=types.get(k)) for k, x in weights.items()}
    module.load_state_dict(tensors, assign=True)
