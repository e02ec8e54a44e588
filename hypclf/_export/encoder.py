"""A folder that transformers and sentence-transformers load."""

import json
import os
from pathlib import Path
from typing import Any

import tokenizers
from safetensors.torch import save
from transformers import PreTrainedTokenizerFast

from hypclf._nn.encoder import Encoder
from hypclf._nn.pretrained import quietly
from hypclf._nn.recipe import OLDER_PACKAGE, POOLINGS

from .folders import staged
from .parts import find_parts, plain_model


def export_encoder(estimator: Any, folder: str | os.PathLike) -> None:
    """Write the fine-tuned encoder, for search, clustering or another classifier.

    ``SentenceTransformer(folder).encode(texts)`` gives the vectors of the estimator's
    ``transform``. ``AutoModel`` and ``AutoTokenizer`` load the folder too.

    Parameters
    ----------
    estimator : estimator
        A fitted ``HypEmoClassifier`` or ``GroupedBertClassifier``, alone or in this
        package's wrappers.
    folder : str or path-like
        A new folder, or an earlier export.
    """
    encoder = find_parts(estimator).encoder
    with staged(folder, "hypclf_encoder.json") as draft, quietly():
        plain_model(encoder).save_pretrained(draft)
        _plain_tokenizer(encoder).save_pretrained(draft)
        _write_recipe(encoder, draft)
        _write_json(draft / "hypclf_encoder.json", {"format": 1})


def _plain_tokenizer(encoder: Encoder) -> PreTrainedTokenizerFast:
    ours = encoder.tokenizer
    backend = tokenizers.Tokenizer.from_str(ours.definition)
    split_special_tokens = ours.split_special_tokens
    pad_token = _special_pad_token(backend, encoder.pad_id)
    if pad_token is None:
        # An ordinary token has to serve, and texts must not be split around it.
        pad_token, split_special_tokens = backend.id_to_token(encoder.pad_id), True
    backend.no_padding()
    types = ["token_type_ids"] if encoder.takes_types else []
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=pad_token,
        model_max_length=ours.max_length,
        truncation_side=ours.truncation_side,
        split_special_tokens=split_special_tokens,
        model_input_names=["input_ids", "attention_mask", *types],
    )


def _special_pad_token(backend: tokenizers.Tokenizer, pad_id: int) -> str | None:
    """Return the tokenizer's own pad token, or failing that another special token.

    transformers makes a pad token special, which changes how texts that hold it split.
    """
    added = backend.get_added_tokens_decoder()
    special = [added[i].content for i in sorted(added) if added[i].special]
    own = (backend.padding or {}).get("pad_token")
    named = [token for token in special if "pad" in token.lower()]
    choices = [own, *named, backend.id_to_token(pad_id), *special]
    return next((token for token in choices if token in special), None)


def _write_recipe(encoder: Encoder, folder: Path) -> None:
    """Write sentence-transformers' files, in older names that all releases read."""
    paths = [("Transformer", ""), ("Pooling", "1_Pooling")]
    flags = {flag: name == encoder.pooling for name, (_, flag) in POOLINGS.items()}
    pooling = {"word_embedding_dimension": encoder.pooled_width, **flags}
    _write_json(folder / "1_Pooling" / "config.json", pooling)
    for step in encoder.finish.steps:
        path = f"{len(paths)}_{step.kind}"
        paths.append((step.kind, path))
        if weights := {name: x.cpu() for name, x in step.state_dict().items()}:
            _write_json(folder / path / "config.json", step.settings)
            (folder / path / "model.safetensors").write_bytes(save(weights))
    if encoder.normalize:
        paths.append(("Normalize", f"{len(paths)}_Normalize"))
    modules = [
        {"idx": i, "name": str(i), "path": path, "type": f"{OLDER_PACKAGE}.{kind}"}
        for i, (kind, path) in enumerate(paths)
    ]
    _write_json(folder / "modules.json", modules)

    length = {"max_seq_length": encoder.tokenizer.max_length}
    _write_json(folder / "sentence_bert_config.json", length)
    settings: dict[str, object] = {"prompts": {}, "default_prompt_name": None}
    if prompt := encoder.tokenizer.prompt:
        settings = {"prompts": {"default": prompt}, "default_prompt_name": "default"}
    if encoder.finish.truncate_dim is not None:
        settings["truncate_dim"] = encoder.finish.truncate_dim
    _write_json(folder / "config_sentence_transformers.json", settings)


def _write_json(path: Path, content: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content, indent=1))
