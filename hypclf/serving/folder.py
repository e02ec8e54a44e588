"""The files of an exported folder, and the check that they are whole."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

FORMAT_VERSION = 3
SETTINGS, GRAPH, TOKENIZER = "classifier.json", "model.onnx", "tokenizer.json"
SHALLOW_GRAPH = "shallow.onnx"  # a cascade's first model
EXAMPLES = "examples.npz"
# A subfolder of this name is a whole, checked export that supersedes the files beside
# it. It is left when an export is killed while it moves its files into place.
PENDING = ".hypclf-next"
# What a folder of format 1 does, where later ones have a setting. Its int8 graph is
# scaled by the batch, so its answers stay the same only while its batches do.
_FORMAT_1_SETTINGS = {
    "fair_columns": False,
    "at_least_one": False,
    "selective": None,
    "cascade": None,
    "drops_repeats": False,
    "texts_per_chunk": 2048,
    "batches": {"tokens": 512, "padded": True},
}
_FORMAT_2_SETTINGS = {"steps": None, "titles": None, "hierarchy": None, "words": None}


def settings_in(content: bytes) -> dict[str, Any]:
    """Return a folder's settings, with those that its format lacks."""
    document = json.loads(content)
    earlier = _FORMAT_1_SETTINGS if document["format"] == 1 else {}
    return _FORMAT_2_SETTINGS | earlier | document["settings"]


def read_folder(folder: Path) -> dict[str, bytes]:
    """Return the content of each of an export's files, if they are whole."""
    if (folder / PENDING).is_dir():
        folder = folder / PENDING
    try:
        content = (folder / SETTINGS).read_bytes()
        document = json.loads(content)
        version = document["format"]
        if version <= FORMAT_VERSION:
            files = model_files(folder, document["settings"])
            if document["checksums"] != checksums(document["settings"], files):
                raise ValueError("a file does not match its checksum")
            return files | {SETTINGS: content}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f"{folder} is damaged, or hypclf.export_onnx did not write it "
            f"({type(error).__name__}: {error}). Copy it again, or export to a "
            "new folder."
        ) from error
    raise ValueError(
        f"{folder} is in format {version}, and this code reads formats up to "
        f"{FORMAT_VERSION}. Upgrade hypclf, or use the code in that folder."
    )


def model_files(folder: Path, settings: dict[str, Any]) -> dict[str, bytes]:
    """Read the graphs, the tokenizer and the examples."""
    names = [GRAPH, TOKENIZER]
    if dict(settings).get("cascade"):
        names.append(SHALLOW_GRAPH)
    if "steps" in dict(settings):  # Formats 1 and 2 have no examples.
        names.append(EXAMPLES)
    return {name: (folder / name).read_bytes() for name in names}


def checksums(settings: dict[str, Any], files: dict[str, bytes]) -> dict[str, str]:
    """Return the SHA-256 of the settings, and of each file."""
    contents = {"settings": json.dumps(settings, sort_keys=True).encode(), **files}
    return {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
