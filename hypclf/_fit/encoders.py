"""The encoder of a fit: a pretrained one, or the earlier model's."""

from itertools import compress

import torch

from hypclf._model.cache import warn_of_bad_cache
from hypclf._model.model import Model
from hypclf._model.rows import is_weighty
from hypclf._nn.encoder import Encoder
from hypclf._nn.languages import has_other_languages
from hypclf._nn.pretrained import ENGLISH, MULTILINGUAL
from hypclf._parameters import TextParameters
from hypclf._saving.encoder_fields import fingerprint

from .arguments import Call
from .context import Mode


def encoder_to_start_from(
    params: TextParameters, call: Call, earlier: Model | None, device: torch.device
) -> tuple[Encoder | None, str | None]:
    """Return the earlier model's encoder, which downloads nothing, or else load one.

    With it comes its name. A model that has had no rows may still leave the English
    encoder, so that its first rows give what a fresh fit would.
    """
    is_auto = isinstance(params.encoder, str) and params.encoder == "auto"
    if earlier is not None:
        earlier.network.move_to(device)
        encoder, name = earlier.network.encoder, earlier.encoder_name
        is_auto &= not (earlier.rows or earlier.baseline or call.may_remap)
    else:
        name = ENGLISH if is_auto else str(params.encoder)
        encoder = None if params._precomputed else _load(name, params, device)
    if name == ENGLISH and encoder and is_auto and _needs_multilingual(call, encoder):
        return _load(MULTILINGUAL, params, device), MULTILINGUAL
    return encoder, name


def _load(name: str, params: TextParameters, device: torch.device) -> Encoder:
    encoder = Encoder.from_pretrained(
        name, pooling=params.pooling, max_length=params.max_length
    )
    encoder.takes_types &= bool(params.segment_ids)
    if params.n_layers is not None:
        encoder = encoder.lowest_layers(int(params.n_layers))
    return encoder.to(device)


def _needs_multilingual(call: Call, english: Encoder) -> bool:
    """Judge the rows and the phrases apart, whatever their order and their repeats."""
    rows = compress(call.rows.inputs, is_weighty(call.rows.weights))
    return any(
        has_other_languages(sorted(set(texts)), english.tokenizer)
        for texts in (rows, call.phrases.texts)
    )


def encoder_to_use(
    params: TextParameters, mode: Mode, encoder: Encoder | None, earlier: Model | None
) -> tuple[Encoder | None, str | None]:
    """Return the encoder, set to train or not, and the name of its cache, if any."""
    if encoder is None:
        return None, None
    if earlier is not None and mode is Mode.FINE_TUNE:
        encoder, earlier = encoder.trainable_copy(), None
    if earlier is None and params.n_trainable_layers is not None:
        encoder.train_only_top(params.n_trainable_layers)

    name = None if earlier is None else earlier.fingerprint
    if params.n_trainable_layers == 0 and (root := params._cache_root()):
        name = name or fingerprint(encoder)
        try:
            (root / name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            warn_of_bad_cache(root, error)
    return encoder, name
