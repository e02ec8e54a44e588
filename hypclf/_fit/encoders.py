"""The encoder of a fit: a pretrained one, or the earlier model's."""

import torch

from hypclf._model.cache import warn_of_bad_cache
from hypclf._model.model import Model
from hypclf._nn.encoder import Encoder
from hypclf._parameters import TextParameters
from hypclf._saving.encoder_fields import fingerprint

from .arguments import Call
from .context import Mode


def encoder_to_start_from(
    params: TextParameters, call: Call, earlier: Model | None, device: torch.device
) -> Encoder | None:
    """Return the earlier model's encoder, which downloads nothing, or else load one."""
    if earlier is not None:
        earlier.network.move_to(device)
        return earlier.network.encoder
    if params._precomputed:
        return None
    encoder = Encoder.from_pretrained(
        str(params.encoder), pooling=params.pooling, max_length=params.max_length
    )
    encoder.takes_types &= bool(params.segment_ids)
    if params.n_layers is not None:
        encoder = encoder.lowest_layers(int(params.n_layers))
    return encoder.to(device)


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
