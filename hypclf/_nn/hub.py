"""An encoder's optional files. One that cannot be fetched is not taken to be absent."""

from http import HTTPStatus
from pathlib import Path

from huggingface_hub import (
    _CACHED_NO_EXIST,
    get_cached_repo_tree,
    hf_hub_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    LocalEntryNotFoundError,
    RemoteEntryNotFoundError,
)


class NoAnswerError(OSError):
    """Neither the Hub nor the cache can say whether a model has this file."""

    def __init__(self, file: str) -> None:
        super().__init__(file)
        self.file = file


def find_file(name: str, file: str) -> Path | None:
    """Return a file of a folder or a Hub model, or None if it is known to have none."""
    if Path(name).is_dir():
        path = Path(name, file)
        # A link to nothing, as in a half-copied cache, is to fail when it is read.
        return path if path.exists() or path.is_symlink() else None
    try:
        return Path(hf_hub_download(name, file))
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
