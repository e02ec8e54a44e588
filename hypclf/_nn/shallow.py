"""Copies of a transformer with fewer layers, or with none."""

from typing import Any

from .pretrained import rebuild

# The root mean square of MiniLM's table, which the learning rate of a table suits.
_TABLE_SCALE = 0.056
# A table soon learns its rows by heart, so it gets more dropout than layers do.
_TABLE_DROPOUT = 0.5


def first_layers(model: Any, config: dict[str, Any], n_layers: int) -> Any:
    """Return a copy of a model with this configuration, less its higher layers."""
    key = model.config.attribute_map.get("num_hidden_layers", "num_hidden_layers")
    config = {**config, key: n_layers}
    if config.get("layer_types"):
        config["layer_types"] = config["layer_types"][:n_layers]
    if "num_decoder_layers" in config:  # T5's encoder is built without them.
        config["num_decoder_layers"] = n_layers
    weights = model.state_dict()
    try:
        copy = rebuild(config, len(weights))
    except Exception as error:  # transformers 5.15 refuses a ModernBERT of one layer.
        raise ValueError(
            f"transformers cannot build a {type(model).__name__} with n_layers="
            f"{n_layers}. Try another number, or a newer transformers."
        ) from error
    copy.load_state_dict({name: weights[name] for name in copy.state_dict()})
    return copy


def token_table(model: Any, max_length: int) -> Any:
    """Return a BERT with no layers, whose token vectors are this model's.

    Many architectures cannot be built with no layers, so one stands in for all.
    """
    table = model.get_input_embeddings().weight.detach()
    config = {
        "model_type": "bert",
        "vocab_size": len(table),
        "hidden_size": table.shape[1],
        "num_hidden_layers": 0,
        "num_attention_heads": 1,
        "hidden_dropout_prob": _TABLE_DROPOUT,
        "max_position_embeddings": max_length,
        "pad_token_id": getattr(model.config, "pad_token_id", None) or 0,
    }
    bert = rebuild(config, n_weights=1)
    embeddings = bert.embeddings
    scale = _TABLE_SCALE / table.square().mean().sqrt()
    embeddings.word_embeddings.weight.detach().copy_(scale * table)
    embeddings.position_embeddings.weight.detach().zero_()
    freeze_positions(bert)
    return bert


def freeze_positions(table: Any) -> None:
    """Keep a table's positions from training: with no attention, they are noise."""
    table.embeddings.position_embeddings.requires_grad_(False)
