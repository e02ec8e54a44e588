"""An encoder's files on the Hub. One that fails to come is not taken to be absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import (
    _CACHED_NO_EXIST,
    constants,
    get_cached_repo_tree,
    hf_hub_download,
    resolve_revision,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
    RemoteEntryNotFoundError,
    RevisionResolutionError,
)

_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"


class NoAnswerError(OSError):
    """Neither the Hub nor the cache can say whether a model has this file."""

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self.file = file


@contextmanager
def files_only() -> Iterator[None]:
    """Keep the libraries from any request that is not for the model's own files.

    transformers would send the name of a model that has only ``pytorch_model.bin`` to a
    conversion service, and huggingface_hub's telemetry has a request of its own.
    """
    conversion = os.environ.get(_NO_CONVERSION)
    telemetry = constants.HF_HUB_DISABLE_TELEMETRY
    os.environ[_NO_CONVERSION], constants.HF_HUB_DISABLE_TELEMETRY = "1", True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = telemetry
        if conversion is None:
            del os.environ[_NO_CONVERSION]
        else:
            os.environ[_NO_CONVERSION] = conversion


def current_revision(name: str) -> str | None:
    """Return a Hub model's commit, or None for a folder.

    Files that are asked for by commit belong together, and come from the cache with
    no further request.
    """
    if Path(name).is_dir():
        return None
    try:
        return resolve_revision(name)
    except (HfHubHTTPError, RevisionResolutionError):
        return "main"  # Under a rate limit, say, the cache may still have every file.


def find_file(name: str, revision: str | None, file: str) -> Path | None:
    """Return a file of a folder or a Hub model, or None if it is known to have none."""
    if revision is None:
        path = Path(name, file)
        # A link to nothing, as in a half-copied cache, is to fail when it is read.
        return path if path.exists() or path.is_symlink() else None
    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except RemoteEntryNotFoundError:
        return None
    except LocalEntryNotFoundError as error:
        # A mirror's 404 lacks the Hub's own header, and so comes as this error.
        response = getattr(error.__cause__, "response", None)
        is_not_found = getattr(response, "status_code", None) == HTTPStatus.NOT_FOUND
        if is_not_found or _was_found_absent(name, file):
            return None
        raise NoAnswerError(file) from error


def _was_found_absent(name: str, file: str) -> bool:
    """Say whether the cache holds the Hub's 404, or a listing without the file."""
    if try_to_load_from_cache(name, file) is _CACHED_NO_EXIST:
        return True
    try:
        listing = get_cached_repo_tree(name)  # `hf download` leaves one.
    except CachedRepoTreeNotFoundError:
        return False
    return all(entry.path != file for entry in listing)
