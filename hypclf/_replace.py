"""Replacing files: the old or the new stays whole, whenever the process is killed.

Whatever is new is written in a hidden folder beside its place, and then renamed. The
writer holds a lock while that folder exists. The system releases the lock of a process
that dies, which is how a later write tells litter from work in progress.
"""

import os
import re
import shutil
import stat
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_SCRATCH_OR_LOCK = re.compile(r"\.hypclf-([0-9a-f]{32}|folder)\.(draft|lock)")
# Earlier releases drafted in a folder from `tempfile`, and took no lock.
_UNLOCKED_SCRATCH = re.compile(r"\.hypclf-[a-z0-9_]{8}")
_SECONDS_UNTIL_ABANDONED = 3600
_SAFETENSORS_DRAFT = re.compile(r"\.tmp\w{6}")
# A saved model's header opens with its format.
_FORMAT_KEY = b'"hypclf_format"'
_N_OPENING_BYTES = 64


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, whose file replaces ``path`` if the block succeeds."""
    clear_litter(path.parent, about_to_replace=path.name)
    with scratch_folder(path.parent) as scratch:
        draft = scratch / path.name
        yield draft
        seal(draft, like=path)
        draft.replace(path)


@contextmanager
def scratch_folder(home: Path) -> Iterator[Path]:
    """Yield a private folder in ``home``, which `clear_litter` spares meanwhile."""
    scratch = home / f".hypclf-{uuid.uuid4().hex}.draft"
    with locked(scratch.with_suffix(".lock")):
        try:
            scratch.mkdir(mode=stat.S_IRWXU)
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def locked(lock_file: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock, and leave no file of it. Raise an OSError if told not to wait."""
    with FileLock(lock_file, blocking=wait):
        try:
            yield
        finally:
            # Removed while it is held, so that nobody else can be holding it. Windows
            # refuses that, and there filelock removes the file itself.
            with suppress(OSError):
                lock_file.unlink()


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Wait until nobody else is changing several of a folder's files together."""
    with locked(folder / ".hypclf-folder.lock"):
        yield


def seal(draft: Path, like: Path) -> None:
    """Flush a draft to disk, with the permissions of ``like`` or else the usual."""
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    try:
        mode = like.stat().st_mode
    except FileNotFoundError:
        mode = _usual_mode(draft.parent)
    draft.chmod(stat.S_IMODE(mode))


def _usual_mode(folder: Path) -> int:
    """Return the mode that ``open`` gives, which safetensors and tempfile do not."""
    # Reading the umask means setting it, for every thread.
    probe = folder / uuid.uuid4().hex
    probe.touch()
    mode = probe.stat().st_mode
    probe.unlink()
    return mode


def clear_litter(folder: Path, about_to_replace: str | None = None) -> None:
    """Remove what killed writes left in a folder, as far as we are allowed to."""
    for path in list(folder.glob(".hypclf-*")):
        if not _SCRATCH_OR_LOCK.fullmatch(path.name):
            continue
        with suppress(OSError), locked(path.with_suffix(".lock"), wait=False):
            shutil.rmtree(path.with_suffix(".draft"))
    for scratch in unlocked_scratch_folders(folder):
        with suppress(OSError):
            if _is_abandoned(scratch, about_to_replace):
                shutil.rmtree(scratch)


def unlocked_scratch_folders(folder: Path) -> list[Path]:
    """List the folders that have the name and the mode of an earlier release's."""
    found = []
    for path in folder.glob(".hypclf-*"):
        with suppress(OSError):
            mode = path.lstat().st_mode
            is_private = stat.S_ISDIR(mode) and not mode & (stat.S_IRWXG | stat.S_IRWXO)
            if is_private and _UNLOCKED_SCRATCH.fullmatch(path.name):
                found.append(path)
    return found


def _is_abandoned(scratch: Path, about_to_replace: str | None) -> bool:
    """Tell whether an earlier release's folder holds only a draft that nobody needs."""
    entries = list(scratch.iterdir())
    names = {entry.name for entry in entries}
    if names == {"new", "old"}:
        # An export moved the files that it replaced to "old", their only copy.
        return not any((scratch / "old").iterdir()) and _is_idle(scratch)
    if not all(map(_is_draft_of_a_model, entries)):
        return False
    # With no lock to ask, a draft is dead once it is superseded or long untouched.
    return about_to_replace in names or _is_idle(scratch)


def _is_draft_of_a_model(path: Path) -> bool:
    if _SAFETENSORS_DRAFT.fullmatch(path.name):
        return True
    with path.open("rb") as file:
        opening = file.read(_N_OPENING_BYTES)
    return not opening or _FORMAT_KEY in opening


def _is_idle(scratch: Path) -> bool:
    last_change = max(path.lstat().st_mtime for path in [scratch, *scratch.rglob("*")])
    return time.time() - last_change > _SECONDS_UNTIL_ABANDONED
