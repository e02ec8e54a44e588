"""The named fields in which an encoder is saved. docs/formats.md lists them."""

import hashlib
import json

import numpy as np
import torch
from torch import nn

from hypclf._nn.encoder import Encoder
from hypclf._nn.pretrained import rebuild
from hypclf._nn.steps import Finish, Step, build_step
from hypclf._nn.tokens import Tokenizer

from .format import Fields


def encoder_fields(encoder: Encoder) -> Fields:
    """Describe an encoder."""
    return Fields(
        config=json.dumps(encoder.config),
        tokenizer=encoder.tokenizer.definition,
        max_length=encoder.tokenizer.max_length,
        prompt=encoder.tokenizer.prompt,
        truncation_side=encoder.tokenizer.truncation_side,
        split_special_tokens=encoder.tokenizer.split_special_tokens,
        fair_columns=encoder.tokenizer.fair_columns,
        pooling=encoder.pooling,
        steps=[_step_fields(step) for step in encoder.finish.steps],
        truncate_dim=encoder.finish.truncate_dim,
        normalize=encoder.normalize,
        takes_types=encoder.takes_types,
        is_plain=encoder.is_plain,
        weights=weights_of(encoder.model),
    )


def _step_fields(step: Step) -> Fields:
    return Fields(
        kind=step.kind, settings=Fields(step.settings), weights=weights_of(step)
    )


def fingerprint(encoder: Encoder) -> str:
    """Return a digest of all that decides an encoder's vectors."""
    fields = encoder_fields(encoder)
    del fields["is_plain"]
    tables = [part.pop("weights") for part in (fields, *fields["steps"])]
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    for weights in tables:
        for weight in weights.values():
            digest.update(np.ascontiguousarray(weight).data)
    return digest.hexdigest()[:32]


def build_encoder(fields: Fields) -> Encoder:
    """Rebuild an encoder on the CPU, with no network and no model cache."""
    model = rebuild(json.loads(fields["config"]), len(fields["weights"]))
    load_weights(model, fields["weights"])
    tokenizer = Tokenizer(
        fields["tokenizer"],
        fields["max_length"],
        fields["prompt"],
        fields["truncation_side"],
        fields["split_special_tokens"],
        fields["fair_columns"],
    )
    steps = [
        build_step(step["kind"], step["settings"], step["weights"])
        for step in fields["steps"]
    ]
    finish = Finish(steps, fields["normalize"], fields["truncate_dim"])
    is_plain = fields.get("is_plain", False)
    return Encoder(
        model, tokenizer, fields["pooling"], fields["takes_types"], finish, is_plain
    )


def weights_of(module: nn.Module) -> Fields:
    """Return a module's weights by name. On a CPU they are not copied."""
    return Fields({name: x.cpu().numpy() for name, x in module.state_dict().items()})


def load_weights(module: nn.Module, weights: Fields) -> None:
    """Give a module the weights that `weights_of` returned."""
    types = {name: x.dtype for name, x in module.state_dict().items()}
    tensors = {k: torch.as_tensor(x, dtype=types.get(k)) for k, x in weights.items()}
    module.load_state_dict(tensors, assign=True)
