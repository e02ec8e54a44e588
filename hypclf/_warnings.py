"""Warnings that point at the user's line, and that a search does not repeat."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from weakref import WeakKeyDictionary

from joblib import Parallel

# The packages whose frames can lie between the user's code and a warning.
_LIBRARIES = {"contextlib", "functools", "hypclf", "joblib", "sklearn", "skorch"}

# The kinds of warning that have been given. scikit-learn makes one Parallel for a whole
# search or cross-validation, so that object stands for the call and dies with it.
_given_in_search: WeakKeyDictionary[Parallel, set[str]] = WeakKeyDictionary()
_given_in_call: ContextVar[set[str] | None] = ContextVar("given_in_call", default=None)
_held_back: ContextVar[list[str] | None] = ContextVar("held_back", default=None)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called the libraries, once in a search or in `one_call`.

    Python's own rule of "once for each line" would not do. scikit-learn resets it in
    every fold, and the counts in a message differ between folds.
    """
    if (messages := _held_back.get()) is not None:
        messages.append(message)
        return

    frames = _library_frames(sys._getframe(1))
    records = [_given_in_search.setdefault(one, set()) for one in _searches(frames)]
    if (given_in_call := _given_in_call.get()) is not None:
        records.append(given_in_call)

    # What follows a colon is an example, which differs between folds as counts do.
    kind = re.sub(r"\d[\d,]*", "", message.partition(":")[0])
    if any(kind in given for given in records):
        return
    # Level 1 is this function, and the libraries' frames come next.
    warnings.warn(message, category, stacklevel=len(frames) + 2)
    for given in records:
        given.add(kind)


@contextmanager
def one_call() -> Iterator[None]:
    """Give each kind of warning once in a block, or in a function that this decorates.

    It is for public functions that can meet one problem in several chunks or steps.
    """
    given = _given_in_call.get()
    if given is None:
        given = set()
    token = _given_in_call.set(given)
    try:
        yield
    finally:
        _given_in_call.reset(token)


@contextmanager
def held_back() -> Iterator[list[str]]:
    """Collect this thread's messages from `warn`, in place of giving them.

    ``warnings.catch_warnings`` would silence every other thread too.
    """
    messages: list[str] = []
    token = _held_back.set(messages)
    try:
        yield messages
    finally:
        _held_back.reset(token)


def _library_frames(frame: FrameType | None) -> list[FrameType]:
    """List the frames from this one up to the user's code."""
    frames = []
    while frame is not None and _package_of(frame) in _LIBRARIES:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _searches(frames: list[FrameType]) -> Iterator[Parallel]:
    """Yield the Parallel of each search or cross-validation that these frames run."""
    for frame in frames:
        if _package_of(frame) in ("joblib", "sklearn"):
            values = frame.f_locals.values()
            yield from (value for value in values if isinstance(value, Parallel))


def _package_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]
