"""Warnings that point at the user's line, and that a search does not repeat."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The packages whose frames can lie between the user's code and a warning.
_LIBRARIES = {"contextlib", "functools", "hypclf", "joblib", "sklearn", "skorch"}

_held_back: ContextVar[list[str] | None] = ContextVar("held_back", default=None)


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


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called the libraries, once for the whole of that call.

    Python's own rule of "once for each line" would not do. scikit-learn resets it in
    every fold, and the counts in a message differ between folds.
    """
    if (messages := _held_back.get()) is not None:
        messages.append(message)
        return
    call, level = sys._getframe(), 2
    while (caller := call.f_back) is not None:
        if caller.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            break
        call, level = caller, level + 1
    # The outermost library frame lasts just as long as the call does.
    given = call.f_locals.setdefault("_hypclf_warnings", set())
    kind = re.sub(r"\d[\d,]*", "", message.partition(":")[0])
    if kind not in given:
        warnings.warn(message, category, stacklevel=level)
        given.add(kind)
