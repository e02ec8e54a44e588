"""Saving and loading without pickle."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from hypclf._replace import replacing
from hypclf._saving.format import ESTIMATORS, check_version, class_name
from hypclf._saving.settings import UnreadableHierarchy
from hypclf._saving.state import PlainState, from_plain, to_plain
from hypclf._warnings import warn

FORMAT_KEY = "hypclf_format"
# These belong to one machine, and a stranger's file must not choose where we write.
LOCAL_FOLDERS = ("memory", "checkpoint_dir")
# These hold code, and no prediction depends on them.
TRAINING_HOOKS = ("scoring", "skorch_callbacks", "_skl_callbacks")


def save(estimator: Any, path: str | os.PathLike) -> None:
    """Save an estimator to one file that holds no pickle.

    The file is replaced in one step, so an interrupted save leaves the previous one
    whole. Of a ``hierarchy``, only the edges are saved.

    Parameters
    ----------
    estimator : estimator
        A ``HypEmoClassifier``, ``GroupedBertClassifier``, ``PoincareLabelEmbedder``
        or ``LabelGrouper``, or one of the first two inside this package's wrappers,
        fitted or not. Save a Pipeline, a search or a subclass with ``joblib.dump``.
    path : str or path-like
        The file to write, in a folder that exists.

    Warns
    -----
    UserWarning
        If a setting is left out: a callable ``scoring``, callbacks, ``memory`` or
        ``checkpoint_dir``. None of them changes a prediction.

    See Also
    --------
    load : Read the file back.

    Examples
    --------
    >>> import hypclf, tempfile
    >>> grouper = hypclf.LabelGrouper(group_size=2).fit([[1, 1, 0, 0], [0, 0, 1, 1]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hypclf.save(grouper, f"{folder}/grouper.hypclf")
    ...     hypclf.load(f"{folder}/grouper.hypclf")
    LabelGrouper(group_size=2)
    """
    if class_name(estimator) not in ESTIMATORS:
        raise TypeError(
            f"save(estimator, path) takes one of {', '.join(ESTIMATORS)}, got "
            f"{type(estimator).__name__}. Use joblib.dump for a Pipeline, a search or "
            "a subclass, or save the hypclf estimator inside it."
        )
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir() or path.is_dir():
        raise ValueError(f"Expected the path of a file in a folder that exists: {path}")

    state = to_plain(estimator, simplify=_simplify, withhold=LOCAL_FOLDERS)
    left_out = _settings_left_out(state["objects"])
    _write(state, path)
    if left_out:
        warn(
            f"Saved without the parameter(s) {', '.join(left_out)}, as a file holds no "
            "code and names no folder to write in. The model predicts the same. To "
            "refit it with these settings, set them again."
        )


def load(path: str | os.PathLike) -> Any:
    """Load an estimator that :func:`save` wrote.

    No code runs from the file, and neither a network nor a model cache is needed.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    estimator
        The estimator, as it was saved.

    Raises
    ------
    ValueError
        If the file is truncated, altered, of another kind, or in a newer format.

    See Also
    --------
    save : Write the file.
    """
    state = _read(Path(path).expanduser())
    try:
        return from_plain(state, ignore=LOCAL_FOLDERS)
    except (ImportError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # A crafted file can make NumPy, pandas or transformers raise almost anything,
        # and tokenizers panic, which is not an Exception.
        raise ValueError(
            f"{path} does not describe a valid model ({type(error).__name__}: {error})."
        ) from error


def _settings_left_out(objects: dict[str, Any]) -> list[str]:
    """Name the settings that the file will lack, and refuse to lack any that matter."""
    dispensable = LOCAL_FOLDERS + TRAINING_HOOKS
    names = set()
    for path, value in objects.items():
        if isinstance(value, UnreadableHierarchy):
            raise value.error()
        name = path.rpartition(".")[2]
        if name not in dispensable:
            raise TypeError(
                f"Cannot save {path.removeprefix('.')}, a {type(value).__name__}, "
                "without pickle. Set it to plain data (numbers, strings, lists, dicts, "
                "arrays or pandas objects), or use joblib.dump."
            )
        names.add(name)
    return sorted(names, key=dispensable.index)


def _simplify(name: str, value: Any) -> Any:
    """Find plain data that means the same to the estimator."""
    if name == "device":
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    return value


def _write(state: PlainState, path: Path) -> None:
    document = np.frombuffer(state["document"].encode(), dtype=np.uint8)
    arrays = {**state["arrays"], "document": document}
    metadata = {FORMAT_KEY: str(state["format"])}
    arrays["checksum"] = _checksum(arrays, metadata)
    with replacing(path) as draft:
        try:
            save_file(arrays, draft, metadata)
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from error


def _read(path: Path) -> PlainState:
    path.open("rb").close()  # Python's errors for a wrong path are the clearer ones.
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if not metadata.get(FORMAT_KEY, "").isdecimal():
                raise SafetensorError("it states no hypclf format")
            version = int(metadata[FORMAT_KEY])
            check_version(version)
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (SafetensorError, TypeError, AttributeError) as error:
        # The last two come from types that safetensors knows and NumPy does not.
        raise ValueError(
            f"{path} is damaged, or hypclf.save did not write it ({error}). Copy it "
            "again; or, if it is a joblib file that you trust, use joblib.load."
        ) from error

    checksum = arrays.pop("checksum", None)
    is_intact = np.array_equal(checksum, _checksum(arrays, metadata))
    if not is_intact or "document" not in arrays:
        raise ValueError(
            f"{path} is damaged: its content does not match its checksum. Copy it "
            "again, or save the model again."
        )
    document = arrays.pop("document").tobytes().decode()
    return {"format": version, "document": document, "arrays": arrays, "objects": {}}


def _checksum(arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> np.ndarray:
    """Hash the metadata, and the name, type, shape and bytes of every array."""
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), dtype=np.uint8)
