"""A folder that transformers and sentence-transformers load."""

import json
import os
from typing import Any

import tokenizers
from transformers import PreTrainedTokenizerFast

from hypclf._nn.pretrained import quietly
from hypclf._nn.recipe import POOLINGS

from .folders import find_classifier, plain_model, staged


def export_encoder(estimator: Any, folder: str | os.PathLike) -> None:
    """Write the fine-tuned encoder, for search, clustering or another classifier.

    ``SentenceTransformer(folder).encode(texts)`` gives the vectors of the estimator's
    ``transform``. ``AutoModel`` and ``AutoTokenizer`` load the folder too.

    Parameters
    ----------
    estimator : estimator
        A fitted ``HypEmoClassifier`` or ``GroupedBertClassifier``, or a
        ``BackoffClassifier`` around one.
    folder : str or path-like
        A new folder, or an earlier export.
    """
    _, encoder, _ = find_classifier(estimator)
    ours = encoder.tokenizer
    backend = tokenizers.Tokenizer.from_str(ours.definition)
    types = ["token_type_ids"] if encoder.takes_types else []
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=backend.id_to_token(encoder.pad_id),
        model_max_length=ours.max_length,
        truncation_side=ours.truncation_side,
        split_special_tokens=ours.split_special_tokens,
        model_input_names=["input_ids", "attention_mask", *types],
    )
    steps = {"Transformer": "", "Pooling": "1_Pooling"}
    if encoder.normalize:
        steps["Normalize"] = "2_Normalize"
    # These are the older names, which every release of sentence-transformers reads.
    files = {
        "modules.json": [
            {
                "idx": i,
                "name": str(i),
                "path": path,
                "type": f"sentence_transformers.models.{kind}",
            }
            for i, (kind, path) in enumerate(steps.items())
        ],
        "sentence_bert_config.json": {"max_seq_length": ours.max_length},
        "1_Pooling/config.json": {
            "word_embedding_dimension": encoder.width,
            **{flag: name == encoder.pooling for name, (_, flag) in POOLINGS.items()},
        },
        "config_sentence_transformers.json": {
            "prompts": {"default": ours.prompt} if ours.prompt else {},
            "default_prompt_name": "default" if ours.prompt else None,
        },
        "hypclf_encoder.json": {"format": 1},
    }
    with staged(folder, "hypclf_encoder.json") as draft, quietly():
        plain_model(encoder).save_pretrained(draft)
        tokenizer.save_pretrained(draft)
        for name, content in files.items():
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(json.dumps(content, indent=1))
