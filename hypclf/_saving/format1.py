"""Bring a document of format 1 up to format 2.

Format 1 listed an estimator's attributes, private ones included, by their names in
Python. Values and arrays are written alike in both, so only the document changes.
"""

import json
from typing import Any

_GROUPER = ("labels_", "groups_", "n_features_in_", "feature_names_in_")
_EMBEDDER = ("embedding_", "nodes_", "hierarchy_", "loss_curve_", "n_iter_")
# What every encoder did before these were settings.
_ENCODER_SETTINGS = {
    "prompt": "",
    "truncation_side": "right",
    "split_special_tokens": False,
    "normalize": False,
}


def upgrade(node: Any, objects: dict[str, Any], path: str = "") -> dict[str, Any]:
    """Convert the description of an estimator, and of those inside it."""
    attributes = {
        name: _upgrade_value(value, objects, f"{path}.{name}")
        for name, value in node["attributes"].items()
    }
    for key in objects:  # Format 1 did not mention these in the document.
        owner, _, name = key.rpartition(".")
        if owner == path:
            attributes[name] = {"object": key}

    fitted = None
    if "module_" in attributes:
        fitted = _model_fields(attributes)
    # A subclass has another name, so its kind is told by the attributes.
    for names in (_GROUPER, _EMBEDDER):
        if names[0] in attributes:
            fitted = {name[:-1]: attributes.pop(name, None) for name in names}
    return {
        "class": node["class"],
        "output": attributes.pop("_sklearn_output_config", None),
        "parameters": attributes,
        "fitted": fitted,
        "requests": node["requests"],
    }


def _upgrade_value(node: Any, objects: dict[str, Any], path: str) -> Any:
    match node:
        case {"estimator": inner}:
            return {"estimator": upgrade(inner, objects, path)}
        case {"frozen": inner}:
            return {"frozen": _upgrade_value(inner, objects, path)}
    return node


def _model_fields(attributes: dict[str, Any]) -> dict[str, Any]:
    """Take a classifier's fitted attributes out of the dict, and return its fields."""

    def take(name: str) -> Any:
        return attributes.pop(name, None)

    module, labels = take("module_")["module"], take("_labels_")["label_space"]

    def weights(prefix: str) -> dict[str, Any]:
        return {
            "fields": {
                name.removeprefix(prefix): {"array": key}
                for name, key in module["weights"].items()
                if name.startswith(prefix)
            }
        }

    encoder, head = module["spec"]["encoder"], module["spec"]["head"]
    if encoder is not None:
        config = json.dumps(encoder["config"])
        own = {**encoder, "config": config, "weights": weights("encoder.model.")}
        encoder = {"fields": own | _ENCODER_SETTINGS}
    columns = {"count": take("n_features_in_"), "names": take("feature_names_in_")}
    return {
        "columns": {"fields": columns},
        "labels": {"fields": labels},
        "encoder": encoder,
        "head": {
            "fields": {
                "kind": head["kind"],
                "settings": {"fields": head["settings"]},
                "weights": weights("head."),
            }
        },
        "temperature": take("temperature_"),
        "thresholds": take("threshold_"),
        "implied": None,
        "support": None,
        "fingerprint": take("_fingerprint_"),
        "hierarchy": take("hierarchy_"),
        "embedder": take("embedder_"),
        "label_groups": take("label_groups_"),
        "history": take("history_"),
        "best_epoch": take("best_epoch_"),
        # The labels hold these too. They are read, so that no array is left over.
        "unused": [take("classes_"), take("label_names_")],
    }
