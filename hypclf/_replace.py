"""Replacing files: the old or the new stays whole, whenever the process is killed.

Whatever is new is written in a hidden folder beside its place, and then renamed. The
writer holds a lock while that folder exists. The system releases the lock of a process
that dies, which is how a later write tells litter from work in progress.

Only the rename is essential. Network disks and mounted buckets may have no locks or no
permissions, and there a write goes on without them.
"""

import errno
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_SCRATCH_OR_LOCK = re.compile(r"\.hypclf-([0-9a-f]{32}|folder)\.(draft|lock)")
# How file systems say that they do not lock, set permissions or flush.
_UNSUPPORTED = {
    *(errno.EACCES, errno.EINVAL, errno.ENOLCK, errno.ENOSYS),
    *(errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM),
}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, whose file replaces ``path`` if the block succeeds."""
    clear_litter(path.parent)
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
            # On Windows, mkdir(mode=0o700) would give every file inside an access list
            # for its owner alone, which a rename keeps. chmod sets no such list.
            scratch.mkdir()
            _set_mode(scratch, scratch.stat().st_mode & ~(stat.S_IRWXG | stat.S_IRWXO))
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def locked(lock_file: Path) -> Iterator[None]:
    """Wait for a lock and hold it, if the file system has locks."""
    with ExitStack() as stack:
        with _if_supported():
            stack.enter_context(FileLock(lock_file))
        stack.callback(_discard, lock_file)
        yield


def clear_lock(lock_file: Path) -> bool:
    """Remove a lock's file if its holder is known to be gone, and say if it is."""
    try:
        with FileLock(lock_file, blocking=False):
            _discard(lock_file)
    except OSError:
        return False
    return True


def _discard(lock_file: Path) -> None:
    # It is removed while it is held, so that nobody else can be holding it. Windows
    # refuses that, and there filelock removes the file itself.
    with suppress(OSError):
        lock_file.unlink()


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Wait until nobody else is changing several of a folder's files together."""
    with locked(folder / ".hypclf-folder.lock"):
        yield


def clear_litter(folder: Path) -> None:
    """Remove what killed writes left in a folder, as far as we are allowed to."""
    for path in list(folder.glob(".hypclf-*")):
        is_ours = _SCRATCH_OR_LOCK.fullmatch(path.name)
        if is_ours and clear_lock(path.with_suffix(".lock")):
            shutil.rmtree(path.with_suffix(".draft"), ignore_errors=True)


def seal(draft: Path, like: Path) -> None:
    """Flush a draft to disk, with the permissions of ``like`` or else the usual."""
    with draft.open("r+b") as file, _if_supported():
        os.fsync(file.fileno())
    try:
        mode = like.stat().st_mode
    except FileNotFoundError:
        mode = _usual_mode(draft.parent)
    _set_mode(draft, mode)


def _usual_mode(folder: Path) -> int:
    """Return the mode that ``open`` gives, which safetensors does not."""
    # Reading the umask means setting it, for every thread.
    probe = folder / uuid.uuid4().hex
    probe.touch(exist_ok=False)
    mode = probe.stat().st_mode
    probe.unlink()
    return mode


def _set_mode(path: Path, mode: int) -> None:
    with _if_supported():
        path.chmod(stat.S_IMODE(mode))


@contextmanager
def _if_supported() -> Iterator[None]:
    """Skip a step that the file system cannot take, and raise any other error."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
